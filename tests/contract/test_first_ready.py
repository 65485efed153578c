"""Stepping each copy at its own pace."""

import time

import numpy as np
import pytest
from games import Game, Nim

import marlvec


def lockstep(env, steps):
    """Each copy's rows after each step, when step t has the action t mod 2."""
    observations = env.reset(seed=0)[0]
    history = [(observations, np.zeros(env.num_envs), np.zeros(env.num_envs, bool))]
    for step in range(steps):
        observations, rewards, terminations, truncations, _ = env.step([step % 2] * env.num_envs)
        history.append((observations, rewards, terminations | truncations))
    return [
        [as_lists(step, env.row_copies == copy) for step in history]
        for copy in range(env.num_copies)
    ]


def as_lists(step, rows):
    observations, *rest = step
    observations = observations["observation"] if isinstance(observations, dict) else observations
    return [array[rows].tolist() for array in (observations, *rest)]


def first_ready(env, steps):
    history = [[] for _ in range(env.num_copies)]
    env.async_reset(seed=0)
    while min(map(len, history)) <= steps:
        observations, rewards, terminations, truncations, infos, ids = env.recv(1)
        owners = np.concatenate([env.row_copies[env.row_copies == copy] for copy in ids])
        assert len(infos) == len(owners)
        for copy in ids:
            step = observations, rewards, terminations | truncations
            history[copy].append(as_lists(step, owners == copy))
        if going := [copy for copy in ids[::-1] if len(history[copy]) <= steps]:
            rows = [copy for copy in going for _ in range(sum(env.row_copies == copy))]
            env.send([(len(history[copy]) - 1) % 2 for copy in rows], going)
    return history


def test_each_copy_plays_what_lockstep_would(make):
    def dawdle(game):
        time.sleep(0.01 * (game.t == game.seed))

    env = make([Game(agents=1 + i % 2, length=2 + i, hook=dawdle) for i in range(4)], 4)
    assert first_ready(env, 9) == lockstep(env, 9)


def test_opponents_take_their_turns(make):
    env = make(
        Nim(8), 3, learners=["second"], opponent=lambda agent, seen: [0] * len(seen["observation"])
    )
    assert first_ready(env, 7) == lockstep(env, 7)


def test_a_swap_of_opponents_lets_a_turn_under_way_finish(vec):
    env = vec(Nim(20), 1, learners=["first"], opponent=lambda agent, seen: [0])
    env.async_reset(0)
    env.send([0], env.recv()[-1])
    env.set_opponent("random")
    assert env.recv()[0]["observation"].tolist() == [[18]]


def test_a_stuck_copy_holds_up_no_other_worker(make, layout, tmp_path):
    if layout["num_cpus"] in (0, "auto"):
        pytest.skip("a copy that is stuck in the caller holds up the caller")
    gate = tmp_path / "gate"

    def wait_at_gate(game):
        while game.seed == 0 and not gate.exists():
            time.sleep(0.01)

    env = make(Game(agents=1, hook=wait_at_gate), 2)
    env.async_reset(0)
    env.send([0, 0], env.recv(2)[-1])
    for _ in range(5):
        assert env.recv()[-1].tolist() == [1]
        env.send([0], [1])
    gate.touch()
    assert env.recv(2)[-1].tolist() == [0, 1]


def test_misuse_is_an_error_and_not_a_hang(make):
    env = make(Game(), 2)
    with pytest.raises(marlvec.MarlvecError, match="async_reset"):
        env.recv()
    env.async_reset(0)
    for misuse, message in [
        (lambda: env.recv(3), "2 of 2 copies are under way"),
        (lambda: env.recv(0), "at least 1"),
        (lambda: env.send([0, 0], [0]), r"waiting for actions are \[\]"),
        (lambda: env.step([0] * 4), "first-ready"),
    ]:
        with pytest.raises(marlvec.MarlvecError, match=message):
            misuse()
    env.recv(2)
    for misuse, message in [
        (env.recv, "0 of 2 copies"),
        (lambda: env.send([0] * 4, [1, 1]), "Send once"),
        (lambda: env.send([0] * 2, [5]), "Send once"),
        (lambda: env.send([0] * 3, [1]), "too many"),
    ]:
        with pytest.raises(marlvec.MarlvecError, match=message):
            misuse()
    env.send([0, 0], [1])
    assert env.reset(seed=3)[0][:, :2].tolist() == [[3, 0]] * 2 + [[4, 0]] * 2


def test_other_interfaces_keep_their_shape(vec):
    env = vec(Game(), 3, base_class="pettingzoo")
    env.async_reset(10)
    env.recv(3)
    env.send({"p0": [1, 2], "p1": [0, 0]}, [2, 0])
    observations, rewards, *_, ids = env.recv(2)
    assert ids.tolist() == [0, 2] and rewards["p0"].tolist() == [3, 2]
    assert observations["p1"][:, 0].tolist() == [10, 12]
