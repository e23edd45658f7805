# What a user of libzlink's packages relies on. Each function of installed.sh and routes.sh is a test.

find_program(PKG_CONFIG NAMES pkg-config pkgconf REQUIRED)

set(environment
  SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} LIBDIR=${CMAKE_INSTALL_LIBDIR}
  PREFIX=${CMAKE_INSTALL_PREFIX} VERSION=${PROJECT_VERSION} HAS_TOOL=$<BOOL:${ZLINK_BUILD_TOOL}>
  CMAKE=${CMAKE_COMMAND} PKG_CONFIG=${PKG_CONFIG} CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
  CARGO=${ZLINK_CARGO} TARGET_DIR=${ZLINK_CARGO_TARGET_DIR})

# Further arguments go to add_test.
function(add_script_tests script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script}.sh)
  file(STRINGS ${script}.sh openings REGEX "^[a-z0-9_]+\\(\\) {$")
  foreach(opening IN LISTS openings)
    string(REPLACE "() {" "" test ${opening})
    add_test(NAME packaging-${test} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh ${test} ${ARGN})
    # Every install rewrites the build folder's manifest, and all of cargo's builds share a folder.
    set_tests_properties(packaging-${test} PROPERTIES
      ENVIRONMENT "${environment}" LABELS ${script} RESOURCE_LOCK install SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

add_script_tests(installed)
# These take minutes, so only `make test-packages` asks for them.
add_script_tests(routes CONFIGURATIONS routes)
