"""Keeps the old paths of public classes and functions importable, for stored pickles.

A pickle names a class or a function by the module that defines it, which is a private one. Once
that module has moved, loading the pickle imports a module that is gone. This file answers that
import with an empty module, which hands every lookup on to the module that has the names now.

When you move a public class or function, leave its name in the old module, or, if that module is
gone, add it to `MOVED`. `tests/stored/paths.txt` lists the paths that must go on working.
"""

from __future__ import annotations

import functools
import importlib
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each module that is gone, and the one that has its names. That is a public module wherever
# possible, so that later moves leave the entry true.
MOVED = {
    "marlvec._concat": "marlvec",
    "marlvec._evaluation": "marlvec",
    "marlvec._evaluation.evaluate": "marlvec",
    "marlvec._interfaces.insides": __name__,
    "marlvec._sb3": "marlvec.sb3",
    "marlvec._sb3.evaluation": "marlvec.sb3",
    "marlvec._sb3.self_play": "marlvec.sb3",
    "marlvec._sb3.statistics": "marlvec.sb3",
    "marlvec._sb3.team_envs": "marlvec.sb3",
    "marlvec._sb3.threads": "marlvec.sb3",
    "marlvec._sb3.together": "marlvec.sb3",
    "marlvec._sb3_callbacks": "marlvec.sb3",
    "marlvec._supersuit_names": "marlvec",
}


class Beneath:
    """Opens a stored `env.venv` or `env.vec_envs[i]`, which took what it lacked from `_rest`."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._rest, name)


class MovedModules(MetaPathFinder, Loader):
    """An import hook. As the last in `sys.meta_path`, it sees only imports that would fail."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        home = importlib.import_module(MOVED[module.__name__])
        vars(module)["__getattr__"] = functools.partial(getattr, home)
