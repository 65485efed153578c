"""PPO trains in two workers on a game written as PettingZoo's tutorial teaches."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
from test_notebooks import kernel  # noqa: F401

SCRIPT = Path(__file__).parents[1] / "scripts" / "tutorial.py"
PRINTED = [
    "top level",
    "replies: [1, 2, 0]",
    "workers: 2 with torch: False",
    "as in-process: True",
]

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["stable_baselines3", "supersuit"])),
    reason="needs Stable-Baselines3 and SuperSuit",
)


def test_in_a_script_with_no_main_guard():
    done = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True, timeout=170)
    assert (done.stdout.splitlines(), done.returncode) == (PRINTED, 0), done.stderr


def test_in_a_notebook(kernel):  # noqa: F811
    cells = SCRIPT.read_text().split("# %%")[1:]
    assert "".join(kernel.run(cell).text for cell in cells).splitlines() == PRINTED
    assert not kernel.children()

    # Running a cell again changes the game of the next vector env, and of none that is running.
    start = "{} = marlvec.concat_vec_envs(Showdown, 2, num_cpus=2)"
    kernel.run(start.format("old"))
    kernel.run(cells[0].replace('"scissors"]', '"scissors", "well"]'))
    kernel.run(start.format("new"))
    sizes = "[int(e.env_method('action_space', 'anyone')[0].n) for e in (old, new)]"
    assert kernel.value(sizes) == [3, 4]
    kernel.run("old.close(); new.close()")
