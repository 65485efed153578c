"""The types of the names that users give to agents and teams."""

from collections.abc import Hashable, Mapping, Sequence

Agent = Hashable
Team = Hashable
GivenTeams = Mapping[Team, Sequence[Agent]] | None  # the option ``teams``
