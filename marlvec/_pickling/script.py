"""The caller's script as a worker has it, and what `worker_init` does to its globals."""

from __future__ import annotations

import contextlib
import sys
import types
import zlib
from collections.abc import Iterator
from importlib.machinery import BuiltinImporter, ModuleSpec
from typing import Any

from . import namespaces
from .dump import dumps
from .namespaces import Namespace

_NO_FILE: Any = BuiltinImporter  # the loader that `python -c` gives its `__main__`


class Script:
    """A worker's `__main__`.

    A forked worker has the script itself. A spawned one gets an empty module, whose dict is the
    shared namespace for the script's globals, and fills up as the script's code is loaded.

    Args:
        token: The token of the script's globals. See `namespaces.py`.
        header: Their header.
        forked: Whether this worker was forked.
    """

    current: Script | None = None  # None outside workers

    def __init__(self, token: str, header: Namespace, *, forked: bool) -> None:
        self._forked = forked
        self._replaced = sys.modules["__main__"]  # kept, as its code is still running
        if not forked:
            sys.modules["__main__"] = types.ModuleType("__main__")
            # Without a spec, a game's own `multiprocessing` would run the script in its children.
            spec = ModuleSpec(f"{header.get('__package__') or ''}.__main__".lstrip("."), _NO_FILE)
            vars(sys.modules["__main__"]).update(header, __spec__=spec)
        self._globals = namespaces.shared_namespace(token, vars(sys.modules["__main__"]))
        self._used: set[str] = set()  # the globals that the code in this namespace uses
        self._set_by_init: set[str] = set()
        self._classes: set[type] = set()
        Script.current = self

    def receive_class(self, cls: type) -> None:
        if cls.__module__ == "__main__":
            self._classes.add(cls)
            self._globals.setdefault(cls.__name__, cls)  # where pickle and typing look for it

    def receive_globals(self, namespace: Namespace, brought: Namespace) -> None:
        """Edits the globals that a function of the script brings, to show `worker_init`'s work."""
        if namespace is self._globals:
            self._used.update(brought)
        for name in self._set_by_init & self._globals.keys():
            brought[name] = self._globals[name]

    def was_set_by_init(self, namespace: Namespace, name: str) -> bool:
        return namespace.get("__name__") == "__main__" and name in self._set_by_init

    @contextlib.contextmanager
    def running_init(self) -> Iterator[None]:
        """Notes which globals the block assigns, or changes in place."""
        before = dict(self._globals)
        checksums = {name: _checksum(before[name]) for name in self._used}
        yield
        for name, value in list(self._globals.items()):
            assigned = name not in before or before[name] is not value
            if assigned or (name in checksums and checksums[name] != _checksum(value)):
                self._set_by_init.add(name)

    def checksums(self) -> dict[str, int]:
        """A checksum of each value that a fork has inherited. A later fork may inherit another."""
        if not self._forked:
            return {}
        names = (self._used - self._set_by_init) & self._globals.keys()
        data = {f"the global {name}": self._globals[name] for name in sorted(names)}
        for cls in self._classes:
            data |= {f"{cls.__name__}.{n}": x for n, x in vars(cls).items() if n[:2] != "__"}
        # Code is left out, as its pickle holds the globals that it uses, which are listed anyway.
        return {name: _checksum(value) for name, value in data.items() if not _is_code(value)}


def _is_code(value: Any) -> bool:
    return isinstance(value, type) or hasattr(type(value), "__get__")


def _checksum(value: Any) -> int:
    try:
        return zlib.crc32(dumps(value))
    except Exception:
        return -1
