"""Each kind of failure, at each moment. The second of two workers holds the copy that fails."""

import functools
import logging
import os
import threading
import time

import faulty
import psutil
import pytest
from faulty import Faulty, Informing
from games import Game
from harness import (
    CHEAPEST,
    SLACK,
    WINDOWS,
    assert_gone,
    assert_plays,
    each_start_method,
    posix_only,
    step,
    told,
)
from waiting import wait_until

import marlvec
from marlvec._runtime.engine import timekeeper

MOMENTS = ["construction", "reset", "step", "call"]
DEATHS = {  # what the error says on POSIX, what it says on Windows, and the likely cause
    "segfault": ("SIGSEGV", "access violation", "a fault in native code"),
    "abort": ("SIGABRT", "code", "a native library gave up"),
    "killed": ("SIGKILL", "code 15", "ran out of memory"),
    "hard_exit": ("code 7", "code 7", "called exit()"),
    "soft_exit": ("code 9", "code 9", "called exit()"),
}


@pytest.fixture
def build(vec):
    def build(moment, fault, neighbour=Game, **options):
        games = [neighbour, Game, Game, functools.partial(Faulty, moment, fault)]
        return vec(games, 4, num_cpus=2, **options)

    return build


def live_through_every_moment(env):
    env.reset(seed=0)
    step(env)
    env.env_method("poke", indices=[6])


@each_start_method
@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize(
    ("fault", "kind"),
    [(faulty.raise_plain, ValueError), (faulty.raise_awkward, faulty.Awkward)],
    ids=["plain", "unpicklable"],
)
def test_an_exception_keeps_its_type(build, fault, kind, moment, start_method, capfd):
    env = None
    with pytest.raises(kind, match="the pieces fell over") as caught:
        live_through_every_moment(env := build(moment, fault, start_method=start_method))
    assert caught.value.copy_index == 3
    assert "copy 3" in told(caught.value)
    assert f"in {fault.__name__}" in str(caught.value.__cause__)
    assert kind is ValueError or caught.value.port == 8080
    assert (env is None) == (moment == "construction")
    if env is not None:
        pids = env.worker_pids
        assert_plays(env)
        assert env.worker_pids == pids
    assert capfd.readouterr() == ("", "")


def assert_explains(error, death):
    posix, windows, cause = DEATHS[death]
    assert "copies 2, 3" in str(error)
    assert (windows if WINDOWS else posix) in str(error)
    assert cause in str(error)


@each_start_method
@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("death", DEATHS)
def test_a_death_is_explained(build, death, moment, start_method):
    env = None
    with pytest.raises(marlvec.WorkerDiedError) as caught:
        env = build(moment, getattr(faulty, death), start_method=start_method)
        live_through_every_moment(env)
    assert_explains(caught.value, death)
    if death in ("segfault", "abort"):
        assert f"in {death}" in str(caught.value)
    assert (env is None) == (moment == "construction")
    if env is not None:
        assert "max_restarts" in str(caught.value)
        with pytest.raises(marlvec.WorkerDiedError, match="make a new one"):
            env.reset()


@each_start_method
@pytest.mark.parametrize("death", ["segfault", "abort", "killed", "hard_exit"])
def test_a_death_while_idle_is_explained_at_the_next_use(build, death, start_method, tmp_path):
    env = build("idle", getattr(faulty, death), start_method=start_method)
    env.reset()
    worker = psutil.Process(env.worker_pids[1])
    env.env_method("strike_when", tmp_path / "now", indices=[6])
    (tmp_path / "now").touch()
    assert_gone([worker])
    with pytest.raises(marlvec.WorkerDiedError) as caught:
        step(env)
    assert_explains(caught.value, death)


@each_start_method
@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("fault", [faulty.sleep, faulty.hold_the_gil], ids=["sleep", "gil"])
def test_a_timeout_shows_the_stuck_line(build, fault, moment, start_method):
    option = "start_timeout" if moment == "construction" else "timeout"
    for limit in (0.5, 3, 12, 48):  # on a busy machine a healthy worker may miss the first ones
        with pytest.raises(marlvec.WorkerTimeoutError, match=f"{option}={limit} s") as caught:
            env = build(moment, fault, start_method=start_method, **{option: limit})
            live_through_every_moment(env)
        if "copies 2, 3" in str(caught.value) and "faulty.py" in str(caught.value):
            break
    assert isinstance(caught.value, TimeoutError)
    for words in ("copies 2, 3", moment, f"in {fault.__name__}", "# the stuck line"):
        assert words in str(caught.value)


def test_a_game_that_travels_by_value_keeps_its_source_lines(vec):
    def fault():
        raise ValueError  # a line of this file

    with pytest.raises(ValueError) as caught:
        vec(lambda: Faulty("construction", fault), 1, num_cpus=2, start_method=CHEAPEST)
    assert "# a line of this file" in str(caught.value.__cause__)


@posix_only
def test_a_worker_that_was_suspended_while_idle_times_out(vec):
    env = vec(Game, 2, num_cpus=2, timeout=2, start_method=CHEAPEST)
    env.reset()
    worker = psutil.Process(env.worker_pids[1])
    worker.suspend()
    with pytest.raises(marlvec.WorkerTimeoutError, match="copy 1"):
        step(env)
    assert_gone([worker])


@pytest.mark.parametrize("moment", ["construction", "reset", "step"])
def test_a_death_is_not_kept_behind_a_slow_worker(build, moment, tmp_path):
    mark = tmp_path / "died"
    stuck = functools.partial(Faulty, moment, faulty.sleep)
    with pytest.raises(marlvec.WorkerDiedError, match="copies 2, 3"):
        env = build(moment, lambda: (mark.touch(), faulty.killed()), stuck, start_method=CHEAPEST)
        live_through_every_moment(env)
    # A failed start also gives the other workers a second to close.
    assert time.time() - mark.stat().st_mtime < 1 + (moment == "construction") + SLACK


def test_a_factory_that_raises_stops_one_that_hangs(build):
    stuck = functools.partial(Faulty, "construction", faulty.sleep)
    with pytest.raises(faulty.Awkward, match="port 8080"):
        build("construction", faulty.raise_awkward, stuck)


def test_every_copy_raising_gives_one_error(vec):
    env = vec(lambda: Faulty("step", faulty.raise_plain), 2, num_cpus=2, start_method=CHEAPEST)
    env.reset()
    with pytest.raises(ValueError):
        step(env)
    with pytest.raises(marlvec.MarlvecError, match=r"Call reset\(\)"):
        step(env)
    assert_plays(env)


@pytest.mark.parametrize("moment", ["construction", "step"])
def test_a_long_wait_says_what_it_is_waiting_for(build, moment, monkeypatch, caplog, tmp_path):
    assert timekeeper._LOG_EVERY == 30
    monkeypatch.setattr(timekeeper, "_LOG_EVERY", 0.2)
    said = tmp_path / "said"

    def release(record):
        if "copies 2, 3" in record.getMessage() and moment in record.getMessage():
            said.touch()
        return True

    def wait():
        while not said.exists():
            time.sleep(0.01)

    monkeypatch.setattr(logging.getLogger("marlvec"), "filters", [release])
    live_through_every_moment(build(moment, wait, start_method=CHEAPEST))
    assert any(m.startswith("Still waiting") and moment in m for m in caplog.messages)


def test_a_slow_worker_does_not_hold_up_a_long_message_to_another(vec, tmp_path):
    heard = tmp_path / "heard"

    def meet(game, _):
        while game.seed == 0 and not heard.exists():
            time.sleep(0.01)
        heard.touch()
        return game.seed

    env = vec(Game, 2, num_cpus=2, timeout=60, start_method=CHEAPEST)
    env.reset(seed=0)
    assert env.env_method("run", functools.partial(meet, _=bytes(20_000_000))) == [0, 0, 1, 1]


@pytest.mark.parametrize("moment", ["reset", "step"])
def test_an_unpicklable_info_is_named(vec, moment):
    def info(game):
        bad = game.seed == 1 and game.t == (moment == "step")
        return {"score": 1, "debug": {"guard": threading.Lock() if bad else None}}

    env = vec(lambda: Informing(info), 2, num_cpus=2, start_method=CHEAPEST)
    with pytest.raises(marlvec.MarlvecError) as caught:
        env.reset(seed=0)
        step(env)
    assert "info['debug']['guard'] is a _thread.lock, for agent 'p0' in copy 1" in str(caught.value)
    assert_plays(env)


def test_values_that_cannot_travel_leave_the_env_usable(vec):
    class Unloadable:
        def __reduce__(self):
            return int, ("not a number",)

    env = vec(Game, 1, num_cpus=2, start_method=CHEAPEST)
    env.reset()
    with pytest.raises(marlvec.MarlvecError, match=r"_thread\.lock"):
        env.set_attr("length", threading.Lock())
    with pytest.raises(marlvec.MarlvecError, match=r"value is a _thread\.lock, in copy 0"):
        env.env_method("run", lambda game: threading.Lock())
    with pytest.raises(marlvec.MarlvecError, match="cannot be loaded here"):
        env.env_method("run", lambda game: Unloadable())
    with pytest.raises(ValueError, match="not a number"):
        env.env_method("run", Unloadable())
    assert step(env)[0][0, 1] == 1


def test_last_words_reach_the_error(vec):
    def give_up():
        os.write(2, b"simulator: no licence\n")
        os._exit(1)

    with pytest.raises(marlvec.WorkerDiedError, match="simulator: no licence"):
        vec(lambda: Faulty("construction", give_up), 1, num_cpus=2, start_method=CHEAPEST)


def test_a_game_that_prints_for_ever_still_times_out(vec, capsys):
    def chatter():
        while True:
            print("thinking")
            time.sleep(0.001)

    env = vec(lambda: Faulty("step", chatter), 1, num_cpus=2, timeout=2, start_method=CHEAPEST)
    env.reset()
    with pytest.raises(marlvec.WorkerTimeoutError):
        step(env)
    assert capsys.readouterr().out.startswith("thinking\nthinking\n")


def test_a_thread_that_prints_garbles_nothing(vec, capsys):
    def start(game):
        def chatter():
            for number in range(40):
                print(f"{number:_<100000}\n", end="")

        threading.Thread(target=chatter).start()

    env = vec(Game, 1, num_cpus=2, start_method=CHEAPEST)
    env.env_method("run", start)
    lines = []

    def heard_all():
        assert_plays(env)
        lines.extend(capsys.readouterr().out.splitlines())
        return len(lines) >= 40

    wait_until(heard_all)
    assert lines == [f"{number:_<100000}" for number in range(40)]
