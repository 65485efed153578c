#!/usr/bin/env bash
# Tests the Ray backend inside a network namespace with only loopback up.
#     scripts/test-ray.sh          the cluster tests, and this commit's slice of the contract suite
#     scripts/test-ray.sh --all    the cluster tests, and the whole contract suite
set -euo pipefail
cd "$(dirname "$0")/.."

case "$*" in
"") every=8 ;; # each test starts actors of its own, which takes seconds
--all) every=1 ;;
*)
    echo "usage: $0 [--all]" >&2
    exit 2
    ;;
esac

if ! scripts/offline.sh true; then
    if [ "${CI:-}" = true ]; then
        echo "The Ray tests must run in CI." >&2
        exit 1
    fi
    echo "Skipping the Ray tests, as Ray would contact outside addresses."
    exit 0
fi

export RAY_worker_niceness=0 # at its default of 15, actors starve on a busy machine
# Ray leaves its own log files and child processes for the garbage collector to warn about.
pytest=(scripts/offline.sh .venv/bin/python -m pytest -q -W ignore::ResourceWarning)
status=0
PYTHONPATH=tests:tests/support:tests/cluster${PYTHONPATH:+:$PYTHONPATH} "${pytest[@]}" -p one_ray --layouts="ray/$every" \
    tests/contract || status=1
"${pytest[@]}" --layouts=ray tests/cluster || status=1
exit "$status"
