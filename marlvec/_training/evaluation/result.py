"""What an evaluation found, and how it is shown."""

from __future__ import annotations

import base64
import html
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._base.names import Agent
from ..._batch.outcome import Outcome, Sides, side_means
from ..._batch.spaces import Array

_HTML = {
    ".gif": '<img src="data:image/gif;base64,{}" style="max-width: 400px" alt="First episode">',
    ".mp4": '<video src="data:video/mp4;base64,{}" style="max-width: 400px" controls loop></video>',
}


class Played(NamedTuple):
    """One episode of an evaluation."""

    outcome: Outcome
    length: int


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What [`evaluate`][marlvec.evaluate] returns. Arrays and lists have an entry for each episode.

    Printed, it is a table of each side's mean return and win rate, with their standard errors. A
    notebook shows the video with it. It can be pickled.

    Attributes:
        returns: For each side, the mean of its agents' returns.
        agent_returns: For each agent, the sum of its rewards. NaN where the game was a list, and
            that episode's entry lacks the agent.
        lengths: The steps of each episode; in a turn-based game, the moves of all its agents.
        wins: For each side, the number of episodes in which it alone held a winner. Without the
            option `winner`, those in which it alone had the highest return.
        draws: The number of episodes that no side won.
        video: The file that shows the first episode, if one was asked for.
        final_infos: For each agent, the last info that the game gave it in each episode, or `{}` if
            it never appeared. The dict is empty in a result that version 0.1.0 stored.
    """

    returns: dict[Hashable, Array]
    agent_returns: dict[Agent, Array]
    lengths: Array
    wins: dict[Hashable, int]
    draws: int
    video: Path | None = None
    final_infos: dict[Agent, list[dict[Any, Any]]] = field(default_factory=dict)
    _by_return: bool = field(default=True, kw_only=True)  # whether the default rule gave the wins

    def summary(self) -> list[dict[str, Any]]:
        """The printed table as a list of dicts, for `pandas.DataFrame` or `csv.DictWriter`.

        | key | value |
        |---|---|
        | `side` | The side's name. |
        | `episodes` | How many episodes were played. |
        | `mean_return`, `return_error` | The side's mean return, and its standard error. |
        | `wins` | The episodes that the side won. |
        | `win_rate`, `win_rate_error` | Their share, from 0 to 1, and its standard error. |

        After a single episode, the errors are NaN. Without the option `winner`, a side that is
        alone wins every episode, which the printed table leaves out.

        Returns:
            A dict for each side, in the order of `returns`.

        Example:
            >>> result = marlvec.evaluate(marlvec.mpe.simple_tag(), "random", games=5)
            >>> [(row["side"], row["episodes"]) for row in result.summary()]
            [('adversary', 5), ('agent', 5)]
        """
        rows = []
        for side, returns in self.returns.items():
            mean_return, return_error = _mean_and_error(returns)
            win_rate, win_rate_error = _mean_and_error(self._won(side))
            rows.append(
                {
                    "side": side,
                    "episodes": len(self.lengths),
                    "mean_return": mean_return,
                    "return_error": return_error,
                    "wins": self.wins[side],
                    "win_rate": win_rate,
                    "win_rate_error": win_rate_error,
                }
            )
        return rows

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"final_infos": {}, **state})

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table)]
        lines = [
            "  ".join([side.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
            for side, *figures in table
        ]
        return "\n".join([*lines, *self._notes()])

    def _repr_html_(self) -> str:
        """A notebook shows the video too, and keeps it when the file is gone."""
        head, *body = self._table()
        rows = [_html_cells("th", head), *(_html_cells("td", row) for row in body)]
        page = f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>"
        page += "".join(f"<p>{note}</p>" for note in self._notes())
        if self.video is not None and self.video.exists():
            encoded = base64.b64encode(self.video.read_bytes()).decode()
            page += _HTML[self.video.suffix.lower()].format(encoded)
        return page

    def _table(self) -> list[list[str]]:
        table = [["side", "mean return", "wins", "win rate"]]
        for side, returns in self.returns.items():
            rate = _estimate(100 * self._won(side), 1) + " %"
            table.append([str(side), _estimate(returns, 2), str(self.wins[side]), rate])
        if self._has_wins():
            return table
        return [row[:2] for row in table]

    def _won(self, side: Hashable) -> Array:
        """A 1 for each episode that the side won, and then a 0 for each of the others."""
        return (np.arange(len(self.lengths)) < self.wins[side]).astype(float)

    def _notes(self) -> list[str]:
        count = len(self.lengths)
        games = "1 game" if count == 1 else f"{count} games"
        text = f"{games} of {_estimate(self.lengths, 1)} steps"
        if self._has_wins():
            text += f", {self.draws} drawn"
        text += "."
        if count > 1:
            text += " ± is the standard error."
        notes = [text]
        if self._has_wins() and self._by_return:
            notes.append("A win means the higher return. Pass winner= for the game's own rule.")
        return notes

    def _has_wins(self) -> bool:
        """A side that is alone always has the highest return."""
        return len(self.returns) > 1 or not self._by_return


def tally(
    played: Iterable[Played], count: int, agents: Iterable[Agent], sides: Sides, video: Path | None
) -> Evaluation:
    """Collects ``count`` episodes. A return of NaN stands for an agent that its copy lacks."""
    returns = {side: np.full(count, np.nan) for side in sides}
    agent_returns = {agent: np.full(count, np.nan) for agent in agents}
    infos: dict[Agent, list[dict[Any, Any]]] = {agent: [] for agent in agent_returns}
    lengths, wins = np.zeros(count, int), dict.fromkeys(sides, 0)
    for number, (outcome, length) in enumerate(played):
        lengths[number] = length
        for side, mean in side_means(outcome.returns, sides).items():
            returns[side][number] = mean
        for agent in agent_returns:
            agent_returns[agent][number] = outcome.returns.get(agent, np.nan)
            infos[agent].append(outcome.infos.get(agent, {}))
        if (winner := outcome.winning_side(sides)) is not None:
            wins[winner] += 1
    draws, by_return = count - sum(wins.values()), outcome.named is None
    return Evaluation(
        returns, agent_returns, lengths, wins, draws, video, infos, _by_return=by_return
    )


def _mean_and_error(values: Array) -> tuple[float, float]:
    """The mean of the values that are not NaN, and its standard error. Too few values give NaN."""
    values = values[~np.isnan(values)]
    mean = error = math.nan
    if len(values) > 0:
        mean = float(values.mean())
    if len(values) > 1:
        error = float(values.std(ddof=1)) / math.sqrt(len(values))
    return mean, error


def _estimate(values: Array, decimals: int) -> str:
    """The mean and its standard error, with more decimals where the values are small."""
    figures = [figure for figure in _mean_and_error(values) if not math.isnan(figure)]
    if not figures:
        return "nan"
    size = max(map(abs, figures))
    if 0 < size < 0.1:
        decimals = 1 - math.floor(math.log10(size))
    return " ± ".join(f"{figure:.{decimals}f}" for figure in figures)


def _html_cells(tag: str, cells: list[str]) -> str:
    return "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
