"""Pickling a script's classes, where cloudpickle alone gets them wrong.

cloudpickle makes an empty class, loads all its attributes, and then sets them. But a method brings
the globals that it reads, and those may be instances of the class itself, as in
``MOVES = {Position(0, 1): "up"}``. They would be made by a class with no ``__new__``, and filed
under a hash that is not the final one. So the attributes that making an instance needs go first.

The empty class also lacks its ``__slots__``, and an enum's members lack their attributes.
"""

from __future__ import annotations

import enum
import types
import typing
from collections.abc import Callable
from typing import Any

from . import remake

Reduced = tuple[Any, ...]

_FIRST = (
    "__new__",
    "__dataclass_fields__",
    "__setstate__",
    "__hash__",
    "__eq__",
    "__init__",
)


class _Call:
    """Loading this makes the call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> Reduced:
        return self._reduced


def mend(cls: type, reduced: Reduced) -> Reduced:
    """Takes cloudpickle's recipe for ``cls``, and returns a better one."""
    make, arguments, (attributes, _), _, _, fill = reduced
    members: list[tuple[Any, dict[str, Any]]] = []
    if issubclass(cls, enum.Enum):
        members = [(member, _own_attributes(member)) for member in _named_members(cls)]
        arguments = (*arguments[:3], _values(cls), *arguments[4:])
        attributes = {key: item for key, item in attributes.items() if key not in cls.__members__}
    elif "__slots__" in vars(cls) and typing.NamedTuple not in arguments[2]:  # it adds its own
        namespace = {**arguments[3], "__slots__": vars(cls)["__slots__"]}
        arguments = (*arguments[:3], namespace, *arguments[4:])
        attributes = {key: item for key, item in attributes.items() if not _is_slot(cls, item)}
    first = [(cls, {name: attributes.pop(name)}) for name in _FIRST if name in attributes]
    steps = [_Call(fill, to, (state, {})) for to, state in (*first, *members, (cls, attributes))]
    return make, arguments, steps, None, None, remake.already_filled


def _is_slot(cls: type, attribute: Any) -> bool:
    return type(attribute) is types.MemberDescriptorType and attribute.__objclass__ is cls


def _values(cls: type[enum.Enum]) -> dict[str, Any]:
    """Iterating over an enum would leave out its aliases, and a flag's zero and unions."""
    return {name: member._value_ for name, member in cls.__members__.items()}


def _named_members(cls: type[enum.Enum]) -> list[enum.Enum]:
    return [member for name, member in cls.__members__.items() if member._name_ == name]


def _own_attributes(member: enum.Enum) -> dict[str, Any]:
    return {key: item for key, item in vars(member).items() if not key.endswith("_")}
