"""Where actors run, what they are given, and what they send back."""

import atexit
import os
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest
import ray
from games import Echo, Game
from gymnasium import spaces
from waiting import all_ended, wait_for_ray


def test_actors_spread_over_nodes_and_equal_in_process_with_one_call_a_step(on_ray, vec):
    space = spaces.Dict(
        large=spaces.Box(0, 255, (300, 300, 3), np.uint8),  # goes through the object store
        small=spaces.Box(-1, 1, (3,)),
        text=spaces.Text(5),
    )
    env, local = on_ray(Echo(space), 3, 2), vec(Echo(space), 3)
    places = env.call("run", lambda _: (os.getpid(), ray.get_runtime_context().get_node_id()))
    assert [pid for pid, _ in places[::4]] == env.worker_pids
    assert len({node for _, node in places}) == 2

    def count_calls(game):
        """Reaches the actor through the stack, and counts what Ray delivers to it."""
        frame = sys._getframe()
        while type(frame.f_locals.get("self")).__name__ != "Server":
            frame = frame.f_back
        server = frame.f_locals["self"]
        run, game.calls = server.run, []
        server.run = lambda request: game.calls.append(type(request).__name__) or run(request)

    np.testing.assert_equal(env.reset(seed=3), local.reset(seed=3))
    env.env_method("run", count_calls, indices=[4])
    for _ in range(4):
        actions = [space.sample() for _ in range(6)]
        result = env.step(actions)
        np.testing.assert_equal(result, local.step(actions))
        assert result[0]["large"].flags.writeable
    # Four steps with arrays beside the bytes, and this look-up.
    assert env.get_attr("calls", [4]) == [["tuple"] * 4 + ["bytes"]]


def test_an_actor_gets_its_variables_resources_and_code(on_ray, tmp_path, monkeypatch):
    (tmp_path / "sent_along.py").write_text("ANSWER = 42")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "5")
    runtime_env = {"env_vars": {"FROM_RAY": "yes", "PYTHONPATH": str(tmp_path)}}
    env = on_ray(
        Game(),
        1,
        1,
        worker_env={"MAP": "north", "PRICE": "$HOME"},
        worker_threads=3,
        allow_duplicate_omp=True,
        worker_init=lambda: os.environ.update(INITIALISED="yes"),
        ray_options={"num_cpus": 2, "runtime_env": runtime_env},
    )

    def look(game):
        import sent_along

        return {
            "at_exec": psutil.Process().environ(),
            "now": dict(os.environ),
            "resources": ray.get_runtime_context().get_assigned_resources(),
            "main_thread": threading.current_thread() is threading.main_thread(),
            "answer": sent_along.ANSWER,
            "directory": os.getcwd(),
        }

    seen = env.call("run", look)[0]
    assert seen["now"]["PRICE"] == "$HOME" and seen["now"]["INITIALISED"] == "yes"
    assert seen["resources"] == {"CPU": 2} and seen["answer"] == 42 and seen["main_thread"]
    assert seen["directory"] == os.getcwd() and "MAP" not in os.environ
    assert set(runtime_env["env_vars"]) == {"FROM_RAY", "PYTHONPATH"}
    expected = {
        "MAP": "north",
        "FROM_RAY": "yes",
        "OMP_NUM_THREADS": "3",
        "MKL_NUM_THREADS": "5",
        "KMP_DUPLICATE_LIB_OK": "TRUE",
    }
    assert {name: seen["at_exec"].get(name) for name in expected} == expected


@pytest.mark.skipif("OMP_NUM_THREADS" in os.environ, reason="then Ray does not set it")
def test_in_a_task_rays_own_thread_count_does_not_overrule_worker_threads(cluster):
    @ray.remote(num_cpus=3)
    def trial(path):
        sys.path[:] = path
        from games import Game

        import marlvec

        def threads(**options):
            with marlvec.concat_vec_envs(Game, 1, 2, **options) as env:
                return env.call("run", lambda _: os.environ["OMP_NUM_THREADS"])[0]

        seen = [os.environ["OMP_NUM_THREADS"], threads(worker_threads=2), threads(worker_threads=1)]
        os.environ["OMP_NUM_THREADS"] = "5"  # the user's
        return [*seen, threads()]

    assert ray.get(trial.remote(sys.path)) == ["3", "2", "1", "5"]


def test_close_ends_the_actor_and_its_children_and_leaves_the_cluster_up(on_ray, tmp_path):
    def leave_things_running(game):
        atexit.register((tmp_path / "exited").touch)
        return subprocess.Popen(["sleep", "600"], start_new_session=True).pid

    env = on_ray(Game(closed_log=tmp_path / "log"), 2, 1)
    pids = [*env.worker_pids, *env.call("run", leave_things_running)]
    env.close()
    assert (tmp_path / "log").read_text() == "closed\n" * 2 and env.worker_pids == []
    wait_for_ray(lambda: all_ended(pids))
    assert (tmp_path / "exited").exists()
    assert ray.is_initialized() and sum(node["Alive"] for node in ray.nodes()) == 3


def test_a_module_that_a_node_lacks_is_named_with_the_cure(on_ray, tmp_path, monkeypatch):
    path = tmp_path / "only_here.py"
    path.write_text("from games import Game\nclass Mine(Game): pass")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    from only_here import Mine

    path.unlink()
    with pytest.raises(ModuleNotFoundError, match=r"(?s)only_here.*Ray node .*py_modules"):
        on_ray(Mine(), 1, 1)


def test_a_node_with_another_marlvec_is_refused(on_ray, tmp_path, monkeypatch):
    (tmp_path / "marlvec.py").write_text("__version__ = '0.0.1'")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=r"node .* cannot load marlvec .*has version 0\.0\.1"):
        on_ray(Game(), 1, 1)
