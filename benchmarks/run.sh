#!/bin/sh
# Installs the peers in an environment of their own, then runs the benchmark there.
# With no arguments it runs every section and updates the docs. For the options, pass --help.
set -eu
cd "$(dirname "$0")/.."
cache=${MARLVEC_CACHE:-$HOME/.cache/marlvec}
peers=$cache/peers
python=${BENCH_PYTHON:-python3} # 3.11 or later, for JAX

wanted=$(echo "$python" && cat benchmarks/peers.txt benchmarks/peers-no-deps.txt)
if [ "$wanted" != "$(cat "$peers/installed" 2>/dev/null)" ]; then
    "$python" -m venv --clear "$peers"
    "$peers/bin/python" -m pip install -q -r benchmarks/peers.txt
    "$peers/bin/python" -m pip install -q --no-deps -r benchmarks/peers-no-deps.txt
    printf '%s\n' "$wanted" >"$peers/installed"
fi

# An installed package has its bytecode; without it, each worker would compile marlvec anew.
unset PYTHONDONTWRITEBYTECODE
[ $# -gt 0 ] || set -- --write
exec "$peers/bin/python" -m benchmarks "$@"
