"""Several learners of a turn-based game, for trainers in which every row acts at every step.

They cannot share copies. A's next step needs A on turn in every copy, and B's needs B. Once A has
moved twice running in one copy (last in a game, then first in the next) and B in another, each
waits for the other for ever. So the learners are dealt out, one to a copy, and in the other copies
each is an opponent, played by a stand-in.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._base.names import Agent
from ..._batch.plan import CopySpec
from ..._batch.teams import Teams
from ..._errors import ArgumentError
from ..recipe import Recipe


def with_stand_ins(
    specs: Sequence[CopySpec], teams: Teams, recipe: Recipe, stand_in: Callable[[Agent], Any]
) -> Any:
    """The option ``opponent``, and ``stand_in(agent)`` for each learner that was dealt out."""
    opponent = recipe.options.opponent
    if not (recipe.needs.deals_learners and any(spec.takes_turns for spec in specs)):
        return opponent
    learners = teams.among(recipe.options.learners or teams.of)
    seated = {agent for spec in specs for agent in spec.agents}
    if missing := [agent for agent in learners if agent not in seated]:
        raise ArgumentError(
            f"in a turn-based game each of {learners} learns in copies of its own, and none is "
            f"left for {missing}. Pass num_vec_envs={len(learners)}, or a multiple of that."
        )
    opponents = dict.fromkeys(agent for spec in specs for agent in spec.opponents)
    if opponent is None:
        opponent = {}
    elif not isinstance(opponent, Mapping):
        opponent = dict.fromkeys([a for a in opponents if a not in seated] or learners, opponent)
    if taken := [agent for agent in teams.among(opponent) if agent in seated]:
        raise ArgumentError(
            f"opponent would play {taken}, but those are learners, which their own models play. "
            "Leave them out of learners, or out of opponent."
        )
    return {**opponent, **{a: stand_in(a) for a in opponents if a in seated}} or None
