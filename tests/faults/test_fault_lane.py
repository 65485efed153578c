"""Lockstep steps go round the socket on Linux. Nothing may depend on which way one went."""

import time

import pytest
from faulty import Informing
from games import Game
from harness import CHEAPEST, assert_plays, linux_only, run, step
from striking import interrupt_at

from marlvec._runtime.backends.workers import channel, lane, semaphore
from marlvec._runtime.engine import timekeeper

pytestmark = linux_only


@pytest.fixture
def sent(monkeypatch):
    """The kinds of the messages that this process puts into sockets."""
    kinds, send = [], channel.Channel.send
    monkeypatch.setattr(
        channel.Channel, "send", lambda *args: (kinds.append(args[2]), send(*args))[1]
    )
    return kinds


def test_steps_use_no_socket(vec, sent):
    env = vec(Game(), 2, 2, start_method=CHEAPEST)
    env.reset(seed=0)
    sent.clear()
    for _ in range(4):
        step(env)
        env.step_async([0] * 4)
        env.step_wait()
    assert sent == []


def test_without_semaphores_the_socket_does_it_all(vec, sent, monkeypatch):
    monkeypatch.setattr(semaphore, "AVAILABLE", False)
    assert_plays(vec(Game(), 2, 2, start_method=CHEAPEST))
    assert sent.count(channel.STEP) == 2


def test_replies_of_every_length_arrive(vec):
    half = lane._ROOM // 2  # for each of a copy's two rows
    sizes = [0, 1, *range(half - 60, half + 1), 0, 3 * lane._ROOM, 1, 0]

    def info(game):
        return {"bulk": bytes([game.t]) * sizes[game.t]} if sizes[game.t] else {}

    env = vec(lambda: Informing(info), 2, 2, start_method=CHEAPEST)
    env.reset(seed=0)
    for t, size in enumerate(sizes[1:], 1):
        assert step(env)[4] == [{"bulk": bytes([t]) * size} if size else {}] * 4


def test_steps_that_outlast_the_callers_patience_arrive_in_any_order(vec):
    def dawdle(game):
        time.sleep(0.15 * ((game.seed + game.t) % 3))

    env = vec(Game(hook=dawdle, length=9), 3, 3, start_method=CHEAPEST)
    env.reset(seed=0)
    for t in range(1, 4):
        assert step(env)[0][:, 1].tolist() == [t] * 6


def test_a_long_command_waits_its_turn_behind_a_step(vec):
    env = vec(Game(hook=lambda _: time.sleep(0.01), length=99), 2, 2, start_method=CHEAPEST)
    env.reset(seed=0)
    bulk = bytes(2_000_000)
    for t in range(1, 6):
        env.step_async([0] * 4)
        assert env.env_method("run", lambda game: bulk and game.t) == [t] * 4
        assert env.step_wait()[0][:, 1].tolist() == [t] * 4


def test_a_game_that_prints_never_leaves_the_caller_asleep(vec, monkeypatch, capsys):
    monkeypatch.setattr(timekeeper, "_TICK", 999)  # so a lost ring hangs, not just stalls
    game = Game(hook=lambda game: [print(game.t) for _ in range(10)], length=9999)
    env = vec(game, 2, 2, start_method=CHEAPEST)
    env.reset(seed=0)
    for _ in range(1500):
        step(env)
    assert len(capsys.readouterr().out.split()) == 2 * 10 * 1500


def test_text_from_a_games_thread_is_not_lost(tmp_path):
    script = """
        import contextlib, io, threading
        import marlvec
        from games import Game

        def chatter(game):
            if game.t == 1:
                game.thread = threading.Thread(target=lambda: [print(n) for n in range(3000)])
                game.thread.start()
            if game.t == 2000:
                game.thread.join()

        with contextlib.redirect_stdout(io.StringIO()) as text:  # as in a notebook
            env = marlvec.concat_vec_envs(Game(hook=chatter, length=9999), 1, 2)
            env.reset(seed=0)
            steps = [env.step([0, 0])[0][0, 1] for _ in range(2000)]
        print(steps == list(range(1, 2001)), text.getvalue().split() == [*map(str, range(3000))])
    """
    assert run(tmp_path, script) == ["True True"]


def test_an_interrupt_at_any_line_of_a_step_garbles_nothing(vec):
    """Raises KeyboardInterrupt at the first line of the lane, then at the second, and so on."""
    env = vec(Game(length=99), 2, 2, start_method=CHEAPEST)
    pids = env.worker_pids

    def work():
        step(env)
        env.step_async([0] * 4)
        env.has_attr("t")
        env.step_wait()

    for line in range(1, 999):
        assert_plays(env, seed=line)
        if not interrupt_at(line, lane, work):
            break
    assert 50 < line < 998 and env.worker_pids == pids
