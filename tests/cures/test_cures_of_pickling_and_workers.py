"""Each test follows the advice of an error or a warning about copying, workers or options."""

import os
import sys
import threading

import cloudpickle
import pytest
from games import Game
from gymnasium.utils import EzPickle

import marlvec

CHEAPEST = {"num_cpus": 2, "start_method": "fork" if sys.platform == "linux" else "spawn"}


def rewards(env):
    env.reset(seed=0)
    return env.step([0] * env.num_envs)[1].tolist()


def script(text):
    namespace = {"Game": Game, "__name__": "__main__"}
    exec(text, namespace)
    return namespace


def test_a_game_that_does_not_load_is_built_by_a_factory(vec):
    class Forwarding(Game):
        def __init__(self):
            self.inner = Game()
            super().__init__()

        def __getattr__(self, name):  # unpickling calls this before `inner` exists
            return getattr(self.inner, name)

    with pytest.raises(marlvec.UnpicklableEnvError, match="Pass a factory"):
        vec(Forwarding(), 2, **CHEAPEST)
    assert rewards(vec(lambda: Forwarding(), 2, **CHEAPEST)) == [1] * 4


def test_a_global_that_cannot_travel_is_made_by_the_constructor_or_by_worker_init(vec):
    names = script(
        "NUMBERS = (n for n in range(5, 9))\n"
        "class Mine(Game):\n"
        "    def reward(self, action): return next(NUMBERS)\n"
        "class Mended(Game):\n"
        "    def __init__(self): super().__init__(); self.numbers = (n for n in range(5, 9))\n"
        "    def reward(self, action): return next(self.numbers)\n"
        "def init():\n"
        "    global NUMBERS; NUMBERS = (n for n in range(5, 9))"
    )
    with pytest.raises(marlvec.UnpicklableEnvError, match=r"in the constructor.*None.*worker_init"):
        vec(names["Mine"], 1, 2)
    assert rewards(vec(names["Mended"], 1, **CHEAPEST)) == [5, 6]
    names["NUMBERS"] = None
    assert rewards(vec(names["Mine"], 1, 2, worker_init=names["init"])) == [5, 6]


def test_a_module_that_the_worker_lacks_is_sent_by_value(vec, monkeypatch):
    module = type(sys)("made_up")
    exec("from games import Game\ndef make(): return Game(length=8)", vars(module))
    monkeypatch.setitem(sys.modules, "made_up", module)
    with pytest.raises(ModuleNotFoundError) as caught:
        vec(module.make, 1, 2)
    assert "cloudpickle.register_pickle_by_value(module)" in "".join(caught.value.__notes__)
    cloudpickle.register_pickle_by_value(module)
    try:
        assert vec(module.make, 1, 2).length == 8
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def test_plain_data_goes_where_an_object_could_not(vec):
    env = vec(Game(), 1, **CHEAPEST)
    with pytest.raises(marlvec.UnsendableError, match="replace it with plain data"):
        env.set_attr("options", {"guard": threading.Lock()})
    env.set_attr("options", {"guard": "open"})
    with pytest.raises(marlvec.UnsendableError, match="replace it with plain data"):
        env.env_method("run", lambda game: threading.Lock())
    assert env.env_method("run", lambda game: game.options) == [{"guard": "open"}] * 2


def test_a_game_that_raises_in_place_of_exiting_keeps_its_worker(vec):
    def fail(game):
        raise ValueError("no map")

    with pytest.raises(marlvec.WorkerDiedError, match="Raise an exception there instead"):
        rewards(vec(Game(hook=lambda game: sys.exit(3)), 1, **CHEAPEST))
    env = vec(Game(hook=fail), 1, **CHEAPEST)
    with pytest.raises(ValueError, match="no map"):
        rewards(env)
    assert env.env_method("pid")[0] == env.worker_pids[0]


def test_worker_threads_holds_once_the_variable_is_unset_or_passed(vec, monkeypatch):
    def threads(**options):
        env = vec(Game, 1, 2, worker_threads=2, **options)
        return env.env_method("run", lambda game: os.environ["OMP_NUM_THREADS"])[0]

    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    with pytest.raises(marlvec.MarlvecWarning, match=r'Unset that.*{"OMP_NUM_THREADS": "2"}'):
        threads()
    assert threads(worker_env={"OMP_NUM_THREADS": "2"}) == "2"
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert threads() == "2"


def test_a_frozen_program_runs_in_process_or_forks(vec, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(marlvec.BackendError, match='num_cpus=0, or start_method="fork"'):
        vec(Game, 1, 2)
    assert rewards(vec(Game, 1, 0)) == [1, 1]
    if sys.platform == "linux":
        assert rewards(vec(Game, 1, 2, start_method="fork")) == [1, 1]


class Rebuilt(Game, EzPickle):
    def __init__(self):
        Game.__init__(self)
        EzPickle.__init__(self)


def test_a_factory_keeps_the_changes_to_an_ezpickle_game(vec):
    def make_env():
        game = Rebuilt()
        game.length = 8
        return game

    with pytest.warns(marlvec.MarlvecWarning, match="Pass a function that builds the game"):
        assert vec(make_env(), 2).get_attr("length") == [3] * 4
    assert vec(make_env, 2).get_attr("length") == [8] * 4


def test_the_option_ends_episodes_on_time_where_black_death_v3_was_late(vec):
    supersuit = pytest.importorskip("supersuit")
    with pytest.warns(marlvec.MarlvecWarning, match="Remove the wrapper and pass black_death=True"):
        vec(supersuit.black_death_v3(Game(length=1)), 1)
    env = vec(Game(length=1), 1, black_death=True)
    env.reset()
    terminated, truncated = env.step([0, 0])[2:4]
    assert not terminated.any() and truncated.all()


@pytest.mark.parametrize(
    ("options", "advice", "cure"),
    [
        ({"blackdeath": True}, "Did you mean 'black_death'", {"black_death": True}),
        (
            {"autoreset_mode": "NextStep"},
            'base_class="gymnasium_v1" or "pettingzoo"',
            {"autoreset_mode": "NextStep", "base_class": "gymnasium_v1"},
        ),
        (
            {"autoreset_mode": "Disabled"},
            'base_class="gymnasium_v1" or "pettingzoo"',
            {"autoreset_mode": "Disabled", "base_class": "pettingzoo"},
        ),
        ({"opponent": "random"}, "pass learners=", {"opponent": "random", "learners": ["p0"]}),
        (
            {"shuffle_seats": True},
            "pass learners=",
            {"shuffle_seats": True, "learners": ["p0"], "opponent": "random"},
        ),
        (
            {"restart_on": OSError},
            "Pass max_restarts=10",
            {"restart_on": OSError, "max_restarts": 10},
        ),
        (
            {"restart_on": "OSError"},
            r"as in \(ConnectionError,\)",
            {"restart_on": (ConnectionError,), "max_restarts": 1},
        ),
        ({"teams": ["p0"]}, "must map names to lists", {"teams": {"red": ["p0"], "blue": ["p1"]}}),
        ({"ray_options": {}}, "leave ray_options out", {}),
        ({"pure_observe": True}, "Leave the option out", {}),
    ],
)
def test_an_option_is_accepted_once_it_is_given_as_advised(vec, options, advice, cure):
    with pytest.raises((marlvec.MarlvecError, marlvec.MarlvecWarning), match=advice):
        vec(Game, 2, **options)
    env = vec(Game, 2, **cure)
    env.reset(seed=4)
    assert set(env.get_attr("seed")) == {4, 5}
