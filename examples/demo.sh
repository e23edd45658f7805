#!/usr/bin/env bash
# Runs the server and the client from the folder $1 against each other, on a free loopback port.
set -euo pipefail

words=(hello from libzlink)
timeout 30 "$1/server" 'tcp://127.0.0.1:*' ${#words[@]} | {
  read -r listening
  echo "$listening"
  "$1/client" "${listening##* }" "${words[@]}"
  cat
}
