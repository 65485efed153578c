"""What concat_vec_envs refuses, what it warns of, and what EnvFn promises."""

import os
import pickle
import random
import sys
import threading

import gymnasium
import numpy as np
import pytest
from games import Game, Single

import marlvec

SHARED = Game()


def the_same_game():
    return SHARED


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "message"),
    [
        ((Game(), 0), {}, ValueError, "num_vec_envs must be at least 1"),
        ((Game(), 2.0), {}, TypeError, "whole number"),
        ((Game(), 2, -1), {}, ValueError, "num_cpus must be at least 0"),
        ((Game(), 2, "all"), {}, ValueError, '"auto"'),
        ((Game(), 2, 0, "sb3"), {}, ValueError, "base_class must be one of"),
        ((Game(), 2, 0, "stable_baselines"), {}, ValueError, "TensorFlow 1"),
        (([Game()], 2), {}, ValueError, "one entry for each copy"),
        (("CartPole-v1", 2), {}, TypeError, "found a str"),
        ((lambda: None, 2), {}, TypeError, "copy 0 is a NoneType"),
        ((the_same_game, 2), {}, ValueError, "copies 0 and 1 are the same object"),
        ((gymnasium.vector.SyncVectorEnv([Single]), 2), {}, TypeError, "SuperSuit's shape"),
        ((Single(), 2), {"learners": ["a"]}, ValueError, "needs a PettingZoo game"),
        ((marlvec.ConcatVecEnv([Game]), 2, 0, "gymnasium_v1"), {}, ValueError, "SameStep"),
        ((Game(), 2), {"blackdeath": True}, TypeError, "Did you mean 'black_death'"),
        ((Game(), 2), {"autoreset_mode": "NextStep"}, ValueError, "gymnasium_v1"),
        ((Game(), 2), {"autoreset_mode": "never"}, ValueError, "must be one of"),
        ((Game(), 2), {"copy": "no"}, TypeError, "True or False"),
        ((Game(), 2), {"learners": []}, ValueError, "at least one agent"),
        ((Game(), 2, 2), {"timeout": 0}, ValueError, "above 0"),
        ((Game(), 2, 2), {"max_restarts": -1}, ValueError, "at least 0"),
        ((Game(), 2, 2), {"worker_env": ["A=1"]}, TypeError, "map names to strings"),
        ((Game(), 2, 2), {"start_method": "forkserver"}, ValueError, "'spawn', 'fork'"),
        ((Game(), 2, 2), {"ray_options": {}}, ValueError, 'backend="ray"'),
        ((Game(), 2, 0), {"backend": "ray"}, ValueError, "number of actors"),
    ],
)
def test_a_bad_argument_is_named(arguments, options, kind, message):
    with pytest.raises(kind, match=message) as caught:
        marlvec.concat_vec_envs(*arguments, **options)
    assert isinstance(caught.value, marlvec.MarlvecError)


def test_worker_options_without_workers_get_a_warning():
    with pytest.warns(UserWarning, match="timeout, max_restarts: no effect") as caught:
        marlvec.concat_vec_envs(Game(), 2, timeout=5, max_restarts=1)
    assert caught[0].filename == __file__


def test_env_fn_pickles_once_and_returns_fresh_envs():
    game = Game(length=5)
    from_instance, from_closure = marlvec.EnvFn(game), marlvec.EnvFn(lambda: game)
    game.length = 6
    for env_fn in pickle.loads(pickle.dumps([from_instance, from_closure])):
        assert env_fn().length == 5 and env_fn() is not env_fn()


def test_one_copy_in_process_uses_an_instance_only_if_it_cannot_be_copied(vec):
    game = Game()
    vec(game, 1).reset(seed=1)
    game.guard = threading.Lock()
    vec(game, 1).reset(seed=2)
    assert game.seeds == [2]


def test_with_workers_the_caller_builds_no_env(vec):
    caller = os.getpid()

    def factory():
        assert os.getpid() != caller
        return Game()

    assert len(vec(factory, 1, 8).worker_pids) == 1


class Global(Game):
    def observe(self, agent, action=0):
        return np.array([random.random(), np.random.random(), 0, 0])


def test_workers_seed_their_global_generators_and_the_callers_are_left_alone(vec):
    before = random.getstate(), pickle.dumps(np.random.get_state()), dict(os.environ)
    one, other = (vec(Global(agents=1), 2, 2).reset(seed=1)[0] for _ in range(2))
    vec(Game(), 2).reset()
    vec(Global(), 2, "auto")
    np.testing.assert_array_equal(one, other)
    assert (one[0, :2] != one[1, :2]).all()
    assert before == (random.getstate(), pickle.dumps(np.random.get_state()), dict(os.environ))


@pytest.mark.parametrize("library", ["agilerl", "torchrl"])
def test_a_missing_trainer_is_named(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(marlvec.MissingPackageError, match=f"Run: pip install {library}$"):
        marlvec.concat_vec_envs(Game(), 2, base_class=library)
