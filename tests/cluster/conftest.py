"""A real Ray cluster of a head and two nodes. Outside a network namespace, everything skips."""

import gc
import os
import subprocess
import sys
import textwrap

import pytest
from offline import REASON, is_offline
from waiting import wait_for_ray

CPUS = 4  # logical ones, on each of the two nodes


class Skipped(pytest.Module):
    def collect(self):
        pytest.skip(REASON)


def pytest_pycollect_makemodule(module_path, parent):
    """Skips each file unread, so that not even an import can start Ray."""
    return None if is_offline() else Skipped.from_parent(parent, path=module_path)


@pytest.fixture(autouse=True)
def nothing_left():
    """Ray keeps processes and sockets of its own, so `cluster` counts actors instead."""


@pytest.fixture(scope="session")
def head():
    import ray
    from ray.cluster_utils import Cluster

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_enable_worker_prestart", "0")
        patch.setenv("RAY_prestart_worker_first_driver", "0")
        cluster = Cluster()
        try:
            cluster.add_node(num_cpus=0, include_dashboard=False, no_monitor=True)
            ray.init(address=cluster.address)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def cluster(head):
    """Both nodes are up before the test, and every actor is gone after it."""
    import ray

    while len(head.worker_nodes) < 2:
        head.add_node(num_cpus=CPUS)
    wait_for_ray(lambda: ray.available_resources().get("CPU") == 2 * CPUS)
    yield head
    gc.collect()
    wait_for_ray(lambda: ray.available_resources().get("CPU") == len(head.worker_nodes) * CPUS)


@pytest.fixture
def on_ray(cluster, vec):
    """Like `vec`, on the cluster. With no thread cap to set, an actor starts in half the time."""

    def make(game, copies, actors, **options):
        return vec(game, copies, actors, backend="ray", **{"worker_threads": None, **options})

    return make


@pytest.fixture
def script(tmp_path):
    """Starts a program in a folder of its own. Its Ray is at `address`, or else a new one."""
    started = []

    def start(source, address="local"):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(source))
        started.append(
            subprocess.Popen(
                [sys.executable, str(path)],
                env={**os.environ, "RAY_ADDRESS": address},
                cwd=tmp_path.parent,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.stdout.close()
        process.wait()
