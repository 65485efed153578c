"""Finding the object that keeps a value from being pickled."""

from __future__ import annotations

import functools
import inspect
import io
import sys
import types
from collections.abc import Iterator
from typing import Any

from .._errors import UnsendableError
from .dump import Cached, dumps, global_names


def dumps_to_send(value: Any, name: str) -> bytes:
    """Like `dumps`, with an error that says which part of `name` is at fault."""
    try:
        return dumps(value)
    except Exception as error:
        raise UnsendableError(
            f"cannot send {name} between processes: {find_culprit(value, name)}.\n"
            "Leave that object out, or replace it with plain data."
        ) from error


def is_picklable(value: Any) -> bool:
    return type(value) in (int, float, str, bytes) or _failure(value) is None


def _failure(value: Any) -> Exception | None:
    try:
        dumps(value)
    except Exception as error:
        return error
    return None


def find_culprit(value: Any, name: str) -> str:
    """Says which part of an unpicklable value is at fault: `env.sim['guard'] is a ...`."""
    seen = {id(value): value}  # holds the objects, so that no id is reused
    trail = [(name, value, parts(value, name))]
    fallback = None
    while trail:
        path, node, inner = trail[-1]
        if len(trail) == 8 and "recursion" in str(_failure(node)):
            return f"{path} is nested too deeply to pickle"
        for part_path, part in inner:
            if id(part) not in seen:
                seen[id(part)] = part
                if not is_picklable(part):
                    trail.append((part_path, part, parts(part, part_path)))
                    break
        else:
            # A node with a failing part may only be pointing back at its owner.
            if all(is_picklable(part) for _, part in parts(node, path)):
                return _describe(path, node)
            fallback = fallback or _describe(path, node)
            trail.pop()
    return fallback or _describe(name, value)


def _describe(path: str, value: Any) -> str:
    kind = type(value)
    module = getattr(kind, "__module__", "builtins")  # SWIG's types have none
    name = kind.__qualname__
    if module != "builtins":
        name = f"{module}.{name}"
    text = f"{path} is a {name}"
    if isinstance(value, io.IOBase):
        text += f" (the open file {getattr(value, 'name', '?')!r})"
    return text


def parts(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """The objects that pickling `value` would reach next, each with the way to write it."""
    if isinstance(value, dict):
        for key, item in list(value.items()):
            yield f"{path}[{key!r}]", item
            yield f"a key of {path}", key
    elif isinstance(value, list | tuple | set | frozenset):
        for index, item in enumerate(value):
            yield f"{path}[{index}]", item
    elif isinstance(value, functools.partial):
        yield path, value.func
        yield from _arguments(value)
    elif isinstance(value, types.FunctionType):
        yield from _captured(value)
    elif isinstance(value, types.MethodType):
        yield f"{path}.__self__", value.__self__
        yield path, value.__func__
    elif isinstance(value, classmethod | staticmethod | Cached):
        yield path, value.__wrapped__
    elif isinstance(value, property):
        yield from ((path, accessor) for accessor in (value.fget, value.fset, value.fdel))
    elif isinstance(value, functools.cached_property):
        yield path, value.func
    elif isinstance(value, type):
        for key, item in vars(value).items():
            if key not in ("__dict__", "__weakref__", "_abc_impl"):
                yield f"{value.__name__}.{key}", item
        for base in value.__bases__:
            yield base.__name__, base
    else:
        yield from _state(value, path)


def _arguments(call: functools.partial[Any]) -> Iterator[tuple[str, Any]]:
    try:
        names = list(inspect.signature(call.func).parameters)
    except (TypeError, ValueError):
        names = []
    for index, item in enumerate(call.args):
        name = names[index] if index < len(names) else index
        yield f"the captured argument {name}", item
    for key, item in call.keywords.items():
        yield f"the captured argument {key}", item


def _captured(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            item = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
        yield f"the captured variable {name}", item
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        if parameter.default is not parameter.empty:
            yield f"the captured default {name}", parameter.default
    for name in global_names(function.__code__):
        if name in function.__globals__:
            yield f"the captured global {name}", function.__globals__[name]


def _state(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    try:
        # Through __reduce_ex__, so that what __getstate__ leaves out is not blamed.
        reduced = value.__reduce_ex__(2)
    except Exception:
        return
    if isinstance(reduced, str):  # pickled by name
        return
    padded: list[Any] = [*reduced, None, None]  # the state and the items are optional
    arguments, state, items = padded[1:4]
    if not isinstance(state, tuple):  # a class with slots has a pair of dicts
        state = (state,)
    for fields in state:
        if isinstance(fields, dict):
            for key, item in fields.items():
                yield f"{path}.{key}", item
        else:
            yield f"the state of {path}", fields
    for index, item in enumerate(items or ()):
        yield f"{path}[{index}]", item
    for argument in arguments:
        yield f"a part of {path}", argument
    module = sys.modules.get(getattr(type(value), "__module__", "builtins"))
    if getattr(module, "__name__", "__main__") == "__main__":
        yield type(value).__name__, type(value)
