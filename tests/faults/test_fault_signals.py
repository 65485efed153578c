"""A signal handler may run at any moment, also while its process sends or receives a message."""

import logging
import os
import signal
import socket
import sys
import threading
import time
import warnings

import pytest
from games import Game
from harness import CHEAPEST, assert_plays, posix_only, run, step

import marlvec
from marlvec._runtime.backends.workers import channel, lane, semaphore, sender, serve

pytestmark = posix_only

LOG = logging.getLogger("signals")
VOICES = {
    "log": LOG.warning,
    "warn": warnings.warn,
    "print": lambda text: print(text + "\n", end=""),
}
SENDING = {module.__file__ for module in (channel, lane, sender, serve)}


class Struck(Game):
    """It speaks in each step. A signal strikes at the n-th line that the worker runs after that."""

    def __init__(self, voice, then=lambda: None):
        super().__init__(length=9999)
        self.voice, self.then = voice, then
        self.lines_left = self.strikes = 0

    def step(self, actions):
        signal.signal(signal.SIGUSR1, self.handle)
        self.lines_left = self.t + 1
        sys.settrace(self.trace)
        VOICES[self.voice](f"step {self.t}")
        return super().step(actions)

    def trace(self, frame, event, _):
        if frame.f_code.co_filename not in SENDING:
            return None
        if event == "line":
            self.lines_left -= 1
            if self.lines_left == 0:
                signal.raise_signal(signal.SIGUSR1)
        return self.trace

    def handle(self, *_):
        VOICES[self.voice](f"signal {self.strikes}")
        self.strikes += 1
        self.then()

    def stop(self):
        sys.settrace(None)
        return self.strikes


@pytest.mark.parametrize("with_lane", [True, False])
@pytest.mark.parametrize("voice", VOICES)
def test_a_handler_may_speak_at_any_line_of_a_send(
    vec, voice, with_lane, monkeypatch, caplog, capsys, recwarn
):
    monkeypatch.setattr(semaphore, "AVAILABLE", semaphore.AVAILABLE and with_lane)
    env = vec(Struck(voice), 1, 2, start_method=CHEAPEST, timeout=20)
    env.reset(seed=0)
    steps = 200
    assert [step(env)[0][0, 1] for _ in range(steps)] == list(range(1, steps + 1))
    strikes = env.env_method("stop")[0]
    assert 30 < strikes < steps  # so the last steps had no line left to strike at
    heard = caplog.messages + capsys.readouterr().out.splitlines()
    heard += [str(each.message) for each in recwarn if each.category is UserWarning]
    assert [text for text in heard if "step" in text] == [f"step {n}" for n in range(steps)]
    assert [text for text in heard if "signal" in text] == [f"signal {n}" for n in range(strikes)]


def test_a_handler_that_logs_and_exits_in_the_middle_of_a_send_is_heard(vec, caplog):
    class Leaving(Struck):
        def trace(self, frame, event, _):
            if frame.f_code is channel.Channel.drain.__code__:
                signal.raise_signal(signal.SIGUSR1)

    env = vec(Leaving("log", then=sys.exit), 1, 2, start_method=CHEAPEST)
    env.reset(seed=0)
    with pytest.raises(marlvec.WorkerDiedError):
        step(env)
    assert caplog.messages == ["step 0", "signal 0"]


def test_a_thread_gives_up_its_log_handlers_lock_to_the_signal_handler_that_it_waits_for():
    near, far = socket.socketpair()
    handlers_lock, is_held = threading.Lock(), threading.Event()

    def log_from_a_thread():
        with handlers_lock:
            is_held.set()
            out.send(0, channel.RELAYED, b"thread")

    thread = threading.Thread(target=log_from_a_thread)

    class Interrupted(channel.Channel):
        def send(self, number, kind, body):
            if number:
                thread.start()
                assert is_held.wait(20) and handlers_lock.acquire(timeout=20)
                out.send(0, channel.RELAYED, b"signal")
            super().send(number, kind, body)

    with near, far:
        out, caller = sender.Sender(Interrupted(near)), channel.Channel(far)
        out.send(1, channel.RESULT, b"reply")
        thread.join()
        assert [caller.receive(1)[2] for _ in range(3)] == [b"reply", b"thread", b"signal"]


def test_a_real_timer_that_logs_loses_no_step_and_no_record(tmp_path):
    script = """
        import logging, signal
        import marlvec
        from games import Game

        class Timed(Game):
            def info(self, agent):
                return {"bulk": bytes(200_000)}  # more than the socket takes at once

            def start(self):
                self.rings = 0
                signal.signal(signal.SIGALRM, self.ring)
                signal.setitimer(signal.ITIMER_REAL, 0.0005)

            def ring(self, *_):
                logging.warning("%d", self.rings)
                self.rings += 1
                if self.rings < 1000:
                    signal.setitimer(signal.ITIMER_REAL, 0.0005)

        heard = []
        logging.root.addHandler(handler := logging.Handler())
        handler.emit = lambda record: heard.append(int(record.getMessage()))
        with marlvec.concat_vec_envs(Timed(length=10**9), 1, 2, timeout=30) as env:
            env.reset(seed=0)
            env.env_method("start")
            steps = []
            while len(heard) < 1000:
                steps.append(env.step([0, 0])[0][0, 1])
        print(steps == list(range(1, len(steps) + 1)), heard == list(range(1000)))
    """
    assert run(tmp_path, script) == ["True True"]


def test_a_handler_of_the_caller_may_read_the_games_while_a_reply_is_awaited(vec):
    def signal_the_caller(game):
        time.sleep(0.02)
        os.kill(caller, signal.SIGUSR1)
        time.sleep(0.1)
        return 7

    caller, read = os.getpid(), []
    env = vec(Game(), 1, 2, start_method=CHEAPEST, timeout=20)
    before = signal.signal(signal.SIGUSR1, lambda *_: read.extend(env.get_attr("length")))
    try:
        assert env.env_method("run", signal_the_caller) == [7, 7] and read == [3, 3]
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("with_lane", [True, False])
def test_a_handler_of_the_caller_garbles_nothing_at_any_line(vec, with_lane, monkeypatch):
    """One that overtakes the step's command costs that step, as Ctrl-C would."""
    monkeypatch.setattr(semaphore, "AVAILABLE", semaphore.AVAILABLE and with_lane)
    env = vec(Game(length=9), 1, 2, start_method=CHEAPEST, timeout=20)
    pids = env.worker_pids

    def trace(frame, event, _):
        nonlocal lines_left
        if frame.f_code.co_filename not in SENDING:
            return None
        if event == "line":
            lines_left -= 1
            if lines_left == 0:
                assert env.get_attr("length") == [9, 9]
        return trace

    for line in range(1, 90):
        assert_plays(env, seed=line)
        lines_left = line
        sys.settrace(trace)
        try:
            assert (step(env)[0][0, 1], env.get_attr("seed")) == (2, [line] * 2)
        except marlvec.OrderError as error:
            assert "Call reset()" in str(error)
        finally:
            sys.settrace(None)
    assert env.worker_pids == pids
