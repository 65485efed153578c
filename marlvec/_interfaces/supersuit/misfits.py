"""Naming the right ``base_class`` when SuperSuit's shape is given to a library that it misfits.

Those libraries refuse it in words that point elsewhere, or fail later on. None of them offers a
hook, so each function here recognises the moment at which one of them looks at the env.
"""

from __future__ import annotations

import abc
import traceback
from typing import Any

import gymnasium.vector

from ..._errors import ArgumentError

_FOR_SB3 = (
    'for Stable-Baselines3, make it with concat_vec_envs(..., base_class="stable_baselines3")'
)


class NamesItsCure(abc.ABCMeta):
    """An SB3 model's error about a foreign env prints the env's class, and nothing else of it."""

    def __format__(cls, spec: str) -> str:
        return format(f"{cls!r} ({_FOR_SB3})", spec)


def _readers() -> list[tuple[Any, Any]]:
    """The code and the ``self`` of the nearest constructors that are running."""
    frames = [frame for (frame, _), _ in zip(traceback.walk_stack(None), range(6))]
    return [(f.f_code, f.f_locals.get("self")) for f in frames if f.f_code.co_name == "__init__"]


def refuse_sb3_wrappers() -> None:
    """SB3's ``VecEnvWrapper`` asks for ``render_mode`` as it is built."""
    for _, reader in _readers()[:1]:
        if type(reader).__module__.startswith("stable_baselines3.") and hasattr(reader, "venv"):
            raise ArgumentError(f"{type(reader).__name__} cannot wrap this vector env: {_FOR_SB3}.")


def refuse_gymnasium_wrappers() -> None:
    """Gymnasium's observation wrappers read ``metadata``, and may then refuse its mode."""
    for code, reader in _readers()[:1]:
        if isinstance(reader, gymnasium.vector.VectorObservationWrapper):
            own = gymnasium.vector.VectorObservationWrapper.__init__.__code__
            if code is own and "NEXT_STEP" in code.co_names and "SAME_STEP" not in code.co_names:
                raise ArgumentError(
                    f"{type(reader).__name__} needs games that reset in the next step. Make the "
                    'vector env with concat_vec_envs(..., base_class="gymnasium_v1").'
                )
