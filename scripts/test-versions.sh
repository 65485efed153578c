#!/usr/bin/env bash
# Runs the core tests on the oldest versions that setup.cfg admits, and on the newest Python that
# PettingZoo supports. Python and a CPU build of torch come from conda-forge, through micromamba.
# Arguments go to pytest: `--every 4` keeps a quarter of the tests that start workers.
# NEWEST=3.13 names another Python for the second run.
set -euo pipefail
unset PYTHONDONTWRITEBYTECODE
cd "$(dirname "$0")/.."
home=${MARLVEC_CACHE:-$HOME/.cache/marlvec}
status=0

run() {
    local name=$1 conda=$2 pip=$3 prefix=$home/$1
    if [ "$(cat "$prefix/ready" 2>/dev/null)" != "$conda $pip" ]; then
        rm -rf "$prefix"
        # shellcheck disable=SC2086  # each holds several packages
        micromamba create -q -y -p "$prefix" -c conda-forge pip pytorch-cpu $conda
        # shellcheck disable=SC2086
        "$prefix/bin/python" -m pip install -q pytest pytest-timeout pytest-xdist hypothesis moviepy $pip
        echo "$conda $pip" >"$prefix/ready"
    fi
    echo "== $name: $("$prefix/bin/python" -V)"
    PYTHONPATH=$PWD "$prefix/bin/python" -m pytest -q -n 2 \
        "${@:4}" tests/contract tests/faults tests/*/test_{arguments,auto,package,sb3}.py || status=1
}

run oldest "python=3.10 numpy=1.26" "numpy==1.26.* gymnasium==1.0.0 pettingzoo==1.24.3 \
cloudpickle==3.0.0 psutil==5.9.4 threadpoolctl==3.1.0 stable-baselines3==2.4.0 sb3-contrib==2.4.0 \
supersuit==3.9.3" "$@"
run newest "python=${NEWEST:-3.14}" "gymnasium pettingzoo cloudpickle psutil threadpoolctl \
stable-baselines3 sb3-contrib supersuit" "$@"
exit "$status"
