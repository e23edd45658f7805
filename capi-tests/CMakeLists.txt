# Contract tests, run by ctest against the shared library. Every <folder>/<name>.c becomes one
# program and one ctest entry called <folder>-<name>; support/ holds what they share.

option(ZLINK_TEST_VALGRIND "Run the contract tests under valgrind" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
find_package(Threads REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(zlink_test_support STATIC ${support_sources})
target_include_directories(zlink_test_support PUBLIC support)
target_compile_definitions(zlink_test_support PUBLIC _GNU_SOURCE)
target_compile_options(zlink_test_support PUBLIC -Wall -Wextra -Werror)
target_link_libraries(zlink_test_support PUBLIC zlink::zlink Threads::Threads)

set(launcher)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  # What malloc caches for a thread counts as in use, and would look like a leak in the smaller runs.
  set(launcher ${CMAKE_COMMAND} -E env ZLINK_TEST_SLOWDOWN=4
      GLIBC_TUNABLES=glibc.malloc.tcache_count=0 ${CMAKE_CROSSCOMPILING_EMULATOR})
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
  set_source_files_properties(support/harness.c PROPERTIES COMPILE_DEFINITIONS EMULATOR="${emulator}")
elseif(ZLINK_TEST_VALGRIND)
  find_program(VALGRIND valgrind REQUIRED)
  include(suppressions.cmake)
  # A recycled block would hide a use after free.
  set(launcher ${CMAKE_COMMAND} -E env ZLINK_TEST_SLOWDOWN=8 ZLINK_NO_RECYCLING=1
      ${VALGRIND} --quiet --fair-sched=yes
      --error-exitcode=99 --leak-check=full --show-leak-kinds=definite,indirect
      --errors-for-leak-kinds=definite,indirect --num-callers=24 --suppressions=${suppressions})
endif()

file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.c)
list(FILTER test_sources EXCLUDE REGEX "^(support|packaging|soak)/")
foreach(source IN LISTS test_sources)
  string(REGEX REPLACE "^(.*)/(.*)\\.c$" "\\1-\\2" name ${source})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE zlink_test_support)
  add_test(NAME ${name} COMMAND ${launcher} $<TARGET_FILE:${name}>)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  list(APPEND programs $<TARGET_FILE:${name}>)
endforeach()

add_subdirectory(cpp)
add_subdirectory(soak)
add_subdirectory(host)
# The rest runs programs from scripts, which know of no emulator.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_subdirectory(docs)
if(ZLINK_BUILD_TOOL)
  add_subdirectory(tool)
endif()

add_test(NAME checklist COMMAND ${CMAKE_COMMAND} "-DPROGRAMS=${programs}"
                                -P ${CMAKE_CURRENT_SOURCE_DIR}/checklist.cmake)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/packaging/CMakeLists.txt)
  add_subdirectory(packaging)
endif()
