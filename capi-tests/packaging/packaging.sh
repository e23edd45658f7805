#!/usr/bin/env bash
# Runs the test named $1 outside the checkout, against an installation that has been moved.
set -euxo pipefail

the_library_exports_exactly_the_functions_of_the_header() {
  "$CC" -E -P "$prefix/include/zlink.h" | grep -oP '\bzlink_\w+(?=\()' | sort > declared
  nm -D --defined-only "$lib/libzlink.so" | awk '{ print $3 }' | sort > exported
  diff declared exported
  test "$(wc -l < declared)" -gt 102
  readelf -d "$lib/libzlink.so" > dynamic
  grep -F 'soname: [libzlink.so.0]' dynamic
  grep NODELETE dynamic
}

the_header_compiles_as_c99_and_cxx17() {
  local strict=(-Wall -Wextra -Werror -pedantic -I"$prefix/include" -L"$lib")
  cat > twice.c <<'END'
#include <zlink.h>
#include <zlink.h>
int main(void) {
  int major, minor, patch;
  zlink_version(&major, &minor, &patch);
  return ZLINK_MAKE_VERSION(major, minor, patch) != ZLINK_VERSION;
}
END
  "$CC" -std=c99 "${strict[@]}" twice.c -lzlink -o as-c
  "$CXX" -std=c++17 "${strict[@]}" -x c++ twice.c -lzlink -o as-cxx
  LD_LIBRARY_PATH=$lib ./as-c
  LD_LIBRARY_PATH=$lib ./as-cxx
}

a_cxx_program_needs_only_the_installation() {
  "$CXX" -std=c++17 -pthread -I"$prefix/include" -L"$lib" \
    "$SOURCE/examples/services/request_reply.cpp" -lzlink -o program
  LD_LIBRARY_PATH=$lib ./program
}

the_tool_runs_where_it_is_installed() {
  test "$("$prefix/bin/zlink" --version)" = "zlink $VERSION"
}

a_program_built_with_pkg_config_completes_requests() {
  export PKG_CONFIG_PATH=$lib/pkgconfig
  test "$("$PKG_CONFIG" --modversion zlink libzlink | uniq)" = "$VERSION"
  read -ra shared < <("$PKG_CONFIG" --cflags --libs zlink)
  "$CC" client.c "${shared[@]}" -o client
  # With the development link gone, the linker can only take the archive.
  rm "$lib/libzlink.so"
  read -ra static < <("$PKG_CONFIG" --static --cflags --libs libzlink)
  "$CC" server.c "${static[@]}" -o server
  LD_LIBRARY_PATH=$lib exchange_requests .
}

a_program_built_with_the_cmake_package_completes_requests() {
  cat > CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.21)
project(user C)
find_package(zlink $VERSION CONFIG REQUIRED)
add_executable(client client.c)
target_link_libraries(client libzlink)
add_executable(server server.c)
target_link_libraries(server libzlink-static)
END
  "$CMAKE" -S . -B build -DCMAKE_PREFIX_PATH="$prefix"
  "$CMAKE" --build build
  exchange_requests build
}

exchange_requests() {
  "$SOURCE/examples/demo.sh" "$1" | tee output
  grep -Fx 'client: libzlink -> LIBZLINK' output
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
prefix=$scratch/moved
lib=$prefix/$LIBDIR
"$CMAKE" --install "$BUILD" --prefix "$scratch/installed"
mv installed "$prefix"
cp "$SOURCE"/examples/{client,server}.c .
"$1"
