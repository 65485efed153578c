"""These libraries are installed only by `make test-trainers`."""

import os

import pytest

collect_ignore_glob = [] if os.environ.get("MARLVEC_TRAINERS") else ["test_*.py"]


@pytest.fixture(autouse=True, scope="module")
def like_a_small_job():
    """One torch thread, and multiprocessing's helper started before any test looks for leaks."""
    from multiprocessing import resource_tracker

    import torch

    torch.set_num_threads(1)
    resource_tracker.ensure_running()
