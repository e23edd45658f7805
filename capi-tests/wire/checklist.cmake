# Fails unless each item of the ZMP v1 checklist, Z01 to Z80, has a test whose name starts with its id.
cmake_minimum_required(VERSION 3.16)

file(GLOB sources ${CMAKE_CURRENT_LIST_DIR}/../*/*.c)
set(tests)
foreach(source IN LISTS sources)
  file(STRINGS ${source} found REGEX "^TEST[A-Z_]*\\(z[0-9][0-9]_")
  string(APPEND tests "${found}")
endforeach()

foreach(number RANGE 101 180)
  string(REGEX REPLACE "^1(..)$" "z\\1" id ${number})
  if(NOT tests MATCHES "\\(${id}_")
    message(SEND_ERROR "${id} has no test")
  endif()
endforeach()
