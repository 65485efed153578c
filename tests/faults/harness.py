"""Running scripts as a user would, and seeing that processes have gone."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from waiting import running, wait_until

import marlvec

LINUX, WINDOWS = sys.platform == "linux", sys.platform == "win32"
CHEAPEST = "fork" if LINUX else "spawn"  # for tests in which the way of starting plays no part
SLACK = 4  # seconds added to each promised bound, for a machine that is busy with other tests

each_start_method = pytest.mark.parametrize("start_method", ["spawn"] + ["fork"] * LINUX)
posix_only = pytest.mark.skipif(WINDOWS, reason="needs POSIX processes and signals")
linux_only = pytest.mark.skipif(not LINUX, reason="needs Linux")

_HERE = Path(__file__).parent
_PATH = os.pathsep.join(
    map(str, (_HERE, _HERE.parent / "support", Path(marlvec.__file__).parents[1]))
)


@contextlib.contextmanager
def started(folder, source, *, inline=False, under=()):
    """A running script that can import `games` and `faulty`. Warnings are errors in it."""
    source = textwrap.dedent(source)
    (folder / "script.py").write_text(source)
    with subprocess.Popen(
        [*under, sys.executable, "-u", "-W", "error", "-W", "ignore::DeprecationWarning"]
        + (["-c", source] if inline else ["script.py"]),
        cwd=folder,
        env={**os.environ, "PYTHONPATH": _PATH},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def complaints(stderr):
    """Leaves out what a slow machine makes marlvec log, and Wine's own reports of a crash."""
    lines = stderr.splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith(("Still waiting", "wine:")))


def run(folder, source, **options):
    """The lines printed by a script, which must succeed and write nothing to standard error.

    Its workers share its standard output, so this returns only if they have all ended.
    """
    with started(folder, source, **options) as process:
        out, err = process.communicate(timeout=150)
    assert (process.returncode, complaints(err)) == (0, ""), out + err
    return out.splitlines()


def assert_gone(processes, seconds=3 + SLACK):
    assert processes
    try:
        wait_until(lambda: not any(map(running, processes)), seconds)
    finally:
        for process in filter(running, processes):
            process.kill()


def told(error):
    """An error's message with its notes."""
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


def step(env):
    return env.step([0] * env.num_envs)


def assert_plays(env, seed=50):
    """Resets, and checks that the rows are those of this reset and of the step after it."""
    observations, _ = env.reset(seed=seed)
    assert observations[:, :2].tolist() == [[seed + copy, 0] for copy in env.row_copies]
    assert step(env)[0][:, :2].tolist() == [[seed + copy, 1] for copy in env.row_copies]
