"""Stuck actors and lost ones."""

import ctypes
import os
import subprocess

import pytest
from games import Game, at
from waiting import all_ended, wait_for_ray

import marlvec


def hold_the_interpreter():
    ctypes.PyDLL(None).sleep(600)  # the stuck line


def test_a_timeout_shows_the_line_even_if_the_game_holds_the_interpreter(on_ray):
    env = on_ray(Game(hook=at(1, hold_the_interpreter)), 1, 1, timeout=3)
    env.reset()
    pids = [*env.worker_pids, *env.call("run", lambda _: subprocess.Popen(["sleep", "600"]).pid)]
    with pytest.raises(marlvec.WorkerTimeoutError, match="# the stuck line") as caught:
        env.step([0, 0])
    assert f"pid {pids[0]}" in str(caught.value) and "_shard.py" not in str(caught.value)
    wait_for_ray(lambda: all_ended(pids))


def test_a_death_is_reported_while_another_actor_is_stuck(on_ray):
    games = [Game(hook=at(1, hold_the_interpreter)), Game(hook=at(1, lambda: os._exit(3)))]
    env = on_ray(games, 2, 2)
    env.reset()
    pids = env.worker_pids
    with pytest.raises(marlvec.WorkerDiedError, match=rf"(?s)copy 1 \(pid {pids[1]}.*max_restarts"):
        env.step([0] * 4)
    env.close()
    wait_for_ray(lambda: all_ended(pids))
