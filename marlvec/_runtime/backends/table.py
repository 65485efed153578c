"""The backends, by the name that ``backend=`` takes. A new one is a module and a line here."""

from __future__ import annotations

import importlib
from typing import NamedTuple

from ..._base.options import Options, check_choice
from ..._errors import ArgumentError
from .base import Backend


class BackendKind(NamedTuple):
    module: str  # imported on first use
    name: str
    on_this_machine: bool  # so its workers share memory and cores with the caller
    special_options: tuple[str, ...]  # those that no other backend takes

    def load(self) -> type[Backend]:
        kind: type[Backend] = getattr(importlib.import_module(self.module, __package__), self.name)
        return kind


BACKENDS = {
    "local": BackendKind(".workers.backend", "WorkerBackend", True, ("start_method",)),
    "ray": BackendKind(".ray", "RayBackend", False, ("ray_options",)),
}


def choose_backend(options: Options) -> BackendKind:
    check_choice("backend", options.backend, BACKENDS)
    for name, kind in BACKENDS.items():
        if name == options.backend:
            continue
        for option in kind.special_options:
            if getattr(options, option) != getattr(Options, option):
                raise ArgumentError(
                    f'{option} has no effect without backend="{name}". Pass that, or leave '
                    f"{option} out."
                )
    return BACKENDS[options.backend]
