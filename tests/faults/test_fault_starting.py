"""Workers start from any kind of caller, and know what the script knew."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import faulty
import psutil
import pytest
from games import Game
from harness import assert_plays, each_start_method, linux_only, posix_only, run, told

import marlvec

UNGUARDED = """
    import sys
    import marlvec
    from games import Game

    print("top level")
    {before}
    BONUS = 10

    class Mine(Game):
        def reward(self, action):
            return action + BONUS

    env = marlvec.concat_vec_envs([Mine(), Mine, lambda: Mine()], 3, num_cpus=2)
    env.reset()
    print(env.step([1] * 6)[1].tolist())
    heavy = {{"torch", "stable_baselines3", "supersuit", "ray"}}
    print(env.env_method("run", lambda game: sorted(heavy & set(sys.modules))))
    env.close()
"""
PRINTED = ["top level", str([11.0] * 6), str([[]] * 6)]


@pytest.mark.parametrize("inline", [False, True], ids=["file", "dash-c"])
def test_a_script_needs_no_main_guard(tmp_path, inline):
    assert run(tmp_path, UNGUARDED.format(before=""), inline=inline) == PRINTED


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_the_start_method_of_multiprocessing_plays_no_part(tmp_path, method):
    before = f"import multiprocessing; multiprocessing.set_start_method({method!r})"
    assert run(tmp_path, UNGUARDED.format(before=before)) == PRINTED


@each_start_method
def test_classes_from_main_come_back_as_themselves(tmp_path, start_method):
    script = f"""
        import dataclasses, enum
        import marlvec
        from games import Game

        class Side(enum.Enum):
            RED = 1

        @dataclasses.dataclass
        class Event:
            side: Side
            def weight(self):
                return WEIGHT

        class Foul(Exception):
            def __init__(self, event):
                super().__init__("a foul")
                self.event = event

        class Mine(Game):
            def info(self, agent):
                if self.t == 2:
                    raise Foul(Event(Side.RED))
                return {{"event": Event(Side.RED)}}

        WEIGHT = 1
        env = marlvec.concat_vec_envs(Mine, 1, num_cpus=2, start_method={start_method!r})
        env.reset()
        event = env.step([0, 0])[4][0]["event"]
        WEIGHT = 2
        print(type(event) is Event, event.side is Side.RED, event.weight())
        try:
            env.step([0, 0])
        except Foul as foul:
            print(foul.event == event, foul.copy_index)
    """
    assert run(tmp_path, script) == ["True True 2", "True 0"]


def test_registrations_in_the_script_reach_the_workers(tmp_path):
    script = """
        import threading
        import gymnasium, pettingzoo
        import marlvec
        from games import Game, Single

        class Solo(Single):
            def __init__(self, level):
                self.level = level + BONUS

        BONUS = 0

        def init():
            global BONUS
            BONUS = 10

        gymnasium.register("ByClass-v0", Solo, kwargs={"level": 1}, max_episode_steps=1)
        gymnasium.register("ByName-v0", "__main__:Solo", kwargs={"level": 2})
        gymnasium.register("InKeywords-v0", Single, kwargs={"kind": Solo})
        gymnasium.register("Unrelated-v0", Solo, kwargs={"level": threading.Lock()})
        games = [lambda: gymnasium.make("ByClass-v0"), lambda: gymnasium.make("ByName-v0")]
        with marlvec.concat_vec_envs(games, 2, num_cpus=2, worker_init=init) as env:
            env.reset()
            print(env.get_attr("level"), env.step([0, 0])[3].tolist())
    """
    assert run(tmp_path, script) == ["[11, 12] [True, False]"]


def test_a_pettingzoo_registration_in_the_script_reaches_the_workers(tmp_path):
    if not hasattr(pytest.importorskip("pettingzoo"), "register"):
        pytest.skip("this PettingZoo has no registry")
    script = """
        import pettingzoo
        import marlvec
        from games import Game

        class Mine(Game):
            pass

        pettingzoo.register("parallel", "mine-v0", Mine, kwargs={"agents": 3})
        env = marlvec.concat_vec_envs(lambda: pettingzoo.make("parallel", "mine-v0"), 1, num_cpus=2)
        print(env.row_agents)
    """
    assert run(tmp_path, script) == ["['p0', 'p1', 'p2']"]


def test_the_path_and_the_working_directory_are_carried_over(vec, tmp_path, monkeypatch):
    (tmp_path / "my gämes").mkdir()
    (tmp_path / "my gämes" / "tucked_away.py").write_text("from games import Game as Hidden")
    (tmp_path / "length.txt").write_text("17")
    (tmp_path / "socket.py").write_text("raise SystemExit('the directory is not on the path')")
    monkeypatch.setattr(sys, "path", [str(tmp_path / "my gämes"), *filter(None, sys.path)])
    monkeypatch.chdir(tmp_path)

    def factory():
        from tucked_away import Hidden

        with open("length.txt") as file:
            return Hidden(length=int(file.read()))

    assert vec(factory, 1, num_cpus=2).length == 17


def test_a_module_that_the_worker_lacks_is_named(vec, monkeypatch):
    module = type(sys)("made_up")
    exec("def make(): pass", vars(module))
    monkeypatch.setitem(sys.modules, "made_up", module)
    with pytest.raises(ModuleNotFoundError) as caught:
        vec(module.make, 1, num_cpus=2)
    assert "register_pickle_by_value" in told(caught.value)


@each_start_method
def test_workers_outlive_the_thread_that_started_them(vec, start_method):
    with ThreadPoolExecutor(1) as pool:
        env = pool.submit(vec, Game, 2, num_cpus=2, start_method=start_method).result()
    assert_plays(env)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(assert_plays, env).result()
        pool.submit(env.close).result()


@pytest.mark.parametrize("method", ["spawn", pytest.param("fork", marks=linux_only)])
def test_the_caller_may_be_a_daemonic_worker_of_a_pool(tmp_path, method):
    script = f"""
        import multiprocessing
        import marlvec
        from games import Game

        def trial():
            env = marlvec.concat_vec_envs(lambda: Game(), 1, num_cpus=2)
            env.reset()
            return multiprocessing.current_process().daemon, env.step([1, 2])[1].tolist()

        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.apply(trial))
    """
    assert run(tmp_path, script) == ["(True, [2.0, 3.0])"]


@each_start_method
def test_a_game_may_be_a_vector_env_with_workers_of_its_own(vec, start_method):
    def inner():
        return marlvec.concat_vec_envs(Game, 2, num_cpus=2, start_method=start_method)

    env = vec(inner, 1, num_cpus=2, start_method=start_method)
    env.reset(seed=0)
    assert env.step([0, 1, 2, 0])[1].tolist() == [1, 2, 3, 1]


@posix_only
def test_the_caller_may_have_no_standard_streams_and_many_files(tmp_path):
    script = """
        import os, resource, signal
        import marlvec
        from games import Game

        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
        files = [os.dup(1) for _ in range(1100)]
        os.closerange(0, 3)
        with marlvec.concat_vec_envs(Game, 1, num_cpus=2) as env:
            env.reset()
            os.write(files[0], str(env.step([1, 2])[1].tolist()).encode())
    """
    assert run(tmp_path, script) == ["[2.0, 3.0]"]


@posix_only
def test_running_out_of_descriptors_half_way_leaves_nothing(tmp_path):
    script = """
        import gc, resource
        import psutil
        import marlvec
        from games import Game

        me = psutil.Process()
        before = me.num_fds()
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        for spare in range(1, 16):
            resource.setrlimit(resource.RLIMIT_NOFILE, (before + spare, hard))
            try:
                marlvec.concat_vec_envs(Game, 8, num_cpus=8)
            except OSError as error:
                assert "open files" in str(error), error
            else:
                print("started")
            resource.setrlimit(resource.RLIMIT_NOFILE, (200, hard))
            gc.collect()
            assert (me.num_fds(), me.children()) == (before, []), spare
    """
    assert run(tmp_path, script) == []


def test_a_frozen_program_is_refused(vec, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(marlvec.MarlvecError, match="num_cpus=0"):
        vec(Game, 2, num_cpus=2)


@linux_only
def test_200_mb_of_observations_with_64_mb_of_dev_shm(tmp_path):
    mount = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    under = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    try:
        subprocess.run([*under, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this system does not let us make a mount namespace")
    script = """
        import shutil
        import marlvec
        from faulty import Heavy

        with marlvec.concat_vec_envs(lambda: Heavy(1_000_000), 100, num_cpus=2) as env:
            env.reset()
            observations = env.step([0] * 200)[0]
            print(observations.nbytes, observations.min(), observations.max())
            print(shutil.disk_usage("/dev/shm").total >> 20)
    """
    assert run(tmp_path, script, under=under) == ["200000000 1 1", "64"]


@pytest.mark.parametrize("num_cpus", [0, 2])
def test_a_batch_that_cannot_fit_is_refused_with_its_size(vec, num_cpus):
    agents = 2 * psutil.virtual_memory().total // 10**6

    def game():
        heavy = faulty.Heavy(10**6)
        heavy.possible_agents = list(range(agents))
        return heavy

    with pytest.raises(MemoryError, match=rf"takes {agents // 1000}\.\d\d GB") as caught:
        vec(game, 1, num_cpus=num_cpus)
    assert isinstance(caught.value, marlvec.MarlvecError)
