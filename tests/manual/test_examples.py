"""Each example trains briefly in workers. The docs have the scores of the full runs."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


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
    tests = Path(__file__).read_text(encoding="utf-8")
    assert [
        path.name for path in EXAMPLES.glob("train_*.py") if f'"{path.name}"' not in tests
    ] == []


def tables(done):
    """For each Evaluation that a script printed, each side's mean return and its standard error."""
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    row = re.compile(r"^(\S+) +(-?[\d.]+) ± ([\d.]+)", re.M)
    return [
        {side: (float(mean), float(error)) for side, mean, error in row.findall(table)}
        for table in re.findall(r"^side +mean return.*?^\d+ games", done.stdout, re.M | re.S)
    ]


@pytest.mark.timeout(300)
def test_mappo_learns(tmp_path):
    """Its untrained actor plays at random. Seeds 1 to 3 gain 7.0 to 7.4 here."""
    done = run("train_mappo.py", "--steps", 115200, "--games", 100, "--seed", 2, cwd=tmp_path)
    random, trained = (table["agent"] for table in tables(done))
    assert -30 < random[0] < -24
    assert trained[0] - random[0] > 3 * math.hypot(random[1], trained[1])


@pytest.mark.timeout(300)
def test_simple_spread_trains_and_is_scored(tmp_path):
    done = run("train_simple_spread.py", "--steps", 4800, "--games", 10, cwd=tmp_path)
    random, trained = (table["agent"] for table in tables(done))
    assert "100%" in done.stdout and done.stdout.count("10 games of 25.0") == 2
    assert -35 < random[0] < -18 and trained[0] < 0
    assert not list(tmp_path.iterdir())


@pytest.mark.timeout(300)
def test_connect_four_meets_its_snapshot_and_is_scored_from_both_seats(tmp_path):
    done = run("train_connect_four.py", "--steps", 4096, "--games", 16, cwd=tmp_path)
    scores = tables(done)
    assert [table["player_0"][0] + table["player_1"][0] for table in scores] == [0] * 4
    assert re.search(r"^against step_2048: \{'wins': [1-9]", done.stdout, re.M)
    assert "the model as player_1, against step_2048" in done.stdout


@pytest.mark.timeout(300)
def test_battle_trains_one_team_and_is_scored(tmp_path):
    done = run("train_battle.py", "--steps", 4800, "--games", 8, cwd=tmp_path)
    random, trained = tables(done)
    assert "red/win_rate" in done.stdout and random.keys() == trained.keys() == {"red", "blue"}
    assert -0.26 < random["red"][0] < 0 and random["red"] != trained["red"]


@pytest.mark.timeout(300)
def test_simple_tag_trains_both_sides_and_scores_each_pairing(tmp_path):
    done = run("train_simple_tag.py", "--steps", 1600, "--games", 8, cwd=tmp_path)
    pairings = tables(done)
    assert [list(table) for table in pairings] == [["adversary", "agent"]] * 4
    assert len({table["agent"] for table in pairings}) == 4
    assert all(0 <= table["adversary"][0] <= -table["agent"][0] for table in pairings)
    assert not list(tmp_path.iterdir())
