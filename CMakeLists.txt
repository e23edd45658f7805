cmake_minimum_required(VERSION 3.21)

file(STRINGS Cargo.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(zlink VERSION ${version} LANGUAGES C)

option(ZLINK_BUILD_TOOL "Build and install the zlink command" ON)
option(ZLINK_BUILD_TESTS "Build the C tests and the examples" OFF)
option(ZLINK_BUILD_BENCH "Build the benchmark" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug uses cargo's dev profile" FORCE)
endif()
# A change inside the library is no reason to link every test again.
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

include(cmake/cargo.cmake)
include(cmake/install.cmake)

if(ZLINK_BUILD_TESTS OR ZLINK_BUILD_BENCH)
  enable_language(CXX)
endif()

if(ZLINK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(capi-tests)
  add_subdirectory(examples)
elseif(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(examples EXCLUDE_FROM_ALL)
endif()

if(ZLINK_BUILD_BENCH)
  add_subdirectory(bench)
endif()
