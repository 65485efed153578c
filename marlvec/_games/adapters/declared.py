"""What a game declares about itself, in whichever of the usual ways it does so."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pettingzoo import AECEnv, ParallelEnv

from ..._base.names import Agent
from ..._batch.spaces import Space
from ..._errors import ArgumentTypeError, UnlikeSpacesError
from ..quirks.reward_wrappers import reward_space


def agent_spaces(env: Any, name: str, agents: Sequence[Agent], copy: int) -> list[Space]:
    """Each agent's space, from the method ``name`` or the dict that older games have instead."""
    method = getattr(env, name, None)
    stand_ins = getattr(ParallelEnv, name), getattr(AECEnv, name)  # these only warn
    if callable(method) and getattr(method, "__func__", None) not in stand_ins:
        return [method(agent) for agent in agents]
    table = getattr(env, f"{name}s", None)
    if isinstance(table, Mapping) and all(agent in table for agent in agents):
        return [table[agent] for agent in agents]
    raise ArgumentTypeError(
        f"the game of copy {copy} has no {name}(agent) method, nor a dict {name}s with an entry "
        f"for each of {list(agents)!r:.200}. Add the method."
    )


def reward_shape(env: Any, agents: Sequence[Agent] | None, copy: int) -> tuple[int, ...]:
    """``(k,)`` for k objectives, or ``()``. ``agents`` is None for a Gymnasium game."""
    declared = reward_space(env)
    if agents is None:
        spaces = [declared]
    else:
        spaces = [declared(agent) if callable(declared) else None for agent in agents]
    shapes = [tuple(map(int, getattr(space, "shape", None) or ())) for space in spaces]
    shapes = [() if shape == (1,) else shape for shape in shapes]
    if len(set(shapes)) > 1:
        raise UnlikeSpacesError(
            f"reward spaces not consistent: in copy {copy} their shapes are "
            f"{dict(zip(agents or (), shapes))!r:.200}. Pad them to one length, or choose "
            "learners that have the same objectives."
        )
    return shapes[0]
