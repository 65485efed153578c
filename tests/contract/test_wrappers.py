"""Games under wrappers: stacked frames, hidden masks, several episodes, edited vector envs."""

from typing import ClassVar

import cloudpickle
import gymnasium
import numpy as np
import pytest
import supersuit as ss
from games import Comings, Echo, Game, Masked, Nim, Single
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo.utils import BaseParallelWrapper
from pettingzoo.utils.conversions import (
    aec_to_parallel,
    aec_to_parallel_wrapper,
    parallel_to_aec,
    parallel_to_aec_wrapper,
)
from pettingzoo.utils.wrappers import MultiEpisodeEnv

import marlvec


def play(env, steps):
    history = [env.reset(seed=0)[0]]
    for step in range(steps):
        *arrays, infos = env.step([step % 3] * env.num_envs)
        history.append([*arrays, [info.get("terminal_observation") for info in infos]])
    return history


def stacked(game):
    return ss.frame_stack_v1(ss.sticky_actions_v0(ss.delay_observations_v0(game, 1), 0), 2)


def test_supersuits_aec_wrappers_give_what_its_parallel_ones_do(make, vec):
    def games(convert):
        return [
            lambda: stacked(convert(Game(agents=3))),
            lambda: stacked(convert(Comings(joins=False))),
            lambda: ss.frame_stack_v1(
                ss.dtype_v0(ss.max_observation_v0(convert(Game()), 2), float), 2
            ),
        ]

    direct = lambda: ss.frame_stack_v1(parallel_to_aec_wrapper(Game()), 2)  # noqa: E731
    converted = lambda: aec_to_parallel(stacked(parallel_to_aec(Game())))  # noqa: E731
    ours = [*games(parallel_to_aec), direct, converted]
    twins = [
        *games(lambda game: game),
        lambda: ss.frame_stack_v1(Game(), 2),
        lambda: stacked(Game()),
    ]
    found = play(make(ours, 5, black_death=True), 8)
    assert data_equivalence(found, play(vec(twins, 5, black_death=True), 8), exact=True)


def test_what_marlvec_puts_into_a_game_stays_out_of_its_pickle():
    for game in (stacked(parallel_to_aec(Game())), Unmasked(Masked("observation"))):
        marlvec.MarkovVectorEnv(game).reset(seed=0)
        assert b"marlvec._" not in cloudpickle.dumps(game)  # a path may hold the bare name


class Masker(gymnasium.Wrapper):
    """What sb3-contrib's ActionMasker adds."""

    def action_masks(self):
        return [False, True]


class MaskInInfo(Single):
    def reset(self, *, seed=None, options=None):
        return super().reset()[0], {"action_mask": np.int8([1, 0])}


class MaskInObservation(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(2))

    def observation(self, observation):
        return {"action_mask": np.int8([1, 0])}


def test_the_outermost_mask_wins(make, vec):
    env = make([gymnasium.Wrapper(Masker(MaskInInfo())), MaskInInfo()], 2)
    env.reset()
    assert env.action_masks().tolist() == [[0, 1], [1, 0]]
    env = vec([Masker(MaskInObservation(Single())), MaskInObservation(Masker(Single()))], 2)
    env.reset()
    assert env.action_masks().tolist() == [[0, 1], [1, 0]]
    env = vec(gymnasium.wrappers.FlattenObservation(MaskInObservation(Single())), 1)
    env.reset()
    assert env.action_masks().tolist() == [[1, 0]]


class Unmasked(BaseParallelWrapper):
    """Leaves the mask out of the observation."""

    def observation_space(self, agent):
        return self.env.observation_space(agent)["observation"]

    def strip(self, observations, *rest):
        return {agent: seen["observation"] for agent, seen in observations.items()}, *rest

    def reset(self, seed=None, options=None):
        return self.strip(*self.env.reset(seed, options))

    def step(self, actions):
        return self.strip(*self.env.step(actions))


def test_the_random_opponent_finds_a_mask_that_a_wrapper_hid(make):
    def picked():
        game = Masked("observation")
        return ss.observation_lambda_v0(
            game, lambda o, s: o["observation"], lambda s: s["observation"]
        )

    converted = lambda: Unmasked(aec_to_parallel_wrapper(parallel_to_aec(Masked("observation"))))  # noqa: E731
    games = [Unmasked(Masked("observation")), picked, converted]
    env = make(games, 3, learners=["p0"], opponent="random")
    observations = env.reset(seed=0)[0]
    for _ in range(9):
        legal = env.action_masks().argmax(axis=1)
        assert legal.tolist() == observations[:, 2].tolist()
        observations = env.step(legal)[0]  # the game checks both moves


TWO, THREE = np.int8([0, 1]), np.int8([1, 0, 1])
PARTS = spaces.Discrete(2), spaces.Discrete(3, start=1), spaces.Box(0, 1, (1,))


@pytest.mark.parametrize(
    ("space", "mask", "legal"),
    [
        (spaces.Tuple(PARTS), (TWO, THREE, None), {(1, 1), (1, 3)}),
        (spaces.Tuple(PARTS), np.int8([0, 1, 1, 0, 1]), {(1, 1), (1, 3)}),
        (spaces.Dict(a=PARTS[0], b=PARTS[1]), {"b": THREE, "a": TWO}, {(1, 1), (1, 3)}),
        (spaces.MultiDiscrete([[2], [3]]), ((TWO,), (THREE,)), {(1, 0), (1, 2)}),
        (spaces.MultiDiscrete([2, 2]), np.int8([[0, 1], [1, 1]]), {(1, 0), (1, 1)}),
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), {(0, 1, 0), (0, 1, 1)}),
        (spaces.MultiBinary(2), np.array([False, True]), {(0, 0), (0, 1)}),
        (spaces.MultiBinary(2), np.int8([0, 1, 1, 1]), {(1, 0), (1, 1)}),
        (spaces.Discrete(3), {"p0": 1 - THREE, "p1": THREE}, {(0,), (2,)}),
    ],
)
def test_the_random_opponent_reads_every_form_of_mask(vec, space, mask, legal):
    game = Echo(space)
    game.info = lambda agent: {"action_mask": mask}
    env = vec(game, 1, learners=["p0"], opponent="random")
    env.reset(seed=0)
    played = set()
    for _ in range(20):
        env.step([space.sample()])
        move = env.last_actions["p1"]
        assert move in space
        parts = (
            move.values() if isinstance(move, dict) else move[:2] if type(move) is tuple else move
        )
        played.add(tuple(np.ravel(list(parts) if isinstance(move, dict) else parts).tolist()))
    assert played == legal


class OneBuffer(Masked):
    """All copies of a process write their masks into the same arrays."""

    buffers: ClassVar = {agent: np.zeros(3, np.int8) for agent in ("p0", "p1")}

    def mask(self, agent):
        self.buffers[agent][:] = super().mask(agent)
        return self.buffers[agent]


@pytest.mark.parametrize("source", ["observation", "info", "method"])
def test_copies_may_share_the_arrays_of_their_masks(make, source):
    env = make(OneBuffer(source), 6, learners=["p0"], opponent="random")
    env.reset(seed=0)
    for _ in range(6):
        env.set_attr("length", 4)  # which reads the masks again
        env.step(env.action_masks().argmax(axis=1))  # the game checks both moves
    assert env.get_attr("t") == [2] * 6


def take_one(agent, observations):
    return [0] * len(observations)


def counting(stones):
    game = ss.observation_lambda_v0(
        Nim(stones), lambda o, s: o["observation"], lambda s: s["observation"]
    )
    return ss.frame_stack_v1(game, 2)


class Lingering(Nim):
    def step(self, action):
        if action is not None:
            super().step(action)


class Vanishing(Nim):
    def step(self, action):
        super().step(action)
        if not self.stones:
            self.truncations, self.terminations = self.terminations, self.truncations
            self.agents = []


def test_finished_agents_take_their_last_turn(make, vec):
    games = [lambda: counting(3), lambda: MultiEpisodeEnv(counting(3), 2)]
    env = make(games, 2, learners=["first"], opponent=take_one)
    env.reset(seed=0)
    steps = [env.step([0, 0]) for _ in range(4)]
    assert [step[2].tolist() for step in steps] == [[0, 0], [1, 0], [0, 0], [1, 1]]
    assert [step[1][1] for step in steps] == [0.25, 1, 0.25, 1]
    assert [info["terminal_observation"].tolist() for info in steps[3][4]] == [[1, 0]] * 2
    env = vec([Lingering(1), Vanishing(1)], 2, learners=["first"], opponent="random")
    env.reset()
    _, rewards, terminations, truncations, infos = env.step([0, 0])
    assert [rewards.tolist(), terminations.tolist(), truncations.tolist()] == [
        [1, 1],
        [1, 0],
        [0, 1],
    ]
    assert ["terminal_observation" in info for info in infos] == [True, False]


def doubled(env):
    step = env.step

    def doubling(actions):
        observations, rewards, *rest = step(actions)
        return observations, 2 * rewards, *rest

    env.step = doubling
    return env


def test_a_markov_vector_env_keeps_a_replaced_step(make):
    env = make([doubled(m.pettingzoo_env_to_vec_env_v1(Game())) for m in (ss, marlvec)], 2)
    env.reset()
    assert [env.step([0, 1, 2, 0])[1].tolist() for _ in range(4)] == [[2, 4, 6, 2]] * 4


def test_a_step_replaced_on_supersuits_class_is_kept(vec, monkeypatch):
    kind = ss.vector.MarkovVectorEnv
    step = kind.step
    monkeypatch.setattr(kind, "step", lambda env, actions: step(env, 2 - actions))
    env = vec(kind(Game()), 1)
    env.reset()
    assert env.step([0, 1])[1].tolist() == [3, 2]


@pytest.mark.parametrize("module", [ss, marlvec])
def test_a_markov_vector_env_keeps_what_was_assigned_to_it(make, vec, module):
    source = module.pettingzoo_env_to_vec_env_v1(Comings())
    source.render_mode, source.metadata = "rgb_array", {"render_fps": 9}
    env = make(source, 2, black_death=True)
    assert env.render_mode == env.get_attr("render_mode")[0] == "rgb_array"
    assert env.metadata["render_fps"] == 9
    assert env.env_method("run", lambda game: game.render_mode) == [None] * 6
    source = module.pettingzoo_env_to_vec_env_v1(Game())
    source.observation_space = spaces.Box(-9, 9, (4,), np.float32)
    assert vec(source, 2).reset()[0].dtype == np.float32
