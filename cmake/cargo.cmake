# Builds the libraries with cargo, and offers them as the targets that an installation has.

find_program(ZLINK_CARGO cargo HINTS $ENV{CARGO_HOME}/bin $ENV{HOME}/.cargo/bin REQUIRED)
set(ZLINK_CARGO_TARGET_DIR ${PROJECT_BINARY_DIR}/cargo CACHE PATH "Where cargo builds")

if(CMAKE_BUILD_TYPE STREQUAL Debug)
  set(cargo_profile dev)
  set(cargo_output ${ZLINK_CARGO_TARGET_DIR}/debug)
else()
  set(cargo_profile release)
  set(cargo_output ${ZLINK_CARGO_TARGET_DIR}/release)
endif()

set(zlink_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/include)
set(zlink_LIBRARY ${PROJECT_BINARY_DIR}/lib/libzlink.so.0)
set(zlink_STATIC_LIBRARY ${PROJECT_BINARY_DIR}/lib/libzlink.a)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(CREATE_LINK libzlink.so.0 ${PROJECT_BINARY_DIR}/lib/libzlink.so SYMBOLIC)

# Only cargo knows what has changed, so it runs in every build.
add_custom_command(OUTPUT zlink_always COMMAND ${CMAKE_COMMAND} -E true COMMENT "")
set_source_files_properties(${PROJECT_BINARY_DIR}/zlink_always PROPERTIES SYMBOLIC TRUE)

# MAKEFLAGS would send cargo to a job server that make has not passed on.
set(cargo_rustc ${CMAKE_COMMAND} -E env --unset=MAKEFLAGS --unset=MFLAGS
    ${ZLINK_CARGO} rustc --locked --profile ${cargo_profile} --target-dir ${ZLINK_CARGO_TARGET_DIR})

# Threads and thread-local destructors may outlive a dlclose, so the code has to stay mapped.
add_custom_command(OUTPUT ${zlink_LIBRARY} ${zlink_STATIC_LIBRARY} DEPENDS zlink_always
  COMMAND ${cargo_rustc} --lib --crate-type cdylib,staticlib
          -- -Clink-arg=-Wl,-soname,libzlink.so.0,-z,nodelete
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${cargo_output}/libzlink.so ${zlink_LIBRARY}
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${cargo_output}/libzlink.a ${zlink_STATIC_LIBRARY}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Building libzlink with cargo" USES_TERMINAL VERBATIM)
add_custom_target(zlink_cargo ALL DEPENDS ${zlink_LIBRARY} ${zlink_STATIC_LIBRARY})

# The tool holds its own copy of the core, so it runs wherever it is put.
if(ZLINK_BUILD_TOOL)
  set(zlink_TOOL ${PROJECT_BINARY_DIR}/bin/zlink)
  add_custom_target(zlink_tool ALL BYPRODUCTS ${zlink_TOOL}
    COMMAND ${cargo_rustc} --bin zlink --features tool
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${cargo_output}/zlink ${zlink_TOOL}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMENT "Building the zlink command with cargo" USES_TERMINAL VERBATIM)
endif()

# What Rust's standard library needs beside libc.
set(zlink_SYSTEM_LIBRARIES pthread dl m)

include(${CMAKE_CURRENT_LIST_DIR}/zlinkTargets.cmake)
foreach(target zlink::zlink zlink::static libzlink libzlink-static)
  set_target_properties(${target} PROPERTIES IMPORTED_GLOBAL TRUE)
  add_dependencies(${target} zlink_cargo)
endforeach()
