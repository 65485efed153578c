"""A pytest plugin that gives the contract suite one Ray, and checks that no actor is left."""

import gc
import time

import pytest
from offline import REASON, is_offline

CPUS = 16  # logical ones: more than any test has actors


def pytest_configure():
    if not is_offline():
        raise pytest.UsageError(REASON)


@pytest.hookimpl(tryfirst=True)  # before the thinning
def pytest_collection_modifyitems(config, items):
    """Drops the tests that take no layout, which the ordinary run has covered."""
    kept = [item for item in items if "layout" in item.fixturenames]
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = kept


@pytest.fixture(scope="session")
def one_ray():
    import ray

    with pytest.MonkeyPatch.context() as patch:
        # Set here, the thread cap needs no runtime_env, and actors start in half the time.
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("RAY_enable_worker_prestart", "0")
        patch.setenv("RAY_prestart_worker_first_driver", "0")
        ray.init(address="local", num_cpus=CPUS, include_dashboard=False)
        yield ray
        ray.shutdown()


@pytest.fixture(autouse=True)
def no_actor_left(one_ray):
    yield
    deadline = time.monotonic() + 30
    while one_ray.available_resources().get("CPU") != CPUS:
        assert time.monotonic() < deadline, "an actor outlived its test"
        gc.collect()
        time.sleep(0.02)
