"""`marlvec.check` on games with one known fault each, and on games with none."""

import os
import random
import subprocess
import sys
import threading
import warnings

import cloudpickle
import games
import numpy as np
import pytest
from games import Game, NativeGenerator
from gymnasium import spaces
from gymnasium.utils import EzPickle

import marlvec
from marlvec._tools import copying, findings, twins
from marlvec._tools.host import run_here
from marlvec._tools.needs import survey
from marlvec._tools.player import Limit
from marlvec._tools.trials import TRIALS

PLAIN_CALL = "marlvec.concat_vec_envs(env, 8, num_cpus=2)"
BRIEFLY = Limit(10, 60)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")


def headings(report):
    return [finding.partition(":")[0] for finding in report.findings]


def only(report, heading):
    assert headings(report) == [heading], report.findings
    assert "\nCure: " in report.findings[0]
    return report.findings[0]


def tried(game):
    """The findings of the trials alone, by kind. They need no worker."""
    source = marlvec.EnvFn(game)
    found = run_here(survey, source, BRIEFLY)
    results = [each for trial in TRIALS for each in run_here(trial, source, found, BRIEFLY)]
    return {finding.kind: finding.evidence for finding in results + found.needs}


def evidence(game, kind):
    found = tried(game)
    assert list(found) == [kind]
    return found[kind]


def lost(game, options=None):
    original, source = copying.read_game(game), marlvec.EnvFn(game)
    found = copying.of_instance(original, source, options or {}, BRIEFLY)
    return [text for each in found for text in each.evidence.partition(". Ez")[0].split("; ")]


def test_a_sound_game_has_no_findings_and_is_left_as_it_was(capsys):
    game = Game(hook=lambda game: random.random())  # a global draw that changes nothing
    game.reset(seed=3)
    game.step({"p0": 1, "p1": 2})
    before = cloudpickle.dumps((game, random.getstate(), np.random.get_state()))
    report = marlvec.check(game)
    assert cloudpickle.dumps((game, random.getstate(), np.random.get_state())) == before
    assert report.ok and report and report.findings == ()
    assert report.call == PLAIN_CALL
    printed = capsys.readouterr().out
    assert "No findings." in printed
    assert printed.splitlines()[-1].strip() == PLAIN_CALL
    assert repr(report) == "<CheckReport: ok=True, 0 findings>"


def test_importing_marlvec_does_not_load_the_tools():
    program = "import sys, marlvec; print(*sys.modules); marlvec.check; print(*sys.modules)"
    before, after = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert "marlvec._tools" not in before
    assert "marlvec._tools" in after


def test_bad_arguments_are_errors():
    with pytest.raises(marlvec.MarlvecError, match="but found a str"):
        marlvec.check("simple_spread")
    with pytest.raises(marlvec.MarlvecError, match="timeout must be"):
        marlvec.check(Game, timeout=0)


# Pickling.


class Locked(Game):
    def __init__(self, length=3):
        super().__init__(length=length)
        self.sim = {"guard": threading.Lock()}


def test_an_unpicklable_game_is_called_through_its_class():
    report = marlvec.check(Locked())
    assert "env.sim['guard'] is a _thread.lock" in only(report, "The game cannot be pickled")
    assert report.call == "marlvec.concat_vec_envs(Locked, 8, num_cpus=2)"


def test_its_class_is_not_offered_where_that_builds_another_game(capsys):
    report = marlvec.check(Locked(length=9))
    only(report, "The game cannot be pickled")
    assert not report and not report.ok and report.call is None
    assert capsys.readouterr().out.endswith("No call has run.\n")


def test_a_factory_of_an_unpicklable_game():
    (finding,) = copying.of_product(lambda: Locked(length=9), {}, BRIEFLY)
    assert finding.kind == findings.UNPICKLABLE_PRODUCT and "env.sim['guard']" in finding.evidence


def test_a_factory_that_captures_a_lock():
    guard = threading.Lock()
    report = marlvec.check(lambda: Game(hook=guard))
    assert "captured variable guard" in only(report, "The factory cannot be pickled")
    assert not report.ok


RULES = {"gravity": 10}


class Rebuilt(Game, EzPickle):
    def __init__(self, length=3):
        EzPickle.__init__(self, length=length)
        Game.__init__(self, length=length)
        self.rules = RULES


class WithBonus(Rebuilt):
    def __init__(self, bonus=0, **kwargs):
        super().__init__(**kwargs)
        self.bonus = bonus


def test_settings_that_a_copy_loses_are_named_and_running_state_is_not():
    game = WithBonus(bonus=5)
    game.length = 10_000
    game.hook = id
    game.reset(seed=8)
    game.step({"p0": 1, "p1": 2})
    assert set(lost(game)) == {
        "env.length is 10000, but 3 in a copy",
        "env.hook is id, but None in a copy",
        "env.bonus is 5, but 0 in a copy",
    }
    assert (game.t, game.seeds) == (1, [8])


def test_a_factory_whose_product_would_lose_a_setting():
    report = marlvec.check(lambda: WithBonus(bonus=5))
    assert "env.bonus is 5, but 0 in a copy" in only(report, "A copy differs from the instance")
    assert report.call == "marlvec.concat_vec_envs(make_env, 8, num_cpus=2)"


def test_comparing_with_a_copy_changes_nothing_that_copies_share():
    game = Rebuilt()
    game.rules = {"gravity": 1}
    assert lost(game) == ["env.rules['gravity'] is 1, but 10 in a copy"]
    assert RULES == {"gravity": 10}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("module", "options"),
    [
        ("mpe2.simple_spread_v4", {}),
        ("pettingzoo.sisl.multiwalker_v10", {}),
        (
            "pettingzoo.classic.texas_holdem_no_limit_v6",
            {"learners": ["player_0"], "opponent": "random"},
        ),
    ],
)
def test_what_a_finished_game_leaves_in_an_instance_is_no_setting(module, options):
    env = pytest.importorskip(module).env()
    env.reset(seed=5)
    for agent in env.agent_iter():
        _, _, terminated, truncated, _ = env.last()
        space = env.action_space(agent)
        move = 1 if isinstance(space, spaces.Discrete) else space.high
        env.step(None if terminated or truncated else move)
    assert lost(env, options) == []


def test_a_subclass_whose_copy_cannot_be_loaded():
    class Fixed(Rebuilt):
        def __init__(self, bonus):
            super().__init__()

    finding = only(marlvec.check(Fixed(1)), "The game cannot be pickled")
    assert "unexpected keyword argument 'length'" in finding


# Repeatability.


def test_a_game_that_draws_from_an_unseeded_generator():
    class Unseeded(Game):
        def reward(self, action):
            return np.random.default_rng().random()

    report = marlvec.check(Unseeded())
    finding = only(report, "The same seed gives different episodes")
    assert "the reward of agent 'p0' differs at step 1" in finding
    assert report.call == PLAIN_CALL


def test_a_reset_that_leaves_something_behind():
    class Hoarding(Game):
        total = 0

        def reward(self, action):
            self.total += 1
            return self.total

    assert "reset again" in evidence(Hoarding(), findings.LEFTOVERS)


class Drawing(Game):
    """Observes only a draw. `reseed(game, seed)` runs at each reset."""

    def __init__(self, source, reseed=None):
        super().__init__()
        del self.rng
        self.source, self.reseed = source, reseed

    def reset(self, seed=None, options=None):
        if self.reseed:
            self.reseed(self, seed)
        return super().reset(None, options)

    def observe(self, agent, action=0):
        return np.full(4, self.source.random())


def take_the_seed(game, seed):
    if seed is not None:
        game.source = NativeGenerator(seed)


def keep_the_seed(game, seed):
    game.kept = getattr(game, "kept", None) if seed is None else seed
    game.source = random.Random(game.kept)


def test_a_native_generator_with_a_fixed_seed_makes_twins():
    report = marlvec.check(Drawing(NativeGenerator(7)))
    assert "copies 0 and 4 return the same data" in only(report, "Copies play the same episodes")
    assert report.call == PLAIN_CALL


def test_a_generator_that_the_seed_does_not_reach():
    assert "with any seed" in evidence(Drawing(np.random.default_rng(7)), findings.IGNORES_SEED)


class Flat:
    def random(self):
        return 0.5


@pytest.mark.parametrize(
    ("game", "expected"),
    [
        (Drawing(Flat()), []),
        (Drawing(np.random.default_rng(7)), []),
        (Drawing(NativeGenerator(7), take_the_seed), [findings.UNSEEDED_TWINS]),
        (Drawing(None, keep_the_seed), [findings.KEEPS_SEED]),
    ],
    ids=["no randomness", "separated by marlvec", "twins until seeded", "keeps its seed"],
)
@pytest.mark.filterwarnings("ignore:the game draws from a random generator")  # if separated
def test_sameness_between_copies_and_episodes(vec, game, expected):
    assert [each.kind for each in twins.compare_copies(vec(game, 8), BRIEFLY)] == expected


def test_class_attributes_that_copies_share():
    class Overwriting(Game):
        board = {"moves": 0}
        built = 0  # counting instances is harmless

        def __init__(self):
            super().__init__()
            Overwriting.built += 1

        def reset(self, seed=None, options=None):
            self.board["moves"] = 0
            return super().reset(seed, options)

        def reward(self, action):
            self.board["moves"] += 1
            return self.board["moves"]

    class Accumulating(Game):
        log = []

        def reward(self, action):
            self.log.append(action)
            return len(self.log)

    class Logging(Accumulating):
        def reward(self, action):
            return super().reward(action) * 0

    assert "with a second copy beside it" in evidence(Overwriting, findings.SHARED_STATE)
    assert "Playing changes Accumulating.log," in evidence(Accumulating, findings.SHARED_STATE)
    assert not tried(Logging)


@pytest.mark.parametrize("name", ["random", "np.random"])
def test_a_global_generator_is_named(name):
    class Global(Game):
        def reset(self, seed=None, options=None):
            if seed is not None and name == "np.random":
                np.random.seed(seed)  # repeats alone, but not beside other copies
            return super().reset(seed, options)

        def reward(self, action):
            return random.random() if name == "random" else np.random.random()

    assert f"state of {name}, the reward" in evidence(Global(), findings.GLOBAL_GENERATOR)


def test_a_global_generator_in_a_constructor():
    def make():
        return Game(length=random.randrange(2, 9))

    assert "state of random," in evidence(make, findings.GLOBAL_GENERATOR)


# Values.


def test_nan_and_values_outside_the_space():
    class Wild(Game):
        def observe(self, agent, action=0):
            last = np.nan if (agent, self.t) == ("p1", self.length) else 0
            return np.array([0, self.t, 0, last])

    game = Wild()
    game._observation_space = spaces.Box(0, 1, (4,), np.float64)
    found = tried(game)
    assert list(found) == [findings.NOT_FINITE, findings.OUTSIDE_SPACE]
    assert "last observation of agent 'p1' has nan at [3] at step 3" in found[findings.NOT_FINITE]
    assert "step 2, the observation of agent 'p0' has 2.0 at [1]" in found[findings.OUTSIDE_SPACE]


def test_marlvecs_warnings_are_findings_and_the_games_own_are_not():
    supersuit = pytest.importorskip("supersuit")
    game = supersuit.black_death_v3(Game(hook=lambda game: warnings.warn("mine", stacklevel=1)))
    assert "black_death_v3" in evidence(game, findings.WARNS)


def test_data_that_is_keyed_wrongly_or_has_no_row():
    class Keyed(Game):
        def __init__(self, rewards):
            super().__init__()
            self.rewards = rewards

        def step(self, actions):
            observations, _, *rest = super().step(actions)
            return observations, self.rewards, *rest

    report = marlvec.check(Keyed({0: 1, 1: 1}))
    assert "have the keys [0, 1]" in only(report, "The game's data is keyed wrongly")
    assert not report.ok
    assert "['team']" in evidence(Keyed({"p0": 1, "p1": 1, "team": 2}), findings.WARNS)


def test_a_game_that_wants_numpy_actions():
    with pytest.raises(AttributeError) as caught:
        tried(Game(hook=lambda game: game.last_actions["p0"].item()))
    finding = findings.failure(caught.value)
    assert finding.kind == findings.NUMPY_ACTION and "int(action)" in finding.evidence


def test_rewards_with_several_objectives():
    class Torn(Game):
        def reward_space(self, agent):
            return spaces.Box(0, 9, (2,))

        def reward(self, action):
            return np.array([action, 1.0])

    assert evidence(Torn(), findings.OBJECTIVES) == "each has 2 numbers."


def test_an_agent_that_is_flagged_and_stays_ends_no_game():
    class Arriving(Game):
        def step(self, actions):
            result = super().step(actions)
            result[2]["p0"] = True
            return result

    found = survey(Arriving, BRIEFLY)
    assert (found.needs, found.record.steps, found.record.episodes) == ([], 10, 3)


def test_a_game_with_tuple_spaces_is_split_into_agents():
    class Pair(games.Single):
        observation_space = action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

        def reset(self, *, seed=None, options=None):
            return (0, 0), {}

        def step(self, action):
            return tuple(action), [1.0, 2.0], True, False, {}

    report = marlvec.check(Pair())
    only(report, "The game has several agents in one Gymnasium env")
    assert report.call == PLAIN_CALL.replace("(env", "(marlvec.tuple_env_to_parallel(env)")


def test_an_observation_of_the_wrong_shape():
    game = Game()
    game._observation_space = spaces.Box(0, 1, (5,), np.float64)
    with pytest.raises(marlvec.MarlvecError) as caught:
        tried(game)
    finding = findings.failure(caught.value)
    assert finding.kind == findings.BAD_DATA and "(5,)" in finding.evidence


# Options.


def test_agents_that_come_and_go_and_the_zeros_of_absent_ones():
    game = games.Comings()
    game._observation_space = spaces.Box(1, 9, (4,), np.float64)
    assert "'p2'" in evidence(game, findings.ABSENCES)


def test_a_death_that_only_another_seed_brings_is_found_by_the_last_call():
    class Rare(Game):
        def step(self, actions):
            result = super().step(actions)
            if self.seed == 5 and self.t == 1:
                result[2]["p0"], self.agents = True, ["p1"]
            return result

    report = marlvec.check(Rare())
    assert "copy 5" in only(report, "Agents leave or join")
    assert "black_death=True" in report.call


@pytest.mark.parametrize(
    "env",
    [
        games.Single(),
        games.Echo(spaces.Dict(word=spaces.Text(5), pair=spaces.MultiDiscrete([2, 3]))),
        marlvec.pettingzoo_env_to_vec_env_v1(Game()),
    ],
    ids=["single agent", "nested spaces", "vector env"],
)
def test_other_kinds_of_game(env, vec):
    assert not tried(env)
    assert not twins.compare_copies(vec(env, 8), BRIEFLY)


@pytest.mark.parametrize(
    ("module", "factory", "expected"),
    [
        ("mpe2.simple_speaker_listener_v4", "env", ["The agents' spaces differ"]),
        ("pettingzoo.classic.tictactoe_v3", "env", ["The game is turn-based"]),
    ],
)
def test_no_false_alarm_on_a_real_game_that_has_been_played(module, factory, expected):
    env = getattr(pytest.importorskip(module), factory)()
    env.reset(seed=1)
    report = marlvec.check(env)
    assert headings(report) == expected, report.findings
    with eval(report.call.replace("cpus=2", "cpus=0"), {"marlvec": marlvec, "env": env}) as made:
        assert made.num_copies == 8


def test_a_change_to_a_real_game_is_found_under_its_wrappers():
    env = pytest.importorskip("mpe2.simple_v3").parallel_env()
    env.unwrapped.max_cycles = 500
    assert lost(env) == ["env.unwrapped.max_cycles is 500, but 25 in a copy"]


# Workers.

IN_A_WORKER = "The game behaves differently in a worker"
IN_PROCESS_CALL = "marlvec.concat_vec_envs(env, 8, num_cpus=0)"


def test_a_patch_that_workers_do_not_see(monkeypatch):
    monkeypatch.setattr(Game, "reward", lambda self, action: -1)
    report = marlvec.check(Game())
    assert "the reward of agent 'p0' differs at step 1" in only(report, IN_A_WORKER)
    assert report.call == IN_PROCESS_CALL


def test_a_game_that_raises_only_in_a_worker(monkeypatch):
    monkeypatch.setattr(games, "SETTING", 1, raising=False)
    report = marlvec.check(Game(hook=lambda game: games.SETTING))
    assert "has no attribute 'SETTING'" in only(report, IN_A_WORKER)
    assert report.call == IN_PROCESS_CALL


def test_an_info_that_cannot_leave_a_worker():
    class Leaky(Game):
        def info(self, agent):
            return {"guard": threading.Lock()}

    report = marlvec.check(Leaky())
    assert "info['guard']" in only(report, IN_A_WORKER)
    assert report.call == IN_PROCESS_CALL


def test_copies_that_compete_for_a_file(tmp_path):
    claim = tmp_path / "claim"

    class Exclusive(Game):
        def reset(self, seed=None, options=None):
            if not self.seeds:
                claim.mkdir()
            return super().reset(seed, options)

        def close(self):
            if self.seeds:
                claim.rmdir()

    report = marlvec.check(Exclusive())
    assert "FileExistsError" in only(report, "One copy runs, but several do not")
    assert report.call == "marlvec.concat_vec_envs(env, 1, num_cpus=0)"


def test_a_game_that_raises_is_shown_with_its_line():
    report = marlvec.check(Game(hook=int))
    finding = only(report, "The game fails")
    assert "TypeError" in finding and "self.hook(self)" in finding
    assert not report.ok


def test_a_game_that_crashes_never_runs_in_the_caller():
    report = marlvec.check(Game(hook=games.at(2, lambda: os._exit(7))))
    assert "code 7" in only(report, "The game hangs or crashes")
    assert not report.ok


def test_a_game_that_hangs_is_shown_with_its_line():
    report = marlvec.check(Game(hook=games.at(1, games.hang)), timeout=3)
    assert "the stuck line" in only(report, "The game hangs or crashes")
    assert not report.ok


@linux_only
def test_a_game_that_crashes_only_in_a_clean_worker(monkeypatch):
    monkeypatch.setattr(games, "SETTING", 1, raising=False)
    report = marlvec.check(Game(hook=lambda game: hasattr(games, "SETTING") or os._exit(7)))
    assert "code 7" in only(report, IN_A_WORKER)
    assert report.call == IN_PROCESS_CALL
