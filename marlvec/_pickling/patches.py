"""Noticing that the script has replaced a method of an imported class.

Such a class is pickled by its name, and a spawned worker imports it afresh, without the patch. The
caller cannot tell whether `worker_init`, a factory or an import repeats the patch there. So the
worker says what its games' classes are like, and the caller compares them with its own.
"""

from __future__ import annotations

import inspect
import sys
import types
from collections.abc import Iterable

from .sources import is_installed

ClassName = tuple[str, str]  # a module's name, and a class's qualified name
Patches = dict[str, str]  # for the name of a method, the module that its code comes from


def describe(classes: Iterable[type]) -> dict[ClassName, Patches]:
    """The patches on these classes and their bases. The script's own classes bring theirs along."""
    bases = {base for cls in classes for base in cls.__mro__}
    names = {(getattr(base, "__module__", ""), base.__qualname__) for base in bases}
    return {name: _patches_on(name) for name in names if name[0] != "__main__"}


def missing_from(described: dict[ClassName, Patches]) -> list[str]:
    """The methods that are patched in this process, and not in the one that was described."""
    missing = []
    for name, their_patches in described.items():
        for method, origin in _patches_on(name).items():
            if their_patches.get(method) != origin:
                missing.append(f"{name[1]}.{method}")
    return sorted(missing)


def _patches_on(name: ClassName) -> Patches:
    """The methods of the class that were written in another of the user's modules."""
    module, qualified_name = name
    cls = sys.modules.get(module)
    for part in qualified_name.split("."):
        cls = inspect.getattr_static(cls, part, None)
    if not isinstance(cls, type):
        return {}
    patches = {}
    for method, member in list(vars(cls).items()):
        if type(member) in (classmethod, staticmethod):
            member = member.__func__
        elif type(member) is property:
            member = member.fget
        if type(member) is types.FunctionType:
            # Not the function's __module__, which functools.wraps copies from the original.
            origin = member.__globals__.get("__name__", module)
            file = member.__globals__.get("__file__") or ""
            if origin == "__main__" or (origin != module and not is_installed(file)):
                patches[method] = origin
    return patches
