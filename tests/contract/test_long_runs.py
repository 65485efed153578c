"""Flaky games, errors that can be found again, and curricula."""

import os
import signal
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from games import Game, Nim, at

import marlvec


def flake():
    raise ConnectionError("the simulator hung up")


def told(error):
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


def test_restart_on_costs_one_copy_its_game(make, vec, caplog, tmp_path):
    game = Game(length=9, hook=at(2, flake, seed=0), closed_log=tmp_path / "closed")
    env, calm = make(game, 4, restart_on=(OSError,), max_restarts=1), vec(Game(length=9), 4)
    env.set_attr("length", 8)
    for each in (env, calm):
        each.reset(seed=0)
        last_good = each.step([1] * 8)[0]
    pids = env.worker_pids
    observations, rewards, terminations, truncations, infos = env.step([0, 0, 1, 2, 0, 1, 2, 0])
    assert truncations.tolist() == [True] * 2 + [False] * 6 and not terminations.any()
    assert rewards.tolist() == [0, 0, 2, 3, 1, 2, 3, 1] and observations[0, 1] == 0
    np.testing.assert_array_equal(infos[1]["terminal_observation"], last_good[1])
    np.testing.assert_array_equal(observations[2:], calm.step([0, 0, 1, 2, 0, 1, 2, 0])[0][2:])
    assert infos[0]["worker_restarted"] and (env.restarts, env.worker_pids) == (1, pids)
    assert "Rebuilding copy 0 (restart 1 of 1)" in caplog.text and "hung up" in caplog.text
    assert env.get_attr("length") == [8] * 8 and (tmp_path / "closed").read_text() == "closed\n"
    assert not env.step([0] * 8)[3].any()

    env.reset(seed=0)
    env.step([0] * 8)
    with pytest.raises(ConnectionError) as caught:
        env.step([0] * 8)
    assert "All 1 restarts are used up" in told(caught.value) and caught.value.copy_index == 0
    assert env.reset(seed=7)[0][::2, 0].tolist() == [7, 8, 9, 10]


def test_restart_on_covers_resets_and_turns_but_not_other_errors(make, tmp_path):
    class Flaky(Nim):
        def reset(self, seed=None, options=None):
            if seed == 1 and not (tmp_path / "once").exists():
                (tmp_path / "once").touch()
                flake()
            self.seed = seed
            super().reset()

        def step(self, action):
            if self.seed == 0 and self.stones == 6:
                flake()
            super().step(action)

    def opponent(agent, seen):
        return [0] * len(seen["observation"])

    options = {"learners": ["second"], "opponent": opponent, "restart_on": ConnectionError}
    env = make(Flaky(9), 2, max_restarts=5, **options)
    env.reset(seed=0)
    assert (env.get_attr("seed"), env.restarts) == ([0, 1], 1)
    observations, _, _, truncations, _ = env.step([1, 1])
    assert observations["observation"].tolist() == [[8], [5]]
    assert truncations.tolist() == [True, False]
    env.set_attr("stones", 0)
    with pytest.raises(AssertionError, match="illegal move"):
        env.step([0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"restart_on": (OSError,)}, "max_restarts"),
        ({"restart_on": (KeyboardInterrupt,), "max_restarts": 1}, "classes of Exception"),
        ({"restart_on": OSError(), "max_restarts": 1}, "classes of Exception"),
    ],
)
def test_restart_on_is_checked(options, message):
    with pytest.raises(marlvec.MarlvecError, match=message):
        marlvec.concat_vec_envs(Game(), 2, **options)


def test_a_games_error_says_how_to_get_there_again(make):
    def fail_late(game):
        if game.seed == 41 and len(game.seeds) == 4 and game.t == 2:
            flake()

    env = make(Game(hook=fail_late), 2)
    env.reset()
    env.reset(seed=40)
    with pytest.raises(ConnectionError) as caught:
        for _ in range(9):
            env.step([0] * 4)
    assert "step 2 of game 3 since the seed 41" in told(caught.value)


@pytest.mark.parametrize("base_class", ["gymnasium", "gymnasium_v1"])
def test_reset_options_reach_every_later_automatic_reset(make, base_class):
    env = make(Game(agents=1, length=1), 3, base_class=base_class)
    env.reset(options={"level": 0})
    env.set_reset_options(options := {"level": 1})
    env.set_reset_options({"level": 2}, indices=[2])
    options["level"] = "edited"
    for _ in range(2):
        env.step([0] * 3)
        env.step([0] * 3)
        assert [options["level"] for options in env.get_attr("options")] == [1, 1, 2]
        env.env_method("run", lambda game: game.options.clear())
    env.set_reset_options(None)
    env.step([0] * 3)
    env.step([0] * 3)
    assert list(env.get_attr("options")) == [None] * 3


def test_reset_options_outlive_a_rebuild_and_cannot_enter_a_vector_env(make, vec):
    game = Game(agents=1, hook=at(1, flake, seed=0))
    env = make(game, 2, restart_on=OSError, max_restarts=1)
    env.set_reset_options({"level": 3})
    env.reset(seed=0)
    env.step([0, 0])
    assert env.get_attr("options") == [{"level": 3}, None]
    with pytest.raises(marlvec.UnsupportedError, match="resets its games itself"):
        vec(lambda: marlvec.concat_vec_envs(Game(), 2), 1).set_reset_options({})


def test_a_curriculum_that_misses_the_games_is_warned_of(make):
    env = make(Game(), 2)
    with pytest.warns(UserWarning, match=r"env.set_attr\('length', value\)"):
        env.length = 9
    with pytest.warns(UserWarning, match="new attribute 'lenght' in copies 0, 1"):
        env.set_attr("lenght", 9)
    env.note = "the games have no such attribute, so this is the user's own"
    assert env.get_attr("length") == [3] * 4 and env.get_attr("lenght") == [9] * 4


class LateSimulator(Game):
    def reset(self, seed=None, options=None):
        self.sim = getattr(self, "sim", None) or SimpleNamespace(level=0)
        return super().reset(seed, options)


def test_a_setting_waits_for_a_rebuilt_games_reset_and_old_errors_do_not_return(make):
    env = make(LateSimulator(hook=at(2, flake)), 4, restart_on=OSError, max_restarts=5)
    env.reset()
    env.set_attr("sim.level", 3)
    env.step([0] * 8)
    assert env.step([0] * 8)[3].all() and env.get_attr("sim.level") == [3] * 8
    env.step([0] * 8)
    with pytest.raises(ConnectionError):
        env.step([0] * 8)
    assert env.reset(seed=7)[0][::2, 0].tolist() == [7, 8, 9, 10]
    assert env.get_attr("sim.level") == [3] * 8


def test_reset_options_are_not_a_list_as_sb3s_may_be(vec):
    with pytest.raises(marlvec.ArgumentError, match="indices"):
        vec(Game(), 2).set_reset_options([{"level": 1}, {"level": 2}])


def test_a_signal_handler_may_read_the_games_in_the_midst_of_a_step(vec):
    env, read = vec(Game(hook=at(1, lambda: signal.raise_signal(signal.SIGTERM), seed=0)), 2), []
    before = signal.signal(signal.SIGTERM, lambda *_: read.extend(env.get_attr("length")))
    try:
        env.reset(seed=0)
        assert env.step([0, 1, 2, 0])[1].tolist() == [1, 2, 3, 1] and read == [3] * 4
    finally:
        signal.signal(signal.SIGTERM, before)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_step_in_which_a_signal_handler_closes_the_env_says_so(vec):
    def warn_the_caller():
        os.kill(caller, signal.SIGTERM)
        time.sleep(0.2)

    caller = os.getpid()
    env = vec(Game(hook=at(1, warn_the_caller, seed=0)), 2, 2, start_method="fork")
    before = signal.signal(signal.SIGTERM, lambda *_: env.close())
    try:
        env.reset(seed=0)
        with pytest.raises(marlvec.ClosedError):
            env.step([0] * 4)
    finally:
        signal.signal(signal.SIGTERM, before)
