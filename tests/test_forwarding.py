"""Quicker look-ups through PettingZoo's wrappers must change nothing that a game can see."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
from games import Nim
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo.utils import conversions, wrappers
from striking import interrupt_at

import marlvec
from marlvec._copies import forwarding
from marlvec._copies.attributes import layers

STOCK = [wrappers.OrderEnforcingWrapper, wrappers.AssertOutOfBoundsWrapper]


class Cyclic(Nim):
    metadata = {"name": "cyclic", "is_parallelizable": True}
    render_mode = None


class Meddler(wrappers.BaseParallelWrapper):
    """Runs `meddle(self, outermost of PettingZoo's wrappers)` inside each step."""

    def __init__(self, meddle):
        super().__init__(conversions.aec_to_parallel(wrapped(Cyclic(90))))
        self.meddle, self.found = meddle, []

    def step(self, actions):
        self.found.append(self.meddle(self.env.aec_env))
        return super().step(actions)


def wrapped(game):
    return STOCK[0](STOCK[1](game))


def play(game, steps=1):
    with marlvec.MarkovVectorEnv(game) as env:
        env.reset()
        return [env.step([0, 0]) for _ in range(steps)]


def stock_types(game):
    return [type(layer) for layer in layers(game)[-3:-1]] == STOCK


def test_look_ups_skip_getattr_in_a_step_and_only_then():
    game = Meddler(lambda outer: isinstance(getattr(type(outer), "rewards", None), property))
    play(game, 2)
    assert game.found == [True, True] and stock_types(game)


def test_the_wrappers_checks_still_run_and_an_error_leaves_them_as_they_were():
    game = Meddler(id)
    with marlvec.MarkovVectorEnv(game) as env:
        env.reset()
        with pytest.raises(AssertionError, match="not in action space"):
            env.step([0, 7])
    assert stock_types(game)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))])
def test_a_game_can_be_copied_in_mid_step(clone):
    game = Meddler(clone)
    play(game, 2)
    assert all(map(stock_types, game.found))
    assert [twin.stones for twin in game.found] == [90, 88]


@pytest.mark.parametrize("describe", [str, repr])
def test_a_wrapper_describes_itself_as_ever(describe):
    game = Meddler(describe)
    play(game)
    assert game.found == [describe(game.env.aec_env)]


def test_an_interrupt_at_any_line_leaves_the_wrappers_as_they_were():
    for line in range(1, 999):
        game = Meddler(id)
        game.reset()
        step = partial(forwarding.Wrappers(game).quickly, game.step, {"first": 0, "second": 0})
        struck = interrupt_at(line, forwarding, step)
        assert stock_types(game)
        if not struck:
            break
    assert 10 < line < 998


def test_an_attribute_set_on_a_wrapper_hides_the_games_as_ever():
    def hide(outer):
        if "infos" not in vars(outer):
            outer.infos = {agent: {"from": "wrapper"} for agent in outer.agents}

    game = Meddler(hide)
    assert [result[4] for result in play(game, 2)] == [[{"from": "wrapper"}] * 2] * 2
    assert game.unwrapped.infos == {"first": {}, "second": {}}


def test_a_wrapper_that_was_never_reset_still_refuses():
    class Careless(Meddler):
        def reset(self, seed=None, options=None):
            self.agents = list(self.possible_agents)
            self.unwrapped.reset()
            return {agent: self.unwrapped.observe(agent) for agent in self.agents}, {}

    with pytest.raises(AttributeError, match="before reset"):
        play(Careless(id))


def test_a_users_own_wrapper_keeps_its_type(vec):
    class Own(wrappers.BaseWrapper):
        def step(self, action):
            assert type(self) is Own
            self.unwrapped.moves = getattr(self.unwrapped, "moves", 0) + 1
            super().step(action)

    env = vec(lambda: STOCK[0](Own(Nim(9))), 1, learners=["first"], opponent="random")
    env.reset(seed=0)
    env.step([0])
    assert env.moves == 2


def spread(**settings):
    return pytest.importorskip("mpe2.simple_spread_v4").parallel_env(**settings)


def supersuited():
    supersuit = pytest.importorskip("supersuit")
    game = supersuit.frame_stack_v1(supersuit.agent_indicator_v0(spread().aec_env), 2)
    return conversions.aec_to_parallel(supersuit.reward_lambda_v0(game, lambda reward: 2 * reward))


def pursuit():
    return pytest.importorskip("pettingzoo.sisl.pursuit.pursuit").parallel_env(max_cycles=20)


@pytest.mark.parametrize(
    "game", [spread, lambda: spread(continuous_actions=True), supersuited, pursuit]
)
def test_real_games_give_what_they_give_alone(vec, game):
    bare, env = game(), vec(game, 1)
    agents = bare.possible_agents
    bare.reset(seed=3)
    env.reset(seed=3)
    env.action_space.seed(0)
    for _ in range(30):
        actions = [env.action_space.sample() for _ in agents]
        observations, rewards, _, truncations, _ = bare.step(dict(zip(agents, actions)))
        if not bare.agents:
            observations = bare.reset()[0]
        found = env.step(actions)
        assert data_equivalence(found[0], np.stack([observations[a] for a in agents]), True)
        assert found[1].tolist() == np.float32([rewards[a] for a in agents]).tolist()
        assert found[3].tolist() == [truncations[a] for a in agents]
