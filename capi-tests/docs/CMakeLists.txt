# The manual: its code compiles, its links lead somewhere, and its names are the header's.
find_package(Python3 REQUIRED)
add_test(NAME docs COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_docs.py)
set_tests_properties(docs PROPERTIES
  ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
