"""Objects of a script that cannot simply be copied: locks, queues, proxies, and large arrays."""

import functools
import gc
import pickle
import tempfile
import textwrap
import tracemalloc
import types

import cloudpickle
import numpy as np
import psutil
import pytest
from games import Game
from gymnasium.utils import EzPickle
from harness import each_start_method, linux_only, posix_only, run

import marlvec
from marlvec._pickling import arrays, insides


def test_one_copy_in_this_process_gets_a_scripts_real_lock_and_list(tmp_path):
    script = """
        import threading
        import marlvec
        from games import Game

        LOCK, SINK = threading.Lock(), []

        def holding(lock, sink):
            game = Game(hook=lambda game: sink.append(lock.locked()))
            game.sink = sink
            return game

        for copies, num_cpus in [(1, 0), (2, 0), (1, 2)]:
            env = marlvec.concat_vec_envs(lambda: holding(LOCK, SINK), copies, num_cpus)
            with env, LOCK:
                env.reset()
                env.step([0] * env.num_envs)
                print(SINK, env.get_attr("sink")[0])
            SINK.clear()
    """
    assert run(tmp_path, script) == ["[True] [True]", "[] [False]", "[] [False]"]


@each_start_method
def test_a_managers_proxy_carries_a_curriculum_to_the_workers(tmp_path, start_method):
    script = f"""
        import multiprocessing
        import marlvec
        from games import Game

        class Mine(Game):
            def levels(self):
                return self.options["level"], CURRICULUM["level"]

        if __name__ == "__main__":
            with multiprocessing.Manager() as manager:
                CURRICULUM = manager.dict(level=1)
                game = Mine()
                game.options = manager.dict(level=2)
                with marlvec.concat_vec_envs(game, 2, 2, start_method={start_method!r}) as env:
                    print(env.env_method("levels")[::2])
                    CURRICULUM["level"], game.options["level"] = 3, 4
                    print({{found for _ in range(50) for found in env.env_method("levels")}})
    """
    assert run(tmp_path, script) == ["[(2, 1), (2, 1)]", "{(4, 3)}"]


@pytest.mark.parametrize("num_cpus", [0, pytest.param(2, marks=linux_only)])
def test_a_factory_that_holds_a_queue_is_just_called_where_it_can_be(tmp_path, num_cpus):
    script = f"""
        import multiprocessing
        import marlvec
        from games import Game

        queue = multiprocessing.Queue()
        queue.put("early")  # starts a thread, which a fork does not have
        print(queue.get(timeout=20))
        factory = lambda: Game(hook=lambda game: queue.put(game.seed))
        options = dict(num_cpus=2, start_method="fork") if {num_cpus} else {{}}
        with marlvec.concat_vec_envs(factory, 3, **options) as env:
            env.reset(seed=5)
            env.step([0] * 6)
            print(sorted(queue.get(timeout=20) for _ in range(3)))
    """
    assert run(tmp_path, script) == ["early", "[5, 6, 7]"]


def test_a_factory_that_cannot_be_pickled_is_refused_for_spawned_workers(vec):
    numbers = (n for n in range(3))
    with pytest.raises(marlvec.UnpicklableEnvError, match="numbers is a generator"):
        vec(lambda: Game(hook=numbers), 2, num_cpus=2)


@each_start_method
def test_a_constant_stays_itself_when_worker_init_rebinds_another_name(tmp_path, start_method):
    script = f"""
        import functools
        import marlvec
        from games import Game

        EASY, HARD = ["easy"], ["hard"]
        CURRENT = EASY

        def init():
            global CURRENT
            CURRENT = HARD

        class Mine(Game):
            def sees(self):
                return self.hook is EASY, CURRENT is HARD

        options = dict(worker_init=init, start_method={start_method!r})
        with marlvec.concat_vec_envs(functools.partial(Mine, hook=EASY), 2, 2, **options) as env:
            print(set(env.env_method("sees")))
    """
    assert run(tmp_path, script) == ["{(True, True)}"]


def test_a_stored_script_keeps_its_globals_apart_from_those_of_the_one_that_loads_it(tmp_path):
    storing = """
        import pathlib, pickle
        import marlvec
        from games import Game

        GOAL, LEVEL = [], 1

        def init():
            global LEVEL
            LEVEL = 7

        class Mine(Game):
            def sees(self):
                return self.hook is GOAL, LEVEL, self.length

        make = lambda: Mine(hook=GOAL, length=LEVEL)
        with marlvec.concat_vec_envs(make, 2, 2, worker_init=init) as env:
            pathlib.Path("stored").write_bytes(pickle.dumps((env, marlvec.EnvFn(make))))
        print(pickle.loads(pickle.dumps(marlvec.EnvFn(make)))().hook is GOAL, __builtins__.abs(-1))
    """
    loading = """
        import pathlib, pickle

        GOAL, LEVEL = "mine", 2
        env, env_fn = pickle.loads(pathlib.Path("stored").read_bytes())
        with env:
            print(env_fn().sees(), set(env.env_method("sees")), GOAL, LEVEL)
    """
    assert run(tmp_path, storing) == ["True 1"]
    assert run(tmp_path, loading) == ["(True, 1, 1) {(True, 7, 7)} mine 2"]


def test_stored_games_from_before_and_after_a_cell_ran_again_keep_their_own_globals(tmp_path):
    storing = """
        import pathlib, pickle
        import marlvec
        from games import Game

        stored = []
        for length in (4, 5):
            RULES = {"length": length}

            class Mine(Game):
                def sees(self):
                    return RULES["length"], self.length

            stored.append(pickle.dumps(marlvec.EnvFn(lambda: Mine(length=RULES["length"]))))
        pathlib.Path("stored").write_bytes(pickle.dumps(stored))
    """
    loading = """
        import pathlib, pickle

        for stored in pickle.loads(pathlib.Path("stored").read_bytes()):
            print(pickle.loads(stored)().sees())
    """
    assert run(tmp_path, storing) + run(tmp_path, loading) == ["(4, 4)", "(5, 5)"]


def test_a_stored_factory_keeps_the_value_that_a_global_had_before_it_was_assigned_again():
    namespace = {"Game": Game}
    exec("class Mine(Game):\n def rules(self): return RULES", namespace)
    stored = []
    for level in range(40):  # enough for a new value to get the address of an old one
        rules = namespace["RULES"] = types.SimpleNamespace(level=level)
        factory = functools.partial(namespace["Mine"], hook=rules)
        stored.append(pickle.dumps(marlvec.EnvFn(factory)))
        gc.collect(0)
    games = [pickle.loads(each)() for each in stored]
    assert [game.hook.level for game in games] == list(range(40))
    assert games[-1].hook is rules


def test_a_class_body_in_a_factory_reads_what_the_factory_has_assigned():
    script = """
        LEVEL = 0

        class Mine(Game):
            def sees(self):
                return LEVEL

        def make():
            global LEVEL
            LEVEL = 4

            class Harder(Mine):
                level = LEVEL

            return Harder()
    """
    exec(textwrap.dedent(script), namespace := {"Game": Game})
    assert marlvec.EnvFn(namespace["make"])().level == 4


def test_an_environment_that_a_class_names_too_is_still_copied(vec):
    namespace = {"Game": Game}
    exec("class Mine(Game):\n def first(self): return game, games", namespace)
    exec("game = Mine()\ngames = [game]\nmakers = [lambda: game, lambda: games[0]]", namespace)
    env = vec(namespace["makers"] * 2, 4)
    env.reset(seed=1)
    assert env.get_attr("seeds")[::2] == [[1], [2], [3], [4]] and namespace["game"].seeds == []


def test_a_change_inside_cloudpickle_gets_an_error_that_says_what_to_do(monkeypatch):
    insides.check.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(cloudpickle.cloudpickle, "_make_skeleton_class", lambda just, two: None)
        with pytest.raises(marlvec.MissingPackageError, match=r"(?s)has changed.*pip install"):
            marlvec.EnvFn(lambda: Game())
        assert marlvec.EnvFn(Game)().length == 3  # what is pickled by name needs none of it
    assert marlvec.EnvFn(lambda: Game())().length == 3


def with_table(table):
    game = Game()
    game.table = table
    return game


def write(game):
    game.table[game.seed] = -1


def private_bytes(game):
    """Reads every page first. Pages of a file that nobody has written to do not count."""
    game.table.sum()
    with open("/proc/self/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("RssAnon"))


@pytest.mark.parametrize("kind", ["instance", "factory", "list", "stored"])
def test_a_copy_that_writes_to_a_large_array_changes_only_its_own(make, kind):
    table = np.arange(arrays.LARGE // 8 + 3)
    source = {
        "instance": with_table(table),
        "factory": lambda: with_table(table),
        "list": [functools.partial(with_table, table) for _ in range(4)],
        "stored": pickle.loads(pickle.dumps(marlvec.EnvFn(with_table(table)))),
    }[kind]
    env = make(source, 4)
    env.reset(seed=0)
    env.env_method("run", write)
    for copy, found in enumerate(env.get_attr("table")[::2]):
        assert np.flatnonzero(found != table).tolist() == [copy]
    assert table.min() == 0


@linux_only
def test_more_copies_take_no_more_memory_or_descriptors_for_a_large_array(make):
    game, size = with_table(np.ones(1 << 22)), 1 << 25

    def usage(copies):
        env = make(game, copies)
        descriptors = env.env_method("run", lambda _: psutil.Process().num_fds())
        return max(env.env_method("run", private_bytes)), max(descriptors)

    few, many = usage(3), usage(48)
    assert many[0] - few[0] < 2 * size and many[1] - few[1] < 8


def test_large_arrays_keep_their_layout_and_flags():
    frozen = np.ones(arrays.LARGE + 1, np.uint8)
    frozen.flags.writeable = False
    columns = np.asfortranarray(np.arange(1 << 18).reshape(512, 512))
    tables = [frozen, columns, columns[::2], np.ones(3), columns]
    found = marlvec.EnvFn(with_table(tables))().table
    assert all(map(np.array_equal, found, tables)) and found[1] is found[4]
    assert [table.flags.writeable for table in found] == [False] + [True] * 4
    assert found[1].flags.f_contiguous and found[1].flags.aligned


@posix_only
def test_many_games_with_large_arrays_do_not_use_up_the_descriptors():
    before = psutil.Process().num_fds()
    env_fns = [marlvec.EnvFn(with_table(np.full(arrays.LARGE, k, np.uint8))) for k in range(40)]
    assert psutil.Process().num_fds() - before <= 32
    assert [env_fn().table[-1] for env_fn in env_fns] == list(range(40))
    del env_fns
    assert psutil.Process().num_fds() <= before


def test_large_arrays_work_without_a_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    env_fn = marlvec.EnvFn(with_table(np.full(arrays.LARGE, 77, np.uint8)))
    env_fn().table[0] = 1
    assert env_fn().table[0] == pickle.loads(pickle.dumps(env_fn))().table[0] == 77


class Heavy(Game, EzPickle):
    def __init__(self):
        Game.__init__(self)
        EzPickle.__init__(self)
        self.tables = [np.zeros(1 << 17) for _ in range(50)]


def test_comparing_an_ezpickle_game_with_its_copies_takes_no_copy_of_its_arrays(vec):
    game = Heavy()
    game.tables[40][5] = 1
    tracemalloc.start()
    try:
        with pytest.warns(marlvec.MarlvecWarning, match=r"Heavy.tables\[40\] is"):
            vec(game, 2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 110 << 20  # the two copies have 50 MiB each
