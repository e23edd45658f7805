# The zlink command, from a shell. Each function of tool.sh is a test.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tool.sh)
file(STRINGS tool.sh openings REGEX "^[a-z0-9_]+\\(\\) {$")
foreach(opening IN LISTS openings)
  string(REPLACE "() {" "" test ${opening})
  add_test(NAME tool-${test}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tool.sh ${test} ${PROJECT_BINARY_DIR}/bin)
  set_tests_properties(tool-${test} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77)
endforeach()
