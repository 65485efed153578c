"""The dicts that serve as globals for a script's functions, once they have been loaded.

There are two kinds. The code of the game's classes runs in a *shared namespace*: one dict in each
process, which stands for the script's own globals, and in the script's process is that very dict.
A factory runs in a private namespace, made anew for each copy, in which the names that the classes
use lead to the shared one. `sharing.py` decides which function gets which.

Stored pickles name `shared_namespace` and `PrivateNamespace`, so neither can move or change its
arguments.
"""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

Namespace = dict[str, Any]

# A token names a shared namespace in every process. A forked worker inherits these tables, and so
# finds the script's own dict. They keep each dict alive, so no id is used twice.
_BY_TOKEN: dict[str, Namespace] = {}
_TOKENS: dict[int, str] = {}  # by the namespace's id
# By the namespace's id too: the classes that it had when its token was last asked for, by name,
# and the values of its globals, by their tokens.
_CLASSES: dict[int, dict[str, type]] = {}
_VALUES: dict[int, dict[str, Any]] = defaultdict(dict)


def header(namespace: Namespace) -> Namespace:
    """The entries that say which module this is, as relative imports and pickling need."""
    names = ("__name__", "__package__", "__path__", "__file__")
    return {name: namespace[name] for name in names if name in namespace}


def token_of(namespace: Namespace) -> str:
    """Makes a namespace of this process a shared one, if it is not yet.

    It gets a new token once one of its classes has been defined again, as happens in a notebook.
    Otherwise a process that loads stored games of both versions would give both the same globals.
    """
    classes = {name: x for name, x in list(namespace.items()) if issubclass(type(x), type)}
    before = _CLASSES.get(id(namespace), {})
    if any(classes.get(name) is not cls for name, cls in before.items() if cls.__name__ == name):
        del _TOKENS[id(namespace)]
    _CLASSES[id(namespace)] = classes
    token = _TOKENS.setdefault(id(namespace), uuid.uuid4().hex)
    _BY_TOKEN[token] = namespace
    return token


def shared_namespace(token: str, header: Namespace) -> Namespace:
    """This process's dict for the token. A new one starts with just the header."""
    namespace = _BY_TOKEN.setdefault(token, header)
    _TOKENS[id(namespace)] = token
    return namespace


def is_shared(namespace: Namespace) -> bool:
    return id(namespace) in _TOKENS


def name_values(namespace: Namespace, values: Iterable[Any]) -> dict[int, str]:
    """Gives these values of globals a token each, which names them in every process.

    Returns the tokens by the values' ids. A value keeps its token while some global holds it.
    """
    held = set(map(id, list(namespace.values())))
    named = {token: x for token, x in _VALUES[id(namespace)].items() if id(x) in held}
    tokens = {id(value): token for token, value in named.items()}
    for value in values:
        named[tokens.setdefault(id(value), uuid.uuid4().hex)] = value
    _VALUES[id(namespace)] = named
    return tokens


def one_object(namespace: Namespace, token: str, copy: Any) -> Any:
    """This process's one object for the value of a global, however many pickles bring a `copy`."""
    return _VALUES[id(namespace)].setdefault(token, copy)


class PrivateNamespace(dict[str, Any]):
    """One copy's globals for a factory and its callbacks. Some of the names are the process's.

    Args:
        header: See `header`.
        shared: The process's namespace.
        names: The names that are read from `shared`.
        assigned: Those of them that the functions assign to.

    Attributes:
        pinned: Objects that hide those in `shared` while the factory runs. See `rebound.py`.
    """

    def __init__(
        self,
        header: Namespace,
        shared: Namespace,
        names: Collection[str],
        assigned: Collection[str],
    ) -> None:
        super().__init__(header, **{name: _Tripwire(self, name) for name in assigned})
        self.shared, self._names = shared, names
        self.pinned: Namespace = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            return super().__getitem__(name)
        if name in self.pinned:
            return self.pinned[name]
        return self.shared[name]


class _Tripwire:
    """Passes on an assignment to a shared global, from a private namespace to the shared one.

    Python reads a global through the namespace's `__getitem__`, but assigns to one without calling
    `__setitem__`. The only trace of the assignment is that the old value is released, right after
    the new one has been stored. So this object is the old value, and nothing else refers to it.
    """

    def __init__(self, private: PrivateNamespace, name: str) -> None:
        self._private, self._name = private, name

    def __del__(self) -> None:
        private, name = self._private, self._name
        if (value := private.get(name, self)) is not self:  # or else the whole copy is garbage
            private.shared[name] = value
            private[name] = _Tripwire(private, name)
