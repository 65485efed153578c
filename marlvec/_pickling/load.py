"""Loading pickles that hold a script's code, and giving that code its globals.

cloudpickle gives the functions of each pickle a private snapshot of their globals. That suits a
factory: ``lambda: game`` must give each copy a game of its own. But it would hide from the game all
that ``worker_init`` did. So a worker has one ``__main__``, which ``worker_init``, the registered
games and the first copy's code share. Since a process loads each class once, the classes of later
copies are there too. Other code keeps its snapshot, but for what ``worker_init`` changed.
"""

from __future__ import annotations

import contextlib
import functools
import io
import pickle
import types
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle

from .script import Script

_KNOWN_CLASSES = cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID


def loads(data: bytes | bytearray) -> Any:
    if b"cloudpickle" in data or b"torch.storage" in data:
        return _Unpickler(data, into_main=False).load()
    return pickle.loads(data)


def load_into_main(data: bytes) -> Any:
    """Outside a worker this is :func:`loads`. In one, a global that it already has is kept."""
    return _Unpickler(data, into_main=True).load()


def load_game(data: bytes) -> Any:
    if Script.current is None or not Script.current.vacant:
        return loads(data)
    Script.current.vacant = False
    return load_into_main(data)


class _Unpickler(pickle.Unpickler):
    """Stands between a pickle and the cloudpickle functions that it calls."""

    def __init__(self, data: bytes | bytearray, *, into_main: bool) -> None:
        super().__init__(io.BytesIO(data))
        self._script = Script.current
        self._into_main = into_main
        self._known: set[type] = set()  # the classes that this process had already
        self._met: list[type] = []

    def load(self) -> Any:
        value = super().load()
        if self._script is not None:
            self._script.receive(self._met)
        return value

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return _load_storage
        if module.startswith("cloudpickle") and name in _STAND_INS:
            return functools.partial(_STAND_INS[name], self, found)
        return found

    def make_class(self, make: Callable[..., type], *arguments: Any) -> type:
        cls: type | None = _KNOWN_CLASSES.get(arguments[-2])
        if cls is not None:
            self._known.add(cls)
        elif make.__name__ == "_make_skeleton_enum":
            cls = make(*arguments)
        else:
            with _hooks_off(arguments[0], types.resolve_bases(arguments[2])):
                cls = make(*arguments)
        self._met.append(cls)
        return cls

    def fill_class(self, fill: Callable[[Any, Any], Any], cls: type, state: Any) -> Any:
        """Leaves a known class alone. New methods would cut it off from the script's variables."""
        return cls if cls in self._known else fill(cls, state)

    def make_function(
        self, make: Callable[..., Any], code: Any, namespace: dict[str, Any], *rest: Any
    ) -> Any:
        if self._script and self._into_main and namespace.get("__name__") == "__main__":
            namespace = self._script.adopt(namespace)
        return make(code, namespace, *rest)

    def fill_function(self, fill: Callable[[Any, Any], Any], function: Any, state: Any) -> Any:
        script, snapshot = self._script, state[1]["__globals__"]
        if script and function.__globals__.get("__name__") == "__main__":
            if self._into_main:
                script.sent.update(snapshot)
            names = snapshot if self._into_main else script.own  # where what is here already wins
            snapshot.update({key: script.globals[key] for key in names if key in script.globals})
        return fill(function, state)


_STAND_INS: dict[str, Callable[..., Any]] = {
    "_make_skeleton_class": _Unpickler.make_class,
    "_make_skeleton_enum": _Unpickler.make_class,
    "_class_setstate": _Unpickler.fill_class,
    "_make_function": _Unpickler.make_function,
    "_function_setstate": _Unpickler.fill_function,
}


@contextlib.contextmanager
def _hooks_off(metaclass: type, bases: tuple[Any, ...]) -> Iterator[None]:
    """Keeps the script's own hooks from running on a class that is still empty.

    They ran when the class was defined, and what they did is in the pickle.
    """
    hooks = [(base, "__init_subclass__") for parent in bases for base in parent.__mro__]
    hooks += [(base, name) for base in metaclass.__mro__ for name in ("__new__", "__init__")]
    by_value = set(_KNOWN_CLASSES.values())
    with contextlib.ExitStack() as restore:
        for cls, name in hooks:
            if cls in by_value and name in vars(cls):
                restore.callback(setattr, cls, name, vars(cls)[name])
                delattr(cls, name)
        yield


def _load_storage(data: bytes) -> Any:
    """Loads a tensor's memory as torch does, but onto the CPU if its device is not here."""
    import torch

    def place(storage: Any, location: str) -> Any:
        kind, _, index = location.partition(":")
        count = getattr(getattr(torch, kind, None), "device_count", None)
        missing = count is not None and int(index or 0) >= count()
        return storage if missing else None  # torch reads onto the CPU; None sends it on from there

    return torch.load(io.BytesIO(data), place, weights_only=False)
