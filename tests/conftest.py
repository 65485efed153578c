"""The layouts that the contract runs on, and the check that no test leaves anything behind."""

import contextlib
import gc
import os
import sys
import time

import psutil
import pytest
from hypothesis import HealthCheck, settings

import marlvec

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")

settings.register_profile(
    "quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

LAYOUTS = {
    "in-process": {"num_cpus": 0},
    "workers": {"num_cpus": 2},
    "fork": {"num_cpus": 3, "start_method": "fork"},
    "ray": {"num_cpus": 2, "backend": "ray"},
}


def pytest_addoption(parser):
    default = "in-process,workers" + ",fork" * (sys.platform == "linux")
    parser.addoption("--layouts", default=default, help=f"some of: {', '.join(LAYOUTS)}")


def pytest_configure(config):
    if "ray" in config.getoption("layouts") and not os.environ.get("MARLVEC_OFFLINE"):
        raise pytest.UsageError("Ray contacts outside addresses: run `make test-ray` instead.")


def pytest_generate_tests(metafunc):
    if "layout" in metafunc.fixturenames:
        names = metafunc.config.getoption("layouts").split(",")
        metafunc.parametrize("layout", [LAYOUTS[name] for name in names], ids=names)


@pytest.fixture
def vec():
    """`concat_vec_envs`, with every result closed after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(marlvec.concat_vec_envs(*args, **kwargs))


@pytest.fixture
def make(vec, layout):
    """Like `vec`, once for each layout."""
    return lambda *args, **kwargs: vec(*args, **{**layout, **kwargs})


def holdings():
    """The child processes, and the descriptors and mappings of the kinds that marlvec opens."""
    me = psutil.Process()
    held = {f"process {child.pid}" for child in me.children(recursive=True)}
    if sys.platform == "linux":
        for number in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                target = os.readlink(f"/proc/self/fd/{number}")
                if target.startswith(("socket:", "pipe:", "/memfd:")):
                    held.add(f"descriptor {number} {target}")
        with open("/proc/self/maps") as maps:
            held |= {f"block {line.split()[0]}" for line in maps if "memfd:marlvec" in line}
    return held


@pytest.fixture(autouse=True)
def nothing_left(request):
    before = holdings()
    yield
    if "ray" in request.config.getoption("layouts"):
        return  # Ray keeps pools of its own; its tests count actors instead
    deadline = time.monotonic() + 3
    while (left := holdings() - before) and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.02)
    assert not left
