"""Splitting a game's pickle into what a process shares, and what each copy has to itself.

In plain Python, a global that a class uses is one object for all its instances, and for the code
that makes them. cloudpickle gives each pickle a snapshot of the globals instead. A factory would
then pass the game a `GOAL` that is not the `GOAL` that its methods compare with. Yet the snapshot
is right for the rest: `lambda: game` must give each copy a game of its own.

So there are two pickles. The *shared part* holds the classes that are pickled by value, the
functions that they reach, and the globals of those. A process loads it once, and the script's own
process never needs to. The *private part* holds the rest, and is loaded for each copy. It refers to
objects of the shared part by number: an instance to the classes and their methods only, so that its
copies are independent, and a factory to the globals too. `rebound.py` deals with a global that has
been given another value since.
"""

from __future__ import annotations

import functools
import pickle
import types
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import insides, namespaces
from .arrays import LargeArrays, hold, is_small
from .classes import Call
from .dump import ASSIGNING, IN_CLASS_BODY, USING, Pickler, global_names
from .insides import Reduced
from .load import loads
from .namespaces import Namespace
from .rebound import SCALARS, PinnedFactory, assigned_by_functions

# Values that need no help to keep their identity, or have none that matters.
_CODE = (type, types.ModuleType)
_PLAIN = (*_CODE, *SCALARS)

_Global = tuple[int, str, Any]  # its namespace's id, the token of its value, and the value


class SharedPart:
    """Classes or functions, with all that they reach. Stored pickles name this class.

    Attributes:
        objects: What a private part may refer to: the roots, the classes and their methods, and
            then the values of the globals.
        code_count: How many of those come before the values of the globals.
        namespaces: The functions' namespaces, by id.
        names: The names of the globals that they use, by the id of their namespace.
        assigned: Likewise, the names that they or any other function of that namespace assign.

    All but the first exist only in the process that made it.
    """

    def __init__(self, roots: Sequence[Any]) -> None:
        found = Pickler(is_small)
        found.dumps(roots)
        members = (member for cls in found.classes for member in vars(cls).values())
        methods = {id(x.__func__ if type(x) is classmethod else x) for x in members}
        code = [*roots, *found.classes, *(f for f in found.functions if id(f) in methods)]
        self.code_count, self.names = len(code), _names_by_namespace(found.functions)
        self.namespaces = {id(f.__globals__): f.__globals__ for f in found.functions}
        self.assigned = _names_by_namespace(found.functions, ASSIGNING)
        values: dict[int, _Global] = {}  # by the value's id
        for key, namespace in self.namespaces.items():
            self.assigned[key] |= assigned_by_functions(namespace)
            held = (namespace.get(name) for name in sorted(self.names[key]))
            used = [value for value in held if not issubclass(type(value), _PLAIN)]
            tokens = namespaces.name_values(namespace, used)
            values = {id(value): (key, tokens[id(value)], value) for value in used} | values
        vars(self)["objects"] = [*code, *(value for _, _, value in values.values())]
        self._pickled = _SharedPickler(self.namespaces, values).dumps(self.objects)

    @functools.cached_property
    def objects(self) -> list[Any]:
        objects: list[Any] = loads(self._pickled)
        return objects

    def __getstate__(self) -> dict[str, Any]:
        return {"_pickled": self._pickled}


SharedParts = dict[tuple[type, ...], SharedPart]  # by their classes


def split(
    source: Any, is_factory: bool, made: SharedParts
) -> tuple[bytes, SharedPart | None, LargeArrays | None]:
    """Pickles a game or a factory as its private part, its shared part and its large arrays.

    `made` lets sources that use the same classes, as those in a list do, have one shared part.
    """
    first = _PrivatePickler({})
    private = first.dumps(source)
    if not (classes := tuple(first.classes)):
        return private, None, hold(first.large)
    if classes not in made:
        made[classes] = SharedPart(classes)
    shared = made[classes]
    within_reach = shared.objects[: shared.code_count]
    links = {}
    if is_factory:
        # An environment inside a factory is copied as an instance is, with all that it holds.
        if not first.met_environment:
            within_reach = shared.objects
        links = _links(first.functions, shared)
        if pins := _pins(links, shared):
            source = Call(PinnedFactory, source, pins)
    final = _PrivatePickler(_numbers(within_reach), links)
    return final.dumps(source), shared, hold(final.large)


def _numbers(objects: Sequence[Any]) -> dict[int, int]:
    """The place of each object, by its id."""
    return {id(value): number for number, value in enumerate(objects)}


def _links(functions: list[types.FunctionType], shared: SharedPart) -> dict[int, Call]:
    """The call that makes a private namespace, for each in which a factory uses shared globals."""
    links = {}
    used, assigned, in_class_body = (
        _names_by_namespace(functions, kinds) for kinds in (USING, ASSIGNING, IN_CLASS_BODY)
    )
    for key, namespace in shared.namespaces.items():
        # A class body reads past `PrivateNamespace.__getitem__`, and would find the tripwire.
        both = (used[key] & shared.names[key]) - (assigned[key] & in_class_body[key])
        if names := {name for name in both if _is_shareable(namespace.get(name))}:
            arguments = _find(namespace), names, names & assigned[key]
            links[key] = Call(namespaces.PrivateNamespace, namespaces.header(namespace), *arguments)
    return links


def _pins(links: Mapping[int, Call], shared: SharedPart) -> list[tuple[Call, Namespace]]:
    """Each link, with the present values of those of its names that only the top level rebinds."""
    pins = []
    numbers = _numbers(shared.objects)
    for key, link in links.items():
        namespace = shared.namespaces[key]
        linked, assigned_by_factory = link.arguments[-2:]
        values = {}
        for name in sorted(linked - assigned_by_factory - shared.assigned[key]):
            if name in namespace:  # or else it is a built-in, or has yet to be defined
                value = namespace[name]
                values[name] = _SharedObject(numbers[id(value)]) if id(value) in numbers else value
        if values:
            pins.append((link, values))
    return pins


@dataclass
class _SharedObject:
    """Loads as this object of the shared part, even in a pickle that has its own copy of it."""

    number: int


def _is_shareable(value: Any) -> bool:
    """Copies never share an environment. Classes and modules need no link, and a link is slow."""
    if issubclass(type(value), _CODE) or _is_environment(value):
        return False
    if type(value) is dict:
        return not any(map(_is_environment, value.values()))
    if type(value) in (list, tuple):
        return not any(map(_is_environment, value))
    return True


def _is_environment(value: Any) -> bool:
    kind = type(value)
    if not (hasattr(kind, "reset") and hasattr(kind, "step")):
        return False
    return hasattr(kind, "action_space") or "action_space" in getattr(value, "__dict__", ())


def _names_by_namespace(
    functions: Iterable[types.FunctionType], kinds: tuple[str, ...] = USING
) -> dict[int, set[str]]:
    names: dict[int, set[str]] = defaultdict(set)
    for function in functions:
        names[id(function.__globals__)].update(global_names(function.__code__, kinds))
    return names


def _find(namespace: Namespace) -> Call:
    """Loads as the shared namespace that stands for this one."""
    token = namespaces.token_of(namespace)
    return Call(namespaces.shared_namespace, token, namespaces.header(namespace))


class _SharedPickler(Pickler):
    """Gives each function its shared namespace, and each global's value its one object."""

    def __init__(self, by_id: Mapping[int, Namespace], values: Mapping[int, _Global]) -> None:
        super().__init__()
        self._namespaces = {key: _find(namespace) for key, namespace in by_id.items()}
        self._values = values
        self._inside: int | None = None  # the id of the value whose key is being pickled

    def persistent_id(self, value: Any) -> Any:
        """Loads as `namespaces.one_object(*key)`. The key ends with the value, pickled as usual."""
        if id(value) not in self._values:
            return None
        if id(value) == self._inside:
            self._inside = None
            return None
        key, token, _ = self._values[id(value)]
        self._inside = id(value)
        # A new tuple each time: pickle would not look inside one that it has seen before.
        return self._namespaces[key], token, value

    def reduce_function(self, function: types.FunctionType, reduced: Reduced) -> Reduced:
        namespace = self._namespaces.get(id(function.__globals__))  # none, if just made
        if namespace is None:
            return reduced
        return insides.with_namespace(reduced, namespace)


class _PrivatePickler(Pickler):
    """Refers to shared objects by their `numbers`. Without those, it only finds the classes."""

    def __init__(self, numbers: Mapping[int, int], links: Mapping[int, Call] | None = None) -> None:
        large: list[memoryview] = []

        def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:  # a method would make a cycle
            if is_small(buffer):
                return True
            large.append(buffer.raw())
            return False

        super().__init__(stays_in_pickle)
        self.large = large
        self.met_environment = False
        self._numbers, self._links = numbers, links or {}

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is _SharedObject:
            return value.number
        return self._numbers.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        self.met_environment = self.met_environment or _is_environment(value)
        return super().reducer_override(value)

    def reduce_class(self, cls: type, reduced: Reduced) -> Reduced:
        """While it only finds the classes, its pickle is thrown away, so a stub will do."""
        if not self._numbers:
            return object, ()
        return super().reduce_class(cls, reduced)

    def reduce_function(self, function: types.FunctionType, reduced: Reduced) -> Reduced:
        if (link := self._links.get(id(function.__globals__))) is None:
            return reduced
        for name in link.arguments[-1]:  # loading these would count as assigning them
            insides.globals_in(reduced[2]).pop(name, None)
        return insides.with_namespace(reduced, link)
