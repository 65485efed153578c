"""Adding up every agent's rewards, to say how an episode against opponents ended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..._base.names import Agent
from ..._batch.outcome import Outcome
from ..._batch.snapshot import Info
from ..._batch.spaces import Array
from .placement import Placement


class Scorekeeper:
    def __init__(self, agents: Sequence[Agent], copies: int, placement: Placement) -> None:
        self._agents, self._placement = agents, placement
        self._returns, self._sizes = np.zeros((2, len(agents), copies))

    def add(self, rewards: Array) -> None:
        self._returns += rewards
        self._sizes += np.abs(rewards)

    def clear(self, copies: Array) -> None:
        self._returns[:, copies] = self._sizes[:, copies] = 0

    def outcome(self, copy: int, last_infos: Mapping[Agent, Info]) -> Outcome:
        agents = self._agents
        returns = dict(zip(agents, self._returns[:, copy].tolist()))
        sizes = dict(zip(agents, self._sizes[:, copy].tolist()))
        learners = [agents[agent] for agent in self._placement.row_agents[copy].tolist()]
        return Outcome(returns, sizes, learners, last_infos)
