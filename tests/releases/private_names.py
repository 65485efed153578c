"""Lets a release's test files load, though private names that they import have gone.

One file often holds tests of public behaviour beside tests of private code, so a failed import at
its top would cost them all. As a script, this rewrites the imports in a folder of tests:

    from marlvec._engine import crew    becomes    crew = find("marlvec._engine", "crew")

A name that has gone then fails only the tests that use it.
"""

import ast
import os
import pkgutil
import shutil
import sys
from pathlib import Path


class Gone:
    """Takes any use while a file loads, as in a list of parameters, and none inside a test."""

    def __init__(self, name):
        self._name = name

    def __call__(self, *args, **kwargs):
        if "PYTEST_CURRENT_TEST" in os.environ:
            raise ImportError(f"the private name {self._name} has gone")
        return self

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self()

    def __iter__(self):
        return iter([self()])

    def __lt__(self, other):
        return not self()


def find(module, name):
    """The name where it was, or at the top of the package, where the public names are."""
    for path in (f"{module}.{name}", f"marlvec:{name}"):
        try:
            return pkgutil.resolve_name(path)
        except (ImportError, AttributeError):
            pass
    return Gone(f"{module}.{name}")


def rewrite(path):
    source = path.read_text(encoding="utf-8")
    lines = source.split("\n")
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "marlvec":
            if not any("._" in f"{node.module}.{alias.name}" for alias in node.names):
                continue
            found = [
                f"{a.asname or a.name} = _find({node.module!r}, {a.name!r})" for a in node.names
            ]
            line = "; ".join(["from private_names import find as _find", *found])
            # Blank lines keep the numbers in tracebacks true to the release.
            lines[node.lineno - 1 : node.end_lineno] = [line] + [""] * (
                node.end_lineno - node.lineno
            )
    path.write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    tests = Path(sys.argv[1])
    for file in tests.rglob("*.py"):
        rewrite(file)
    shutil.copy(__file__, tests)  # for the scripts that tests start with a PYTHONPATH of their own
