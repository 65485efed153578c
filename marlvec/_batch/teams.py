"""Which agents form a team, and what a name that may be a team's stands for."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence

from .._base.names import Agent, GivenTeams, Team
from .._errors import ArgumentError

_NUMBERED = re.compile(r"(.+)_\d+")
_MOST_NAMED = 8  # in a message


class Teams:
    """Every agent is in exactly one team. No team has the name of an agent outside it."""

    def __init__(self, team_of: Mapping[Agent, Team]) -> None:
        self.of = dict(team_of)  # each agent's team, in the game's order
        self.places = {agent: place for place, agent in enumerate(team_of)}
        self.members: dict[Team, list[Agent]] = {}
        for agent, team in team_of.items():
            self.members.setdefault(team, []).append(agent)

    @classmethod
    def find(cls, agents: Sequence[Agent], given: GivenTeams, *, takes_turns: bool) -> Teams:
        """The teams that the user has ``given``, and default ones for the other agents.

        By default ``red_0`` is in the team ``red``. An agent with another kind of name, and every
        agent of a turn-based game, is a team of its own.
        """
        known = set(agents)
        default = cls({agent: agent if takes_turns else _prefix(agent, known) for agent in agents})
        chosen: dict[Agent, Team] = {}
        for team, names in (given or {}).items():
            members = default.among(names)
            if team in default.of and members != [team]:
                raise ArgumentError(
                    f"teams has a team {team!r}, but that is an agent's name. Give it another."
                )
            for agent in members:
                if chosen.setdefault(agent, team) != team:
                    raise ArgumentError(
                        f"teams has agent {agent!r} in both {chosen[agent]!r} and {team!r}. List "
                        "each agent in one team."
                    )
        team_of = {}
        for agent, team in default.of.items():
            if agent in chosen:
                team_of[agent] = chosen[agent]
            elif team in (given or ()):  # the user's team of that name leaves this agent out
                team_of[agent] = agent
            else:
                team_of[agent] = team
        return cls(team_of)

    def among(self, names: Iterable[Agent | Team]) -> list[Agent]:
        """The agents that these names stand for, in the game's order. Ignores unknown names."""
        named = {agent for name in names for agent in (name, *self.members.get(name, ()))}
        return sorted(filter(self.of.__contains__, named), key=self.places.__getitem__)

    def check(self, names: Iterable[Agent | Team], what: str) -> None:
        """Raises if a name is neither an agent's nor a team's. ``what`` is the option's name."""
        if unknown := [name for name in names if name not in self.of and name not in self.members]:
            raise ArgumentError(f"{what} names {unknown}, but {self}. Choose among those.")

    def by_agent(self, values: Mapping[Agent | Team, object], what: str) -> dict[Agent, Hashable]:
        """Which key of ``values`` applies to each agent: its own name, or else its team's."""
        self.check(values, what)
        return {a: a if a in values else self.of[a] for a in self.among(values)}

    def shorten(self, agents: Iterable[Agent]) -> list[Agent | Team]:
        """Names for just these agents, with a team's in place of all its members'."""
        named = dict.fromkeys(agents)
        whole = {team for team, members in self.members.items() if named.keys() >= set(members)}
        return list(dict.fromkeys(self.of[a] if self.of[a] in whole else a for a in named))

    def __str__(self) -> str:
        agents = list(map(repr, self.of))
        if len(agents) > _MOST_NAMED:
            agents[3:-2] = ["..."]
        text = f"the game's agents are [{', '.join(agents)}]"
        if self.members.keys() != self.of.keys():
            text += f", in the teams {[*self.members]}"
        return text


def _prefix(agent: Agent, agents: set[Agent]) -> Team:
    match = _NUMBERED.fullmatch(agent) if isinstance(agent, str) else None
    if match and match[1] not in agents:
        return match[1]
    return agent
