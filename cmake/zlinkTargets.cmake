# The imported targets, made from the zlink_* variables of a build tree or an installation.

add_library(zlink::zlink SHARED IMPORTED)
set_target_properties(zlink::zlink PROPERTIES
  IMPORTED_LOCATION "${zlink_LIBRARY}"
  IMPORTED_SONAME libzlink.so.0
  INTERFACE_INCLUDE_DIRECTORIES "${zlink_INCLUDE_DIR}")

add_library(zlink::static STATIC IMPORTED)
set_target_properties(zlink::static PROPERTIES
  IMPORTED_LOCATION "${zlink_STATIC_LIBRARY}"
  INTERFACE_INCLUDE_DIRECTORIES "${zlink_INCLUDE_DIR}"
  INTERFACE_LINK_LIBRARIES "${zlink_SYSTEM_LIBRARIES}")

# The names that projects written for zlink-systems/zlink use.
add_library(libzlink INTERFACE IMPORTED)
target_link_libraries(libzlink INTERFACE zlink::zlink)
add_library(libzlink-static INTERFACE IMPORTED)
target_link_libraries(libzlink-static INTERFACE zlink::static)
