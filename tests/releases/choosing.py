"""A pytest plugin that chooses which of a release's tests to run.

It runs in a folder named after the release, beside those of the other releases.
"""

import ast
import functools
import re

import pytest
from left_out import LEFT_OUT, RUNS_EARLIER


def entries(config):
    """What `LEFT_OUT` lists for this release: folders, files, tests and single cases."""
    return [entry for group in LEFT_OUT[config.rootpath.name].values() for entry in group]


def pytest_configure(config):
    for entry in entries(config):
        file, _, test = entry.partition("[")[0].partition("::")
        path = config.rootpath / "tests" / file
        if not path.exists() or (test and test not in read(path)):
            raise pytest.UsageError(f"left_out.py lists {entry}, which this release lacks.")


def pytest_ignore_collect(collection_path, config):
    return any(collection_path == config.rootpath / "tests" / e for e in entries(config)) or None


def pytest_collection_modifyitems(config, items):
    listed = set(entries(config))

    def is_left_out(item):
        name = item.nodeid.removeprefix("tests/")
        is_listed = name in listed or name.partition("[")[0] in listed
        return is_listed or is_spawned_twin(item) or runs_later(config, item)

    left_out = set(filter(is_left_out, items))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def is_spawned_twin(item):
    """A case that differs from a forked one only in starting its workers slowly."""
    return hasattr(item, "callspec") and item.callspec.params.get("start_method") == "spawn"


def runs_later(config, item):
    """Whether the next release runs this test word for word, with all that it uses of its file."""
    releases = list(LEFT_OUT)
    following = releases[releases.index(config.rootpath.name) + 1 :]
    if not following:
        return False
    file = item.path.relative_to(config.rootpath / "tests").as_posix()
    if file in LEFT_OUT[following[0]].get(RUNS_EARLIER, ()):
        return False
    later = config.rootpath.with_name(following[0]) / item.path.relative_to(config.rootpath)
    return code_of(item.path, item.originalname) == code_of(later, item.originalname)


def code_of(path, test):
    """The definitions of the test and of every name in it, and so on, within its file."""
    definitions, found, pending = read(path), {}, [test]
    while pending:
        if (name := pending.pop()) in definitions and name not in found:
            found[name] = definitions[name]
            pending += re.findall(r"\w+", found[name])
    return found


@functools.cache
def read(path):
    """The code of a file's functions, classes and constants, by name."""
    definitions = {}
    for node in ast.parse(path.read_text(encoding="utf-8") if path.is_file() else "").body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            definitions[node.name] = ast.unparse(node)
        elif isinstance(node, ast.Assign):
            for name in re.findall(r"\w+", ast.unparse(node.targets[0])):
                definitions[name] = ast.unparse(node)
    return definitions
