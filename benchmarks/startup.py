"""Time to the first observation, and each worker's private memory."""

import json
import subprocess
import sys

from .figures import VERDICT, Figure, judged, table
from .rotation import PATIENCE, ROOT

ROUNDS, TURN = 7, None
PACKAGES = ["supersuit", "stable-baselines3", "torch"]

CONTENDERS = {
    "marlvec-spawn": "marlvec, spawn (the default)",
    "supersuit-spawn": "SuperSuit, spawn",
    "marlvec-fork": "marlvec, fork",
    "supersuit-fork": "SuperSuit, fork",
}
TARGETS = [("time to start", "seconds", 1 / 3), ("private memory", "bytes", 1 / 2)]


def run(options):
    results = {name: {"seconds": [], "bytes": []} for name in options.contenders}
    for _ in range(options.rounds):
        for name, own in results.items():
            for key, value in _start(name).items():
                own[key].append(value)
    rows = [
        [
            CONTENDERS[name],
            Figure.of(own["seconds"]).show(" s"),
            Figure.of(own["bytes"]).show(" MB", 1e-6),
        ]
        for name, own in results.items()
    ]
    ours, theirs = results.get("marlvec-spawn"), results.get("supersuit-spawn")
    verdicts = [
        [title, *judged(Figure.ratio(ours[key], theirs[key]), target, "%", at_most=True)]
        for title, key, target in TARGETS
        if ours and theirs
    ]
    return [
        table(["", "time to start", "private memory of a worker"], rows),
        table(["marlvec against SuperSuit, under spawn", *VERDICT], verdicts),
        "8 copies of simple_spread on 2 workers, from a script that has imported SB3. The time "
        "runs from `concat_vec_envs_v1` to the end of the first `reset`; the memory is the USS "
        f"after 100 steps. Medians and quartiles over {options.rounds} fresh scripts each.",
    ]


def _start(name):
    command = [sys.executable, "-m", "benchmarks.startup_script", *name.split("-")]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, timeout=PATIENCE, check=True)
    return json.loads(done.stdout.splitlines()[-1])
