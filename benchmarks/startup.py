"""Time to the first observation, and each worker's private memory."""

import json
import subprocess
import sys

from .figures import Figure, Outcome, over, table
from .rotation import ROOT, ContenderError, rounds

SECONDS = 25
PACKAGES = ["supersuit", "stable-baselines3", "torch"]

CONTENDERS = {
    "marlvec-spawn": "marlvec, spawn (its default)",
    "marlvec-fork": 'marlvec, `start_method="fork"`',
    "supersuit-fork": "SuperSuit, fork (its default on Linux)",
    "supersuit-spawn": "SuperSuit, spawn (as on macOS and Windows)",
}


def run(options, deadline):
    results = {name: [] for name in options.contenders}
    command = [sys.executable, "-m", "benchmarks.startup_script"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as script:
        _answer(script, "the start-up script")
        for _ in rounds(options, deadline):
            for name, starts in results.items():
                print(name, file=script.stdin, flush=True)
                starts.append(_answer(script, name))
    rows, headline = [], {}
    for name, starts in results.items():
        seconds, size = map(Figure.of, zip(*starts))
        rows.append([CONTENDERS[name], seconds.show(" s"), size.show(" MB", 1e-6)])
        headline |= {(name, "s"): seconds.median, (name, "MB"): size.median / 1e6}
    parts = [
        table(["", "time to start", "private memory of a worker"], rows),
        "8 copies of simple_spread on 2 workers, from a script that has imported SB3. The time "
        "runs from `concat_vec_envs_v1` to the end of the first `reset`; the memory is the USS "
        f"after 100 steps. {over([len(starts) for starts in results.values()])}.",
    ]
    return Outcome(parts, headline, [])


def _answer(script, name):
    for line in script.stdout:  # libraries print too
        if line.startswith("["):
            return json.loads(line)
    raise ContenderError(f"{name} failed; see its error above.")
