"""Loading pickles that hold a script's code, or tensors from a device that is not here."""

from __future__ import annotations

import contextlib
import functools
import io
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from . import insides, namespaces
from .script import Script


def loads(data: bytes | bytearray, shared: Sequence[Any] = (), buffers: Iterable[Any] = ()) -> Any:
    """Loads a pickle. See `Unpickler` for the arguments; plain data skips it, as it is slow."""
    if shared or b"cloudpickle" in data or b"torch.storage" in data:
        return Unpickler(data, shared, buffers).load()
    return pickle.loads(data, buffers=buffers)


class Unpickler(pickle.Unpickler):
    """Stands between a pickle and some of the functions that it calls.

    Args:
        data: The pickle.
        shared: The objects that it refers to by number. See `sharing.py`.
        buffers: The memory of the arrays that were left out of it. See `arrays.py`.
    """

    def __init__(
        self, data: bytes | bytearray, shared: Sequence[Any] = (), buffers: Iterable[Any] = ()
    ) -> None:
        super().__init__(io.BytesIO(data), buffers=buffers)
        self._shared = shared
        self._existing: set[type] = set()  # the classes that this process had already

    def persistent_load(self, key: Any) -> Any:
        if isinstance(key, int):
            return self._shared[key]
        return namespaces.one_object(*key)

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return _load_storage
        if module.startswith("cloudpickle") and name in _STAND_INS:
            insides.check()
            return functools.partial(_STAND_INS[name], self, super().find_class(module, name))
        return super().find_class(module, name)

    def make_class(self, make: Callable[..., type], *arguments: Any) -> type:
        if (cls := insides.existing_class(arguments)) is not None:
            self._existing.add(cls)
            return cls
        if make.__name__ == insides.MAKE_ENUM:
            return make(*arguments)
        with _hooks_off(*insides.metaclass_and_bases(arguments)):
            return make(*arguments)

    def fill_class(self, fill: Callable[[Any, Any], Any], cls: type, state: Any) -> None:
        """Leaves an existing class alone, as its attributes may have changed since."""
        if cls not in self._existing:
            fill(cls, state)
        if Script.current is not None:
            Script.current.receive_class(cls)

    def fill_function(self, fill: Callable[[Any, Any], Any], function: Any, state: Any) -> None:
        """Adds a function's globals to its namespace. A shared one keeps those that it has."""
        namespace, brought = function.__globals__, insides.globals_in(state)
        if namespaces.is_shared(namespace):
            for name in brought.keys() & namespace.keys():
                brought[name] = namespace[name]
        if Script.current is not None and namespace.get("__name__") == "__main__":
            Script.current.receive_globals(namespace, brought)
        fill(function, state)
        if namespace is vars(sys.modules["__main__"]):  # cloudpickle has put a dict there
            namespace["__builtins__"] = sys.modules["builtins"]


_STAND_INS: dict[str, Callable[..., Any]] = {
    insides.MAKE_CLASS: Unpickler.make_class,
    insides.MAKE_ENUM: Unpickler.make_class,
    insides.FILL_CLASS: Unpickler.fill_class,
    insides.FILL_FUNCTION: Unpickler.fill_function,
}


@contextlib.contextmanager
def _hooks_off(metaclass: type, bases: tuple[Any, ...]) -> Iterator[None]:
    """Keeps the script's own hooks from running on a class that is still empty.

    They ran when the class was defined, and what they did is in the pickle.
    """
    hooks = [(base, "__init_subclass__") for parent in bases for base in parent.__mro__]
    hooks += [(base, name) for base in metaclass.__mro__ for name in ("__new__", "__init__")]
    by_value = set(insides.classes_by_value().values())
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
        if count is not None and int(index or 0) >= count():
            return storage  # torch has read it onto the CPU, where it now stays
        return None  # torch moves it to its device

    return torch.load(io.BytesIO(data), place, weights_only=False)
