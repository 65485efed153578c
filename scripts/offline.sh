#!/usr/bin/env bash
# Runs a command in a network namespace with only loopback up, as Ray contacts outside addresses:
#     scripts/offline.sh .venv/bin/python benchmarks/ray_cost.py
# Exits with 77 where no namespace can be made.
set -euo pipefail

# The ioctl that `ip link set lo up` makes, since slim images have no `ip`.
loopback_up='
import fcntl, socket, struct
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))'
python=$(dirname "$0")/../.venv/bin/python

for flags in -n -rn ""; do
    if [ -z "$flags" ]; then
        echo "No network namespace can be made here: both 'unshare -n' and 'unshare -rn' fail." >&2
        exit 77
    fi
    if unshare "$flags" "$python" -c "$loopback_up" 2>/dev/null; then
        break
    fi
done

# Ray's logs, sockets, token and note of the latest cluster stay apart from those of any other Ray.
# The path is short because a socket's may not pass 107 bytes.
scratch=$(mktemp -d /tmp/ray.XXXX)
trap 'rm -rf "$scratch"' EXIT
unset RAY_ADDRESS
unset PYTHONDONTWRITEBYTECODE # or every actor compiles Ray anew, which takes it seconds
export HOME=$scratch RAY_TMPDIR=$scratch RAY_USAGE_STATS_ENABLED=0 MARLVEC_OFFLINE=1
# shellcheck disable=SC2016
unshare "$flags" sh -c '"$1" -c "$2" && shift 2 && exec "$@"' sh "$python" "$loopback_up" "$@"
