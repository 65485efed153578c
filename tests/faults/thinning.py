"""A pytest plugin for systems where a worker is slow to start: `-p thinning --every N`."""

import itertools


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, help="of the contract's tests with workers")


def pytest_collection_modifyitems(config, items):
    costly = [item for item in items if item.path.parent.name == "contract" and _has_workers(item)]
    dropped = set()
    for _, of_one_file in itertools.groupby(costly, lambda item: item.path):
        dropped |= {item for n, item in enumerate(of_one_file) if n % config.getoption("every")}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def _has_workers(item):
    """Tests that take no layout choose their own, which is nearly always workers."""
    layout = getattr(getattr(item, "callspec", None), "params", {}).get("layout")
    return layout is None or layout["num_cpus"] > 1
