# Installs the man pages, which are committed so that this needs no tool.

file(GLOB man_pages ${PROJECT_SOURCE_DIR}/man/*.[37])
if(ZLINK_BUILD_TOOL)
  list(APPEND man_pages ${PROJECT_SOURCE_DIR}/man/zlink.1)
endif()

foreach(page IN LISTS man_pages)
  cmake_path(GET page FILENAME file)
  string(REGEX MATCH ".$" section ${file})

  # Every other function on the page's NAME line gets a page that leads to this one.
  file(STRINGS ${page} name_line REGEX "^zlink.* \\\\- " LIMIT_COUNT 1)
  string(REGEX MATCHALL ", zlink_[a-z_]+" others "${name_line}")
  list(TRANSFORM others REPLACE ", (.*)" "${PROJECT_BINARY_DIR}/man/\\1.${section}")
  foreach(other IN LISTS others)
    file(CONFIGURE OUTPUT ${other} CONTENT ".so man${section}/${file}\n")
  endforeach()

  install(FILES ${page} ${others} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()
