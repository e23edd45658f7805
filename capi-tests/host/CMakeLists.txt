# The programs of this folder that are more than one file.

add_executable(host-random random/run.c random/arguments.c random/socket_steps.c random/other_steps.c)
target_link_libraries(host-random PRIVATE zlink_test_support)
target_compile_definitions(host-random PRIVATE HEADER="${PROJECT_SOURCE_DIR}/include/zlink.h")
add_test(NAME host-random COMMAND ${launcher} $<TARGET_FILE:host-random>)

# The loader must not link the library, so it cannot have the harness either.
add_library(host-plugin MODULE loading/plugin.c)
target_link_libraries(host-plugin PRIVATE zlink::zlink)
add_executable(host-loading loading/loader.c)
target_link_libraries(host-loading PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(host-loading host-plugin)
foreach(target host-plugin host-loading)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Werror)
endforeach()
add_test(NAME host-loading
         COMMAND ${launcher} $<TARGET_FILE:host-loading> $<TARGET_FILE:host-plugin>)
