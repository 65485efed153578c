"""The benchmark runs and reports truly. Speed itself is not tested."""

import argparse
import collections
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
from waiting import running, wait_until

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


def bench(line, *more):
    command = [sys.executable, "-m", "benchmarks", *line.split(), *more]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=150)


def cells(text):
    """The rows of all tables, by their first cell."""
    lines = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| ")]
    rows = collections.defaultdict(list)
    for first, *rest in ([cell.strip() for cell in line] for line in lines):
        rows[first].append(rest)
    return rows


def number(cell):
    return float(cell.replace(",", "").rstrip("x"))


SLOWED = """
import time as _time
_quick = concat_vec_envs
def concat_vec_envs(*args):
    env = _quick(*args)
    step = env.step
    env.step = lambda actions: _time.sleep(0.1) or step(actions)
    return env
"""


def test_a_ratio_is_that_of_the_rates_and_the_other_checkout_is_what_runs(tmp_path):
    pytest.importorskip("supersuit")
    shutil.copytree(ROOT / "marlvec", tmp_path / "marlvec")
    with open(tmp_path / "marlvec" / "__init__.py", "a") as package:
        package.write(SLOWED)
    line = "stepping --loads small --contenders marlvec-auto,supersuit --quick --against"
    done = bench(line, tmp_path)
    assert done.returncode == 0, done.stderr
    rows = cells(done.stdout)
    names = 'marlvec, "auto"', "SuperSuit, in-process", "SuperSuit, 2 workers"
    ours, *theirs = (number(rows[name][0][0]) for name in names)
    (ratio,), (contender, change) = rows["4 agents, 16 floats"]
    assert number(ratio) == pytest.approx(ours / max(theirs), rel=0.02)
    # The other checkout sleeps, so it steps 32 rows 10 times a second at most.
    assert contender == names[0] and 1000 * ours / number(change) < 320 * 1.02


def test_ratios_are_taken_round_by_round_against_the_best_setting():
    from benchmarks.rotation import speedup

    rates = {"ours": [2, 30, 400], "good": [2, 5, 200], "poor": [900, 1, 1]}
    ratio = speedup(rates, "ours", ["poor", "good", "absent"])  # the ratio of the medians is 6
    assert ratio.show("x") == "2.00x (1.50 to 4.00)"
    assert speedup(rates, "ours", ["absent"]) is None


def test_rounds_fill_the_time_that_is_given(monkeypatch):
    from benchmarks import rotation

    def run(rounds, deadline):
        clock = [0]
        monkeypatch.setattr(rotation, "time", argparse.Namespace(monotonic=lambda: clock[0]))
        for _ in rotation.rounds(argparse.Namespace(rounds=rounds), deadline):
            clock[0] += 10
        return clock[0]

    assert [run(None, 95), run(None, 5), run(1, 75), run(9, 5)] == [90, 70, 10, 90]


def test_idle_contenders_are_stopped_and_then_ended():
    from benchmarks import contenders, loads, rotation

    entry = rotation.Entry(partial(contenders.ceiling, loads.NoWork, 2))
    with rotation.seated({"ceiling": entry}) as seats:
        assert seats["ceiling"].turn(0.01) > 0
        tree = seats["ceiling"].tree
        assert len(tree) == 3
        deadline = time.monotonic() + 30  # signals take a moment
        while any(process.status() != psutil.STATUS_STOPPED for process in tree):
            assert time.monotonic() < deadline
            time.sleep(0.01)
    wait_until(lambda: not any(map(running, tree)))


def test_a_section_is_rewritten_alone(tmp_path):
    from benchmarks import headline, page
    from benchmarks.__main__ import SECTIONS, page_of

    path = tmp_path / "performance.md"
    path.write_text((ROOT / "docs" / "performance.md").read_text())
    for name in SECTIONS:
        assert page.split(page_of(name, ROOT), name)
    page.write(path, "startup", "old startup")
    before = path.read_text()
    page.write(path, "startup", "new")
    assert path.read_text() == before.replace("old startup", "new") != before
    for block in headline.blocks(SECTIONS):
        assert page.split(ROOT / "README.md", block)


@pytest.mark.parametrize(
    ("line", "refusal"),
    [
        ("stepping --loads small --write", "leave out --loads"),
        ("--quick --write", "write them to a copy"),
        ("--against docs", "has no package marlvec"),
    ],
)
def test_a_run_that_would_mislead_is_refused(line, refusal):
    done = bench(line)
    assert done.returncode == 2 and refusal in done.stderr


def test_every_mappo_contender_runs_the_example_on_the_same_episodes():
    pytest.importorskip("supersuit")
    from benchmarks import mappo
    from examples import train_mappo

    assert mappo.ROWS == train_mappo.ROLLOUT * train_mappo.COPIES * 3
    assert (mappo.COPIES, mappo.ROWS * mappo.ITERATIONS) == (train_mappo.COPIES, train_mappo.STEPS)
    done = bench("mappo --contenders marlvec-array,supersuit-0 --rounds 2")
    assert done.returncode == 0, done.stderr
    rows = cells(done.stdout)
    (ours,), (theirs,) = rows["marlvec, array game"], rows["SuperSuit on mpe2, in-process"]
    assert ours[-1] == theirs[-1] and -30 < float(ours[-1].split()[0]) < -24
