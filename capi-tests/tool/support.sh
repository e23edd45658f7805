# shellcheck shell=bash
# For tests written in shell: a scratch folder, servers that end with the test, and checks.
set -euo pipefail
export LC_ALL=C
unset ZLINK_LOG

# A loopback address of this test's own, so a port that it frees leads to no other test's server.
HOST=127.$((1 + $$ / 65536)).$(($$ / 256 % 256)).$(($$ % 256))
ANY=$HOST:'*'
scratch=$(mktemp -d)
cd "$scratch"
trap 'exec 2> /dev/null; kill -KILL $(jobs -p) || true; wait; rm -rf "$scratch"' EXIT

fail() {
  echo "FAILED: $*"
  for log in said *.out *.err; do [[ ! -f $log ]] || { echo "-- $log"; head -c 2000 "$log" | cat -v; }; done
  exit 1
}

same() { [[ $1 == "$2" ]] || fail "expected '$1', got '$2'"; }

# expect STATUS PATTERN COMMAND...: both of its streams go to the file `said`.
expect() {
  local status=0
  "${@:3}" > said 2>&1 || status=$?
  [[ $status == "$1" ]] || fail "${*:3} gave $status, not $1"
  cat said
  said "$2"
}

said() { grep -aqE -- "$1" said || fail "it never said: $1"; }

# await FILE PATTERN
await() {
  local deadline=$((SECONDS + 30))
  until grep -asqE -- "$2" "$1"; do
    ((SECONDS < deadline)) || fail "$1 never said: $2"
    sleep 0.01
  done
}

# start NAME COMMAND...: runs it beside the test, into NAME.out and NAME.err, and sets $pid.
start() {
  : > "$1.out" 2> "$1.err"
  "${@:2}" <&0 >> "$1.out" 2>> "$1.err" &
  pid=$!
}

# As start, and when it is listening, sets $endpoint and $port.
serve() {
  start "$@"
  local deadline=$((SECONDS + 30))
  until endpoint=$(grep -ahoPm1 'listening on \K\S+' "$1.out" "$1.err"); do
    ((SECONDS < deadline)) || fail "$1 never listened"
    sleep 0.01
  done
  port=${endpoint##*:}
}

# ends_with STATUS PID
ends_with() {
  local status=0
  wait "$2" || status=$?
  same "$1" "$status"
}

# Each makes NAME.pem and NAME.key.
make_authority() { new_identity "$1"; }
issue() {
  new_identity "$2" -CA "$1.pem" -CAkey "$1.key" \
    -addext basicConstraints=CA:FALSE -addext "subjectAltName=IP:$HOST,IP:127.0.0.1"
}
new_identity() {
  [[ -n ${CI:-} ]] || command -v openssl > /dev/null || exit 77 # skipped
  openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj "/CN=$1" \
    -keyout "$1.key" -out "$1.pem" "${@:2}" 2> openssl.err
}

# The file holds nothing but tabs, line ends and printable text.
is_harmless() {
  [[ -s $1 ]] || fail "$1 is empty"
  ! grep -aqP '[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|\xe2\x80\xae|\xff' "$1" || fail "$1 holds controls"
}

# on_terminal COMMAND_LINE
on_terminal() { TERM=xterm script --quiet --return --command "$1" /dev/null < /dev/null; }
