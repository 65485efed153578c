#!/usr/bin/env bash
# Runs each release's own tests, taken from git, against the package in this checkout. So it needs
# the full history. tests/releases/left_out.py lists what is not run, with the reasons.
# Arguments go to pytest: `-k seeds` keeps some tests. RELEASES=2ac5c04 keeps one release.
set -euo pipefail
unset PYTHONDONTWRITEBYTECODE
cd "$(dirname "$0")/.."
root=$PWD
python=$root/.venv/bin/python
releases=$("$python" -c "from tests.releases.left_out import LEFT_OUT; print(*LEFT_OUT)")
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT

for release in $releases; do
    if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
        echo "This clone lacks the release $release. Run: git fetch --unshallow" >&2
        exit 1
    fi
    # Everything but the package, so that `import marlvec` finds today's.
    git archive --prefix="$release/" "$release" . ':!marlvec' | tar -x -C "$unpacked"
    "$python" tests/releases/private_names.py "$unpacked/$release/tests"
done

failed=
for release in ${RELEASES:-$releases}; do
    echo "The tests of $release:"
    # These two layouts start in milliseconds. Today's own tests cover the others.
    # A release promises no single warning's absence, so a new one of marlvec's is no failure.
    (cd "$unpacked/$release" && PYTHONPATH=$root:$root/tests/releases \
        "$python" -m pytest -q -n 2 -p choosing --layouts=in-process,fork \
        -W default::marlvec.MarlvecWarning "$@") || failed=1
done
[ -z "$failed" ]
