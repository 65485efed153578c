"""The one way that an environment reaches the place where a copy of it runs."""

from __future__ import annotations

from typing import Any

import gymnasium
import pettingzoo

from .._errors import ArgumentError, ArgumentTypeError, UnpicklableEnvError
from .culprit import find_culprit, is_picklable
from .dump import dumps
from .load import load_game

FORMAT = 2


def is_factory(source: Any) -> bool:
    return isinstance(source, type) or (callable(source) and not hasattr(source, "reset"))


def check_source(source: Any) -> None:
    if not (is_factory(source) or (hasattr(source, "reset") and hasattr(source, "step"))):
        raise ArgumentTypeError(
            "expected a PettingZoo, Gymnasium or vector environment, or a function that returns "
            f"one, but found a {type(source).__name__}: {source!r:.100}"
        )


def check_format(version: int, what: str) -> None:
    if version > FORMAT:
        raise ArgumentError(
            f"this {what} was stored in format {version}, and this marlvec reads formats up to "
            f"{FORMAT}. Upgrade marlvec."
        )


class EnvFn:
    """Returns a fresh environment at each call.

    The environment, or its factory, is cloudpickled once, here, so later changes to it are not
    seen. An ``EnvFn`` survives plain ``pickle``, even where it holds a lambda.
    """

    def __init__(self, env_or_factory: Any) -> None:
        if isinstance(env_or_factory, EnvFn):
            self._pickled: bytes = env_or_factory._pickled
            return
        check_source(env_or_factory)
        try:
            self._pickled = dumps(env_or_factory)
        except Exception as error:
            raise UnpicklableEnvError(_explain(env_or_factory, error)) from error

    def __call__(self) -> Any:
        try:
            source = load_game(self._pickled)
        except (TypeError, RecursionError, AttributeError) as error:
            raise UnpicklableEnvError(
                "cannot copy the environment: it was pickled, but loading it raised "
                f"{type(error).__name__}: {error}.\n{_USE_A_FACTORY.format('MyEnv')}"
            ) from error
        return source() if is_factory(source) else source

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, "pickled": self._pickled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], "EnvFn")
        self._pickled = state["pickled"]

    def __repr__(self) -> str:
        return f"EnvFn(<{len(self._pickled)} bytes>)"


class Uncopied:
    """Stands in for an :class:`EnvFn` where a copy in the caller's process needs no pickling."""

    def __init__(self, source: Any) -> None:
        self.source = source

    def __call__(self) -> Any:
        return self.source() if is_factory(self.source) else self.source


def registries() -> list[dict[str, Any]]:
    names = ("aec_registry", "parallel_registry")  # older PettingZoo has none
    return [gymnasium.registry, *(getattr(pettingzoo, name, {}) for name in names)]


_USE_A_FACTORY = (
    "Pass a factory, so that each copy is built where it runs:\n"
    "    marlvec.concat_vec_envs(lambda: {}(...), 8, num_cpus=4)"
)


def _explain(source: Any, error: Exception) -> str:
    if not is_factory(source) and not is_picklable(type(source)):
        source = type(source)  # no factory would help
    if isinstance(source, type):
        return (
            f"cannot copy the class {source.__name__}: "
            f"{find_culprit(source, source.__name__)} ({error}).\n"
            "A class from a script takes along the globals that its methods use. Create that "
            "object in the constructor, or let worker_init set the global."
        )
    if is_factory(source):
        return (
            f"cannot copy the factory: {find_culprit(source, 'factory')} ({error}).\n"
            "Create that object inside the factory, so that each copy has its own:\n"
            "    marlvec.concat_vec_envs(lambda: MyEnv(make_it()), 8, num_cpus=4)"
        )
    game = type(getattr(source, "unwrapped", source)).__name__
    return f"cannot copy the environment: {find_culprit(source, 'env')}.\n" + _USE_A_FACTORY.format(
        game
    )
