"""Pickling a script's classes, where cloudpickle alone gets them wrong.

cloudpickle makes an empty class, loads all its attributes, and then sets them. But a method brings
the globals that it reads, and those may be instances of the class itself, as in
`MOVES = {Position(0, 1): "up"}`. They would be made by a class with no `__new__`, and filed
under a hash that is not the final one. So the attributes that making an instance needs go first.

It also drops `__slots__`, the order of the attributes, those that equal a base's, and whatever an
enum's constructor did to its members.
"""

from __future__ import annotations

import enum
import types
import typing
from collections.abc import Callable
from typing import Any

from . import remake
from .insides import Reduced

# The attributes that making an instance, or putting one into a dict, may need.
_FIRST = ("__dataclass_fields__", "__setstate__", "__hash__", "__eq__", "__init__")


class Call:
    """Pickles as a call, so that the loaded pickle has the call's result in its place."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> Reduced:
        return self.function, self.arguments


def mend(cls: type, reduced: Reduced) -> Reduced:
    """Corrects the tuple that cloudpickle has reduced `cls` to."""
    make, arguments, (attributes, _), _, _, fill = reduced
    members = []
    if issubclass(cls, enum.Enum):
        arguments = (*arguments[:3], _enum_body(cls), *arguments[4:])
        attributes = {key: item for key, item in attributes.items() if key not in cls.__members__}
        for member in cls.__members__.values():
            members.append(Call(remake.fill_member, member, _member_attributes(member)))
    else:
        arguments = (*arguments[:2], *_bases_and_body(cls, *arguments[2:4]), *arguments[4:])
        attributes = _attributes(cls, attributes)
    # A subclass of tuple or int needs its `__new__` to make an instance. In other classes `__new__`
    # must wait: a singleton's reads class attributes that have not been set yet.
    names = list(_FIRST)
    if remake.builtin_base(cls) is not object:
        names.insert(0, "__new__")
    first = [{name: attributes.pop(name)} for name in names if name in attributes]
    steps = [Call(fill, cls, (state, {})) for state in first]
    steps += [*members, Call(fill, cls, (attributes, {}))]
    return make, arguments, steps, None, None, remake.already_filled


def _member_attributes(member: enum.Enum) -> dict[str, Any]:
    """What the enum's constructor set. Names such as `_value_` belong to the enum module."""
    return {key: item for key, item in vars(member).items() if not key[0] == key[-1] == "_"}


def _bases_and_body(cls: type, bases: Any, body: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if typing.is_typeddict(cls) and dict in bases:  # before 3.12 it forgets its parent
        bases = (typing.TypedDict,)
    if "__slots__" in vars(cls) and typing.NamedTuple not in bases:  # which adds its own
        body = {**body, "__slots__": vars(cls)["__slots__"]}
    return bases, body


def _attributes(cls: type, kept: dict[str, Any]) -> dict[str, Any]:
    attributes: dict[str, Any] = {"__qualname__": cls.__qualname__}
    for name, item in vars(cls).items():
        if type(item) is types.MemberDescriptorType and item.__objclass__ is cls:
            continue  # a slot
        if name in kept:
            attributes[name] = kept[name]
        elif any(name in vars(base) and vars(base)[name] is item for base in cls.__bases__):
            attributes[name] = item
    return attributes


def _enum_body(cls: type[enum.Enum]) -> dict[str, Any]:
    """Makes the members from their values, since the arguments that made them are gone."""
    base = remake.builtin_base(cls)
    if not (cls.__members__ and (base is object or hasattr(base, "__getnewargs__"))):
        return {name: member._value_ for name, member in cls.__members__.items()}
    body: dict[str, Any] = {"__new__": remake.new_member, "__init__": remake.skip_init}
    for name, member in cls.__members__.items():  # with the aliases, which iterating leaves out
        contents = () if base is object else base.__getnewargs__(member)
        body[name] = [member._value_, *contents]
    return body
