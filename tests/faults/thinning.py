"""A pytest plugin for systems where a worker is slow to start: `-p thinning --every N`.

It keeps every Nth case of each fault test, and every Nth contract test with workers of each file.
"""

import itertools


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, help="of the tests that start workers")


def pytest_collection_modifyitems(config, items):
    dropped = set()
    for _, family in itertools.groupby(filter(_has_workers, items), _family):
        dropped |= {item for n, item in enumerate(family) if n % config.getoption("every")}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def _family(item):
    return item.path, item.path.parent.name == "faults" and item.originalname


def _has_workers(item):
    """Tests that take no layout choose their own, which is nearly always workers."""
    layout = getattr(getattr(item, "callspec", None), "params", {}).get("layout")
    return layout is None or layout["num_cpus"] > 1
