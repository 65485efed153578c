"""Which attributes a game's own code writes, as read from its bytecode.

Only playing a copy would tell for sure, and a copy that is about to be trained on must not be
played. Calls are followed by name, so this errs towards finding too many writes.
"""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

_MUTATING_OPERATIONS = frozenset({"STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"})
_MUTATING_METHODS = frozenset(
    {"add", "append", "clear", "discard", "extend", "fill", "insert", "pop", "remove"}
    | {"reverse", "setdefault", "shuffle", "sort", "update"}
)
# Calls that give the same result in every copy.
_STEADY = frozenset(
    {"abs", "bool", "float", "get", "int", "len", "max", "min", "pop", "round", "str"}
)


@dataclass(frozen=True)
class Function:
    """A method of the class `owner`, or a plain function that one of them calls."""

    name: str
    owner: type | None
    code: CodeType
    scope: dict[str, Any]  # its globals

    def mentions(self) -> set[str]:
        """The names of the attributes and globals that it uses."""
        return {name for code in _nested(self.code) for name in code.co_names}


@dataclass
class Writes:
    """The names of the attributes that some code writes, by how it does."""

    assigned: set[tuple[type, str]] = field(default_factory=set)  # `object` for an unknown class
    mutated: set[str] = field(default_factory=set)  # changed in place, if they are containers
    computed: set[str] = field(default_factory=set)  # assigned what may vary from copy to copy

    def assigns(self, holder: Any, name: str) -> bool:
        return any((kind, name) in self.assigned for kind in type(holder).__mro__)


def methods(objects: Iterable[Any]) -> list[Function]:
    """Every method and property of these objects' classes."""
    found = []
    for kind in {kind for each in objects for kind in type(each).__mro__}:
        for name, member in vars(kind).items():
            bodies = [member]
            if isinstance(member, property):
                bodies = [member.fget, member.fset]
            elif isinstance(member, functools.cached_property):
                bodies = [member.func]
            elif isinstance(member, staticmethod | classmethod):
                bodies = [member.__func__]
            for body in map(inspect.unwrap, filter(inspect.isroutine, bodies)):
                if isinstance(body, FunctionType):
                    found.append(Function(name, kind, body.__code__, body.__globals__))
    return found


def reachable(functions: list[Function], entries: Iterable[str]) -> list[Function]:
    """The functions with these names, what they may call, and so on."""
    by_name: dict[str, list[Function]] = {}
    for function in functions:
        by_name.setdefault(function.name, []).append(function)
    by_name.pop("__init__", None)  # it would set up a new object, not change one
    found = [function for name in entries for function in by_name.pop(name, ())]
    seen = set()
    for function in found:
        for name in function.mentions():
            found += by_name.pop(name, ())
            helper = function.scope.get(name)
            if isinstance(helper, FunctionType) and helper not in seen:
                seen.add(helper)
                found.append(Function(name, None, helper.__code__, helper.__globals__))
    return found


def writes(functions: Iterable[Function], names: Collection[str]) -> Writes:
    """What the functions do to attributes with these names."""
    found = Writes()
    for function in functions:
        if function.owner and isinstance(
            vars(function.owner)[function.name], functools.cached_property
        ):
            found.assigned.add((function.owner, function.name))
        if not function.mentions().isdisjoint(names):
            for statement in _statements(function.code):
                _note(found, function, statement)
    return found


def _note(found: Writes, function: Function, statement: list[dis.Instruction]) -> None:
    *before, last = statement
    loaded = {step.argval for step in before if step.opcode in dis.hasname}
    if last.opname in _MUTATING_OPERATIONS or loaded & _MUTATING_METHODS:
        found.mutated |= loaded
    if last.opname not in ("STORE_ATTR", "DELETE_ATTR"):
        return
    holder = before[-1].argval if before else None
    if isinstance(holder, tuple):  # newer Pythons load two variables at once
        holder = holder[-1]
    owner = function.owner if holder == "self" else None
    found.assigned.add((owner or object, last.argval))
    calls = any(step.opname.startswith("CALL") for step in before)
    classes = any(inspect.isclass(function.scope.get(name)) for name in loaded)
    if classes or (calls and not loaded <= _STEADY):
        found.computed.add(last.argval)


def _statements(outer: CodeType) -> Iterator[list[dis.Instruction]]:
    """Cuts the bytecode roughly into statements: each ends where a value is stored or dropped."""
    for code in _nested(outer):
        run = []
        for step in dis.get_instructions(code):
            if step.opname != "EXTENDED_ARG":
                run.append(step)
            if step.opname.startswith(("STORE_", "DELETE_", "POP_TOP", "RETURN_", "RAISE_")):
                yield run
                run = []


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
