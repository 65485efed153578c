"""cloudpickle, taught the things in a script that it refuses or silently changes."""

from __future__ import annotations

import dataclasses
import dis
import functools
import inspect
import io
import os
import pickle
import random
import struct
import sys
import threading
import types
import typing
import weakref
from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import numpy as np

from . import classes, remake
from .classes import Reduced

Cached: Any = type(functools.cache(len))
_LOCKS: dict[type, Callable[[], Any]] = {
    type(make()): make for make in (threading.Lock, threading.RLock)
}

# Each process has its own of these, and a copy would be cut off from it. `random.randint` is a
# method of the first, so its copy would draw the same numbers in every worker, whatever the seed.
_PROCESS_WIDE = {
    id(getattr(module, name)): (getattr, (module, name))
    for module, name in [
        (random, "_inst"),
        (np.random.mtrand, "_rand"),
        (os, "environ"),
        (dataclasses, "MISSING"),
    ]
}


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


def _reduce_process_wide(value: Any) -> Reduced | None:
    torch = sys.modules.get("torch")
    if torch and value is getattr(torch, "default_generator", torch.__name__):
        return getattr, (torch, "default_generator")
    if value is sys.stdout or value is sys.stderr:  # a notebook's are not files
        return getattr, (sys, "stdout" if value is sys.stdout else "stderr")
    return _PROCESS_WIDE.get(id(value))


def _reduce_code(code: types.CodeType) -> Reduced:
    """Puts back the file name that newer cloudpickle erases, and tracebacks need."""
    make, arguments = cloudpickle.Pickler.dispatch_table[types.CodeType](code)
    return make, tuple(
        code.co_filename if isinstance(part, str) and part == "<dynamic-code>" else part
        for part in arguments
    )


def _is_importable(value: Any) -> bool:
    """Whether another process finds a function-like object under its name."""
    module = getattr(value, "__module__", None) or "__main__"
    by_value = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    if any(f"{module}.".startswith(f"{name}.") for name in by_value):
        return False
    found = sys.modules.get(module)
    for name in getattr(value, "__qualname__", getattr(value, "__name__", "")).split("."):
        found = getattr(found, name, None)
    return found is value


def _by_name_or(reduce: Callable[[Any], Reduced]) -> Callable[[Any], Reduced | str]:
    """For the kinds that pickle by name, which fails where the name is the script's."""
    return lambda value: value.__reduce__() if _is_importable(value) else reduce(value)


def _reduce_cached(function: Any) -> Reduced:
    state = {key: item for key, item in vars(function).items() if key != "cache_parameters"}
    settings = function.cache_parameters()
    return remake.cached, (function.__wrapped__, settings["maxsize"], settings["typed"]), state


def _reduce_cached_property(attribute: functools.cached_property[Any]) -> Reduced:
    state = {key: item for key, item in vars(attribute).items() if key != "lock"}  # before 3.12
    return type(attribute), (attribute.func,), state


def _reduce_weak_mapping(mapping: Any) -> Reduced:
    return type(mapping), (), None, None, iter(list(mapping.items()))


def _reduce_vectorize(function: np.vectorize) -> Reduced:
    """Leaves out the ufuncs that it has cached, which cannot be pickled."""
    return object.__new__, (np.vectorize,), {**vars(function), "_ufunc": {}}


_REDUCERS: dict[Any, Callable[[Any], Reduced | str]] = {
    types.CodeType: _reduce_code,
    Cached: _by_name_or(_reduce_cached),
    functools.cached_property: _reduce_cached_property,
    weakref.WeakKeyDictionary: _reduce_weak_mapping,  # singledispatch holds one
    weakref.WeakValueDictionary: _reduce_weak_mapping,
    np.vectorize: _reduce_vectorize,
    random.SystemRandom: lambda _: (random.SystemRandom, ()),
    struct.Struct: lambda layout: (struct.Struct, (layout.format,)),
    typing.NewType: _by_name_or(lambda new: (typing.NewType, (new.__name__, new.__supertype__))),
    typing.ParamSpec: _by_name_or(lambda spec: (typing.ParamSpec, (spec.__name__,))),
}
if sys.version_info >= (3, 11):
    _REDUCERS[typing.TypeVarTuple] = _by_name_or(lambda them: (type(them), (them.__name__,)))
if sys.version_info >= (3, 12):
    # An alias may refer to itself, and cannot be made empty and filled. Only annotations use it.
    _REDUCERS[typing.TypeAliasType] = _by_name_or(lambda it: (type(it), (it.__name__, Any)))


def _read_by_class_bodies(code: types.CodeType) -> Iterator[str]:
    """The globals that cloudpickle misses, where a function defines a class."""
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _read_by_class_bodies(inner)
            if not inner.co_flags & inspect.CO_OPTIMIZED:
                steps = dis.get_instructions(inner)
                yield from (step.argval for step in steps if step.opname == "LOAD_NAME")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    dispatch_table = ChainMap(_REDUCERS, *cloudpickle.Pickler.dispatch_table.maps)

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._classes: list[type] = []  # those pickled by value so far

    def reducer_override(self, value: Any) -> Any:
        if reduced := _reduce_process_wide(value):
            return reduced
        if type(value) in _LOCKS and self._is_defined_with_the_code(value):
            return _LOCKS[type(value)], ()
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) < 6:  # by name
            return reduced
        if isinstance(value, type):
            self._classes.append(value)
            return classes.mend(value, reduced)
        _, slots = reduced[2]
        for name in _read_by_class_bodies(value.__code__):
            if name in value.__globals__:
                slots["__globals__"][name] = value.__globals__[name]
        return reduced

    def _is_defined_with_the_code(self, value: Any) -> bool:
        """Whether it is a global or a class attribute, which importing a module would make anew."""
        owners = (sys.modules["__main__"], *self._classes)
        return any(value is item for owner in owners for item in list(vars(owner).values()))
