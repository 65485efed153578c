"""A pytest plugin for systems where a worker is slow to start: `-p thinning --every N`.

Of each file's tests with workers it keeps every Nth, and always the one that trains.
"""

import itertools


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, help="of the tests with workers")


def pytest_collection_modifyitems(config, items):
    costly = [item for item in items if _has_workers(item) and "script_trains" not in item.name]
    dropped = set()
    for _, of_one_file in itertools.groupby(costly, lambda item: item.path):
        dropped |= {item for n, item in enumerate(of_one_file) if n % config.getoption("every")}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def _has_workers(item):
    """Tests that take no layout choose their own, which is nearly always workers."""
    layout = getattr(getattr(item, "callspec", None), "params", {}).get("layout")
    return layout is None or layout["num_cpus"] > 1
