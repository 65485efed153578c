"""What a game declares about itself, in whichever of the usual ways it does so."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pettingzoo import AECEnv, ParallelEnv

from ..._base.names import Agent
from ..._base.running_statistics import find_running_statistics
from ..._batch.plan import CopySpec
from ..._batch.spaces import Space
from ..._errors import ArgumentTypeError, UnlikeSpacesError
from ..._pickling import is_picklable
from .. import attributes
from ..quirks.reward_wrappers import reward_space


def describe_game(
    env: Any,
    agents: Sequence[Agent],
    opponents: Sequence[Agent],
    everyone: Sequence[Agent],
    spaces: Sequence[tuple[Space, Space]],
    **facts: Any,
) -> CopySpec:
    """What the caller is told of a copy. ``facts`` are further fields of the ``CopySpec``."""
    metadata = attributes.find(env, "metadata", None) or {}
    state_space = attributes.find(env, "state_space", None)
    return CopySpec(
        tuple(agents),
        tuple(opponents),
        tuple(spaces),
        state_space if hasattr(state_space, "contains") else None,
        {key: value for key, value in metadata.items() if _can_be_sent(value)},
        attributes.find(env, "render_mode", None),
        everyone=tuple(everyone),
        running_statistics=find_running_statistics(attributes.layers(env)),
        **facts,
    )


def _can_be_sent(value: Any) -> bool:
    """Spares the usual metadata a trial pickle, which would be a large part of building a copy."""
    parts = value if type(value) is list else [value]
    return {str, int, bool}.issuperset(map(type, parts)) or is_picklable(value)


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
        return _objectives(declared)
    if not callable(declared):
        return ()
    shapes = [_objectives(declared(agent)) for agent in agents]
    if len(set(shapes)) > 1:
        raise UnlikeSpacesError(
            f"reward spaces not consistent: in copy {copy} their shapes are "
            f"{dict(zip(agents, shapes))!r:.200}. Pad them to one length, or choose "
            "learners that have the same objectives."
        )
    return shapes[0]


def _objectives(space: Any) -> tuple[int, ...]:
    """The shape of a reward space, where an array of one number counts as a number."""
    shape = tuple(map(int, getattr(space, "shape", None) or ()))
    return () if shape == (1,) else shape
