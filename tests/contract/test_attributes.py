"""Attributes and methods of the games, reached through the vector env."""

import copy
import threading
from collections import Counter, deque
from types import SimpleNamespace

import gymnasium
import pytest
from games import Game
from pettingzoo.utils.conversions import aec_to_parallel_wrapper, parallel_to_aec
from pettingzoo.utils.wrappers import BaseParallelWrapper

import marlvec


def wrapped():
    game = Game()
    game.lock = threading.Lock()
    return BaseParallelWrapper(aec_to_parallel_wrapper(parallel_to_aec(game)))


def test_indices_are_rows_and_a_method_runs_once_for_each_copy(make):
    env = make(Game(), 3)
    env.reset(seed=10)
    assert env.get_attr("seed") == [10, 10, 11, 11, 12, 12]
    assert env.get_attr("seed", [5, 0]) == [12, 10] and env.get_attr("seed", -1) == [12]
    env.env_method("state", indices=[0, 1, 4])
    assert env.get_attr("state_calls") == [1, 1, 0, 0, 1, 1]
    assert env.call("run", function=lambda game: game.seed + 1) == (11, 11, 12, 12, 13, 13)
    with pytest.raises(ValueError, match="out of step"):
        env.env_method("reset")
    with pytest.raises(IndexError, match="from 0 to 5"):
        env.get_attr("seed", 6)


def test_look_ups_walk_the_wrappers_and_set_attr_reaches_the_game(make):
    env = make(wrapped, 2)
    assert env.length == 3 and env.has_attr("lock") and not env.has_attr("missing")
    env.set_attr("length", 1, indices=[3])
    env.set_attr("render_mode", "rgb_array")
    assert env.env_method("run", lambda game: game.render_mode) == ["rgb_array"] * 4
    env.reset()
    assert env.step([0] * 4)[3].tolist() == [False, False, True, True]
    assert env.env_is_wrapped(BaseParallelWrapper) == [True] * 4
    assert env.env_is_wrapped(gymnasium.Wrapper, 0) == [False]


def test_values_are_never_shared_between_copies_or_with_the_caller(make):
    env = make(Game(agents=1), 4)
    env.set_attr("seeds", mine := [])
    mine.append("caller")
    env.env_method("run", lambda game: game.seeds.append("game"), indices=0)
    env.get_attr("seeds")[1].append("reader")
    assert env.get_attr("seeds") == [["game"], [], [], []]


def test_what_is_not_forwarded_is_an_attribute_error(make):
    env = make(Game(), 2)
    for name in ("missing", "_action_space", "observe", "__array__"):
        with pytest.raises(AttributeError, match=name):
            getattr(env, name)
    with pytest.raises(AttributeError, match="missing"):
        env.get_attr("missing")
    assert env.spec is None and env.length == 3
    env.close()
    assert not hasattr(env, "length")


@pytest.mark.parametrize(
    "kind",
    [marlvec.ConcatVecEnv, marlvec.ProcConcatVec, marlvec.GymnasiumVecEnv, marlvec.MarkovVectorEnv],
)
def test_a_half_built_env_has_no_attributes_and_closes_in_silence(kind):
    env = kind.__new__(kind)
    assert not any(hasattr(env, name) for name in ("pipes", "num_envs", "alive", "_engine"))
    assert "not started" in repr(env)
    env.close()


def test_cleanrls_attributes_can_be_assigned(vec):
    env = vec(Game(), 2)
    assert env.is_vector_env and env.single_action_space == env.action_space
    env.single_observation_space, env.is_vector_env = "mine", False
    assert (env.single_observation_space, env.is_vector_env) == ("mine", False)
    assert copy.deepcopy(env).num_envs == 4


def test_an_object_that_is_read_is_the_games_own_in_process_and_a_copy_from_a_worker(make):
    game = Game()
    game.items, game.counts, game.world = deque([1]), Counter(a=1), SimpleNamespace(dt=0)
    env = make(game, 2)
    env.get_attr("items")[0].append(2)
    env.env_method("run", lambda game: [game.counts])[0][0]["a"] += 1
    env.world.dt = 1
    untouched = [deque([1]), {"a": 1}, 0]
    first, second = (
        [env.get_attr(n, row)[0] for n in ("items", "counts", "world.dt")] for row in (0, 2)
    )
    assert first == (untouched if env.worker_pids else [deque([1, 2]), {"a": 2}, 1])
    assert second == untouched


def test_in_process_the_game_itself_and_its_open_files_are_not_copied(vec, tmp_path):
    with open(tmp_path / "log", "w") as log:
        game = Game()
        game.log, game.owner = log, SimpleNamespace(game=game)
        env = vec(game, 1)
        assert env.unwrapped is not game and env.get_attr("unwrapped")[0] is game
        assert env.log is log and env.owner.game is game


class Circular(Game):
    def info(self, agent):
        info = {"t": self.t, "others": []}
        info["a"] = info["b"] = info
        info["others"] += [info["others"]] * 2
        return info


@pytest.mark.timeout(60)
def test_an_info_may_contain_itself(make):
    env = make(Circular(), 2)
    env.reset()
    for t in (1, 2, 3):
        info = env.step([0] * 4)[4][3]
        assert info["a"]["b"]["t"] == t and info["others"][1] is info["others"]


@pytest.mark.timeout(60)
def test_an_info_that_contains_itself_is_batched_one_level_deep(vec):
    env = vec(Circular(), 1, base_class="gymnasium_v1")
    infos = env.reset()[1]
    assert infos["a"]["t"].tolist() == [0, 0] and infos["a"]["b"][1]["t"] == 0


def with_world():
    env = wrapped()
    env.unwrapped.world = SimpleNamespace(dt=1, physics=SimpleNamespace(forces=[]))
    return env


def test_dotted_names_are_followed(make):
    def nested():
        return marlvec.concat_vec_envs(with_world, 1)

    def markov():
        return gymnasium.vector.VectorWrapper(marlvec.MarkovVectorEnv(with_world()))

    env = make([with_world, with_world, nested, markov], 4)
    env.set_attr("world.dt", 2, indices=[2, 4, 6])
    env.env_method("world.physics.forces.append", "wind")
    assert env.get_attr("world.dt")[::2] == [1, 2, 2, 2]
    assert env.get_attr("world.physics.forces") == [["wind"]] * 8
    assert env.has_attr("world.physics") and not env.has_attr("world.air.density")
    with pytest.raises(AttributeError, match=r"'world' is a SimpleNamespace, which has no 'air'"):
        env.set_attr("world.air.density", 1)
    with pytest.raises(AttributeError, match="nor its wrappers have 'planet'"):
        env.get_attr("planet.dt")
    with pytest.warns(UserWarning, match=r"new attribute 'world\.td'"):
        env.set_attr("world.td", 3, indices=0)


def test_reading_an_object_does_not_free_a_handle_deep_inside_it(vec):
    freed = []

    class Handle:
        def __del__(self):
            freed.append(self)

    env = vec(Game(), 1)
    env.vec_envs[0].par_env.sim = SimpleNamespace(links=deque([Handle()]), time=[0])
    assert env.env_method("run", lambda game: game.sim)[0].time == [0] and not freed


class Guarded(Game):
    longer = property(None, lambda self, steps: setattr(self, "length", self.length + steps))
    speed = property(lambda self: 1 / 0, lambda self, speed: setattr(self, "length", speed))


def test_setting_a_property_does_not_run_its_getter(vec):
    env = vec(Guarded(), 1)
    env.set_attr("speed", 5)
    env.set_attr("longer", 2)
    with pytest.warns(UserWarning, match="vector env only"):
        env.speed = 9
    assert env.length == 7
