"""num_cpus="auto"."""

import logging
import os
import time

import numpy as np
import pytest
from games import Game, Masked, at

import marlvec.mpe
from marlvec._base import machine
from marlvec._runtime.engine.layout import Cost, best_workers


@pytest.mark.parametrize(
    ("cost", "cores", "isolate", "expected"),
    [
        (Cost(5e-6, 5e-6, 1e-6), 2, False, 0),
        (Cost(5e-4, 5e-4, 1e-6), 2, False, 2),
        (Cost(5e-4, 5e-4, 1e-6), 1, False, 0),
        (Cost(5e-4, 5e-4, 1e-6), 64, False, 8),
        (Cost(5e-4, 5e-4, 1e-6), 5, False, 4),  # a fifth shard shortens no step
        (Cost(5e-4, 5e-4, 6e-4), 2, False, 0),  # sending costs more than stepping
        (Cost(5e-4, 5e-4, 1e-6), 2, True, 2),
        (Cost(5e-6, 5e-6, 1e-6), 2, True, 1),
        (Cost(2e-2, 1e-4, 1e-6), 2, False, 8),
        (None, 2, False, 2),
    ],
)
def test_the_layout_follows_the_cost_of_a_step(cost, cores, isolate, expected):
    assert best_workers(cost, 8, cores, isolate) == expected


@pytest.mark.parametrize(("copies", "workers"), [(8, 0), (64, 0), (4096, 2)])
def test_an_array_games_fixed_cost_is_not_multiplied(copies, workers):
    cost = Cost(3e-4, 3e-4, 1e-5).with_more(Cost(8.11e-4, 8.11e-4, 2e-5), 512)
    assert (cost.step, cost.fixed) == pytest.approx((1e-6, 2.99e-4))
    assert best_workers(cost, copies, 2, isolate=False) == workers


def test_an_array_game_is_timed_with_one_copy_and_with_all(vec, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "marlvec")
    game, sizes = marlvec.mpe.simple_spread(), []
    allocate = type(game).allocate
    monkeypatch.setattr(type(game), "allocate", lambda own, n: sizes.append(n) or allocate(own, n))
    vec(game, 8, "auto")
    assert sizes[:2] == [1, 8] and "a step of one copy takes" in caplog.text


def slow(game):
    time.sleep(0.05)


def test_a_slow_game_gets_workers_and_the_same_results(vec, caplog):
    caplog.set_level(logging.INFO, "marlvec")
    env, plain = vec(Game(hook=slow), 3, "auto"), vec(Game(), 3)
    assert "chose 3 workers" in caplog.text
    assert os.getpid() not in env.env_method("pid") and env.seeds == []
    np.testing.assert_array_equal(env.reset(seed=1)[0], plain.reset(seed=1)[0])
    for _ in range(4):
        np.testing.assert_array_equal(env.step([1] * 6)[0], plain.step([1] * 6)[0])


@pytest.mark.parametrize("options", [{"timeout": 60}, {"max_restarts": 1}, {"worker_threads": 2}])
def test_options_for_workers_keep_every_copy_out_of_the_caller(vec, options):
    caller = os.getpid()

    def factory():
        assert os.getpid() != caller
        return Game()

    assert caller not in vec(factory, 2, "auto", **options).env_method("pid")


def test_the_measurement_plays_legal_moves_and_survives_a_game_that_refuses(vec, caplog):
    caplog.set_level(logging.INFO, "marlvec")
    vec(Masked("info"), 2, "auto", learners=["p0"], opponent=lambda agent, seen: 1 / 0)
    assert "could not measure" not in caplog.text and "a step of one copy takes" in caplog.text
    assert vec(Game(hook=at(1, lambda: 1 / 0)), 2, "auto").reset()[0].shape == (4, 4)
    assert "could not measure" in caplog.text


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 1", "a/memory.max": "4096"}),
        (
            "2:cpu,cpuacct:/docker/1\n1:memory:/docker/1",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "4096",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    assert (machine.usable_cores(), machine.usable_memory()) == (1, 4096)
