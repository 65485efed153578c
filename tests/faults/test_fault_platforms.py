"""What macOS, Windows, clusters and newer Pythons do differently, as far as Linux can show it."""

import errno
import logging
import os
import pathlib
import socket
import sys
import time

import pytest
from faulty import Informing
from games import Game
from harness import CHEAPEST, assert_plays, linux_only, run, step
from macos import simulation

import marlvec
from marlvec._base.machine import usable_cores
from marlvec._runtime.backends.workers import semaphore


@linux_only
def test_the_simulated_macos_reaches_the_workers_and_loses_no_message(vec, like_macos):
    def bulk(game):
        return bytes([game.t]) * (20 * simulation.BUFFER + game.t)

    def look(game):
        with open("/proc/self/maps") as maps:
            return "memfd" in maps.read(), socket.socket.send.__module__

    env = vec(lambda: Informing(lambda game: {"bulk": bulk(game)}), 1, 2, timeout=20)
    env.reset(seed=0)
    for t in range(1, 12):
        expected = bytes([t]) * (20 * simulation.BUFFER + t)
        assert step(env)[4] == [{"bulk": expected}] * 2
        assert env.env_method("run", lambda game, sent=expected: sent == bulk(game)) == [True] * 2
    assert env.env_method("run", look)[0] == (False, "simulation")


@linux_only
def test_small_socket_buffers_are_enlarged(vec, monkeypatch):
    pairs = []
    monkeypatch.setattr(
        socket, "socketpair", lambda: pairs.append(simulation.small_socketpair()) or pairs[-1]
    )
    vec(Game, 1, 2, start_method=CHEAPEST)
    assert pairs[0][0].getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) >= 16 * simulation.BUFFER


@pytest.mark.parametrize("call", ["send", "recv"])
def test_a_lack_of_buffers_is_waited_out_but_not_past_the_timeout(vec, monkeypatch, call):
    real, refusals = getattr(socket.socket, call), [0]

    def refusing(end, *args):
        if refusals[0]:
            refusals[0] -= 1
            raise OSError(errno.ENOBUFS, "No buffer space available")
        return real(end, *args)

    monkeypatch.setattr(semaphore, "AVAILABLE", False)
    env = vec(Game, 1, 2, start_method=CHEAPEST, timeout=2)
    monkeypatch.setattr(socket.socket, call, refusing)
    refusals[0] = 10
    assert_plays(env)
    assert refusals == [0]
    refusals[0] = 10**9
    with pytest.raises(marlvec.WorkerTimeoutError):
        step(env)


@linux_only
@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
def test_an_openmp_runtime_that_binds_the_caller_binds_no_worker(tmp_path):
    pytest.importorskip("stable_baselines3")  # brings torch
    script = """
        import ctypes, logging, os, sys
        ours = os.sched_getaffinity(0)
        os.environ["OMP_PROC_BIND"] = "true"
        import threadpoolctl, torch
        import marlvec
        from games import Game

        torch.ones(10**6).sum()  # LLVM's runtime binds only now
        bound = os.sched_getaffinity(0)
        print(bound < ours)
        pools = threadpoolctl.threadpool_info()
        runtime = next(pool["filepath"] for pool in pools if pool["user_api"] == "openmp")

        def cores(game):
            ctypes.CDLL(runtime).omp_get_max_threads()  # as a game that imports torch does
            return os.sched_getaffinity(0)

        for method in ("spawn", "fork"):
            with marlvec.concat_vec_envs(Game, 1, 2, start_method=method) as env:
                print(env.env_method("run", cores)[0] == ours, os.sched_getaffinity(0) == bound)
        print(os.environ["OMP_PROC_BIND"])
        logging.basicConfig(stream=sys.stdout, level=logging.INFO)
        marlvec.concat_vec_envs(Game, 1, "auto").close()
    """
    *checks, choice = run(tmp_path, script)
    assert checks == ["True", "True True", "True True", "true"]
    assert f"on {usable_cores()} cores" in choice


@linux_only
def test_a_coarse_cpu_clock_does_not_make_a_quick_game_seem_to_wait(vec, monkeypatch, caplog):
    """On one core. By the clock on the wall a step takes 50 µs, and Windows' has not ticked yet."""
    now = [0.0]

    monkeypatch.setattr(Game, "reward", lambda *_: now.append(now[-1] + 50e-6) or 0)
    monkeypatch.setattr(time, "perf_counter", lambda: now[-1])
    monkeypatch.setattr(time, "thread_time", lambda: now[-1] // 0.015625 * 0.015625)
    monkeypatch.setattr(pathlib.Path, "read_text", simulation.read_text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    caplog.set_level(logging.INFO, "marlvec")
    vec(Game(agents=1, length=999), 64, "auto")
    assert "chose in-process stepping" in caplog.text and "takes 50 µs" in caplog.text


@linux_only
@pytest.mark.skipif(sys.version_info < (3, 12), reason="os.fork() warns from Python 3.12 on")
def test_a_fork_warns_only_of_the_users_own_threads(tmp_path):
    script = """
        import threading, warnings
        import marlvec
        from games import Game

        for _ in range(2):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                marlvec.concat_vec_envs(Game, 2, 2, start_method="fork").close()
            print(any("multi-threaded" in str(each.message) for each in caught))
            threading.Thread(target=threading.Event().wait, daemon=True).start()
    """
    assert run(tmp_path, script) == ["False", "True"]
