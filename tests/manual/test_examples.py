"""Each example trains briefly. The docs have the scores of the full runs."""

import importlib
import math
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import marlvec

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


@pytest.fixture
def foraging(monkeypatch):
    """The port's module, which workers can import too."""
    pytest.importorskip("numba")
    pytest.importorskip("lbforaging")
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module("foraging")


@pytest.mark.timeout(300)
def test_foraging_is_compared_and_learned(tmp_path):
    arguments = "--steps", 400_000, "--games", 100, "--compare", 2000
    done = run("train_foraging.py", *arguments, cwd=tmp_path)
    random, trained = (table["agent"] for table in tables(done))
    assert done.stdout.count("no difference found") == 2
    assert trained[0] - random[0] > 3 * math.hypot(random[1], trained[1])
    assert not list(tmp_path.iterdir())


def head_for_the_first_food(agent, observations, foods):
    """Players who all go for one food meet there, so they collide and load it together."""
    rng = np.random.default_rng(int(np.abs(observations).sum()))
    down, right = (observations[:, :2] - observations[:, 3 * foods : 3 * foods + 2]).T
    wishes = [abs(down) + abs(right) == 1, down < 0, down > 0, right < 0]
    moves = np.select(wishes, [5, 1, 2, 3], default=4)  # load, north, south, west; or else east
    return np.where(rng.random(len(moves)) < 0.3, rng.integers(6, size=len(moves)), moves)


BOARDS = {
    "the default": {},
    "heavy food": {"players": 3, "coop": True},
    "short sight": {"size": 10, "players": 3, "foods": 3, "sight": 2},
    "a crowd": {"size": 6, "players": 5, "foods": 2},
    "more food than fits": {"size": 5, "foods": 3},
    "one player": {"size": 6, "players": 1},
}


def compare_on(board, port, original):
    policy = partial(head_for_the_first_food, foods=board.get("foods", 2))
    port, original = partial(port, **board), partial(original, **board)
    return marlvec.check(port, against=original, steps=1200, policy=policy)


@pytest.mark.timeout(300)  # the first test to run compiles the port
@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_the_foraging_port_gives_the_bits_of_the_original(foraging, board, capsys):
    report = compare_on(board, foraging.Foraging, foraging.original)
    assert report.ok and not report.findings
    assert int(re.search(r"(\d+) rewards", capsys.readouterr().out)[1]) > 10


@pytest.mark.timeout(300)
def test_that_comparison_meets_the_rule_of_heavy_food(foraging):
    class AnyoneLoads(foraging.Foraging):
        def step(self, actions):
            self.players[:, :, foraging.LEVEL] *= 8  # a power of two leaves the rewards' bits alone
            rewards, terminated, truncated = super().step(actions)
            self.players[:, :, foraging.LEVEL] //= 8
            return rewards, terminated, truncated

    report = compare_on(BOARDS["heavy food"], AnyoneLoads, foraging.original)
    assert not report.ok and "the reward of agent" in report.findings[0]


@pytest.mark.timeout(300)
def test_the_foraging_port_is_right_under_next_step_resets(foraging):
    """An ended copy is stepped once more, and lbforaging's reset depends on where players stood."""
    actions = np.random.default_rng(0).integers(6, size=(160, 16))

    def play(game):
        options = {"base_class": "gymnasium_v1", "autoreset_mode": "NextStep"}
        with marlvec.concat_vec_envs(game, 8, **options) as env:
            env.reset(seed=0)
            return [env.step(moves)[0] for moves in actions]

    board = {"size": 5, "foods": 1}
    port, original = partial(foraging.Foraging, **board), partial(foraging.original, **board)
    assert np.array_equal(play(port), play(original))


@pytest.mark.timeout(300)
def test_spawned_workers_read_numbas_cache_and_compile_nothing(foraging):
    class Watched(foraging.Foraging):
        def allocate(self, copies):
            from numba.core import event

            self.compilations = event.RecordingListener()
            event.register("numba:compile", self.compilations)
            super().allocate(copies)

        def compiled(self):
            return [each.data["dispatcher"].__name__ for _, each in self.compilations.buffer]

    def play(game, num_cpus):
        with marlvec.concat_vec_envs(game, 4, num_cpus, start_method="spawn") as env:
            env.reset(seed=0)
            seen = [env.step(np.full(8, step % 6))[0] for step in range(60)]  # past a reset
            return seen, env.env_method("compiled") if num_cpus else None

    in_process, _ = play(foraging.Foraging, 0)  # this fills the cache
    in_workers, compiled = play(Watched, 2)
    assert np.array_equal(in_workers, in_process)
    assert compiled == [[]] * 8
