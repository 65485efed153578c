"""Each finding of `marlvec.check` is provoked, and then its advice is followed.

The findings whose cure is an option are missing here: `check` itself runs the call that has it.
"""

import functools
import os
import random
import re
import sys
import threading
from pathlib import Path

import games
import numpy as np
import pytest
from array_games import ArrayBurn
from games import Game, NativeGenerator, Sides
from gymnasium import spaces
from gymnasium.utils import EzPickle
from pettingzoo.utils import BaseParallelWrapper

import marlvec
from marlvec._tools import copying, findings, twins
from marlvec._tools.host import run_here
from marlvec._tools.needs import survey
from marlvec._tools.on_request import render_fault, state_fault
from marlvec._tools.player import Limit
from marlvec._tools.trials import TRIALS, returned_values

BRIEFLY = Limit(30, 60)


def found_in(game, survey_steps=30):
    """What the trials find, by kind. They need no worker."""
    source = marlvec.EnvFn(game)
    found = run_here(survey, source, Limit(survey_steps, 60))
    results = [each for trial in TRIALS for each in run_here(trial, source, found, BRIEFLY)]
    return {finding.kind: finding for finding in results + found.needs}


def sameness_in(env):
    return [finding.kind for finding in twins.compare_copies(env, BRIEFLY)]


def run_of(env, steps=8):
    """The observations and rewards of a seeded run."""
    results = [env.reset(seed=0)[0].tolist()]
    for step in range(steps):
        observations, rewards, *_ = env.step(np.full(env.num_envs, step % 3))
        results += [observations.tolist(), rewards.tolist()]
    return results


def fresh_seeds(game):
    """Wraps it in `FreshSeeds`, as the manual has that class."""
    manual = "".join(page.read_text() for page in Path(__file__).parents[2].glob("docs/**/*.md"))
    names = {"np": np, "BaseParallelWrapper": BaseParallelWrapper}
    exec(re.search(r"class FreshSeeds.*?(?=```)", manual, re.DOTALL)[0], names)
    return names["FreshSeeds"](game)


# Copying.


def test_a_factory_builds_what_cannot_be_pickled(vec):
    guard = threading.Lock()

    def build():
        game = Game()
        game.guard = threading.Lock()
        return game

    assert marlvec.check(lambda: Game(hook=guard)).findings[0].startswith("The factory cannot be")
    (finding,) = copying.of_product(build, {}, BRIEFLY)
    assert finding.kind == findings.UNPICKLABLE_PRODUCT
    assert run_of(vec(build, 2, num_cpus=2)) == run_of(vec(Game, 2))


class Rebuilt(Game, EzPickle):
    def __init__(self):
        EzPickle.__init__(self)
        Game.__init__(self)


def test_a_factory_keeps_the_settings_that_a_copy_loses(vec):
    def set_up():
        game = Rebuilt()
        game.length = 50
        return game

    (finding,) = copying.of_product(set_up, {}, BRIEFLY)
    assert finding.kind == findings.LOST_SETTINGS
    assert list(vec(set_up, 2).get_attr("length")) == [50] * 4


# Spaces and data.


def test_team_envs_takes_agents_whose_spaces_differ():
    pytest.importorskip("stable_baselines3")
    import marlvec.sb3

    finding = str(found_in(Sides(unlike=True))[findings.UNLIKE_SPACES])
    assert "marlvec.sb3.team_envs" in finding and "Stable-Baselines3 cannot take" in finding
    with marlvec.sb3.team_envs(Sides(unlike=True), 2) as envs:
        assert [env.reset().shape for env in envs.values()] == [(4, 3), (4, 4)]


def test_an_array_game_is_told_of_the_padding_that_takes_it():
    finding = str(found_in(marlvec.mpe.simple_tag, 2)[findings.UNLIKE_SPACES])
    assert "marlvec.pad_observations_v0(game)" in finding and "supersuit" not in finding
    assert not found_in(lambda: marlvec.pad_observations_v0(marlvec.mpe.simple_tag()), 2)


def test_clipping_cures_an_observation_outside_its_space():
    class Narrow(Game):
        def observation_space(self, agent):
            return spaces.Box(0, 1, (4,), np.float64)

    class Clipped(Narrow):
        def observe(self, agent, action=0):
            return super().observe(agent, action).clip(0, 1)

    assert list(found_in(Narrow)) == [findings.OUTSIDE_SPACE]
    assert not found_in(Clipped)


def test_a_weighted_sum_cures_several_objectives():
    class Torn(Game):
        def reward_space(self, agent):
            return spaces.Box(0, 9, (2,))

        def reward(self, action):
            return np.array([action, 1.0])

    class Weighted(BaseParallelWrapper):
        def reward_space(self, agent):
            return spaces.Box(0, 9, ())

        def step(self, actions):
            observations, rewards, *rest = super().step(actions)
            return observations, {a: reward @ [0.5, 0.5] for a, reward in rewards.items()}, *rest

    assert "reward_space" in found_in(Torn)[findings.OBJECTIVES].kind.cure
    assert not found_in(lambda: Weighted(Torn()))


def test_masks_cure_a_game_that_refuses_some_moves():
    class Strict(Game):
        def reward(self, action):
            return 1 / int(action)

    class Masked(Strict):
        def action_masks(self, agent):
            return np.array([False, True, True])

    with pytest.raises(ZeroDivisionError) as caught:
        found_in(Strict)
    assert "action_masks()" in findings.failure(caught.value).kind.cure
    assert not found_in(Masked)


def test_a_render_mode_cures_observations_that_never_change():
    pong = pytest.importorskip("pettingzoo.butterfly.cooperative_pong_v6")
    dark, lit = (
        run_here(survey, functools.partial(pong.parallel_env, render_mode=mode), Limit(50, 60))
        for mode in (None, "rgb_array")
    )
    (finding,) = returned_values(None, dark, BRIEFLY)
    assert finding.kind == findings.NEVER_CHANGES and 'render_mode="rgb_array"' in str(finding)
    assert not returned_values(None, lit, BRIEFLY)


class Blind(Game):
    def observe(self, agent, action=0):
        return np.zeros(4)


def test_observations_that_are_not_meant_to_change_are_no_finding():
    class OneSees(Game):
        def observe(self, agent, action=0):
            return np.full(4, self.t * (agent == "p1"), float)

    declared = Blind()
    declared._observation_space = spaces.Box(0, 0, (4,), np.float64)
    assert list(found_in(Blind, 60)) == [findings.NEVER_CHANGES]
    for game in (Blind(length=1), declared, OneSees()):
        assert not found_in(game, 60)


# State and pictures.


def fault(trial, source):
    return trial(source, survey(source, BRIEFLY), BRIEFLY)


def test_a_state_of_the_wrong_shape_and_a_render_that_raises_leave_the_game_ok():
    class Faulty(Game):
        def state(self):
            return np.zeros(5)

        def render(self):
            raise OSError("no font")

    report = marlvec.check(Faulty(render_mode="rgb_array"))
    state, render = report.findings
    assert state.startswith("The game's state() fails") and "(5,)" in state and "(2,)" in state
    assert render.startswith("The game's render() fails") and 'raise OSError("no font")' in render
    assert report.call == "marlvec.concat_vec_envs(env, 8, num_cpus=2)"

    def corrected():
        game = Faulty()
        game.state_space = spaces.Box(0, 1, (5,), np.float64)
        return game

    assert fault(state_fault, corrected) is None
    assert fault(render_fault, Faulty) is None  # without a render_mode, nobody asks for pictures
    assert fault(render_fault, lambda: Game(render_mode="rgb_array")) is None


def test_a_render_that_crashes_leaves_the_game_ok():
    class Crashing(Game):
        def render(self):
            os._exit(7)

    report = marlvec.check(Crashing(render_mode="rgb_array"))
    (finding,) = report.findings
    assert finding.startswith("The game's render() fails") and "code 7" in finding and report.ok


def test_faults_of_state_and_render_that_come_later_or_in_an_array_game():
    class Growing(Game):
        def state(self):
            return np.zeros(2 + self.t)

        def render(self):
            return None

    class Transposed(ArrayBurn):
        def state(self):
            return super().state().T

    assert "(3,)" in fault(state_fault, Growing)
    assert "is no picture" in fault(render_fault, lambda: Growing(render_mode="rgb_array"))
    assert "(5, 1)" in fault(state_fault, Transposed)
    assert fault(render_fault, lambda: ArrayBurn(render_mode="rgb_array")) is None


# Seeds.


def sticky(length=3):
    return pytest.importorskip("supersuit").sticky_actions_v0(Game(length=length), 0.5)


@pytest.mark.parametrize("length", [3, 1000], ids=["short episodes", "no episode ends"])
def test_sticky_actions_are_not_blamed_on_the_games_reset(length):
    (finding,) = found_in(lambda: sticky(length)).values()
    assert finding.kind == findings.RESEEDS_ITSELF
    assert "FreshSeeds" in str(finding) and "self.rng" not in str(finding)


def test_fresh_seeds_cures_sticky_actions(vec):
    def cured():
        return fresh_seeds(sticky())

    assert run_of(vec(sticky, 4), 30) != run_of(vec(sticky, 4), 30)
    assert run_of(vec(cured, 4), 30) == run_of(vec(cured, 4), 30)
    assert not found_in(cured)


def test_sticky_actions_are_the_only_finding_of_a_whole_check():
    report = marlvec.check(sticky)
    (finding,) = report.findings
    assert finding.startswith("A seeded run differs from its second episode on") and report.ok


def test_a_wrapped_game_that_fresh_seeds_would_not_cure_is_not_told_to_use_it():
    class Unseeded(Game):
        def reward(self, action):
            return np.random.default_rng().random()

    assert list(found_in(lambda: BaseParallelWrapper(Unseeded()))) == [findings.UNREPEATABLE]


class Dice(Game):
    """Observes only a draw, from the generator that `pick(game, seed)` returns at each reset."""

    def __init__(self, pick):
        super().__init__()
        self.pick, self.rng = pick, np.random.default_rng(7)

    def reset(self, seed=None, options=None):
        self.rng = self.pick(self, seed)
        return super().reset(None, options)

    def observe(self, agent, action=0):
        return np.full(4, self.rng.random())


def as_advised(game, seed):
    return game.rng if seed is None else np.random.default_rng(seed)


@pytest.mark.parametrize(
    ("pick", "kind"),
    [
        (lambda game, seed: np.random.default_rng(), findings.UNREPEATABLE),
        (lambda game, seed: np.random.default_rng(seed), findings.UNREPEATABLE),
        (lambda game, seed: random, findings.GLOBAL_GENERATOR),
        (lambda game, seed: game.rng, findings.IGNORES_SEED),
    ],
)
def test_a_generator_of_its_own_cures_a_game(pick, kind):
    assert list(found_in(lambda: Dice(pick))) == [kind]
    assert "if seed is not None, set self.rng = np.random.default_rng(seed)" in kind.cure
    assert not found_in(lambda: Dice(as_advised))


def test_the_given_generators_cure_an_array_game():
    class Global(ArrayBurn):
        def draw(self, rng, options):
            return np.random.randint(2, 12, 4)

    assert "An ArrayGame draws only" in str(found_in(Global)[findings.GLOBAL_GENERATOR])
    assert list(found_in(ArrayBurn)) == [findings.ABSENCES]


def test_fresh_seeds_cures_a_game_that_keeps_its_seed(vec):
    def keep(game, seed):
        if seed is not None:
            game.kept = seed
        return np.random.default_rng(getattr(game, "kept", None))

    assert sameness_in(vec(lambda: Dice(keep), 4)) == [findings.KEEPS_SEED]
    assert not sameness_in(vec(lambda: fresh_seeds(Dice(keep)), 4))


def simulated(first_seed, takes_seeds=False):
    def pick(game, seed):
        return NativeGenerator(seed) if takes_seeds and seed is not None else game.rng

    game = Dice(pick)
    game.rng = NativeGenerator(first_seed)
    return game


def test_seeds_cure_twins(vec):
    assert sameness_in(vec(lambda: simulated(7), 4)) == [findings.TWINS]
    assert not sameness_in(vec([functools.partial(simulated, seed) for seed in range(4)], 4))
    assert sameness_in(vec(lambda: simulated(7, True), 4)) == [findings.UNSEEDED_TWINS]
    observations, _ = vec(lambda: simulated(7, True), 4).reset(seed=0)
    assert len(np.unique(observations[::2, 0])) == 4
    assert not sameness_in(vec(lambda: simulated(random.SystemRandom().getrandbits(31), True), 4))


class Hoarding(Game):
    total = 0

    def reward(self, action):
        self.total += 1
        return self.total


def test_a_whole_reset_cures_leftovers(vec):
    class Tidy(Hoarding):
        def reset(self, seed=None, options=None):
            self.total = 0
            return super().reset(seed, options)

    assert list(found_in(Hoarding)) == [findings.LEFTOVERS]
    assert run_of(vec(Hoarding, 2)) == run_of(vec(Hoarding, 2))  # as the finding promises
    assert not found_in(Tidy)


# Where the game runs.


def test_attributes_or_a_worker_each_cure_shared_state(vec):
    class Shared(Game):
        board = {"moves": 0}

        def reset(self, seed=None, options=None):
            self.board["moves"] = 0
            return super().reset(seed, options)

        def reward(self, action):
            self.board["moves"] += 1
            return self.board["moves"]

    class Separate(Shared):
        def __init__(self):
            super().__init__()
            self.board = {}

    assert list(found_in(Shared)) == [findings.SHARED_STATE]
    assert not found_in(Separate)
    assert run_of(vec(Shared, 2, num_cpus=2)) == run_of(vec(Separate, 2)) != run_of(vec(Shared, 2))


def test_three_ways_to_bring_a_setting_to_a_worker(vec, monkeypatch):
    def set_up():
        games.SETTING = 1

    def needy():
        return Game(hook=lambda game: games.SETTING)

    def self_sufficient():
        set_up()
        return needy()

    monkeypatch.setattr(games, "SETTING", 1, raising=False)
    expected = run_of(vec(needy, 1))
    assert run_of(vec(self_sufficient, 1, num_cpus=2)) == expected
    assert run_of(vec(needy, 1, num_cpus=2, worker_init=set_up)) == expected
    if sys.platform == "linux":
        assert run_of(vec(needy, 1, num_cpus=2, start_method="fork")) == expected


def test_a_factory_each_cures_copies_that_compete_for_a_file(vec, tmp_path):
    def claim(name):
        (tmp_path / name).mkdir()
        return Game()

    with pytest.raises(FileExistsError):
        vec(functools.partial(claim, "same"), 2)
    assert run_of(vec([functools.partial(claim, name) for name in "ab"], 2)) == run_of(vec(Game, 2))
