"""Globals that the script rebinds after a factory was pickled, such as the variable of a loop.

    for level in (1, 2, 3):
        env_fns.append(EnvFn(lambda: Game(level)))

If a method of `Game` names `level` too, that is a shared global (see `sharing.py`), and has one
value in each process. Yet each of these factories means a level of its own. So while a factory
builds a copy, it reads the object that the name had when the factory was pickled. Afterwards the
name leads to the live global again, which is what a callback that follows a curriculum needs.

That holds only for names that nothing but the script's top level rebinds. A function that assigns
a global is keeping state in it, and a factory must see that state.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._errors import warn
from .dump import ASSIGNING, Cached, global_names
from .namespaces import Namespace, PrivateNamespace
from .script import Script

# These have no identity that pickling keeps, so they are compared by value.
SCALARS = (types.NoneType, int, float, complex, str, bytes)


class PinnedFactory:
    """A loaded factory, with the globals as it is to read them. Stored pickles name this class.

    Args:
        factory: The factory.
        pins: Each of its private namespaces, with the objects that shared names had at pickling.
    """

    def __init__(
        self, factory: Callable[[], Any], pins: Sequence[tuple[PrivateNamespace, Namespace]]
    ) -> None:
        self._factory, self._pins = factory, pins

    def __call__(self) -> Any:
        for namespace, at_pickling in self._pins:
            for name, value in at_pickling.items():
                if _is_rebound(namespace.shared, name, value):
                    _warn_of(name)
                    namespace.pinned[name] = value
        try:
            return self._factory()
        finally:
            for namespace, _ in self._pins:
                namespace.pinned.clear()


def _is_rebound(shared: Namespace, name: str, before: Any) -> bool:
    if Script.current is not None and Script.current.was_set_by_init(shared, name):
        return False  # that was not the top level, and the game must see it
    if name not in shared:
        return True
    now = shared[name]
    if type(now) is type(before) and issubclass(type(now), SCALARS):
        are_both_nan = now != now and before != before
        return bool(now != before and not are_both_nan)
    return now is not before


def _warn_of(name: str) -> None:
    warn(
        f"the factory and the game's methods both use the script's global {name!r}, which has been "
        "given another value. The factory reads the value that it was pickled with. The methods "
        "read their process's value, which can depend on the number of workers. Give the game its "
        f"value as an argument, as in functools.partial(MyGame, {name}), and let the methods read "
        "it from self."
    )


def assigned_by_functions(namespace: Namespace) -> set[str]:
    """The globals that a function or a method which is defined in this namespace assigns."""
    names: set[str] = set()
    for function in _functions_among(list(namespace.values()), namespace.get("__name__")):
        if function.__globals__ is namespace:
            names.update(global_names(function.__code__, ASSIGNING))
    return names


def _functions_among(values: list[Any], module: str | None) -> Iterator[types.FunctionType]:
    """Looks inside decorators and the module's classes. It goes by types, so it wakes no proxy."""
    seen = set()
    while values:
        value = values.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        kind = type(value)
        if kind is types.FunctionType:
            yield value
            values.append(vars(value).get("__wrapped__"))
        elif kind in (classmethod, staticmethod, Cached):
            values.append(value.__wrapped__)
        elif kind is property:
            values += [value.fget, value.fset, value.fdel]
        elif issubclass(kind, type) and vars(value).get("__module__") == module:
            values += vars(value).values()
