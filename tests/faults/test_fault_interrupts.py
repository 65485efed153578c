"""Ctrl-C. Those that strike at random run in a script, where a stray one cannot end pytest."""

import _thread
import os
import signal
import threading

import faulty
import psutil
import pytest
from faulty import Faulty
from harness import (
    CHEAPEST,
    WINDOWS,
    assert_gone,
    assert_plays,
    each_start_method,
    linux_only,
    posix_only,
    run,
    started,
    step,
)
from waiting import wait_until

from marlvec._runtime.engine import recovery

AT_RANDOM = """
    import _thread, gc, random, signal, sys, threading, time
    import psutil
    import marlvec
    from faulty import Informing
    from games import Game

    def interrupt(work, within):
        '''Repeats `work` until Ctrl-C's handler has run, at a random moment.'''
        delay = random.uniform(1e-6, within)
        try:
            if hasattr(signal, "setitimer"):  # a thread would strike only where the GIL is free
                signal.signal(signal.SIGALRM, lambda *_: _thread.interrupt_main())
                signal.setitimer(signal.ITIMER_REAL, delay)
            else:
                sys.setswitchinterval(1e-4)
                _thread.start_new_thread(lambda: (time.sleep(delay), _thread.interrupt_main()), ())
            while not swallowed:
                work()
            swallowed.clear()
        except KeyboardInterrupt:
            pass

    swallowed = []  # Python drops an interrupt that strikes inside a finaliser
    sys.unraisablehook = swallowed.append
    signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.mark.parametrize(
    ("size", "rounds", "within"), [(0, 500, 0.002), (1_000_000, 60, 0.02)], ids=["quiet", "large"]
)
def test_no_reply_is_stale_after_interrupts_at_random_moments(tmp_path, size, rounds, within):
    script = f"""{AT_RANDOM}
    def info(game):
        return {{"at": (game.seed, game.t), "bulk": bytes([game.t % 256]) * {size}}}

    env = marlvec.concat_vec_envs(lambda: Informing(info if {size} else lambda _: {{}}), 2, 2)
    pids = env.worker_pids

    def play():
        seed = random.randrange(10**6)
        for t in range(4):
            result = env.step([t % 3] * 4) if t else env.reset(seed=seed)
            for row, copy in enumerate(env.row_copies):
                assert result[0][row, :3].tolist() == [seed + copy, t, t % 3]
                if {size}:
                    assert result[-1][row]["at"] == (seed + copy, t)
                    assert result[-1][row]["bulk"] == bytes([t]) * {size}
        env.set_attr("last_actions", (seed, bytes({size})))
        assert env.get_attr("last_actions") == [(seed, bytes({size}))] * 4

    for _ in range({rounds // 4 if WINDOWS else rounds}):
        interrupt(play, {within} * random.choice([1, 5]))
        if random.random() < 0.3:  # otherwise the recovery is interrupted in its turn
            play()
    play()
    print(env.worker_pids == pids)
    """
    assert run(tmp_path, script) == ["True"]


def test_an_interrupted_start_or_close_leaves_no_process(tmp_path):
    script = f"""{AT_RANDOM}
    def cycle():
        marlvec.concat_vec_envs(Game, 2, num_cpus=2, start_method={CHEAPEST!r}).close()

    cycle()
    began = time.monotonic()
    cycle()
    took = time.monotonic() - began
    for _ in range({40 if CHEAPEST == "fork" else 4}):
        interrupt(cycle, took * random.choice([0.2, 1]))
        gc.collect()
        assert not psutil.Process().children()
    print("clean")
    """
    assert run(tmp_path, script) == ["clean"]


@linux_only
def test_ctrl_c_in_any_call_of_close_leaves_no_process(tmp_path):
    script = """
        import itertools, signal, sys
        import psutil
        import marlvec
        from games import Game

        def tracer(frame, event, _):
            if event == "call" and (frame.f_code, frame.f_back.f_lineno) not in struck:
                if "marlvec" in frame.f_back.f_code.co_filename:
                    struck.add((frame.f_code, frame.f_back.f_lineno))
                    sys.settrace(None)
                    signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        struck = set()
        for count in itertools.count():
            env = marlvec.concat_vec_envs(Game, 1, num_cpus=2, start_method="fork")
            try:
                sys.settrace(tracer)
                env.close()
                sys.settrace(None)
                break
            except KeyboardInterrupt:
                env.close()  # it may have struck before closing began
            assert not psutil.Process().children()
        print(count > 20)
    """
    assert run(tmp_path, script) == ["True"]


@posix_only
@each_start_method
def test_ctrl_c_at_a_terminal_gives_one_traceback(tmp_path, start_method):
    script = f"""
        import os, signal, time
        import marlvec
        from games import Game

        def slow(game):
            os.write(1, b"stepping\\n")
            time.sleep(1 if game.seed < 5 else 600)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        env = marlvec.concat_vec_envs(Game(hook=slow), 2, 2, start_method={start_method!r})
        env.reset(seed=0)
        try:
            env.step([0] * 4)
            time.sleep(600)
        except KeyboardInterrupt:
            print(env.reset(seed=5)[0][:, :2].tolist())
        env.step([0] * 4)
    """
    with started(tmp_path, script) as caller:
        assert [caller.stdout.readline() for _ in range(2)] == ["stepping\n"] * 2
        family = psutil.Process(caller.pid).children(recursive=True)
        os.killpg(caller.pid, signal.SIGINT)  # as a terminal does
        assert caller.stdout.readline() == "[[5.0, 0.0], [5.0, 0.0], [6.0, 0.0], [6.0, 0.0]]\n"
        assert [caller.stdout.readline() for _ in range(2)] == ["stepping\n"] * 2
        for process in family:  # as Jupyter does
            if os.getsid(process.pid) == caller.pid:
                process.send_signal(signal.SIGINT)
        os.killpg(caller.pid, signal.SIGINT)
        out, err = caller.communicate(timeout=30)
    assert (out, err.count("Traceback"), err.splitlines()[-1]) == ("", 1, "KeyboardInterrupt")
    assert_gone(family)


@pytest.mark.parametrize("moment", ["reset", "step", "call"])
def test_reset_replaces_a_worker_that_is_still_stuck(vec, moment, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(recovery, "_PATIENCE", 0.5)
    mark = tmp_path / "stuck"

    def stick_once():
        if not mark.exists():
            mark.touch()
            faulty.sleep()

    env = vec(lambda: Faulty(moment, stick_once), 1, num_cpus=2, start_method=CHEAPEST)
    worker = psutil.Process(env.worker_pids[0])
    notebook = threading.Thread(target=lambda: (wait_until(mark.exists), _thread.interrupt_main()))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        notebook.start()
        env.reset()
        step(env)
        env.env_method("poke")
    signal.signal(signal.SIGINT, before)
    assert_plays(env)
    assert_gone([worker])
    assert "still busy with the interrupted call" in caplog.text
