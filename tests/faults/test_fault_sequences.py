"""Faults that follow one another, or that strike beside another call."""

import _thread
import contextlib
import signal
import threading
import time

import faulty
import numpy as np
import psutil
import pytest
from faulty import Informing
from games import Game, at
from harness import CHEAPEST, assert_plays, posix_only, run, started, step
from striking import interrupt_at
from waiting import wait_until

import marlvec
from marlvec._runtime.engine import access, recovery


@contextlib.contextmanager
def ctrl_c_when(condition):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(
                target=lambda: (wait_until(condition), _thread.interrupt_main())
            ).start()
            yield
    finally:
        signal.signal(signal.SIGINT, before)


def get_stuck(env, mark, row):
    with ctrl_c_when(mark.exists):
        env.env_method("run", lambda game: (mark.touch(), faulty.sleep()), indices=row)


@pytest.mark.parametrize("mode", ["SameStep", "NextStep", "Disabled"])
def test_games_lost_with_a_stuck_worker_are_truncated(vec, tmp_path, monkeypatch, mode):
    monkeypatch.setattr(recovery, "_PATIENCE", 0.3)
    options = {"base_class": "gymnasium_v1", "autoreset_mode": mode, "start_method": CHEAPEST}
    env = vec(Game(agents=1, length=99), 4, 2, **options)
    env.reset(seed=0)
    last_good = step(env)[0]
    get_stuck(env, tmp_path / "stuck", 3)
    seen = env.reset(seed=10, options={"reset_mask": np.array([True, False, True, False])})[0]
    assert seen[:, :2].tolist() == [[10, 0], [1, 1], [12, 0], [3, 1]]
    seen, _, _, truncations, infos = step(env)
    assert truncations.tolist() == [False, False, False, True] and env.restarts == 0
    assert seen[:3, :2].tolist() == [[10, 1], [1, 2], [12, 1]]
    np.testing.assert_array_equal(infos.get("final_obs", seen)[3], last_good[3])


def test_ctrl_c_at_any_line_of_a_restart_leaves_no_half_built_worker(vec):
    env = vec(Game(agents=1, length=10**6), 2, 2, max_restarts=10**6, start_method=CHEAPEST)
    env.set_attr("length", 7)
    stride = 2 if CHEAPEST == "fork" else 36
    for line in range(1, 999, stride):
        env.reset(seed=0)
        psutil.Process(env.worker_pids[1]).kill()
        if not interrupt_at(line, recovery, lambda: env.get_attr("t")):
            break
        assert env.get_attr("length") == [7, 7]
        seen, _, _, truncations, _ = step(env)
        assert (truncations.tolist(), seen[:, 1].tolist()) == ([False, True], [1, 0]), line
    assert 30 < line < 900


def test_async_reset_refuses_to_leave_copies_behind(vec):
    env = vec(Game(agents=1), 2, base_class="gymnasium_v1")
    env.reset(seed=0)
    with pytest.raises(marlvec.ArgumentError, match="pass it to reset"):
        env.async_reset(options={"reset_mask": np.array([True, False])})
    assert step(env)[0][:, 1].tolist() == [1, 1]


def test_a_large_reply_that_waited_for_the_caller_is_not_late(vec):
    game = Informing(lambda _: {"bulk": bytes(5_000_000)})
    env = vec(game, 2, 2, timeout=1, start_method=CHEAPEST)
    env.async_reset(0)
    time.sleep(1.3)
    assert len(env.recv(1)[4][0]["bulk"]) == 5_000_000


def test_hasattr_does_not_wait_for_a_stuck_worker(vec, tmp_path, monkeypatch):
    monkeypatch.setattr(access, "_PATIENCE", 0.2)
    env = vec(Game(agents=1), 2, 2, start_method=CHEAPEST)
    get_stuck(env, tmp_path / "stuck", 0)
    assert not hasattr(env, "shape")
    with pytest.raises(AttributeError, match="still busy"):
        _ = env.length
    psutil.Process(env.worker_pids[0]).kill()


def test_a_second_thread_is_told_so_and_spoils_nothing(vec, tmp_path):
    inside, gate = tmp_path / "inside", tmp_path / "gate"
    env = vec(Game(hook=at(1, lambda: (inside.touch(), wait_until(gate.exists)), seed=0)), 2)
    env.reset(seed=0)
    results = []
    first = threading.Thread(target=lambda: results.append(env.step([1] * 4)))
    first.start()
    wait_until(inside.exists)
    for call in (lambda: env.step([2] * 4), env.reset, lambda: env.get_attr("t"), env.state):
        with pytest.raises(marlvec.OrderError, match="another thread"):
            call()
    gate.touch()
    first.join()
    assert results[0][1].tolist() == [2] * 4
    assert_plays(env)


@posix_only
def test_time_in_which_the_job_was_suspended_is_no_timeout(tmp_path):
    script = f"""
        import os, time
        import marlvec
        from games import Game

        def wait(game):
            os.write(1, b"stepping\\n")
            while not os.path.exists("gate"):
                time.sleep(0.01)

        env = marlvec.concat_vec_envs(Game(hook=wait), 1, 2, timeout=2, start_method={CHEAPEST!r})
        env.reset(seed=0)
        print(env.step([0, 0])[0][0, 1])
    """
    with started(tmp_path, script) as caller:
        assert caller.stdout.readline() == "stepping\n"
        job = [psutil.Process(caller.pid), *psutil.Process(caller.pid).children()]
        time.sleep(0.2)
        for process in job:
            process.suspend()
        time.sleep(2.3)
        for process in job:
            process.resume()
        time.sleep(0.3)
        (tmp_path / "gate").touch()
        assert caller.communicate(timeout=30) == ("1.0\n", "")


@posix_only
@pytest.mark.parametrize("start_method", sorted({"spawn", CHEAPEST}))
def test_signals_for_the_job_are_left_to_the_caller(tmp_path, start_method):
    script = f"""
        import os, signal, subprocess, sys
        import psutil
        import marlvec
        from games import Game

        numbers = signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2
        heard = []
        for number in numbers:
            signal.signal(number, lambda number, _: heard.append(number))
        env = marlvec.concat_vec_envs(Game(length=9), 2, 2, start_method={start_method!r})
        env.reset(seed=0)
        job = [psutil.Process(), *psutil.Process().children()]
        for t, number in enumerate(numbers, 1):
            for process in job:
                process.send_signal(number)
            assert env.step([0] * 4)[0][:, 1].tolist() == [t] * 4
        print(heard == list(numbers), all(p.status() != "zombie" for p in job))

        def end_a_simulator(game):
            simulator = subprocess.Popen(["sleep", "600"])
            simulator.terminate()
            return simulator.wait(20)

        print(env.env_method("run", end_a_simulator, indices=0) == [-signal.SIGTERM])
    """
    assert run(tmp_path, script) == ["True True", "True"]
