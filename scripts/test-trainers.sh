#!/usr/bin/env bash
# Runs tests/trainers with AgileRL, TorchRL and skrl, which have an environment of their own.
# Arguments go to pytest: `-k torchrl` keeps one library. With `bench`, it runs their benchmark.
set -euo pipefail
unset PYTHONDONTWRITEBYTECODE
cd "$(dirname "$0")/.."
prefix=${MARLVEC_CACHE:-$HOME/.cache/marlvec}/trainers
torch=${TORCH:-torch==2.13.0}
# Their requirements, from JAX to a cloud client, are for other parts of AgileRL. They also pin a
# tensordict that TorchRL refuses.
bare="agilerl==2.58.0 agilerl-arena==1.29.0"

wanted="$torch $bare $(cksum <tests/trainers/requirements.txt)"
if [ "$(cat "$prefix/ready" 2>/dev/null)" != "$wanted" ]; then
    "${PYTHON:-python3}" -m venv "$prefix"
    "$prefix/bin/python" -m pip install -q "$torch" -r tests/trainers/requirements.txt -e .
    # shellcheck disable=SC2086  # it holds several packages
    "$prefix/bin/python" -m pip install -q --no-deps $bare
    echo "$wanted" >"$prefix/ready"
fi
export PYTHONPATH=$PWD WANDB_MODE=disabled
if [ "${1:-}" = bench ]; then
    exec "$prefix/bin/python" -m benchmarks.trainers
fi
# Importing these libraries trips their own deprecation warnings.
pytest=("$prefix/bin/python" -m pytest -q -W ignore::DeprecationWarning)
"${pytest[@]}" tests/manual/test_docstrings.py -k "agilerl or torchrl"
MARLVEC_TRAINERS=1 "${pytest[@]}" --layouts all tests/trainers "$@"
