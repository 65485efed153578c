"""The shard for an array game: one object, which steps all the shard's copies at once.

A step does no Python work for each copy or row. Only a death or the end of an episode does.
Matrices have the shape ``(agents, copies)``, and copies are counted from the shard's first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._base.names import Agent
from ..._batch.batch import Batch
from ..._batch.outcome import Outcome
from ..._batch.snapshot import Info, snapshot
from ..._batch.spaces import Array
from ..._errors import AbsentAgentError, blame
from ..adapters.base import Rules
from ..adapters.masks import absent_observation
from ..adapters.seats import Dealer
from ..report import EpisodeEnd, InfoColumn, LastStep, NewEpisode, Report, new_report
from ..shard import ResetArguments, Shard, Use
from .calls import CheckedGame
from .chance import random_actions, scramble
from .game import ArrayGame
from .seating import Seating


class ArrayShard(Shard):
    def __init__(self, span: range, rules: Rules, game: ArrayGame, dealer: Dealer | None) -> None:
        super().__init__(span, rules)
        self._game = CheckedGame(game, len(span))
        self._dealer = dealer
        self._agents = self._game.agents
        shape = len(self._agents), len(span)
        self._begun = False
        self._flagged = True  # whether the rows may show a flag, which the next step must clear
        self._put_off: list[Use] = []  # until the first reset
        self._random: set[int] = set()  # the opponents whose moves are drawn here
        self._generators: dict[int, np.random.Generator] = {}  # the game's, by copy
        self._deals: dict[int, np.random.Generator] = {}  # for seats and opponents, by copy
        self._keys = np.zeros(len(span), np.uint64)  # the seed of each episode's random moves
        self._steps = np.zeros(len(span), int)  # in each episode
        self._over = np.zeros(len(span), bool)  # its episode has ended, and it is not reset yet
        self._alive = np.ones(shape, bool)
        self._died = np.zeros(shape, bool)
        self._present = self._alive.copy()  # alive before the last step or after it, and so shown
        self._returns, self._sizes = np.zeros((2, *shape))  # for each ``Outcome``
        self._last_infos: dict[int, dict[Agent, Info]] = {}  # of the dead, by copy

    def attach(self, copies: range, batch: Batch) -> None:
        self.batch = batch
        self._seating = seating = Seating(batch, self.span, self._agents)
        self._opposed = batch.episode_seeds.active
        self._rewards, self._acting = seating.by_copy(batch.rewards), seating.by_copy(batch.alive)
        self._terminations = seating.by_copy(batch.terminations)
        self._truncations = seating.by_copy(batch.truncations)

    def reset(self, copies: range, arguments: Mapping[int, ResetArguments]) -> Report:
        report = new_report()
        if self.crashes:  # in a step that nobody waited for
            report.crashes.append(self.span)
            return report
        if not (self.rules.same_step_reset or self.rules.next_step_reset):  # for idle copies
            self.reset_options.update((copy, own.options) for copy, own in arguments.items())
        # A new game cannot show some copies before it has reset them all. The others are not the
        # user's to play yet, so they count as over.
        unasked = [] if self._begun else [copy for copy in self.span if copy not in arguments]
        arguments = {**dict.fromkeys(unasked, ResetArguments()), **arguments}
        chosen = np.isin(self.span, list(arguments))
        try:
            self._begin(chosen, report, arguments)
            self._over[[copy - self.span.start for copy in unasked]] = True
            while self._put_off:
                self._put_off.pop(0).apply(self._game.game)
            self._rewards[chosen] = self._terminations[chosen] = self._truncations[chosen] = 0
            self._show_new_episodes(chosen, report)
        except Exception as error:
            self.fail(self.span, error, "reset", "", report)
        return report

    def step(self, copies: range) -> Report | None:
        report = new_report()
        try:
            self._step(report)
        except Exception as error:
            self.fail(self.span, error, "step", "", report)
        return report if any(report) else None

    def show_last_step(self, copies: range, steps: Sequence[LastStep]) -> None:
        self._flagged = True
        part = slice(copies.start - self.span.start, copies.stop - self.span.start)
        self._rewards[part], self._terminations[part], self._truncations[part] = zip(*steps)
        if not self.rules.same_step_reset:
            self._over[part], self._acting[part] = True, False

    def refresh(self, copies: range) -> None:
        tracked, seating = self.batch.tracked, self._seating
        if self._begun and (self._opposed or "masks" in tracked):
            masks, waiting = self._game.masks(), ~self._alive | self._over
            for agent, group, own, seats in seating.places:
                if group.masks.active:
                    mask = masks[agent]
                    group.masks.array[seats] = mask is None or (mask | waiting[agent, :, None])[own]
        if self._begun and "state" in tracked:
            for part, column in zip(self._game.state(), self.batch.states.columns):
                seating.by_copy(column)[:, 0] = part

    def has_masks(self, copies: range) -> list[bool]:
        return [self._game.has_masks] * len(copies)

    def play_randomly(self, copies: range, opponents: Sequence[Agent]) -> None:
        self._random = set(map(self._agents.index, opponents))

    def use(self, copies: range, use: Use) -> list[Any]:
        try:
            result = use.apply(self._game.game)
            if use.changes_game:
                self.refresh(copies)
        except Exception as error:
            if not use.may_wait:
                blame(error, self.span, use.activity)
                raise
            self._put_off.append(use)
            result = None
        return [result] * len(copies)

    def render(self, copies: range) -> list[Any]:
        self._game.require("render")
        return [snapshot(self._game.game.render(copy - self.span.start)) for copy in copies]

    def take_games(self, copies: range) -> dict[int, Any]:
        game, self._game.game = self._game.game, None
        return {} if game is None else {self.span.start: game}

    def _step(self, report: Report) -> None:
        """With few copies each NumPy call counts, so the usual step makes as few as it can."""
        game, idle = self._game, self._over.copy() if np.count_nonzero(self._over) else None
        rewards, terminated, truncated = game.step(self._actions(idle is not None))
        if idle is not None:  # the step of a copy whose episode had ended is dropped
            rewards[:, idle] = terminated[idle] = truncated[idle] = 0
            self._begin(idle, report if self.rules.next_step_reset else new_report())
            self._over[idle] = not self.rules.next_step_reset
        self._rewards[...] = self._seating.by_row(rewards)
        if self._opposed:
            self._returns += rewards
            self._sizes += np.abs(rewards)
        ended = terminated | truncated
        if game.has_deaths:
            self._note_deaths(slice(None))
            ended |= ~self._alive.any(0) & ~self._over
        some_ended = bool(np.count_nonzero(ended))
        eventful = some_ended or idle is not None or game.has_deaths
        if eventful or self._flagged:
            self._over |= ended
            self._show_flags(terminated, truncated, ended)
            self._show_who_acts()
        self._flagged = eventful
        self._observe()
        infos = self._report_infos(report.columns, ~idle if idle is not None else None)
        if idle is not None and self.rules.next_step_reset:
            self._report_infos(report.reset_columns, idle)
        if some_ended:
            self._end_episodes(ended, infos, report)

    def _actions(self, some_are_idle: bool) -> dict[Agent, Any]:
        game, parts = self._game, []
        if self._dealer is None:
            for _, group, _, seats in self._seating.places:
                parts.append([column.array[seats].copy() for column in group.actions.columns])
        else:
            for wanted in game.action_leaves:
                parts.append([np.empty((game.copies, *x.shape), x.dtype) for x in wanted])
            for agent, group, own, seats in self._seating.places:
                for part, column in zip(parts[agent], group.actions.columns):
                    part[own] = column.array[seats]
        if game.has_deaths or self._random or some_are_idle:
            self._draw_actions(parts)
        self._steps += 1
        return game.nest_actions(parts)

    def _draw_actions(self, parts: list[list[Array]]) -> None:
        """Gives a random legal action to each agent that is out of play or a random opponent."""
        unchosen = ~self._alive | self._over
        for agent, group, own, _ in self._seating.places:
            if group.for_opponent and agent in self._random:
                unchosen[agent, own] = True
        agents = np.flatnonzero(unchosen.any(1)).tolist()
        masks = self._game.masks() if agents else []
        for agent in agents:
            own, mask, space = unchosen[agent], masks[agent], self._game.action_spaces[agent]
            keys = scramble(self._keys[own], self._steps[own] * len(self._agents) + agent)
            drawn = random_actions(space, None if mask is None else mask[own], keys)
            for part, values in zip(parts[agent], drawn):
                part[own] = values

    def _begin(
        self, chosen: Array, report: Report, arguments: Mapping[int, ResetArguments] | None = None
    ) -> None:
        """Resets these copies of the game. Without ``arguments``, the reset is automatic."""
        copies, first = np.flatnonzero(chosen).tolist(), self.span.start
        options = self.reset_options
        if arguments is not None:
            options = {copy: own.options for copy, own in arguments.items()}
            for copy, (seed, _) in arguments.items():
                if seed is not None or copy - first not in self._generators:
                    self._generators[copy - first] = np.random.default_rng(seed)
                    if self._opposed or self._dealer:  # the same stream as in an ordinary game
                        entropy = None if seed is None else [seed, 0, 2]
                        self._deals[copy - first] = np.random.default_rng(entropy)
        calls: dict[int, list[int]] = {} if options else {0: copies}
        for copy in copies if options else ():
            calls.setdefault(id(options.get(first + copy)), []).append(copy)
        for own in calls.values():
            generators = list(map(self._generators.__getitem__, own))
            self._game.game.reset(np.array(own), generators, snapshot(options.get(first + own[0])))
        self._begun = True
        self._over[chosen] = False
        self._steps[chosen] = 0
        if self._game.has_deaths:
            self._alive[:, chosen] = self._died[:, chosen] = False
            for copy in copies:
                self._last_infos.pop(copy, None)
        report.starts.update(dict.fromkeys((first + np.array(copies)).tolist(), NewEpisode()))
        if self._deals:
            self._take_seats(copies, report)

    def _take_seats(self, copies: list[int], report: Report) -> None:
        if self._dealer is not None:
            for copy in copies:
                seats = self._seating.deal(copy, self._dealer.deal(self._deals[copy]))
                report.starts[self.span.start + copy] = NewEpisode(None, seats)
            self._seating.update()
        if self._opposed:
            self._keys[copies] = seeds = [self._deals[copy].integers(2**63) for copy in copies]
            self._seating.by_copy(self.batch.episode_seeds)[copies, 0] = seeds
            self._returns[:, copies] = self._sizes[:, copies] = 0

    def _show_new_episodes(self, chosen: Array, report: Report) -> None:
        if self._game.has_deaths:
            self._note_deaths(chosen)
        self._show_who_acts()
        self._observe()
        self._report_infos(report.reset_columns, chosen)

    def _note_deaths(self, copies: Array | slice) -> None:
        """Reads who is alive in these copies, which have just been stepped or reset."""
        before, alive = self._alive[:, copies], self._game.alive()[:, copies]
        self._present[:, copies] = before | alive
        self._died[:, copies] = (self._died[:, copies] | before) & ~alive
        self._alive[:, copies] = alive
        self._seating.by_copy(self.batch.causes)[..., 0] = self._seating.by_row(self._died)

    def _show_flags(self, terminated: Array, truncated: Array, ended: Array) -> None:
        if not self._game.has_deaths:
            self._terminations[...] = terminated[:, None]
            self._truncations[...] = truncated[:, None]
            return
        terminations = terminated | (ended & ~self._alive)
        if not (self.rules.black_death and self.rules.holds_flags):
            terminations |= self._died
        self._terminations[...] = self._seating.by_row(terminations)
        self._truncations[...] = self._seating.by_row(truncated & self._present)

    def _show_who_acts(self) -> None:
        seating, acting = self._seating, self._alive & ~self._over
        self._acting[...] = seating.by_row(acting)
        if self._game.has_deaths and not self.rules.black_death:
            self._refuse_absence()
        for group in self.batch.groups if self._dealer else ():
            seating.by_copy(group.on_turn).fill(False)
        for agent, group, own, seats in seating.places if self._opposed else ():
            group.on_turn.array[seats] = acting[agent, own]

    def _observe(self) -> None:
        """Writes the observations, the masks and the state."""
        game, seating = self._game, self._seating
        observations = game.observe()
        for agent, group, own, seats in seating.places:
            field = group.observations
            for part, column in zip(observations[agent], field.columns):
                column.array[seats] = part[own]
            if game.has_deaths and (absent := ~self._present[agent, own]).any():
                empty, blank = np.arange(field.size)[seats][absent], absent_observation(field.space)
                for leaf, column in zip(field.leaves, field.columns):
                    column.array[empty] = leaf.pick(blank)
        if self._opposed or self.batch.tracked:
            self.refresh(self.span)

    def _refuse_absence(self) -> None:
        for copy, row in np.argwhere(~(self._acting | self._over[:, None]))[:1].tolist():
            agent = self._agents[self._seating.row_agents[copy, row]]
            raise AbsentAgentError(
                f"agent {agent!r} in copy {self.span.start + copy} is not alive, while the game "
                "goes on. Pass black_death=True to let agents leave and join."
            )

    def _report_infos(
        self, columns: list[InfoColumn], copies: Array | None
    ) -> list[dict[Any, Array]]:
        """Adds the infos of these copies, or of all, and keeps those of agents that just died."""
        infos = self._game.infos() if self._game.has_infos else []
        if not (infos or self._dealer):
            return infos
        seating = self._seating
        wanted = np.ones((len(self.span), 1), bool) if copies is None else copies[:, None]
        shown = seating.by_row(self._present) & wanted
        for agent, info in enumerate(infos):
            own, slots = np.nonzero(shown & (seating.row_agents == agent)) if info else ((), ())
            columns += [InfoColumn(key, seating.rows[own, slots], info[key][own]) for key in info]
        dying = self._present & ~self._alive & wanted.T if infos else ()
        for agent, copy in np.argwhere(dying).tolist():
            self._last_infos.setdefault(copy, {})[self._agents[agent]] = _entry(infos[agent], copy)
        if self._dealer is not None:
            everywhere = np.broadcast_to(wanted, shown.shape)
            seats = np.fromiter(self._agents, object)[seating.row_agents[everywhere]]
            columns.append(InfoColumn("seat", seating.rows[everywhere], seats))
        return infos

    def _end_episodes(self, ended: Array, infos: list[dict[Any, Array]], report: Report) -> None:
        copies, first = np.flatnonzero(ended), self.span.start
        report.ends.update(dict.fromkeys((first + copies).tolist(), EpisodeEnd()))
        for copy in copies.tolist() if self._opposed or self._last_infos else ():
            learners = [self._agents[agent] for agent in self._seating.row_agents[copy].tolist()]
            last = self._last_infos.get(copy, {})
            if last:  # those who are present have theirs in the columns
                present = dict(zip(self._agents, self._present[:, copy].tolist()))
                report.infos[first + copy] = [
                    {} if present[a] else last.get(a, {}) for a in learners
                ]
            if self._opposed:
                report.ends[first + copy] = EpisodeEnd(outcome=self._outcome(copy, learners, infos))
        if not self.rules.same_step_reset:
            return
        for field, last_values in self.batch.last_values():
            for column, kept in zip(field.columns, last_values.columns):
                chosen = slice(None) if self.rules.restart_on else copies
                self._seating.by_copy(kept)[chosen] = self._seating.by_copy(column)[chosen]
        try:
            self._begin(ended, report)
            self._show_new_episodes(ended, report)
        except self.rules.restart_on:
            self._keep_last_step(ended, report)
            raise

    def _outcome(self, copy: int, learners: list[Agent], infos: list[dict[Any, Array]]) -> Outcome:
        last: dict[Agent, Info] = {}
        for number, agent in enumerate(self._agents) if self.rules.wants_last_infos else ():
            if infos and self._present[number, copy]:
                last[agent] = _entry(infos[number], copy)
            else:
                last[agent] = snapshot(self._last_infos.get(copy, {}).get(agent, {}))
        returns, sizes = self._returns[:, copy].tolist(), self._sizes[:, copy].tolist()
        agents = self._agents
        return Outcome(dict(zip(agents, returns)), dict(zip(agents, sizes)), learners, last)

    def _keep_last_step(self, ended: Array, report: Report) -> None:
        """The game crashed in a reset, after a step that stands. It is every copy's last."""
        batch = self.batch
        cut = ~ended[:, None]
        terminations = self._terminations | (cut & self._seating.by_copy(batch.causes)[..., 0])
        steps = zip(self._rewards.copy(), terminations, self._truncations | (cut & ~terminations))
        for copy, step in zip(self.span, steps):
            end = report.ends.get(copy, EpisodeEnd(lost=True))
            seen, state = batch.seen(copy, last=True)
            report.ends[copy] = EpisodeEnd(seen, state, end.outcome, LastStep(*step), end.lost)


def _entry(info: dict[Any, Array], copy: int) -> Info:
    """One copy's info, with values of the same types as a column gives its rows."""
    return {key: own[copy].copy() if own.ndim > 1 else own.item(copy) for key, own in info.items()}
