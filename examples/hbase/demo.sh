#!/usr/bin/env bash
# Runs the HBase server and client from the folder $1 against each other, on a free loopback port.
set -euo pipefail

coproc { exec timeout 30 "$1/hbase-server" '127.0.0.1:*'; }
server=$!
trap 'kill "$server"' EXIT
read -r listening <&"${COPROC[0]}"

output=$("$1/hbase-client" "${listening##* }" fruit <<'END'
put pear f:colour green
put apple f:colour red
put apple f:taste sweet and sharp
put apple f:colour yellow
get apple
get quince
scan b
END
)
diff - <(grep -vx ok <<<"$output") <<'END'
apple f:colour yellow
apple f:taste sweet and sharp
pear f:colour green
END
