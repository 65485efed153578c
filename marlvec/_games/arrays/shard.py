"""The shard for an array game: one object, which steps all the shard's copies at once.

This file has the order of events in a reset and in a step. The files beside it do the work.

A step does no Python work for each copy or row. Only a death or the end of an episode does.
Matrices have the shape ``(agents, copies)``. Commands and reports number the copies as the caller
does, and everything else in this folder counts them from the shard's first, as the game does.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._base.names import Agent
from ..._batch.batch import Batch
from ..._batch.field import ALL, Index
from ..._batch.snapshot import snapshot
from ..._batch.spaces import Array
from ..._errors import blame
from ..adapters.base import Rules
from ..adapters.seats import Dealer
from ..report import EpisodeEnd, LastStep, NewEpisode, Report, new_report
from ..shard import ResetArguments, Shard, Use
from .actions import ActionReader
from .calls import CheckedGame
from .game import ArrayGame
from .infos import InfoReporter
from .outcomes import Scorekeeper
from .placement import Placement
from .resets import Resetter
from .standing import Standing
from .writing import BatchWriter

_PLAIN_END = EpisodeEnd()


class ArrayShard(Shard):
    def __init__(self, span: range, rules: Rules, game: ArrayGame, dealer: Dealer | None) -> None:
        super().__init__(span, rules)
        self._game = CheckedGame(game, len(span))
        self._dealer = dealer
        self._standing = Standing(len(self._game.agents), len(span))
        self._begun = False  # whether the game has been reset
        self._flagged = True  # whether the rows may show a flag, which the next step must clear
        self._put_off: list[Use] = []  # until the first reset

    def attach(self, copies: range, batch: Batch) -> None:
        self.batch = batch
        game, standing, span = self._game, self._standing, self.span
        placement = Placement(batch, span, game.agents)
        shuffled = self._dealer is not None
        self._opposed = batch.episode_seeds.active
        self._reports_infos = game.has_infos or shuffled
        self._actions = ActionReader(game, placement, standing, shuffled=shuffled)
        self._infos = InfoReporter(game, placement, standing, shuffled=shuffled)
        self._resetter = Resetter(game, placement, batch, span, self._dealer)
        self._scores = Scorekeeper(game.agents, len(span), placement)
        self._writer = BatchWriter(game, placement, standing, batch, span, self.rules)

    def reset(self, copies: range, arguments: Mapping[int, ResetArguments]) -> Report:
        report = new_report()
        if self.crashes:  # in a step that nobody waited for
            report.crashes.append(self.span)
            return report
        try:
            self._reset(arguments, report)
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
        part = slice(copies.start - self.span.start, copies.stop - self.span.start)
        self._flagged = True
        self._writer.write_last_steps(part, steps)
        if not self.rules.same_step_reset:
            self._standing.over[part] = True

    def refresh(self, copies: range) -> None:
        if self._begun:
            self._writer.write_masks()
            self._writer.write_state()

    def has_masks(self, copies: range) -> list[bool]:
        return [self._game.has_masks] * len(copies)

    def play_randomly(self, copies: range, opponents: Sequence[Agent]) -> None:
        self._actions.random_opponents = set(map(self._game.agents.index, opponents))

    def use(self, copies: range, use: Use) -> list[Any]:
        try:
            if use.changes_game:
                self._game.forget_position()  # first, as a method may fail when half done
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
        if game is None:
            return {}
        return {self.span.start: game}

    def _reset(self, arguments: Mapping[int, ResetArguments], report: Report) -> None:
        first = self.span.start
        options = {copy: given.options for copy, given in arguments.items()}
        if not (self.rules.same_step_reset or self.rules.next_step_reset):
            self.reset_options.update(options)  # for the resets of copies that wait while over
        chosen = np.zeros(len(self.span), bool)
        for copy, given in arguments.items():
            self._resetter.seed(copy - first, given.seed)
            chosen[copy - first] = True
        # A new game cannot show some copies before it has reset them all. The others are not the
        # user's to play yet, so they count as over.
        unasked = []
        if not self._begun:
            unasked = np.flatnonzero(~chosen).tolist()
        for copy in unasked:
            self._resetter.seed(copy, None)
        chosen[unasked] = True
        report.starts.update(self._begin_episodes(chosen.nonzero()[0], options))
        self._standing.over[unasked] = True
        while self._put_off:
            self._put_off.pop(0).apply(self._game.game)
        self._writer.clear_rewards_and_flags(chosen)
        self._show_new_episodes(chosen, report)

    def _step(self, report: Report) -> None:
        """With few copies each NumPy call counts, so the usual step makes as few as it can."""
        game, standing, writer = self._game, self._standing, self._writer
        idle = None  # the copies whose episodes ended in an earlier step, if there are any
        if np.count_nonzero(standing.over):
            idle = standing.over.copy()
        actions = self._actions.read(some_are_over=idle is not None)
        standing.steps += 1
        rewards, terminated, truncated = game.step(actions)
        if idle is not None:
            rewards[:, idle] = terminated[idle] = truncated[idle] = 0  # their step is dropped
            self._reset_idle_copies(idle, report)
        writer.write_rewards(rewards)
        if self._opposed:
            self._scores.add(rewards)

        ended = terminated | truncated
        if game.has_deaths:
            self._note_deaths(ALL)
            ended |= ~standing.alive.any(0) & ~standing.over
        some_ended = bool(np.count_nonzero(ended))
        resets_follow = some_ended and self.rules.same_step_reset  # and then say who acts, and how
        eventful = some_ended or idle is not None or game.has_deaths
        if eventful or self._flagged:
            standing.over |= ended
            writer.write_flags(terminated, truncated, ended)
            if not resets_follow:
                writer.write_who_acts()
        self._flagged = eventful

        writer.write_observations()
        if self._opposed or self.batch.tracked:
            if not resets_follow:
                writer.write_masks()
            writer.write_state()
        if self._reports_infos:
            self._report_step_infos(idle, report)
        if some_ended:
            self._report_ends(ended.nonzero()[0], report)
        if resets_follow:
            self._reset_ended_copies(ended, report)

    def _report_step_infos(self, idle: Array | None, report: Report) -> None:
        self._infos.read()
        if idle is None:
            report.columns.extend(self._infos.columns(None))
            return
        report.columns.extend(self._infos.columns(~idle))
        if self.rules.next_step_reset:
            report.reset_columns.extend(self._infos.columns(idle))

    def _report_ends(self, copies: Array, report: Report) -> None:
        first = self.span.start
        report.ends.update(dict.fromkeys((first + copies).tolist(), _PLAIN_END))
        for copy, infos in self._infos.of_dead_rows(copies).items():
            report.infos[first + copy] = infos
        if self._opposed:
            for copy in copies.tolist():
                last_infos = {}
                if self.rules.wants_last_infos:
                    last_infos = self._infos.of_every_agent(copy)
                outcome = self._scores.outcome(copy, last_infos)
                report.ends[first + copy] = EpisodeEnd(outcome=outcome)

    def _reset_idle_copies(self, idle: Array, report: Report) -> None:
        """The game must not step on past an episode's end, so it is reset even if the rows wait."""
        starts = self._begin_episodes(idle.nonzero()[0], self.reset_options)
        if self.rules.next_step_reset:
            report.starts.update(starts)
        else:
            self._standing.over[idle] = True

    def _reset_ended_copies(self, ended: Array, report: Report) -> None:
        """The same-step reset."""
        copies = ended.nonzero()[0]
        self._writer.keep_last_values(ALL if self.rules.restart_on else copies)
        try:
            report.starts.update(self._begin_episodes(copies, self.reset_options))
            self._show_new_episodes(ended, report)
        except self.rules.restart_on:
            self._report_last_step(ended, report)
            raise

    def _report_last_step(self, ended: Array, report: Report) -> None:
        """The game crashed in a reset. The step before it stands, and is every copy's last."""
        for copy, step in zip(self.span, self._writer.cut_short(ended)):
            end = report.ends.get(copy, EpisodeEnd(lost=True))
            observations, state = self.batch.seen(copy, last=True)
            report.ends[copy] = EpisodeEnd(observations, state, end.outcome, step, end.lost)

    def _begin_episodes(self, copies: Array, options: Mapping[int, Any]) -> dict[int, NewEpisode]:
        standing = self._standing
        self._resetter.reset_game(copies, options)
        self._begun = True
        standing.over[copies] = False
        standing.steps[copies] = 0
        if self._game.has_deaths:
            standing.alive[:, copies] = standing.died[:, copies] = False
            self._infos.forget_the_dead(copies)
        starts = self._resetter.deal_seats(copies)
        if self._opposed:
            standing.seeds[copies] = self._resetter.draw_episode_seeds(copies)
            self._scores.clear(copies)
        return starts

    def _show_new_episodes(self, chosen: Array, report: Report) -> None:
        if self._game.has_deaths:
            self._note_deaths(chosen)
        self._writer.write_who_acts()
        self._writer.write_observations()
        self.refresh(self.span)
        if self._reports_infos:
            self._infos.read()
            report.reset_columns.extend(self._infos.columns(chosen))

    def _note_deaths(self, copies: Index) -> None:
        """Reads who is alive in these copies, which have just been stepped or reset."""
        self._standing.note_alive(self._game.alive(), copies)
        self._writer.write_deaths()
