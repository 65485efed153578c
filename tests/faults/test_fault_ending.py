"""However the caller or the env ends, it ends promptly and quietly, and leaves nothing."""

import gc
import os
import time

import faulty
import psutil
import pytest
from faulty import Faulty, Parent
from games import Game, at
from harness import (
    CHEAPEST,
    SLACK,
    assert_gone,
    assert_plays,
    complaints,
    each_start_method,
    linux_only,
    posix_only,
    run,
    started,
    step,
)
from waiting import wait_until

import marlvec

ENDINGS = {
    "returns": "pass",
    "raises": "faulty.raise_plain()",
    "segfaults": "faulty.segfault()",
    "killed": "faulty.killed()",
}


@each_start_method
@pytest.mark.parametrize("ending", ENDINGS)
def test_workers_and_their_children_end_with_the_script(tmp_path, ending, start_method):
    """One worker is idle, one is in mid-step, and one is in mid-step and holds the GIL."""
    script = f"""
        import pathlib, sys, warnings
        import faulty, marlvec

        def hook(game):
            pathlib.Path(f"stepping-{{game.seed}}").touch()
            [int, faulty.sleep, faulty.hold_the_gil][game.seed]()

        def factory():
            warnings.filterwarnings("ignore", "subprocess .* is still running")
            return faulty.Parent(hook)

        env = marlvec.concat_vec_envs(factory, 3, num_cpus=3, start_method={start_method!r})
        env.reset(seed=0)
        env.step_async([0] * 6)
        print(*env.worker_pids)
        sys.stdin.readline()
        {ENDINGS[ending]}
    """
    with started(tmp_path, script) as caller:
        workers = [psutil.Process(int(pid)) for pid in caller.stdout.readline().split()]
        wait_until(lambda: len(list(tmp_path.glob("stepping-*"))) == 3)
        assert [len(worker.children()) for worker in workers] == [1, 1, 1]
        family = psutil.Process(caller.pid).children(recursive=True)
        caller.stdin.write("\n")
        caller.stdin.flush()
        caller.wait(60 if ending == "segfaults" else 1 + SLACK)  # a crash report takes time
        assert_gone(family)
        out, err = caller.communicate(timeout=SLACK)
    assert out == ""
    assert (caller.returncode == 0) == (ending == "returns")
    if ending == "raises":
        assert (err.count("Traceback"), err.count("Error:")) == (1, 1)
    else:
        assert complaints(err) == ""


def test_workers_end_with_a_script_that_is_killed_as_they_start(tmp_path):
    script = """
        import sys, threading, time, traceback
        import psutil
        import faulty, marlvec

        def watch():
            # Not sooner: a process whose parent dies inside CreateProcess is never resumed.
            main = threading.main_thread().ident
            while "_finish_start" not in str(traceback.extract_stack(sys._current_frames()[main])):
                time.sleep(0.001)
            print(*(child.pid for child in psutil.Process().children()))
            faulty.killed()

        threading.Thread(target=watch).start()
        marlvec.concat_vec_envs(lambda: faulty.sleep(), 3, num_cpus=3)
    """
    with started(tmp_path, script) as caller:
        out, err = caller.communicate(timeout=60)  # returns when no worker holds the output open
    assert (len(out.split()) >= 2, err) == (True, "")


@posix_only
@pytest.mark.parametrize("ending", ["returns", "killed"])
def test_idle_games_are_closed_when_the_script_ends(tmp_path, ending):
    script = f"""
        import faulty, games, marlvec
        game = games.Game(closed_log="log")
        env = marlvec.concat_vec_envs(game, 3, num_cpus=2, start_method={CHEAPEST!r})
        {ENDINGS[ending]}
    """
    with started(tmp_path, script) as caller:
        assert caller.communicate(timeout=60) == ("", "")
    assert (tmp_path / "log").read_text() == "closed\n" * 3


@posix_only
def test_a_forked_child_ends_nothing_and_keeps_nothing_alive(tmp_path):
    script = """
        import gc, os, sys, time
        import faulty, games, marlvec

        env = marlvec.concat_vec_envs(games.Game, 1, num_cpus=2)
        env.reset()
        for act in ("del env; gc.collect()", "env.close()", "pass", "env.step([0, 0])"):
            if not os.fork():
                try:
                    exec(act)
                except marlvec.ClosedError as error:
                    print("forked child" in str(error))
                sys.exit()
            assert os.wait()[1] == 0
        print(env.step([0, 0])[0][0, 1])
        if not os.fork():
            sys.stdin.read()
            os._exit(0)
        print(*env.worker_pids)
        time.sleep(600)
    """
    with started(tmp_path, script) as caller:
        assert [caller.stdout.readline() for _ in range(2)] == ["True\n", "1.0\n"]
        worker = psutil.Process(int(caller.stdout.readline()))
        caller.kill()
        assert_gone([worker])
        assert caller.communicate(timeout=60) == ("", "")


def test_half_built_objects_go_in_silence(tmp_path):
    script = """
        import gc
        import faulty, games, marlvec

        kinds = marlvec.ProcConcatVec, marlvec.ConcatVecEnv, marlvec.MarkovVectorEnv
        kinds += marlvec.GymnasiumVecEnv, marlvec.PettingZooVecEnv, marlvec.AECVecEnv
        for kind in kinds:
            kind.__new__(kind)
        kept = [kind.__new__(kind) for kind in kinds]
        try:
            marlvec.concat_vec_envs([games.Game(closed_log="log"), games.Single], 2, num_cpus=2)
        except AssertionError as error:
            kept.append(error)
        gc.collect()
    """
    assert run(tmp_path, script) == []
    assert (tmp_path / "log").read_text() == "closed\n"


def test_a_forgotten_env_ends_its_workers():
    env = marlvec.concat_vec_envs(Game, 2, num_cpus=2, start_method=CHEAPEST)
    workers = [psutil.Process(pid) for pid in env.worker_pids]
    del env
    gc.collect()
    assert_gone(workers)


@each_start_method
def test_close_twice_and_use_after_it(vec, start_method, tmp_path):
    env = vec(Game(closed_log=tmp_path / "log"), 1, num_cpus=2, start_method=start_method)
    env.reset()
    env.step_async([0, 0])
    env.close()
    env.close()
    assert (tmp_path / "log").read_text() == "closed\n"
    assert env.worker_pids == []
    for use in (env.reset, env.step_wait, env.render, env.state, lambda: step(env)):
        with pytest.raises(marlvec.ClosedError):
            use()


@pytest.mark.parametrize("fault", [faulty.hold_the_gil, faulty.segfault], ids=["hangs", "dies"])
def test_close_is_bounded(vec, fault, tmp_path):
    games = [lambda: Faulty("close", fault), Game(closed_log=tmp_path / "log")]
    env = vec(games, 2, num_cpus=2, start_method=CHEAPEST)
    began = time.monotonic()
    env.close()
    assert time.monotonic() - began < 5 + SLACK
    assert (tmp_path / "log").read_text() == "closed\n"


def test_an_error_in_close_is_raised_once_the_workers_are_gone(vec):
    env = vec(lambda: Faulty("close", faulty.raise_plain), 1, num_cpus=2, start_method=CHEAPEST)
    worker = psutil.Process(env.worker_pids[0])
    with pytest.raises(ValueError, match="the pieces fell over"):
        env.close()
    assert not worker.is_running()


@pytest.mark.filterwarnings("ignore:subprocess .* is still running")
@pytest.mark.parametrize("detached", [False, pytest.param(True, marks=posix_only)])
@pytest.mark.parametrize("end", ["close", "timeout"])
def test_a_games_own_processes_end_with_its_worker(vec, end, detached):
    hook = at(1, faulty.sleep)
    env = vec(lambda: Parent(hook, detached), 1, num_cpus=2, timeout=2, start_method=CHEAPEST)
    simulator = psutil.Process(env.simulator)
    if end == "close":
        env.close()
    else:
        env.reset()
        with pytest.raises(marlvec.WorkerTimeoutError):
            step(env)
    assert_gone([simulator])


def test_a_games_own_processes_end_when_its_worker_crashes(vec):
    env = vec(lambda: Parent(at(1, faulty.segfault)), 1, num_cpus=2)
    simulator = psutil.Process(env.simulator)
    env.reset()
    with pytest.raises(marlvec.WorkerDiedError):
        step(env)
    assert_gone([simulator])


@linux_only
def test_a_death_is_seen_though_a_fork_of_the_worker_holds_its_socket(vec):
    def fork_and_die():
        if not os.fork():
            faulty.sleep()
        faulty.hard_exit()

    env = vec(lambda: Faulty("reset", fork_and_die), 1, num_cpus=2, start_method="fork")
    with pytest.raises(marlvec.WorkerDiedError, match="code 7"):
        env.reset()


@pytest.mark.parametrize(
    ("start_method", "method"),
    [
        ("spawn", "spawn"),
        pytest.param("spawn", "fork", marks=linux_only),
        pytest.param("fork", "spawn", marks=linux_only),
    ],
)
def test_a_game_may_use_multiprocessing(tmp_path, start_method, method):
    script = f"""
        import multiprocessing
        import games, marlvec

        class Pooled(games.Game):
            def __init__(self):
                super().__init__()
                self.pool = multiprocessing.get_context({method!r}).Pool(1)
                self.cycle = self

            def reward(self, action):
                return self.pool.apply(pow, (action, 3))

            def close(self):
                self.pool.terminate()

        if __name__ == "__main__":
            with marlvec.concat_vec_envs(Pooled, 1, 2, start_method={start_method!r}) as env:
                env.reset()
                print(env.step([1, 2])[1].tolist())
    """
    assert run(tmp_path, script) == ["[1.0, 8.0]"]


def test_one_envs_end_leaves_another_running(vec):
    first, second = (vec(Game, 1, num_cpus=2, start_method=CHEAPEST) for _ in range(2))
    first.close()
    assert_plays(second)
