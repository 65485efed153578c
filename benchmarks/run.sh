#!/bin/sh
# Installs the peers in an environment of their own, then runs the benchmark there.
# With no arguments it runs every section and updates the docs. For the options, pass --help.
set -eu
cd "$(dirname "$0")/.."
cache=${MARLVEC_CACHE:-$HOME/.cache/marlvec}
peers=$cache/peers

# The published figures are for Python 3.12, which Colab runs. $BENCH_PYTHON names another.
find_python() {
    command -v "${BENCH_PYTHON:-python3.12}" && return
    if [ -n "${BENCH_PYTHON:-}" ] || ! command -v micromamba >/dev/null; then
        echo "${BENCH_PYTHON:-python3.12} not found. Install it, or micromamba, or set BENCH_PYTHON." >&2
        return 1
    fi
    micromamba create -q -y -p "$cache/python3.12" -c conda-forge python=3.12 >&2
    echo "$cache/python3.12/bin/python"
}

wanted=$(echo "${BENCH_PYTHON:-}" && cat benchmarks/peers.txt benchmarks/peers-no-deps.txt)
if [ "$wanted" != "$(cat "$peers/installed" 2>/dev/null)" ]; then
    python=$(find_python)
    "$python" -m venv --clear "$peers"
    "$peers/bin/python" -m pip install -q -r benchmarks/peers.txt
    "$peers/bin/python" -m pip install -q --no-deps -r benchmarks/peers-no-deps.txt
    printf '%s\n' "$wanted" >"$peers/installed"
fi

# An installed package has its bytecode; without it, each worker would compile marlvec anew.
unset PYTHONDONTWRITEBYTECODE
[ $# -gt 0 ] || set -- --write
exec "$peers/bin/python" -m benchmarks "$@"
