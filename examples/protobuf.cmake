# Builds <protocol>-server and <protocol>-client from the current folder, with the messages of
# <schema>.proto, and tests them with its demo.sh.
function(add_protobuf_examples protocol schema)
  find_program(PROTOC_C protoc-c)
  find_library(PROTOBUF_C_LIBRARY protobuf-c)
  find_path(PROTOBUF_C_INCLUDE_DIR protobuf-c/protobuf-c.h)
  if(NOT (PROTOC_C AND PROTOBUF_C_LIBRARY AND PROTOBUF_C_INCLUDE_DIR))
    message(STATUS "The ${protocol} examples are left out: they need protobuf-c and its compiler")
    return()
  endif()

  add_custom_command(OUTPUT ${schema}.pb-c.c ${schema}.pb-c.h
      COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. ${schema}.proto
      DEPENDS ${schema}.proto)
  add_library(${protocol}-messages STATIC ${schema}.pb-c.c)
  target_include_directories(${protocol}-messages
      PUBLIC ${CMAKE_CURRENT_BINARY_DIR} ${PROTOBUF_C_INCLUDE_DIR})
  target_link_libraries(${protocol}-messages PUBLIC ${PROTOBUF_C_LIBRARY})

  foreach(side server client)
    set(name ${protocol}-${side})
    add_executable(example-${name} ${side}.c)
    set_target_properties(example-${name} PROPERTIES OUTPUT_NAME ${name} C_STANDARD 99)
    target_compile_options(example-${name} PRIVATE -Wall -Wextra -Werror -pedantic)
    target_link_libraries(example-${name} PRIVATE zlink::zlink ${protocol}-messages)
  endforeach()

  add_test(NAME example-${protocol}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/demo.sh ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
