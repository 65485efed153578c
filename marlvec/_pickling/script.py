"""A worker's stand-in for the caller's script, and the state that the script's code reaches."""

from __future__ import annotations

import contextlib
import functools
import sys
import types
import zlib
from collections.abc import Iterable, Iterator
from importlib.machinery import BuiltinImporter, ModuleSpec
from typing import Any

from .culprit import parts
from .dump import Cached, dumps

_NO_FILE: Any = BuiltinImporter  # the loader that `python -c` gives its `__main__`
_CODE = (
    *(type, types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinMethodType),
    *(classmethod, staticmethod, property, functools.cached_property, functools.partial, Cached),
)


class Script:
    """The worker's ``__main__``. In a forked worker that is the script itself."""

    current: Script | None = None  # None outside workers

    def __init__(self, *, forked: bool) -> None:
        self._forked = forked
        self._replaced = sys.modules["__main__"]  # its code is still running
        if not forked:
            sys.modules["__main__"] = types.ModuleType("__main__")
        self.globals = vars(sys.modules["__main__"])
        self.sent: set[str] = set()  # the globals that came with the code loaded into `globals`
        self.own: set[str] = set()  # the globals that worker_init has set or changed
        self.vacant = not forked  # whether the game's code has yet to move in
        self._classes: list[type] = []
        Script.current = self

    def adopt(self, header: dict[str, Any]) -> dict[str, Any]:
        """Takes on the script's ``__file__`` and ``__package__``, and returns the globals."""
        if not self._forked:
            # Without a spec, a game's own `multiprocessing` would run that file in its children.
            name = f"{header.get('__package__') or ''}.__main__".lstrip(".")
            self.globals.update(header, __spec__=ModuleSpec(name, _NO_FILE))
        return self.globals

    @contextlib.contextmanager
    def noting_changes(self) -> Iterator[None]:
        before = dict(self.globals)
        contents = {name: _stamp(before[name]) for name in self.sent}
        yield
        for name, value in list(self.globals.items()):
            rebound = name not in before or before[name] is not value
            if rebound or (name in contents and contents[name] != _stamp(value)):
                self.own.add(name)

    def receive(self, classes: Iterable[type]) -> None:
        """Takes in the classes that a pickle held by value."""
        new = [cls for cls in classes if cls.__module__ == "__main__" and cls not in self._classes]
        self._classes += new
        for cls in new:
            self.globals.setdefault(cls.__name__, cls)  # where pickle and typing look for it

    def stamps(self) -> dict[str, int]:
        """For each piece of state that a fork took from the script, a number that follows it."""
        state = self._state() if self._forked else {}
        return {name: _stamp(item) for name, item in state.items()}

    def _state(self) -> dict[str, Any]:
        """The data that the classes reach through the script's code, but for worker_init's."""
        state: dict[str, Any] = {}
        own = {f"the captured global {name}" for name in self.own}
        pending: list[tuple[str, Any]] = [("", cls) for cls in self._classes]
        seen: dict[int, Any] = {}  # holds the objects, so that no id is reused
        while pending:
            name, value = pending.pop()
            if name in own or id(value) in seen:
                continue
            if not issubclass(type(value), _CODE):
                state[name.replace("the captured ", "the ")] = value
            elif not _is_imported(value):
                seen[id(value)] = value
                pending += parts(value, name)
        return state


def _is_imported(code: Any) -> bool:
    if isinstance(code, type | types.FunctionType):
        return code.__module__ != "__main__"
    return isinstance(code, types.ModuleType)


def _stamp(value: Any) -> int:
    try:
        return zlib.crc32(dumps(value))
    except Exception:
        return -1
