"""The advice that the vector envs give about their calls, and about the batch, works."""

import re
import threading

import gymnasium
import numpy as np
import pytest
from array_games import Burn
from gymnasium import spaces

import marlvec
from marlvec import ArgumentError, OrderError


def burn():
    return Burn(least_fuel=50)


def burning(vec, **options):
    env = vec(burn, 2, **options)
    env.reset(seed=0)
    return env


class Echo(gymnasium.Env):
    """It observes what it is told to, and keeps the last action."""

    action_space = spaces.Tuple([spaces.Discrete(9)] * 2)

    def __init__(self, seen=(0, 0), reward=0):
        self.observation_space = spaces.Box(0, 9, (2,))
        self.seen, self.reward = np.float32(seen), reward

    def reset(self, seed=None, options=None):
        return self.seen, {}

    def step(self, action):
        self.action = tuple(map(int, action))
        return self.seen, self.reward, False, False, {}


def test_first_ready_stepping(vec):
    with pytest.raises(ArgumentError, match="set autoreset_mode"):
        vec(burn, 2, base_class="gymnasium_v1", autoreset_mode="Disabled").async_reset()
    env = burning(vec, base_class="gymnasium_v1", autoreset_mode="NextStep")

    first_only = {"reset_mask": np.array([True, False])}
    with pytest.raises(ArgumentError, match=r"Leave reset_mask out, or pass it to reset\(\)"):
        env.async_reset(options=first_only)
    env.step([1] * 8)
    assert env.reset(options=first_only)[0][::4, 1].tolist() == [0, 1]

    with pytest.raises(OrderError, match=r"follow async_reset\(\), but none came. Call it now"):
        env.recv()
    env.async_reset()
    assert env.recv(2)[-1].tolist() == [0, 1]

    env.send([1] * 4, [0])
    with pytest.raises(OrderError, match="Send once for each copy"):
        env.send([1] * 8, [0, 1])
    with pytest.raises(OrderError, match="for the others first, or ask for fewer"):
        env.recv(2)
    assert env.recv(1)[-1].tolist() == [0]
    env.send([1] * 4, [0])
    env.send([1] * 4, [1])
    assert env.recv(2)[0][::4, 1].tolist() == [2, 1]


def test_waiting_for_no_step(vec):
    env = burning(vec)
    with pytest.raises(OrderError, match=r"Call step_async\(\) first"):
        env.step_wait()
    env.step_async([1] * 8)
    assert env.step_wait()[1].tolist() == pytest.approx([0.1] * 8)


@pytest.mark.parametrize("base_class", ["gymnasium_v1", "pettingzoo"])
def test_a_reset_mask(vec, base_class):
    options = {"reset_mask": np.array([False, True])}
    with pytest.raises(ArgumentError, match=f'reset_mask needs .*"{base_class}"'):
        burning(vec).reset(options=options)
    env = burning(vec, base_class=base_class)
    env.set_attr("t", 3)
    env.reset(options=options)
    assert list(env.get_attr("t"))[::4] == [3, 0]


def test_a_list_of_reset_options(vec):
    env = vec(lambda: Burn(length=1), 2)
    env.reset(seed=0)
    listed = [{"extra": 100}, {"extra": 200}]
    with pytest.raises(ArgumentError, match="once for each dict, with the indices="):
        env.set_reset_options(listed)
    for row, options in zip([0, 4], listed):
        env.set_reset_options(options, indices=[row])
    assert (env.step([1] * 8)[0][::4, 0] // 100).tolist() == [1, 2]


@pytest.mark.parametrize("base_class", ["gymnasium", "gymnasium_v1", "pettingzoo"])
@pytest.mark.parametrize("value", [7, [7, 8]], ids=["number", "list"])
def test_assigning_to_the_vector_env(vec, base_class, value):
    env = burning(vec, base_class=base_class)
    with pytest.warns(marlvec.MarlvecWarning, match="the games keep theirs") as given:
        env.length = value
    eval(re.search(r"call (.*)\.$", str(given[0].message))[1], {"env": env, "value": value})
    assert list(env.get_attr("length")) == [value] * 8


def test_an_agent_without_actions(vec):
    env = burning(vec, base_class="pettingzoo")
    actions = {"red_0": [1, 1], "red_1": [1, 1], "blue_0": [1, 1]}
    with pytest.raises(ArgumentError, match=r"'blue_1' is to act, but has no actions\. Add them"):
        env.step(actions)
    assert env.step({**actions, "blue_1": [2, 2]})[1]["blue_1"] == pytest.approx([0.2, 0.2])


@pytest.mark.parametrize("batch", [[(1, 2), (3, 4)], (np.array([1, 3]), np.array([2, 4]))])
def test_ambiguous_actions(vec, batch):
    env = vec(Echo, 2)
    env.reset()
    with pytest.raises(ArgumentError, match="a list of tuples, or a tuple of batches that are arr"):
        env.step([[1, 2], [3, 4]])
    env.step(batch)
    assert env.get_attr("action") == [(1, 2), (3, 4)]


def test_an_observation_that_does_not_fit(vec):
    game = Echo(seen=(1, 2, 3))
    with pytest.raises(marlvec.GameDataError, match="Make the observation and the space agree"):
        vec(game, 2).reset()
    game.observation_space = spaces.Box(0, 9, (3,))
    assert vec(game, 2).reset()[0].tolist() == [[1, 2, 3]] * 2


class Objectives(Burn):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {agent: np.array([1.0, 2.0]) for agent in rewards}, *rest


class DeclaredObjectives(Objectives):
    def reward_space(self, agent):
        return spaces.Box(0, 9, (2,))


def rewards_under(vec, game, change=None, **attributes):
    """The first row's reward, under a wrapper that changes it and has these attributes."""
    from pettingzoo.utils import BaseParallelWrapper

    class Wrapper(BaseParallelWrapper):
        def step(self, actions):
            observations, rewards, *rest = self.env.step(actions)
            return observations, {agent: change(rewards[agent]) for agent in rewards}, *rest

    def make():
        env = game(least_fuel=50)
        if change is not None:
            env = Wrapper(env)
            vars(env).update({name: find(env) for name, find in attributes.items()})
        return env

    env = vec(make, 1)
    env.reset(seed=0)
    return env.step([1] * 4)[1][0].tolist()


def test_rewards_with_several_objectives(vec):
    with pytest.raises(marlvec.GameDataError, match=r"give the game a reward_space\(agent\)"):
        rewards_under(vec, Objectives)
    assert rewards_under(vec, DeclaredObjectives) == [1, 2]

    def games_space(env):
        return env.unwrapped.reward_space

    with pytest.raises(marlvec.GameDataError, match=r"reward_space = env\.unwrapped\.reward_space"):
        rewards_under(vec, DeclaredObjectives, np.negative)
    assert rewards_under(vec, DeclaredObjectives, np.negative, reward_space=games_space) == [-1, -2]

    with pytest.raises(marlvec.GameDataError, match="set reward_space = None on the wrapper"):
        rewards_under(vec, DeclaredObjectives, np.sum, reward_space=games_space)
    assert rewards_under(vec, DeclaredObjectives, np.sum, reward_space=lambda env: None) == 3


@pytest.mark.parametrize(
    ("answer", "result"), [("red", "wins"), (["blue_0", "blue_1"], "losses"), (None, "draws")]
)
def test_a_winner_that_is_no_name(vec, answer, result):
    def play(answer):
        pool = marlvec.OpponentPool({"slow": lambda agent, observations: [1] * len(observations)})
        options = {"learners": ["red"], "opponent": pool, "winner": lambda returns, infos: answer}
        env = vec(lambda: Burn(length=1), 1, **options)
        env.reset(seed=0)
        env.step([1, 1])
        return pool.results["slow"]

    with pytest.raises(ArgumentError, match="one of those names, a list of them, or None"):
        play(True)
    assert getattr(play(answer), result) == 1


def test_two_threads(vec):
    inside, go_on, lock = threading.Event(), threading.Event(), threading.Lock()

    class Slow(Burn):
        def step(self, actions):
            inside.set()
            assert go_on.wait(30)
            return super().step(actions)

    def step_with_lock():
        with lock:
            env.step([1] * 4)

    env = vec(lambda: Slow(least_fuel=50), 1)
    env.reset(seed=0)
    threads = [threading.Thread(target=step_with_lock) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        assert inside.wait(30)
        with pytest.raises(OrderError, match=r"hold a threading\.Lock around each use"):
            env.step([1] * 4)
    finally:
        go_on.set()
        for thread in threads:
            thread.join()
    assert env.t == 2


def test_too_many_workers(vec):
    with pytest.raises(ArgumentError, match='pass the number of cores, or "auto"'):
        vec(burn, 3000, num_cpus=3000)
    assert vec(burn, 4, num_cpus="auto").reset()[0].shape == (16, 3)
