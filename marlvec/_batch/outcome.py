"""How a game ended for all its agents, of whom the rows show only the learners."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .._base.names import Agent, Team
from .teams import Teams

_NUMBERS = float, int, np.number

Result = Literal["wins", "draws", "losses"]


class Outcome(NamedTuple):
    returns: Mapping[Agent, float]
    sizes: Mapping[Agent, float]  # the sum of each agent's rewards without their signs
    learners: Sequence[Agent]
    infos: Mapping[Agent, dict[Any, Any]]  # each agent's last; empty unless ``winner`` needs them

    def result(self, teams: Teams) -> Result:
        """The learners' mean return against that of the best team that has no learner.

        If every team has one, it is against the mean of all other agents.
        """
        ours = {teams.of[agent] for agent in self.learners}
        theirs = [mean for team, mean in by_team(self.returns, teams).items() if team not in ours]
        others = self.returns.keys() - set(self.learners)
        best = max(theirs) if theirs else _mean(self.returns[agent] for agent in others)
        winner = alone_ahead({"wins": _mean(map(self.returns.get, self.learners)), "losses": best})
        return "draws" if winner is None else "wins" if winner == "wins" else "losses"


def by_team(returns: Mapping[Agent, float], teams: Teams) -> dict[Team, float]:
    """The mean return of each team that played."""
    grouped: dict[Team, list[float]] = {}
    for agent, value in returns.items():
        grouped.setdefault(teams.of[agent], []).append(value)
    return {team: _mean(values) for team, values in grouped.items()}


def alone_ahead(returns: Mapping[Team, float]) -> Team | None:
    """The side with the highest return, unless another has the same but for rounding."""
    best = max(returns.values())
    ahead = [side for side, value in returns.items() if math.isclose(value, best)]
    return ahead[0] if len(ahead) == 1 else None


def as_number(reward: Any) -> float:
    """Several objectives count as their sum. An opponent's reward has not been checked."""
    try:
        return float(reward if isinstance(reward, _NUMBERS) else np.sum(reward))
    except (TypeError, ValueError):
        return 0.0


def _mean(values: Iterable[Any]) -> float:
    listed = list(values)
    return math.fsum(listed) / len(listed)
