"""The layouts that the contract runs on, and the check that no test leaves anything behind."""

import contextlib
import gc
import os
import sys
import time

import psutil
import pytest
import thinning
from hypothesis import HealthCheck, settings
from macos import simulation

import marlvec
from marlvec._runtime.backends.workers import semaphore

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")

settings.register_profile(
    "quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

LAYOUTS = {
    "in-process": {"num_cpus": 0},
    "fork": {"num_cpus": 3, "start_method": "fork"},
    "workers": {"num_cpus": 2},
    "macos": {"num_cpus": 2},  # simulated; steps go through the sockets, as on Windows too
    "ray": {"num_cpus": 2, "backend": "ray"},
}
ALL = ["in-process", "workers"] + ["fork", "macos"] * (sys.platform == "linux")
USUAL = ",".join("macos/8" if name == "macos" else name for name in ALL)


def pytest_addoption(parser):
    parser.addoption(
        "--layouts",
        default=USUAL,
        help=f"'all' (but Ray), or some of: {', '.join(LAYOUTS)}. NAME/N runs every Nth test.",
    )
    parser.addoption("--every", type=int, default=1, help="of all tests that start workers")
    parser.addoption("--slice", help="any word: it picks those tests (default: the commit)")


def pytest_configure(config):
    if "ray" in chosen_layouts(config) and not os.environ.get("MARLVEC_OFFLINE"):
        raise pytest.UsageError("Ray contacts outside addresses: run `make test-ray` instead.")
    config.option.slice = config.option.slice or thinning.current_commit()  # xdist passes it on


def chosen_layouts(config):
    """The N of each."""
    words = ALL if config.option.layouts == "all" else config.option.layouts.split(",")
    chosen = {name: int(n or 1) for name, _, n in (word.partition("/") for word in words)}
    if unknown := set(chosen) - set(LAYOUTS):
        raise pytest.UsageError(f"--layouts: {unknown} is not among {', '.join(LAYOUTS)}")
    return chosen


def pytest_generate_tests(metafunc):
    if "layout" in metafunc.fixturenames:
        metafunc.parametrize("layout", list(chosen_layouts(metafunc.config)), indirect=True)


def pytest_collection_modifyitems(config, items):
    if any("::" in argument for argument in config.args):  # a test that is named always runs
        return
    shares, tests = chosen_layouts(config), []
    for item in items:
        # Tests that take no layout choose their own, which is nearly always workers.
        name = item.callspec.params["layout"] if "layout" in item.fixturenames else None
        spared = name == "in-process" or "script_trains" in item.name
        tests.append((item, name, shares.get(name, 1) * (1 if spared else config.option.every)))
    kept = thinning.thin(tests, config.option.slice)
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


def pytest_terminal_summary(terminalreporter, config):
    if config.option.every > 1 or "/" in config.option.layouts:
        terminalreporter.line(f"To run the same tests again, add --slice={config.option.slice}")


@pytest.fixture
def layout(request, monkeypatch):
    """The arguments that give each layout."""
    if request.param == "macos":
        request.getfixturevalue("like_macos")
    return LAYOUTS[request.param]


@pytest.fixture
def like_macos(monkeypatch):
    simulation.simulate(monkeypatch.setattr, monkeypatch.delattr)
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(simulation.__file__), prepend=os.pathsep)
    monkeypatch.setattr(semaphore, "AVAILABLE", False)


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
    if "ray" in chosen_layouts(request.config):
        return  # Ray keeps pools of its own; its tests count actors instead
    deadline = time.monotonic() + 3
    while (left := holdings() - before) and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.02)
    assert not left


@pytest.fixture
def one_torch_thread():
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
