"""The interfaces, by the name that ``base_class=`` takes. A new one is a module and a line here."""

from __future__ import annotations

import importlib
from typing import NamedTuple, Protocol

from .._base.needs import Needs
from .._base.options import check_choice
from .._errors import ArgumentError, MissingPackageError
from .._runtime.engine.engine import Engine


class Interface(Protocol):
    """A class of vector envs."""

    @property
    def _needs(self) -> Needs: ...

    def _around(self, engine: Engine) -> object: ...


class _Entry(NamedTuple):
    module: str  # imported on first use
    name: str
    package: str = "marlvec"  # what to install if that import fails


INTERFACES = {
    "gymnasium": _Entry(".supersuit.concat", "SuperSuitShape"),
    "gym": _Entry(".supersuit.concat", "SuperSuitShape"),
    "stable_baselines3": _Entry(".sb3", "SB3VecEnv", "stable-baselines3"),
    "gymnasium_v1": _Entry(".gymnasium_v1", "GymnasiumVecEnv"),
    "pettingzoo": _Entry(".pettingzoo", "PettingZooVecEnv"),
    "agilerl": _Entry(".agilerl", "AgileRLVecEnv", "agilerl"),
    "torchrl": _Entry(".torchrl.env", "TorchRLEnv", "torchrl"),
}


def choose_interface(base_class: str) -> Interface:
    if base_class == "stable_baselines":
        raise ArgumentError(
            'base_class="stable_baselines" needs TensorFlow 1, which no supported Python runs. '
            'Use base_class="stable_baselines3".'
        )
    check_choice("base_class", base_class, INTERFACES)
    entry = INTERFACES[base_class]
    try:
        module = importlib.import_module(entry.module, __package__)
    except ModuleNotFoundError as error:
        raise MissingPackageError(
            f'base_class="{base_class}" needs the package {error.name}. Run: '
            f"pip install {entry.package}"
        ) from error
    kind: Interface = getattr(module, entry.name)
    return kind
