#!/usr/bin/env bash
# Runs Windows CPython under Wine, setting it up on first use:
#     scripts/wine.sh -m pytest tests/faults
# Needs Debian or Ubuntu on x86-64, micromamba, and the project's .venv (make install).
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
home=${MARLVEC_CACHE:-$HOME/.cache/marlvec}/wine
packages=(numpy gymnasium pettingzoo cloudpickle psutil threadpoolctl supersuit
    pytest pytest-timeout pytest-xdist hypothesis colorama
    filelock typing-extensions sympy networkx jinja2 fsspec) # this line is for torch
# Without their dependencies: pip reads those for the host, and would fetch Linux's CUDA.
bare_packages=(torch==2.13.0 stable-baselines3)

export WINEPREFIX=$home/prefix WINEDEBUG=-all
# Wine's own C runtime lacks functions that NumPy calls, and its debugger would hold on to a
# process that has crashed.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree=;mshtml=;winedbg.exe="
export KMP_AFFINITY=disabled # torch's OpenMP crashes on Wine's CPU topology

if ! command -v wine >/dev/null; then
    "$root/scripts/apt-install.sh" wine wine64
fi
wine=/usr/lib/wine/wine64 # Debian's `wine` launcher warns about the missing 32-bit half
[ -x "$wine" ] || wine=wine

wanted="${packages[*]} ${bare_packages[*]}"
if [ "$(cat "$home/ready" 2>/dev/null)" != "$wanted" ]; then
    rm -rf "$home"
    mkdir -p "$home"
    "$wine" winecfg -v win10
    # Python 3.12 and later crash Wine 8.
    micromamba create -q -y -p "$home/python" --platform win-64 -c conda-forge python=3.11
    install=("$root/.venv/bin/python" -m pip install -q --no-compile --python-version 3.11
        --target "$home/python/Lib/site-packages" --platform win_amd64 --only-binary=:all:)
    "${install[@]}" "${packages[@]}"
    "${install[@]}" --no-deps "${bare_packages[@]}"
    echo "$wanted" >"$home/ready"
fi

# Every worker imports NumPy and Gymnasium, which takes several times as long without bytecode.
unset PYTHONDONTWRITEBYTECODE
export WINEPATH="Z:$home/python;Z:$home/python/Library/bin" PYTHONPATH="Z:$root"
# Wine gives Python valid standard handles only when they are pipes or a terminal.
true | "$wine" "$home/python/python.exe" "$@" 2>&1 | cat
