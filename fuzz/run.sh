#!/usr/bin/env bash
# Usage: run.sh SECONDS [TARGET...]
# Builds the fuzz targets and runs each for that long. Corpora and findings go to build/fuzz; give
# a finding's path to its program to replay it.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=$1
shift
targets=("$@")
if [ $# = 0 ]; then
  mapfile -t targets < <(basename -s .rs fuzz/src/bin/*.rs)
fi

# Naming the target keeps these flags from build scripts.
host=$(rustc --print host-tuple)
coverage=(-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares})
cp Cargo.lock fuzz/
RUSTFLAGS="--cfg fuzzing ${coverage[*]}" cargo build --manifest-path fuzz/Cargo.toml \
  --features engine --target "$host" --target-dir target

for target in "${targets[@]}"; do
  mkdir -p "build/fuzz/$target"
  "target/$host/debug/$target" "build/fuzz/$target" -max_total_time="$seconds" -max_len=40000 \
    -timeout=60 -artifact_prefix="build/fuzz/$target-" -print_final_stats=1
done
