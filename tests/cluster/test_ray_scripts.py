"""Whole programs: how they find Ray and their own modules, and how they end."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from waiting import all_ended, wait_for_ray

TESTS = Path(__file__).parents[1]
SIBLING = f"""
import sys
sys.path.append({str(TESTS / "support")!r})
from games import Game, at, hang

class Sibling(Game):
    pass
"""


@pytest.fixture(autouse=True)
def sibling(tmp_path):
    (tmp_path / "sibling.py").write_text(SIBLING)


def said(process):
    """The next line that the script printed itself, among those that Ray relays."""
    return next(json.loads(line[1:]) for line in process.stdout if line.startswith("="))


def test_a_script_starts_ray_survives_ctrl_c_and_exits_without_close(script, tmp_path):
    process = script(f"""
        import json, pathlib, signal, time, marlvec
        from sibling import Sibling, at

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

        def say(*values):
            print("=" + json.dumps(values), flush=True)

        def dawdle():
            pathlib.Path({str(tmp_path / "stepping")!r}).touch()
            time.sleep(2)

        try:
            marlvec.concat_vec_envs(Sibling, 2000, 2000, backend="ray")
        except marlvec.MarlvecError as error:
            say(str(error))
        game = Sibling(hook=at(1, dawdle, seed=0), closed_log={str(tmp_path / "log")!r})
        env = marlvec.concat_vec_envs(game, 1, 1, backend="ray")
        env.reset(seed=0)
        say(*env.worker_pids)
        try:
            env.step([0, 0])
            time.sleep(60)
        except KeyboardInterrupt:
            env.reset(seed=5)
            say(env.step([2, 2])[0][0, :3].tolist())
    """)
    assert re.search(r"has room for \d+ of the actors: 2000 wanted", said(process)[0])
    pids = said(process)
    wait_for_ray((tmp_path / "stepping").exists)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert said(process) == [[5, 1, 2]]
    assert process.wait(120) == 0 and (tmp_path / "log").read_text() == "closed\n"
    wait_for_ray(lambda: all_ended(pids))


def test_shutdown_is_named_and_a_killed_script_frees_its_actor(script, cluster):
    process = script(
        """
        import json, ray, marlvec
        from sibling import Sibling, at, hang

        def make():
            game = Sibling(hook=at(1, hang))
            return marlvec.concat_vec_envs(game, 1, 1, backend="ray", worker_threads=None)

        env = make()
        ray.shutdown()
        try:
            env.reset()
        except marlvec.WorkerDiedError as error:
            env.close()
            print("=" + json.dumps([str(error), ray.is_initialized()]), flush=True)
        env = make()
        env.reset()
        env.step_async([0, 0])
        print("=" + json.dumps(env.worker_pids), flush=True)
        env.step_wait()
        """,
        cluster.address,
    )
    message, connected_again = said(process)
    assert "ray.shutdown()" in message and not connected_again
    pids = said(process)
    process.kill()
    wait_for_ray(lambda: all_ended(pids))


def test_the_examples_in_the_docs_run(script, cluster):
    page = (TESTS.parent / "docs" / "clusters.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    process = script("\n".join(blocks), cluster.address)
    output = process.communicate(timeout=170)[0]
    assert process.returncode == 0 and "(12, 18)" in output
