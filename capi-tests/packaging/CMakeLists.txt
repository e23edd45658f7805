# What a user of an installed libzlink relies on. Each test is a function of packaging.sh.

find_program(PKG_CONFIG NAMES pkg-config pkgconf REQUIRED)

set(environment
  SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} LIBDIR=${CMAKE_INSTALL_LIBDIR}
  VERSION=${PROJECT_VERSION} CMAKE=${CMAKE_COMMAND} PKG_CONFIG=${PKG_CONFIG}
  CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER})

if(ZLINK_BUILD_TOOL)
  set(tool_test the_tool_runs_where_it_is_installed)
endif()

foreach(test ${tool_test}
    a_cxx_program_needs_only_the_installation
    the_library_exports_exactly_the_functions_of_the_header
    the_header_compiles_as_c99_and_cxx17
    a_program_built_with_pkg_config_completes_requests
    a_program_built_with_the_cmake_package_completes_requests)
  add_test(NAME packaging-${test} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/packaging.sh ${test})
  # Every install rewrites the build folder's manifest.
  set_tests_properties(packaging-${test} PROPERTIES
    ENVIRONMENT "${environment}" RESOURCE_LOCK install)
endforeach()
