"""What marlvec relies on that cloudpickle does not promise, and a check that it still holds.

cloudpickle has no hooks for choosing a function's globals, or for leaving alone a class that the
process already has. So marlvec edits the tuples that cloudpickle reduces code to, and steps in
front of the private functions that its pickles call. Only this file knows how those look, except
that `classes.py` takes apart the tuple of a class.
"""

from __future__ import annotations

import functools
import inspect
import io
import types
from collections.abc import Mapping
from typing import Any

import cloudpickle

from .._errors import MissingPackageError

Reduced = tuple[Any, ...]  # what `__reduce__` returns

MAKE_CLASS, MAKE_ENUM = "_make_skeleton_class", "_make_skeleton_enum"
FILL_CLASS, FILL_FUNCTION = "_class_setstate", "_function_setstate"
_ARGUMENT_COUNTS = {MAKE_CLASS: 6, MAKE_ENUM: 7, FILL_CLASS: 2, FILL_FUNCTION: 2}
_CLASSES_BY_ID = "_DYNAMIC_CLASS_TRACKER_BY_ID"


@functools.cache
def check() -> None:
    """Runs before the first function or class is pickled by value, or loaded."""
    try:
        for name, count in _ARGUMENT_COUNTS.items():
            inspect.signature(getattr(cloudpickle.cloudpickle, name)).bind(*range(count))
        reduced = cloudpickle.Pickler(io.BytesIO()).reducer_override(lambda: types)
        globals_in(reduced[2]).pop("types")
        getattr(cloudpickle.cloudpickle, _CLASSES_BY_ID)
    except (AttributeError, LookupError, TypeError) as error:
        raise MissingPackageError(
            f"cloudpickle {cloudpickle.__version__} has changed in a way that this marlvec does "
            f'not know ({error!r}). Upgrade marlvec, or run: pip install "cloudpickle<=3.1.3"'
        ) from error


def classes_by_value() -> Mapping[str, type]:
    """The classes that this process has pickled by value or loaded, by cloudpickle's ids."""
    classes: Mapping[str, type] = getattr(cloudpickle.cloudpickle, _CLASSES_BY_ID)
    return classes


def existing_class(arguments: tuple[Any, ...]) -> type | None:
    """The class that `MAKE_CLASS` or `MAKE_ENUM` is asked for, if this process has it already."""
    return classes_by_value().get(arguments[-2])


def metaclass_and_bases(arguments: tuple[Any, ...]) -> tuple[type, tuple[Any, ...]]:
    """Reads the arguments of `MAKE_CLASS`."""
    return arguments[0], types.resolve_bases(arguments[2])


def globals_in(state: Any) -> dict[str, Any]:
    """The globals in a function's pickled state, which loading writes into its namespace."""
    found: dict[str, Any] = state[1]["__globals__"]
    return found


def with_namespace(function: Reduced, namespace: Any) -> Reduced:
    """Makes a reduced function load with this object as its `__globals__`."""
    make, (code, _, *rest), *state = function
    return make, (code, namespace, *rest), *state


def reduce_code(code: types.CodeType) -> Reduced:
    """Puts back the file name that newer cloudpickle erases, and tracebacks need."""
    make, arguments = cloudpickle.Pickler.dispatch_table[types.CodeType](code)
    return make, tuple(
        code.co_filename if isinstance(part, str) and part == "<dynamic-code>" else part
        for part in arguments
    )
