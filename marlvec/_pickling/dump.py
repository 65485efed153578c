"""Pickling with cloudpickle, extended to the things in a script that it refuses or changes."""

from __future__ import annotations

import dataclasses
import dis
import enum
import functools
import io
import operator
import os
import pickle
import random
import struct
import sys
import threading
import types
import typing
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

from . import classes, insides, remake
from .insides import Reduced

Cached: Any = type(functools.cache(len))
_LOCKS: dict[type, Callable[[], Any]] = {
    type(make()): make for make in (threading.Lock, threading.RLock)
}

# Each of these objects belongs to its process, and a copy would be cut off from that. For example,
# `random.randint` is a method of `random._inst`: a copy of it would draw the same numbers in every
# worker, whatever the seed.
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
    return Pickler().dumps(value)


def _reduce_process_wide(value: Any) -> Reduced | None:
    torch = sys.modules.get("torch")
    if torch and hasattr(torch, "default_generator") and value is torch.default_generator:
        return getattr, (torch, "default_generator")
    if value is sys.stdout:  # in a notebook it is no file, and so cloudpickle does not know it
        return getattr, (sys, "stdout")
    if value is sys.stderr:
        return getattr, (sys, "stderr")
    return _PROCESS_WIDE.get(id(value))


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
    """For types that pickle as a name. A worker cannot look up the script's names: use `reduce`."""

    def reducer(value: Any) -> Any:
        if _is_importable(value):
            return value.__reduce__()
        return reduce(value)

    return reducer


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
    types.CodeType: insides.reduce_code,
    Cached: _by_name_or(_reduce_cached),
    functools.cached_property: _reduce_cached_property,
    functools.partialmethod: lambda method: (type(method), (method.func,), vars(method)),  # 3.14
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


# The instructions that name a global. cloudpickle misses the one that class bodies read with.
ASSIGNING = ("STORE_GLOBAL", "DELETE_GLOBAL")
IN_CLASS_BODY = ("LOAD_NAME",)
USING = ("LOAD_GLOBAL", *ASSIGNING, *IN_CLASS_BODY)


@functools.lru_cache(1024)
def global_names(code: types.CodeType, kinds: tuple[str, ...] = USING) -> tuple[str, ...]:
    """The globals that the code names in these kinds of instruction, also in what it defines."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname in kinds]
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            names += global_names(inner, kinds)
    return tuple(dict.fromkeys(names))


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles one value. Subclasses change how classes and functions are pickled by value.

    Attributes:
        classes: The classes that it has pickled by value.
        functions: The functions likewise.
    """

    def __init__(
        self, buffer_callback: Callable[[pickle.PickleBuffer], bool] | None = None
    ) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, pickle.HIGHEST_PROTOCOL, buffer_callback)
        self.classes: list[type] = []
        self.functions: list[types.FunctionType] = []

    def dumps(self, value: Any) -> bytes:
        self.dump(value)
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind in _REDUCERS:
            return _REDUCERS[kind](value)
        if reduced := _reduce_process_wide(value):
            return reduced
        if kind in _LOCKS and self._is_defined_with_the_code(value):
            return _LOCKS[kind], ()
        if isinstance(kind, enum.EnumMeta) and value._name_ in kind.__members__:
            return operator.getitem, (kind, value._name_)  # a copy of its value may be unequal
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) < 6:  # no class or function, or one by name
            return reduced
        insides.check()
        if isinstance(value, type):
            self.classes.append(value)
            return self.reduce_class(value, reduced)
        self.functions.append(value)
        names, namespace = global_names(value.__code__), value.__globals__
        insides.globals_in(reduced[2]).update({n: namespace[n] for n in names if n in namespace})
        return self.reduce_function(value, reduced)

    def reduce_class(self, cls: type, reduced: Reduced) -> Reduced:
        return classes.mend(cls, reduced)

    def reduce_function(self, function: types.FunctionType, reduced: Reduced) -> Reduced:
        return reduced

    def _is_defined_with_the_code(self, value: Any) -> bool:
        """Whether it is a global or a class attribute, which importing a module would make anew."""
        owners = (sys.modules["__main__"], *self.classes)
        return any(value is item for owner in owners for item in list(vars(owner).values()))
