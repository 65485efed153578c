"""The start time and memory of very many copies of an array game, each trial in a new process."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from .figures import Figure, Outcome, over, table
from .rotation import ROOT, ContenderError, rounds

SECONDS = 15
COPIES, STEPS = 32_768, 30  # enough steps for an episode to end
PACKAGES = []
CONTENDERS = {"marlvec-array": "marlvec, array game"}


def run(options, deadline):
    trials = []
    for _ in rounds(options, deadline):
        done = subprocess.run([sys.executable, "-m", __name__], cwd=ROOT, stdout=subprocess.PIPE)
        if done.returncode:
            raise ContenderError("marlvec-array failed; see its error above.")
        trials.append(json.loads(done.stdout))
    seconds, size, rate = map(Figure.of, zip(*trials))
    header = ["copies", "time to start", "peak memory", "thousands of copy-steps a second"]
    row = [f"{COPIES:,}", seconds.show(" s"), size.show(" MB", 1e-6), rate.show(scale=1e-3)]
    parts = [
        table(header, [row]),
        "The array simple_spread. The time runs from `concat_vec_envs` to the end of the first "
        "`reset`. The memory is the peak RSS of the script and any workers, summed, over "
        f"{STEPS} steps. {over([len(trials)])}.",
    ]
    return Outcome(parts, {}, [])


def _trial():
    import marlvec

    start = time.perf_counter()
    with marlvec.concat_vec_envs(marlvec.mpe.simple_spread(), COPIES, "auto") as env:
        result = env.reset(seed=0)
        seconds = time.perf_counter() - start
        actions = np.random.default_rng(0).integers(5, size=env.num_envs)
        start = time.perf_counter()
        for _ in range(STEPS):
            result = env.step(actions)  # noqa: F841 (held during the next step, as in training)
        rate = STEPS * COPIES / (time.perf_counter() - start)
        return seconds, sum(map(_peak_memory, ["self", *env.worker_pids])), rate


def _peak_memory(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


if __name__ == "__main__":
    print(json.dumps(_trial()))
