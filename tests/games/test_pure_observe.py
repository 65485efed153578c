"""Skipping the observations that PettingZoo's conversion drops: the same bits, and only if safe."""

import ast
import functools
import importlib
import inspect
import re
import runpy
import sys
import textwrap
import time

import numpy as np
import pytest
import supersuit as ss
from games import Game
from mpe2 import simple_spread_v4, simple_tag_v4
from mpe2.simple_spread import simple_spread
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper, conversions, wrappers
from pettingzoo.utils.conversions import aec_to_parallel

import marlvec
from marlvec._games.quirks import pure_observers
from marlvec._tools import skipping
from marlvec._tools.host import run_here
from marlvec._tools.needs import survey
from marlvec._tools.player import Limit
from marlvec._tools.trials import TRIALS


def library_game(name, **options):
    package = next(package for package, names in pure_observers.GAMES.items() if name in names)
    stem = name.rpartition("_")[0]
    return importlib.import_module(f"{package}.{stem}.{stem}").parallel_env(**options)


def counting(call, *args):
    """The result, and how often `last` ran. A patched method would turn the shortcut off."""
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        return call(*args), calls.count(AECEnv.last.__code__)
    finally:
        sys.setprofile(None)


def compare(env, bare, steps=8):
    """Asserts that the last copy plays as the bare game does. Returns whether it skipped."""
    agents, rows = bare.possible_agents, len(bare.possible_agents)
    copies = env.num_copies
    env.reset(seed=0)
    bare.reset(seed=copies - 1)
    for number, agent in enumerate(agents):
        bare.action_space(agent).seed(number)
    ended, dropped = False, None
    for _ in range(steps):
        moves = {agent: bare.action_space(agent).sample() for agent in agents}
        batch = {agent: np.array([move] * copies) for agent, move in moves.items()}
        if dropped is None:
            found, dropped = counting(env.step, batch)
        else:
            found = env.step(batch)
        expected = bare.step({agent: moves[agent] for agent in bare.agents})
        for agent in expected[0]:
            ours = [values[agent][-1] for values in found]
            seen = ours[4]["terminal_observation"] if not bare.agents else ours[0]
            assert seen.tobytes() == np.asarray(expected[0][agent], seen.dtype).tobytes()
            assert ours[1] == found[1][agent].dtype.type(expected[1][agent])
            assert (ours[2] or ours[3]) == (not bare.agents)
        if not bare.agents:
            ended = bare.reset()
    assert ended and (dropped == 0 or dropped >= rows * copies)
    return dropped == 0


@pytest.fixture
def skips(vec):
    def run(make, steps=8, **options):
        return compare(vec(make, 1, 0, "pettingzoo", **options), make(), steps)

    return run


VARIANTS = [
    ("cooperative_pong_v6", {"render_mode": "rgb_array", "bounce_randomness": True}),
    ("knights_archers_zombies_v11", {"obs_method": "image", "spawn_delay": 1}),
    ("knights_archers_zombies_v11", {"obs_method": "vector-masked", "spawn_delay": 1}),
    ("pistonball_v6", {"continuous": False, "n_pistons": 5}),
    ("simple_tag_v4", {"continuous_actions": True, "num_agent_neighbors": 1, "radius": 1.0}),
]


@pytest.mark.filterwarnings("ignore:.*without specifying any render mode")
@pytest.mark.parametrize(
    ("name", "options"),
    [*((name, {}) for names in pure_observers.GAMES.values() for name in names), *VARIANTS],
)
def test_each_known_game_is_bit_equal(skips, name, options):
    assert skips(functools.partial(library_game, name, max_cycles=5, **options))


def test_agents_may_die_on_the_way(vec):
    def knights():
        return library_game("knights_archers_zombies_v11", spawn_delay=2)

    env = vec(knights, 1, 0, "pettingzoo", black_death=True)
    assert compare(env, knights(), 200)


def pistons():
    return library_game("pistonball_v6", n_pistons=4, max_cycles=3)


def short(module=simple_spread_v4, **options):
    return module.parallel_env(max_cycles=3, **options)


def within(wrapper, game, *args):
    """The wrapper goes between the conversion and the game."""
    return aec_to_parallel(wrapper(game.aec_env, *args))


class Outer(BaseParallelWrapper):
    def step(self, actions):
        observations, *rest = self.env.step(actions)
        return {agent: value + 1 for agent, value in observations.items()}, *rest


def tutorial():
    return ss.frame_stack_v1(ss.resize_v1(ss.color_reduction_v0(pistons(), "B"), 84, 84), 3)


def padded():
    game = ss.pad_action_space_v0(ss.pad_observations_v0(short(simple_tag_v4)))
    return ss.clip_reward_v0(ss.agent_indicator_v0(game))


def there_and_back():
    game = ss.dtype_v0(ss.frame_stack_v1(ss.reshape_v0(pistons(), (457, 360)), 2), np.float32)
    return ss.flatten_v0(ss.normalize_obs_v0(game))


def pettingzoos_own():
    game = within(wrappers.ColorReductionObservationV1, pistons())
    game = within(wrappers.DtypeObservationV1, game, np.float32)
    game = within(wrappers.RescaleObservationV1, game)
    game = within(wrappers.ReshapeObservationV1, game, (120, 457))
    for wrapper in ("FlattenObservationV1", "PadObservationsV1", "AgentIndicatorV1"):
        game = within(getattr(wrappers, wrapper), game)
    return wrappers.ClipRewardParallelV1(game)


@pytest.mark.parametrize(
    "make",
    [
        tutorial,
        padded,
        there_and_back,
        pettingzoos_own,
        lambda: Outer(short()),
        lambda: ss.reward_lambda_v0(short(), lambda reward: 2 * reward),
        lambda: ss.action_lambda_v1(short(), lambda move, _: 4 - move, lambda own: own),
        lambda: ss.dtype_v0(Outer(short()), np.float64),
    ],
)
def test_known_wrappers_are_bit_equal(skips, make):
    assert skips(make)


def test_a_turn_based_game_that_marlvec_converts_is_bit_equal(vec):
    assert compare(vec(simple_spread_v4.env(max_cycles=3), 2, 0, "pettingzoo"), short())


def test_workers_are_bit_equal(vec):
    compare(vec(tutorial(), 2, 2, "pettingzoo"), tutorial())


def noise(game):
    return np.float32(game.unwrapped.np_random.random())


class NoisyWrapper(BaseWrapper):
    def observe(self, agent):
        return self.env.observe(agent) + noise(self)


class NoisyGame(simple_spread.raw_env):
    def observe(self, agent):
        return super().observe(agent) + noise(self)


def noisy_lambda():
    game = short()
    return ss.observation_lambda_v0(game, lambda value, _: value + noise(game), lambda own: own)


def make_noisy(game):
    observation = game.unwrapped.scenario.observation
    game.unwrapped.scenario.observation = lambda *args: observation(*args) + noise(game)
    return game


class NoisyAfterReset(BaseParallelWrapper):
    def reset(self, seed=None, options=None):
        return make_noisy(self.env).reset(seed, options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: within(NoisyWrapper, short()),
        lambda: aec_to_parallel(NoisyGame(max_cycles=3)),
        lambda: make_noisy(short()),
        lambda: NoisyAfterReset(short()),
        noisy_lambda,
    ],
)
def test_an_unknown_observe_is_not_skipped(skips, make):
    assert not skips(make)


def test_a_patched_class_is_not_skipped(skips, monkeypatch):
    assert skips(short)
    observe = simple_spread.raw_env.observe
    noisy = functools.wraps(observe)(lambda game, agent: observe(game, agent) + noise(game))
    monkeypatch.setattr(simple_spread.SimpleEnv, "observe", noisy)
    assert not skips(short)


def test_an_unknown_option_or_version_is_not_skipped(skips, monkeypatch):
    def with_a_new_option():
        game = short()
        game.unwrapped._ezpickle_kwargs["observation_noise"] = 0.0
        return game

    def of_a_later_version():
        game = short()
        game.unwrapped.metadata = {**game.metadata, "name": "simple_spread_v5"}
        return game

    assert not skips(with_a_new_option)
    assert not skips(of_a_later_version)


def test_an_unknown_conversion_is_not_skipped(skips, monkeypatch):
    monkeypatch.setattr(pure_observers, "_CONVERSIONS", set())
    assert not skips(short)
    monkeypatch.undo()
    step = conversions.aec_to_parallel_wrapper.step
    other = functools.wraps(step)(lambda self, actions: step(self, actions))
    monkeypatch.setattr(conversions.aec_to_parallel_wrapper, "step", other)
    assert not skips(short)


def test_the_conversion_is_known_by_its_statements_alone(tmp_path):
    source = textwrap.dedent(inspect.getsource(conversions.aec_to_parallel_wrapper.step))
    head, body = source.split(":\n", 1)

    def is_known(name, text):
        (path := tmp_path / f"{name}.py").write_text(f"override = lambda f: f\n{text}")
        code = runpy.run_path(str(path))["step"].__code__
        return pure_observers._digest(code) in pure_observers._CONVERSIONS

    assert is_known("commented", f'{head}:\n    """Steps."""\n\n    # A comment.\n{body}')
    assert is_known("formatted", ast.unparse(ast.parse(source)))
    assert not is_known("changed", source.replace("defaultdict(int)", "defaultdict(float)"))


def test_a_known_game_that_takes_the_plain_path_is_logged(vec, caplog):
    caplog.set_level("INFO", "marlvec")
    vec(short, 2)
    vec(own_game, 2)
    vec(short, 2, pure_observe=False)
    assert not caplog.messages
    vec(lambda: within(NoisyWrapper, short()), 2)
    (message,) = caplog.messages
    assert "simple_spread computes each observation twice" in message


def test_the_users_objects_are_left_as_they_were():
    game = Outer(short())
    env = marlvec.pettingzoo_env_to_vec_env_v1(game)
    env.reset(seed=0)
    before = dict(vars(game.env))
    assert counting(env.step, np.zeros(3, int))[1] == 0
    with pytest.raises(AssertionError, match="not in action space"):  # the game's own check
        env.step(np.full(3, 5))
    assert vars(game.env) == before
    assert game.env.agents is game.unwrapped.agents
    game.reset()
    assert counting(game.step, dict.fromkeys(game.agents, 0))[1] == 3


class OwnGame(simple_spread.raw_env):
    def observe(self, agent):
        return 2 * super().observe(agent)


def own_game():
    return Outer(aec_to_parallel(OwnGame(max_cycles=3)))


def test_the_option_vouches_for_a_game_or_turns_skipping_off(skips, monkeypatch):
    assert not skips(own_game)
    assert skips(own_game, pure_observe=True)
    assert not skips(short, pure_observe=False)
    monkeypatch.setattr(pure_observers, "_CONVERSIONS", set())
    with pytest.warns(UserWarning, match="pure_observe=True has no effect"):
        assert not skips(own_game, pure_observe=True)


class SlowToObserve(simple_spread.raw_env):
    def observe(self, agent):
        time.sleep(0.003)
        return super().observe(agent)


class NeverRepeats(simple_spread.raw_env):
    def observe(self, agent):
        return super().observe(agent) + np.float32(np.random.default_rng().random())


def checked(make):
    source, limit = marlvec.EnvFn(make), Limit(6, 60)
    found = run_here(survey, source, limit)
    return run_here(skipping.skipped_observations, source, found, limit)


def test_check_tests_the_claim_and_reports_the_gain():
    assert skipping.skipped_observations in TRIALS
    (finding,) = checked(SlowToObserve)
    assert finding.kind == skipping.OBSERVED_TWICE and not finding.options
    assert re.search(r"nothing in 6 steps. Stepping ran at \d+\.\d\dx", finding.evidence)
    (finding,) = checked(lambda: within(NoisyWrapper, short()))
    assert finding.kind == skipping.IMPURE_OBSERVE
    assert "the observation of agent 'agent_0' differs at step 1" in finding.evidence
    assert checked(NeverRepeats) == checked(short) == checked(Game) == []
