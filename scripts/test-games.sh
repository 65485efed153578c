#!/usr/bin/env bash
# Runs tests/outside on games that others publish. They have an environment of their own, since they
# need an older PettingZoo and NumPy. Arguments go to pytest: `-k sumo` keeps one game.
set -euo pipefail
unset PYTHONDONTWRITEBYTECODE
cd "$(dirname "$0")/.."
prefix=${MARLVEC_CACHE:-$HOME/.cache/marlvec}/games
torch=${TORCH:-torch==2.13.0}
# Their requirements, from Box2D to wandb, are for other games and for training scripts.
bare="mo-gymnasium==1.3.3 momaland==0.1.1" # the last MOMAland for that PettingZoo

wanted="$torch $bare $(cat setup.cfg tests/outside/requirements.txt | cksum)"
if [ "$(cat "$prefix/ready" 2>/dev/null)" != "$wanted" ]; then
    "${PYTHON:-python3}" -m venv "$prefix"
    "$prefix/bin/python" -m pip install -q "$torch" -r tests/outside/requirements.txt -e .
    # shellcheck disable=SC2086  # it holds several packages
    "$prefix/bin/python" -m pip install -q --no-deps $bare
    echo "$wanted" >"$prefix/ready"
fi
MARLVEC_GAMES=1 PYTHONPATH=$PWD "$prefix/bin/python" -m pytest -q tests/outside "$@"
