"""What each worker option does to a worker, and that it leaves the caller alone."""

import functools
import glob
import os
import shutil
import sys
import time

import faulty
import games
import pytest
import threadpoolctl
from faulty import Faulty
from games import Game
from harness import CHEAPEST, assert_plays, each_start_method, linux_only, posix_only, told

import marlvec
from marlvec._base.variables import _THREAD_VARIABLES

LLVM_OPENMP = (
    "/usr/lib/*/libomp.so.5",
    "/usr/lib/llvm-*/lib/libomp.so.5",
    "/opt/homebrew/opt/libomp/lib/libomp.dylib",
    "/usr/local/opt/libomp/lib/libomp.dylib",  # Homebrew on an Intel Mac
)


def ask(env, function):
    return env.env_method("run", lambda game: function())[0]


@pytest.fixture
def no_thread_variables(monkeypatch):
    for name in _THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@each_start_method
def test_only_a_forked_worker_inherits_the_callers_state(vec, start_method, monkeypatch):
    monkeypatch.setattr(games, "PATCHED", True, raising=False)
    env = vec(Game, 1, num_cpus=2, start_method=start_method)
    assert ask(env, lambda: hasattr(games, "PATCHED")) == (start_method == "fork")
    assert env.env_method("pid")[0] == env.worker_pids[0] != os.getpid()


@each_start_method
def test_worker_init_runs_once_in_each_worker_before_its_games(vec, start_method):
    def init():
        games.INITS = getattr(games, "INITS", 0) + 1

    def factory():
        return Game(length=games.INITS)

    env = vec(factory, 4, num_cpus=2, worker_init=init, start_method=start_method)
    assert env.get_attr("length") == [1] * 8
    assert not hasattr(games, "INITS")


def test_an_error_in_worker_init_says_so(vec):
    with pytest.raises(ValueError) as caught:
        vec(Game, 1, num_cpus=2, worker_init=faulty.raise_plain)
    assert "worker_init" in told(caught.value)


def test_worker_env_is_set_before_the_interpreter_starts(vec, tmp_path):
    (tmp_path / "only_for_workers.py").write_text("VALUE = 5")
    before = dict(os.environ)
    variables = {"PYTHONINTMAXSTRDIGITS": 777, "PYTHONPATH": tmp_path}
    env = vec(Game, 1, num_cpus=2, worker_env=variables)
    assert ask(env, lambda: sys.flags.int_max_str_digits) == 777
    assert ask(env, lambda: __import__("only_for_workers").VALUE) == 5
    assert dict(os.environ) == before


@linux_only
def test_worker_env_warns_that_a_fork_is_too_late_for_some(vec):
    with pytest.warns(UserWarning, match="already loaded"):
        env = vec(Game, 1, num_cpus=2, worker_env={"MAP": "desert"}, start_method="fork")
    assert ask(env, lambda: os.environ["MAP"]) == "desert"
    assert "MAP" not in os.environ


@each_start_method
@pytest.mark.usefixtures("no_thread_variables")
def test_thread_pools_are_capped_by_default(vec, start_method):
    before = threadpoolctl.threadpool_info()
    if not before:
        pytest.skip("this NumPy has no thread pool that can be inspected")
    env = vec(Game, 1, num_cpus=2, start_method=start_method)
    assert {pool["num_threads"] for pool in ask(env, threadpoolctl.threadpool_info)} == {1}
    assert threadpoolctl.threadpool_info() == before
    assert "OMP_NUM_THREADS" not in os.environ


@pytest.mark.parametrize(
    ("threads", "users", "expected"),
    [
        (3, {}, ["3", "3"]),
        (None, {}, [None, None]),
        (1, {"MKL_NUM_THREADS": "5"}, ["1", "5"]),
        (1, {"OMP_NUM_THREADS": "5"}, ["5", None]),
    ],
    ids=["three", "no-cap", "users-mkl", "users-omp"],
)
@pytest.mark.usefixtures("no_thread_variables")
def test_worker_threads_gives_way_to_the_user(vec, monkeypatch, threads, users, expected):
    for name, value in users.items():
        monkeypatch.setenv(name, value)
    env = vec(Game, 1, num_cpus=2, worker_threads=threads)
    seen = ask(env, lambda: dict(os.environ))
    assert [seen.get("OMP_NUM_THREADS"), seen.get("MKL_NUM_THREADS")] == expected


def test_worker_threads_is_not_overruled_in_silence(vec, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    with pytest.warns(UserWarning, match="worker_threads=2 has no effect.*OMP_NUM_THREADS is 5"):
        vec(Game, 1, num_cpus=2, worker_threads=2, start_method=CHEAPEST)


@posix_only
def test_two_openmp_runtimes(vec, tmp_path, monkeypatch):
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK", raising=False)
    found = [path for pattern in LLVM_OPENMP for path in glob.glob(pattern)]
    if not found:
        cure = "needs LLVM's OpenMP runtime: scripts/apt-install.sh libomp5, or brew install libomp"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(cure)
    paths = [shutil.copy(found[0], str(tmp_path / f"libomp{n}.so")) for n in range(2)]
    load = functools.partial(faulty.load_two_openmp_runtimes, paths)
    with pytest.raises(marlvec.WorkerDiedError, match="allow_duplicate_omp=True") as caught:
        vec(lambda: Faulty("construction", load), 1, num_cpus=2)
    assert "OMP: Error #15" in str(caught.value)
    assert_plays(vec(lambda: Faulty("construction", load), 1, num_cpus=2, allow_duplicate_omp=True))
    assert "KMP_DUPLICATE_LIB_OK" not in os.environ


def test_timeout_spares_construction_and_idleness(vec):
    env = vec(lambda: Faulty("construction", lambda: time.sleep(2.5)), 1, num_cpus=2, timeout=2)
    env.reset()
    env.step_async([0, 0])
    time.sleep(2.5)
    assert env.step_wait()[0][0, 1] == 1


def test_start_timeout_holds_for_a_worker_that_has_barely_started(vec):
    with pytest.raises(marlvec.WorkerTimeoutError, match="raise start_timeout"):
        vec(lambda: Faulty("construction", faulty.sleep), 1, num_cpus=2, start_timeout=0.01)


@pytest.mark.parametrize(
    "option",
    [
        pytest.param({"start_method": "fork"}, marks=linux_only),
        {"worker_init": print},
        {"worker_env": {"A": "1"}},
        {"worker_threads": 2},
        {"allow_duplicate_omp": True},
        {"timeout": 1},
        {"start_timeout": 1},
        {"max_restarts": 1},
    ],
    ids=lambda option: next(iter(option)),
)
def test_a_worker_option_without_workers_is_not_ignored_in_silence(vec, option):
    with pytest.warns(UserWarning, match=f"{next(iter(option))}: no effect"):
        vec(Game, 2, **option)
