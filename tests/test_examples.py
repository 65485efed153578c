"""Each example trains briefly in workers. docs/recipes.md has the scores of the full runs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
SCORE = re.compile(r"^(\w+) policy: \D+ (-?[\d.]+) \(standard error ([\d.]+), (\d+) games\)$", re.M)

# script: steps, games, the random policy's plausible scores, and signs that it trained
RUNS = {
    "train_simple_spread.py": (4800, 20, (-35, -18), ["100%"]),
    "train_simple_tag.py": (4800, 40, (0.1, 20), ["adversary_2/ep_rew_mean", "best_rew_mean"]),
    "train_mappo.py": (4096, 16, (0.1, 6), ["of the rows alive"]),
    "train_connect_four.py": (8193, 128, (30, 70), ["generation 2"]),
}


def run(script, *arguments, cwd):
    return subprocess.run(
        [sys.executable, EXAMPLES / script, *map(str, arguments)],
        env={**os.environ, "OMP_NUM_THREADS": "1", "PYTHONUTF8": "1"},
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        timeout=280,
    )


def test_every_example_is_run():
    assert {path.name for path in EXAMPLES.glob("train_*.py")} == set(RUNS)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("script", RUNS)
def test_example_trains_and_scores_both_policies(script, tmp_path):
    steps, games, (low, high), signs = RUNS[script]
    done = run(script, "--steps", steps, "--games", games, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    assert [sign for sign in signs if sign not in done.stdout] == []
    random, trained = SCORE.findall(done.stdout)
    assert (random[0], trained[0]) == ("random", "trained")
    assert int(random[3]) == int(trained[3]) == games
    assert low < float(random[1]) < high
    assert float(random[2]) > 0
    assert random[1:3] != trained[1:3]
    assert not list(tmp_path.iterdir())
