"""What marlvec knows of the wrappers that PettingZoo puts around its own games."""

from __future__ import annotations

from typing import Any

from pettingzoo.utils import conversions, wrappers

BOOKKEEPING = ("agents", "agent_selection", "rewards", "terminations", "truncations", "infos")

_CHECKS = (
    wrappers.OrderEnforcingWrapper,
    wrappers.AssertOutOfBoundsWrapper,
    wrappers.TerminateIllegalWrapper,
)


def as_parallel(env: Any) -> Any:
    """A parallel game from an AEC game that is parallelizable."""
    if not hasattr(env, "render_mode"):  # optional, but the conversion warns without it
        env.render_mode = None
    # `aec_to_parallel` undoes a `parallel_to_aec` beneath any subclass of this wrapper. SuperSuit's
    # wrappers are such subclasses, and would be dropped.
    if type(env) is wrappers.OrderEnforcingWrapper:
        return conversions.aec_to_parallel(env)
    return conversions.aec_to_parallel_wrapper(env)


def beneath_checks(env: Any) -> Any:
    """The layer from which to read an AEC game's ``BOOKKEEPING``, once it has been reset.

    These wrappers only forward such a read, but each takes longer over it than a cheap game takes
    over a move. Moves and observations must still go through them.
    """
    while type(env) in _CHECKS and vars(env).keys().isdisjoint(BOOKKEEPING):
        env = env.env
    return env
