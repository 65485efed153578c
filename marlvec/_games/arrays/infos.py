"""An array game's infos, as columns for the report."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from ..._base.names import Agent
from ..._batch.snapshot import Info, snapshot
from ..._batch.spaces import Array
from ..report import InfoColumn
from .calls import ArrayInfo, CheckedGame
from .placement import Placement
from .standing import Standing


class InfoReporter:
    """It also keeps the last info of each dead agent, which the end of its episode shows again."""

    def __init__(
        self, game: CheckedGame, placement: Placement, standing: Standing, *, shuffled: bool
    ) -> None:
        self._game, self._placement, self._standing = game, placement, standing
        self._shuffled = shuffled
        self._infos: list[ArrayInfo] = []  # by agent, as last read. Empty if the game has none.
        self._of_the_dead: dict[int, dict[Agent, Info]] = {}  # by copy

    def read(self) -> None:
        """Asks the game for the infos of its new position."""
        self._infos = self._game.infos()

    def columns(self, wanted: Array | None) -> list[InfoColumn]:
        """The infos of the copies that are flagged in ``wanted``, or of all."""
        # Agents whose infos have the same form share columns, so usually each key is one column.
        alike: dict[Hashable, list[int]] = {}
        for agent, info in enumerate(self._infos):
            if info:
                form = tuple([(key, values.dtype, values.shape) for key, values in info.items()])
                alike.setdefault(form, []).append(agent)
        columns = []
        for agents in alike.values():
            columns += self._columns_of(tuple(agents), wanted)
        if self._infos and self._game.has_deaths:
            self._keep_those_of_the_dying(wanted)
        if self._shuffled:
            columns.append(self._seats(wanted))
        return columns

    def forget_the_dead(self, copies: Array) -> None:
        if self._of_the_dead:
            for copy in copies.tolist():
                self._of_the_dead.pop(copy, None)

    def of_dead_rows(self, copies: Array) -> dict[int, list[Info]]:
        """For each of these copies that has dead agents, the last info of each row that is absent.

        A row that is present gets an empty dict, as its info is in the columns.
        """
        by_copy: dict[int, list[Info]] = {}
        if not self._of_the_dead:
            return by_copy
        agents = self._game.agents
        for copy in filter(self._of_the_dead.__contains__, copies.tolist()):
            kept, present = self._of_the_dead[copy], self._standing.present[:, copy].tolist()
            by_copy[copy] = [
                {} if present[agent] else kept.get(agents[agent], {})
                for agent in self._placement.row_agents[copy].tolist()
            ]
        return by_copy

    def of_every_agent(self, copy: int) -> dict[Agent, Info]:
        """Each agent's latest info in one copy, opponents and the dead included."""
        infos = {}
        for number, agent in enumerate(self._game.agents):
            if self._infos and self._standing.present[number, copy]:
                infos[agent] = _entry(self._infos[number], copy)
            else:
                infos[agent] = snapshot(self._of_the_dead.get(copy, {}).get(agent, {}))
        return infos

    def _columns_of(self, agents: tuple[int, ...], wanted: Array | None) -> list[InfoColumn]:
        rows, copies, in_matrix, in_joined = self._placement.rows_of(agents)
        if wanted is not None or self._game.has_deaths:
            shown = self._standing.present.take(in_matrix)
            if wanted is not None:
                shown &= wanted.take(copies)
            rows, in_joined = rows[shown], in_joined[shown]
        if not len(rows):
            return []
        columns = []
        for key in self._infos[agents[0]]:
            joined = np.concatenate([self._infos[agent][key] for agent in agents])
            columns.append(InfoColumn(key, rows, joined.take(in_joined, 0)))
        return columns

    def _keep_those_of_the_dying(self, wanted: Array | None) -> None:
        dying = self._standing.present & ~self._standing.alive
        if wanted is not None:
            dying &= wanted
        agents, copies = dying.nonzero()
        for agent, copy in zip(agents.tolist(), copies.tolist()):
            kept = self._of_the_dead.setdefault(copy, {})
            kept[self._game.agents[agent]] = _entry(self._infos[agent], copy)

    def _seats(self, wanted: Array | None) -> InfoColumn:
        """The agent that each row plays."""
        rows, row_agents = self._placement.rows, self._placement.row_agents
        if wanted is not None:
            rows, row_agents = rows[wanted], row_agents[wanted]
        names = np.fromiter(self._game.agents, object)
        return InfoColumn("seat", rows.ravel(), names[row_agents.ravel()])


def _entry(info: ArrayInfo, copy: int) -> Info:
    """One copy's info, with values of the same types as a column gives its rows."""
    return {
        key: values.item(copy) if values.ndim == 1 else values[copy].copy()
        for key, values in info.items()
    }
