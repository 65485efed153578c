"""With max_restarts, a lost worker costs only its own games."""

import os

import numpy as np
import psutil
import pytest
from games import Game, Masked, Nim, at, hang

import marlvec


@pytest.fixture(autouse=True)
def needs_workers(layout):
    if not layout["num_cpus"]:
        pytest.skip("there is no worker to lose")
    if layout["num_cpus"] == "auto":
        pytest.skip("with max_restarts, no shard is left in the caller")


def kill(pid):
    psutil.Process(pid).kill()


def die():
    os._exit(7)


@pytest.mark.parametrize("fault", [die, hang])
def test_only_the_lost_workers_rows_are_truncated(make, vec, fault, caplog):
    options = {"max_restarts": 1, "timeout": 3 if fault is hang else None}
    env = make(Game(length=9, hook=at(2, fault, seed=0)), 2, **options)
    undisturbed = vec(Game(length=9), 2)
    for each in (env, undisturbed):
        each.reset(seed=0)
        each.state()
        last_good = each.step([1] * 4)[0]
    before = env.worker_pids
    observations, rewards, terminations, truncations, infos = env.step([1] * 4)
    assert truncations.tolist() == [True, True, False, False] and not terminations.any()
    assert rewards.tolist() == [0, 0, 2, 2] and observations[:, 1].tolist() == [0, 0, 2, 2]
    assert [info.get("worker_restarted") for info in infos] == [True, True, None, None]
    np.testing.assert_array_equal(infos[1]["terminal_observation"], last_good[1])
    assert infos[1]["terminal_state"].tolist() == [0, 1] and env.state()[:, 1].tolist() == [0, 2]
    np.testing.assert_array_equal(observations[2:], undisturbed.step([1] * 4)[0][2:])
    assert env.restarts == 1 and "Replacing a worker" in caplog.text
    assert env.worker_pids[0] != before[0] and env.worker_pids[1] == before[1]
    assert not env.step([1] * 4)[3].any()
    kill(env.worker_pids[1])
    for _ in range(2):
        with pytest.raises(marlvec.WorkerDiedError, match="restarts are used up"):
            env.step([1] * 4)


def test_a_replacement_gets_the_settings_and_a_call_is_repeated(make):
    env = make(Masked("info"), 2, max_restarts=1, learners=["p0"], opponent="random")
    env.set_attr("length", 7)
    last_good = env.reset(seed=0)[0]
    masks = env.action_masks()
    kill(env.worker_pids[1])
    assert env.get_attr("length") == [7, 7] and (env.action_masks() == masks).all()
    _, _, _, truncations, infos = env.step(masks.argmax(axis=1))
    assert truncations.tolist() == [False, True]
    np.testing.assert_array_equal(infos[1]["terminal_observation"], last_good[1])
    for _ in range(9):
        env.step(env.action_masks().argmax(axis=1))  # the game checks both moves


def test_a_reset_is_repeated_with_its_seeds(make):
    env = make(Game(), 2, max_restarts=1)
    kill(env.worker_pids[0])
    assert env.reset(seed=5)[0][:, 0].tolist() == [5, 5, 6, 6]
    assert not env.step([0] * 4)[3].any()


def test_in_next_step_mode_the_last_good_observation_comes_first(make):
    env = make(Game(length=2), 2, base_class="gymnasium_v1", max_restarts=2)
    last_good = env.reset(seed=0)[0]
    kill(env.worker_pids[0])
    observations, _, _, truncations, infos = env.step([0] * 4)
    np.testing.assert_array_equal(observations[:2], last_good[:2])
    assert truncations.tolist() == infos["worker_restarted"].tolist() == [True, True, False, False]
    assert env.step([0] * 4)[3].tolist() == [False, False, True, True]
    kill(env.worker_pids[1])  # its game has ended already, and must not end twice
    observations, _, _, truncations, _ = env.step([0] * 4)
    assert observations[:, 1].tolist() == [1, 1, 0, 0] and not truncations.any()


def test_a_worker_lost_on_an_opponents_turn(make):
    doomed = []

    def opponent(agent, observations):
        while doomed:
            kill(doomed.pop())
        return [0] * len(observations["observation"])

    env = make(Nim(9), 2, learners=["second"], opponent=opponent, max_restarts=1)
    env.reset()
    doomed.append(env.worker_pids[0])
    observations, _, _, truncations, _ = env.step([0, 0])
    assert observations["observation"].tolist() == [[8], [6]]
    assert truncations.tolist() == [True, False]


def test_first_ready_truncates_held_and_stepping_copies_once_each(make):
    env = make(Game(agents=1, length=99), 6, max_restarts=1)
    env.async_reset(0)
    env.recv(6)
    pids = env.env_method("pid")
    kill(pids[0])
    env.send([0], [0])
    assert env.recv()[3].tolist() == [True]
    env.send([0] * 6, range(6))
    observations, _, _, truncations, _, _ = env.recv(6)
    assert truncations.tolist() == [False] + [pid == pids[0] for pid in pids[1:]]
    assert observations[:, 1].tolist() == (~truncations).tolist()
