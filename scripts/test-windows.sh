#!/usr/bin/env bash
# Runs the fault tests, one of which trains PPO from a script with no main guard, and the contract
# tests on Windows CPython under Wine.
#     scripts/test-windows.sh          of the tests with workers, this commit's slice
#     scripts/test-windows.sh --all    all of them
set -euo pipefail
cd "$(dirname "$0")/.."

case "$*" in
"") every=24 ;;
--all) every=1 ;;
*)
    echo "usage: $0 [--all]" >&2
    exit 2
    ;;
esac

# Without these the PPO test would be skipped, and the run would still pass.
scripts/wine.sh -c "import sys, importlib.util as u
sys.exit(not (sys.platform == 'win32' and u.find_spec('torch') and u.find_spec('stable_baselines3')))"

scripts/wine.sh -m pytest -q -n 2 --layouts=all --every "$every" \
    --slice="$(git rev-parse --short=7 HEAD 2>/dev/null)" -p no:cacheprovider tests/faults tests/contract
