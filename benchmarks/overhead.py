"""The section for `own_share`, which imports marlvec and so must run in a process of its own."""

import subprocess
import sys

from .figures import Outcome
from .rotation import ROOT, ContenderError

SECONDS = 30  # an estimate: it plays a fixed number of steps
PACKAGES = ["gymnasium", "rware", "lbforaging"]
CONTENDERS = {"marlvec": "marlvec"}


def run(options, deadline):
    command = [sys.executable, "-m", "benchmarks.own_share", *["blackjack"] * options.quick]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise ContenderError("own_share failed; see its error above.")
    lines = [line for line in done.stdout.splitlines() if line.startswith("|")]  # games print too
    return Outcome(["\n".join(lines)], {}, [])
