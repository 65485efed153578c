"""Who plays which agent, and which agents are scored together."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from ..._base.names import Agent
from ..._batch.teams import Teams
from ..._errors import ArgumentError


@dataclass(frozen=True)
class Lineup:
    """A side is a set of agents that win or lose together."""

    sides: Mapping[Hashable, list[Agent]]
    policies: Mapping[Agent, Any]


def read_lineup(policies: Any, teams: Teams) -> Lineup:
    """Each key of a dict is a side. With one policy for all, each team is."""
    if not isinstance(policies, Mapping):
        policies = dict.fromkeys(teams.members, policies)
    side_of = teams.by_agent(policies, "policies")
    if idle := [agent for agent in teams.of if agent not in side_of]:
        raise ArgumentError(
            f"nobody plays {teams.shorten(idle)}. Give policies an entry for each of those: "
            '"random", a function (agent, observations) -> actions, or an SB3 model.'
        )
    sides: dict[Hashable, list[Agent]] = {side: [] for side in policies}
    for agent, side in side_of.items():
        sides[side].append(agent)
    if empty := [side for side, agents in sides.items() if not agents]:
        raise ArgumentError(
            f"policies has an entry for the team {empty[0]!r}, and one for each of its agents, "
            "which leaves the team's with nobody to play. Remove it, or theirs."
        )
    return Lineup(sides, {agent: policies[side] for agent, side in side_of.items()})
