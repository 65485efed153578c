"""The types of the names that users give to agents and teams."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

Agent = Hashable
Team = Hashable
GivenTeams = Mapping[Team, Sequence[Agent]] | None  # the option ``teams``
Winner = Callable[[dict[Any, float], dict[Any, dict[Any, Any]]], Any]  # the option ``winner``
