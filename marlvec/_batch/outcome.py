"""How an episode ended for all its agents, and the one rule that says who won it.

Evaluations, pools and statistics group the agents into different sides. Each asks for the winning
agents, and then looks at which of its sides hold one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from typing import Any, Literal, NamedTuple

import numpy as np

from .._base.names import Agent
from .._errors import ArgumentError, add_note
from .teams import Teams

_NUMBERS = float, int, np.number

# The share of its summed rewards by which a return may be off through rounding. Many games compute
# rewards in float32, whatever type they return. Whole numbers are scores, where each point counts.
_ROUNDING = float(np.finfo(np.float32).eps)
_ROUNDING_OF_WHOLE_NUMBERS = 1e-12

Result = Literal["wins", "draws", "losses"]
Sides = Mapping[Hashable, Sequence[Agent]]


class Outcome(NamedTuple):
    """One finished episode. The mappings have the agents of its copy, opponents included."""

    returns: Mapping[Agent, float]
    sizes: Mapping[Agent, float]  # the sum of each agent's rewards without their signs
    learners: Sequence[Agent]
    infos: Mapping[Agent, dict[Any, Any]]  # each agent's last; may be empty without ``winner``
    named: frozenset[Agent] | None = None  # the winners by the option ``winner``, if it is set

    def judged(self, winner: Callable[..., Any] | None, teams: Teams) -> Outcome:
        """This outcome, with the agents that the user's function names as its winners."""
        if winner is None:
            return self
        try:
            answer = winner(dict(self.returns), {a: self.infos.get(a, {}) for a in self.returns})
        except Exception as error:
            add_note(error, "Raised by winner(returns, infos), at the end of an episode.")
            raise
        return self._replace(named=frozenset(teams.among(_read_winners(answer, teams))))

    def winning_side(self, sides: Sides) -> Hashable | None:
        """The side that alone holds a winner. None stands for a draw."""
        winners = self._winners(sides)
        holders = [side for side, agents in sides.items() if not winners.isdisjoint(agents)]
        return holders[0] if len(holders) == 1 else None

    def result(self, teams: Teams) -> Result:
        """How the learners did against their rivals, which are the teams that have no learner.

        If every team has one, all the other agents together are the rival.
        """
        ours = {teams.of[agent] for agent in self.learners}
        present = dict.fromkeys(map(teams.of.get, self.returns))
        rivals = [teams.members[team] for team in present if team not in ours]
        if not rivals:
            rivals = [list(self.returns.keys() - set(self.learners))]
        winners = self._winners(dict(enumerate([self.learners, *rivals])))
        theirs = {agent for rival in rivals for agent in rival if agent in winners}
        if winners and not theirs:
            return "wins"
        if winners and theirs == winners:
            return "losses"
        return "draws"

    def _winners(self, sides: Sides) -> Set[Agent]:
        """Unless the user has named them, the agents of each side with the highest mean return."""
        if self.named is not None:
            return self.named
        means, sizes = side_means(self.returns, sides), side_means(self.sizes, sides)
        best = max(means, key=means.__getitem__)
        whole = all(value % 1 == 0 for value in self.returns.values())
        rounding = _ROUNDING_OF_WHOLE_NUMBERS if whole else _ROUNDING
        winners: set[Agent] = set()
        for side, mean in means.items():
            tolerance = rounding * max(sizes[side], sizes[best])
            if math.isclose(mean, means[best], rel_tol=0, abs_tol=tolerance):
                winners.update(sides[side])
        return winners & self.returns.keys()


def side_means(values: Mapping[Agent, float], sides: Sides) -> dict[Hashable, float]:
    """The mean of its agents' values, for each side that has an agent in this episode."""
    return {
        side: sum(present) / len(present)
        for side, agents in sides.items()
        if (present := [values[agent] for agent in agents if agent in values])
    }


def as_number(reward: Any) -> float:
    """Several objectives count as their sum. An opponent's reward has not been checked."""
    try:
        if isinstance(reward, _NUMBERS):
            return float(reward)
        return float(np.sum(reward))
    except (TypeError, ValueError):
        return 0.0


def _read_winners(answer: Any, teams: Teams) -> list[Any]:
    """The names in what ``winner`` returned. A tuple may be one agent's name, or several names."""

    def is_name(value: Any) -> bool:
        if isinstance(value, bool | np.bool_):  # True would pass for an agent named 1
            return False
        try:
            return value in teams.of or value in teams.members
        except TypeError:
            return False

    if answer is None:
        return []
    is_several = np.iterable(answer) and not isinstance(answer, str | Mapping)
    names = [answer]
    if is_several and not is_name(answer):
        names = list(answer)
    if not all(map(is_name, names)):
        raise ArgumentError(
            f"winner returned {answer!r:.100}, but {teams}. Return one of those names, a list of "
            "them, or None for a draw."
        )
    return names
