"""The benchmark runs and reports truly. Speed itself is not tested."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


def bench(line, *more):
    command = [sys.executable, "-m", "benchmarks", *line.split(), *more]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=150)


def test_stepping_is_judged_against_supersuit():
    pytest.importorskip("supersuit")
    done = bench(
        "stepping --loads small --contenders marlvec-2,supersuit-2,ceiling --rounds 2 --turn 0.01"
    )
    assert done.returncode == 0, done.stderr
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines()]
    assert [row[0] for row in rows if len(row) == 2][2:] == [
        "marlvec, 2 workers",
        "SuperSuit, 2 workers",
        "ceiling",
    ]
    ((*_, measured, target, result),) = [row for row in rows if len(row) == 6][2:]
    assert float(measured.split("x")[0]) > 0
    assert target == "15x"
    assert result in ("met", "**missed**")


def test_ratios_are_taken_round_by_round():
    from benchmarks.figures import Figure, judged

    ratio = Figure.ratio([2, 30, 400], [2, 5, 200])  # the ratio of the medians is 6
    assert judged(ratio, 2) == ["2.00x (1.50 to 4.00)", "2x", "met"]
    assert judged(ratio, 3)[2] == "**missed**"
    assert judged(ratio, 3, "%", at_most=True) == ["200% (150 to 400)", "at most 300%", "met"]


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
    assert not any(process.is_running() for process in tree)


def test_a_section_is_rewritten_alone(tmp_path):
    from benchmarks import page
    from benchmarks.__main__ import SECTIONS

    path = tmp_path / "performance.md"
    path.write_text((ROOT / "docs" / "performance.md").read_text())
    for name in SECTIONS:
        page.write(path, name, f"old {name}")
    before = path.read_text()
    page.write(path, "startup", "new")
    assert path.read_text() == before.replace("old startup", "new") != before


def test_a_partial_run_cannot_replace_the_tables(tmp_path):
    done = bench("stepping --loads small --write --docs", tmp_path)
    assert done.returncode == 2
    assert "leave out --loads" in done.stderr
