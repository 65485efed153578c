"""`python -m marlvec`, on games in a file of the user's."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import marlvec
from marlvec._tools.bench import layouts
from marlvec._tools.cli import main

MINE = f"""
import sys
import time

sys.path.append({str(Path(__file__).parents[1] / "support")!r})
from games import Comings, Game, Masked
from gymnasium import spaces

number = 3


def needs_size(size):
    return Game(size)


def returns_nothing():
    Game()


def broken():
    return Game(hook=lambda game: 1 / 0)


def waiting():
    return Game(hook=lambda game: time.sleep(0.02))


def masked():
    return Masked("observation", deaths=True)


class Unlike(Game):
    def action_space(self, agent):
        return spaces.Discrete(2 if agent == "p0" else 3)


def turns():
    from pettingzoo.classic.tictactoe.tictactoe import env

    return env()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "unlicensed.py").write_text("raise RuntimeError('no licence\\nat all')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("mine", None)


def run(*words):
    command = [sys.executable, "-m", "marlvec", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=150)


def test_version():
    done = run("--version")
    assert (done.returncode, done.stdout) == (0, f"marlvec {marlvec.__version__}\n")


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        (["--help"], 0, "bench"),
        (["check", "--help"], 0, "module:factory"),
        (["bench", "--help"], 0, "--copies"),
        ([], 2, "required"),
        (["bench", "mine:Game", "--copies", "0"], 2, "must be above 0"),
        (["bench", "mine:Game", "--seconds", "nan"], 2, "must be above 0"),
        (["check", "mine:Game", "--timeout", "soon"], 2, "invalid number"),
    ],
)
def test_help_and_bad_options(capsys, words, status, text):
    with pytest.raises(SystemExit) as stop:
        main(words)
    assert stop.value.code == status
    assert text in capsys.readouterr()[bool(status)]


@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("mine", "expected module:factory"),
        ("mine:Game()", "expected module:factory"),
        ("absent:Game", "No module named 'absent'"),
        ("absent.py:Game", "no such file"),
        ("unlicensed:Game", "RuntimeError: no licence"),
        ("mine:Gamme", "Did you mean 'Game'?"),
        ("mine:number", "found a int"),
        ("mine:needs_size", "'size'"),
        ("mine:returns_nothing", "returned a NoneType"),
    ],
)
def test_a_wrong_target_gets_one_line(folder, capsys, target, text):
    assert main(["check", target]) == 2
    out, error = capsys.readouterr()
    assert not out
    assert error.startswith(f"error: {target}: ") and error.count("\n") == 1
    assert text in error


def test_check_succeeds_despite_findings_and_takes_a_path(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    done = run("check", f"{folder / 'mine.py'}:Comings")
    assert (done.returncode, done.stderr) == (0, "")
    assert "1. Agents leave or join" in done.stdout
    assert done.stdout.endswith("concat_vec_envs(Comings, 8, num_cpus=2, black_death=True)\n")


def test_check_fails_when_no_call_works(folder):
    done = run("check", "mine:broken")
    assert (done.returncode, done.stderr) == (1, "")
    assert "ZeroDivisionError" in done.stdout


def test_bench_of_a_broken_game_points_to_check(folder, capsys):
    assert main(["bench", "mine:broken"]) == 1
    error = capsys.readouterr().err
    assert "ZeroDivisionError" in error and "python -m marlvec check mine:broken" in error


def bench(capsys, factory):
    """The table's rows by num_cpus, as (ms a step, game %, overhead %), and the call."""
    assert main(["bench", f"mine:{factory}", "--copies", "2", "--seconds", "0.3"]) == 0
    out = capsys.readouterr().out
    rows = re.findall(r"^(\S+) .* ([\d.]+) ms +(\d+)% +(\d+)%$", out, re.MULTILINE)
    return {cpus: tuple(map(float, rest)) for cpus, *rest in rows}, out.splitlines()[-1].strip()


def test_bench_measures_the_time_inside_the_game(folder, capsys):
    table, call = bench(capsys, "waiting")
    assert list(table) == ["0", "2", '"auto"']
    for cpus, sleeps in (("0", 2), ("2", 1)):  # lower bounds, which hold under any load
        assert table[cpus][0] >= 19 * sleeps
    for _, game, overhead in table.values():
        assert 0 < game <= 100 and game + overhead == pytest.approx(100, abs=1)
    chosen = re.search(r"num_cpus=(.*)\)", call)[1]
    assert table[chosen][0] * 0.949 <= min(row[0] for row in table.values())


@pytest.mark.parametrize(
    ("factory", "options"),
    [
        ("masked", "black_death=True"),
        ("Unlike", 'base_class="pettingzoo"'),
        ("turns", 'learners=["player_1"], opponent="random"'),
    ],
)
def test_bench_finds_the_options_that_a_game_needs(folder, capsys, factory, options):
    table, call = bench(capsys, factory)
    assert len(table) == 3
    assert call.startswith(f"marlvec.concat_vec_envs({factory}, 2, num_cpus=")
    assert call.endswith(f", {options})")


@pytest.mark.parametrize(
    ("copies", "cores", "expected"),
    [
        (1, 8, [0]),
        (8, 1, [0, 2, "auto"]),
        (8, 6, [0, 2, 4, 6, "auto"]),
        (8, 64, [0, 2, 4, 8, "auto"]),
    ],
)
def test_the_layouts_that_bench_tries(copies, cores, expected):
    assert layouts(copies, cores) == expected
