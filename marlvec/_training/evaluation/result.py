"""What an evaluation found, and how it is shown."""

from __future__ import annotations

import base64
import html
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..._base.names import Agent
from ..._batch.spaces import Array

_PLAYERS = {
    ".gif": '<img src="data:image/gif;base64,{}" style="max-width: 400px" alt="The first game">',
    ".mp4": '<video src="data:video/mp4;base64,{}" style="max-width: 400px" controls loop></video>',
}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What :func:`marlvec.evaluate` returns. Each array has one entry for each game.

    Attributes:
        returns: For each side, the mean of its agents' returns.
        agent_returns: For each agent, the sum of its rewards.
        lengths: The steps of each game; in a turn-based one, the moves of all its agents.
        wins: For each side, the number of games in which it alone had the highest return.
        draws: The number of games that no side won.
        video: The file that shows the first game, if one was asked for.
    """

    returns: dict[Hashable, Array]
    agent_returns: dict[Agent, Array]
    lengths: Array
    wins: dict[Hashable, int]
    draws: int
    video: Path | None = None

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table)]
        lines = [
            "  ".join([side.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
            for side, *figures in table
        ]
        return "\n".join([*lines, self._summary()])

    def _repr_html_(self) -> str:
        """A notebook shows the video too, and keeps it when the file is gone."""
        rows = [
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for number, row in enumerate(self._table())
            for tag in ["td" if number else "th"]
        ]
        page = f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table><p>{self._summary()}</p>"
        if self.video is not None and self.video.exists():
            encoded = base64.b64encode(self.video.read_bytes()).decode()
            page += _PLAYERS[self.video.suffix.lower()].format(encoded)
        return page

    def _table(self) -> list[list[str]]:
        games = len(self.lengths)
        table = [["side", "mean return", "wins", "win rate"]]
        for side, returns in self.returns.items():
            percent = 100.0 * (np.arange(games) < self.wins[side])
            rate = _estimate(percent, 1) + " %"
            table.append([str(side), _estimate(returns, 2), str(self.wins[side]), rate])
        return table if len(self.returns) > 1 else [row[:2] for row in table]  # nobody to beat

    def _summary(self) -> str:
        games = len(self.lengths)
        text = f"{games} game{'s' * (games != 1)} of {_estimate(self.lengths, 1)} steps"
        if len(self.returns) > 1:
            text += f", {self.draws} drawn"
        return f"{text}." + " ± is the standard error." * (games > 1)


def tally(
    agent_returns: dict[Agent, Array],
    lengths: Array,
    sides: Mapping[Hashable, Sequence[Agent]],
    video: Path | None = None,
) -> Evaluation:
    """A return of NaN stands for an agent that the game's copy does not have."""
    returns = {}
    for side, agents in sides.items():
        own = np.array([agent_returns[agent] for agent in agents])
        returns[side] = np.ma.masked_where(np.isnan(own), own).mean(axis=0).filled(np.nan)
    table = np.array(list(returns.values()))
    # The mean of three equal returns may differ from each in its last bit.
    highest = np.isclose(table, np.fmax.reduce(table), rtol=1e-12, atol=0)
    won = highest & (highest.sum(axis=0) == 1)
    wins = dict(zip(sides, won.sum(axis=1).tolist()))
    draws = len(lengths) - sum(wins.values())
    return Evaluation(returns, agent_returns, lengths, wins, draws, video)


def _estimate(values: Array, decimals: int) -> str:
    """The mean and its standard error, with more decimals where the values are small."""
    values = values[~np.isnan(values)]
    if not len(values):
        return "nan"
    mean = float(values.mean())
    error = float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    if 0 < (size := max(abs(mean), error)) < 0.1:
        decimals = 1 - math.floor(math.log10(size))
    return f"{mean:.{decimals}f}" + f" ± {error:.{decimals}f}" * (len(values) > 1)
