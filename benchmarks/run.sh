#!/bin/sh
# Installs the peers in an environment of their own, then runs the benchmark there.
# With no arguments it runs every section and updates the docs. For the options, pass --help.
set -eu
cd "$(dirname "$0")/.."
peers=${MARLVEC_CACHE:-$HOME/.cache/marlvec}/peers

wanted=$(pwd && cat benchmarks/peers.txt benchmarks/peers-no-deps.txt setup.cfg)
if [ "$wanted" != "$(cat "$peers/installed" 2>/dev/null)" ]; then
    [ -x "$peers/bin/python" ] || "${PYTHON:-python3}" -m venv "$peers"
    "$peers/bin/python" -m pip install -q --no-warn-conflicts -r benchmarks/peers.txt -e .
    "$peers/bin/python" -m pip install -q --no-deps -r benchmarks/peers-no-deps.txt
    printf '%s\n' "$wanted" >"$peers/installed"
fi

# Nothing here needs a network. These keep the peers' dependencies from trying one.
export WANDB_MODE=disabled HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1
# An installed package has its bytecode; without it, each worker would compile marlvec anew.
unset PYTHONDONTWRITEBYTECODE
[ $# -gt 0 ] || set -- --write
exec "$peers/bin/python" -m benchmarks "$@"
