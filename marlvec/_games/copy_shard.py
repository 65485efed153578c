"""The shard for ordinary games: one object for each copy, stepped one after another."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from .._base.names import Agent
from .._batch.batch import Batch
from .._batch.snapshot import snapshot
from .._batch.spaces import Array
from .._batch.window import Window
from .._errors import blame
from . import attributes
from .adapters.base import FLAGGED, OVER, PLAYING, WAITING, Copy, Infos, Rules
from .building import Builder
from .report import EpisodeEnd, LastStep, NewEpisode, Report, new_report
from .shard import ResetArguments, Shard, Use

_Sequel = Callable[[Copy, Infos, Report], None]  # what is left to do when a reset or step returns


class CopyShard(Shard):
    def __init__(self, span: range, rules: Rules, builder: Builder) -> None:
        super().__init__(span, rules)
        self._builder = builder
        self.copies: dict[int, Copy] = {}
        self._all_actions: Callable[[], Sequence[Any]] | None = None
        self._unused: Report | None = None  # of a step that had nothing to say, for the next step
        self._waiting: dict[int, _Sequel] = {}  # for an opponent's move
        self._put_off: dict[int, list[Use]] = {}  # until the copy's next reset
        self._first_masks: dict[int, tuple[tuple[int, int], list[Array | None]]] = {}

    def attach(self, copies: range, batch: Batch) -> None:
        self.batch = batch
        for index in copies:
            self.copies[index].attach(Window(batch, index))
        self.copies = dict(sorted(self.copies.items()))
        if len(batch.row_groups) == 1:
            rows = batch.rows(self.span[0]).start, batch.rows(self.span[-1]).stop
            self._all_actions = batch.row_groups[0].actions.splitter(*rows)

    def step(self, copies: range) -> Report | None:
        playing: Iterable[Copy]
        if copies == self.span and self._all_actions is not None:
            playing, actions = self.copies.values(), iter(self._all_actions())
        else:
            playing, actions = self._select(copies), self._actions(copies)
        report = self._unused or new_report()
        self._unused = None
        tracked = self.batch.tracked
        for copy in playing:
            try:
                if not copy.status or self._prepare(copy, actions, report):
                    copy.steps += 1
                    infos = copy.step(actions)
                    if copy.status:
                        self._after_step(copy, infos, report)
                    elif infos:
                        report.infos[copy.index] = infos
                if tracked:  # at once, as the next copy may write into the same buffer
                    self._refresh(copy)
            except Exception as error:
                self._fail(copy, error, "step", report)
                actions = self._actions(range(copy.index + 1, copies.stop))
        if any(report):
            return report
        self._unused = report
        return None

    def reset(self, copies: range, arguments: Mapping[int, ResetArguments]) -> Report:
        report = new_report()
        for copy, (seed, options) in zip(self._select(arguments), arguments.values()):
            if copy.index in self.crashes:  # in a step that nobody waited for
                report.crashes.append(range(copy.index, copy.index + 1))
                continue
            try:
                self._start_afresh(copy, seed, options, report)
                for use in self._put_off.pop(copy.index, ()):
                    use.apply(copy.env)
                self._refresh(copy)
                self._keep_first_masks(copy)
            except Exception as error:
                self._fail(copy, error, "reset", report)
        return report

    def resume(self, copies: range) -> Report:
        report = new_report()
        for copy in self._select(copies):
            try:
                if copy.status == WAITING:
                    self._waiting.pop(copy.index)(copy, copy.resume(), report)
                    self._refresh(copy)
            except Exception as error:
                self._fail(copy, error, "an opponent's turn", report)
        return report

    def show_last_step(self, copies: range, steps: Sequence[LastStep]) -> None:
        for copy, step in zip(self._select(copies), steps):
            window = copy.window
            window.rewards[:], window.terminations[:], window.truncations[:] = step
            copy.status = FLAGGED if self.rules.same_step_reset else OVER
            if copy.status == OVER:
                window.alive.fill(False)

    def refresh(self, copies: range) -> None:
        def refresh(copy: Copy) -> None:
            moment, masks = self._first_masks.get(copy.index, (None, []))
            self._refresh(copy)
            if "masks" in self.batch.tracked and moment == (copy.episodes, copy.steps):
                copy.window.write_masks(masks)

        self._each(
            copies, refresh, f"the reading of its {' and '.join(sorted(self.batch.tracked))}"
        )

    def has_masks(self, copies: range) -> list[bool]:
        return self._each(copies, lambda copy: copy.has_masks(), "the reading of its masks")

    def play_randomly(self, copies: range, opponents: Sequence[Agent]) -> None:
        for copy in self._select(copies):
            copy.play_randomly(opponents)

    def use(self, copies: range, use: Use) -> list[Any]:
        def apply(copy: Copy) -> Any:
            try:
                result = use.apply(copy.env)
            except Exception:
                if not use.may_wait:
                    raise
                self._put_off.setdefault(copy.index, []).append(use)
                return None
            if use.changes_game:
                self._refresh(copy)
            return result

        return self._each(copies, apply, use.activity)

    def render(self, copies: range) -> list[Any]:
        draw = Use(lambda env: snapshot(attributes.call(env, "render", (), {})), "render")
        return self.use(copies, draw)

    def take_games(self, copies: range) -> dict[int, Any]:
        for index in copies:
            self._put_off.pop(index, None)
        return {index: self.copies.pop(index).env for index in copies if index in self.copies}

    def _select(self, copies: Iterable[int]) -> list[Copy]:
        return [self.copies[index] for index in copies]

    def _actions(self, copies: range) -> Iterator[Any]:
        return iter([action for copy in self._select(copies) for action in copy.window.actions()])

    def _each(self, copies: range, function: Callable[[Copy], Any], activity: str) -> list[Any]:
        results = []
        for copy in self._select(copies):
            try:
                results.append(function(copy))
            except Exception as error:
                blame(error, range(copy.index, copy.index + 1), activity)
                raise
        return results

    def _refresh(self, copy: Copy) -> None:
        self._first_masks.pop(copy.index, None)
        if copy.status != WAITING and copy.seen[0]:
            if "masks" in self.batch.tracked:
                copy.window.write_masks(copy.masks())
            if "state" in self.batch.tracked:
                copy.window.write_state(copy.state())

    def _keep_first_masks(self, copy: Copy) -> None:
        """Masks are first asked for after a reset, when the next copy may have reused the array."""
        if copy.finder.has_method and copy.status == PLAYING and "masks" not in self.batch.tracked:
            with contextlib.suppress(Exception):  # raised again if they are ever asked for
                self._first_masks[copy.index] = (copy.episodes, 0), copy.masks()

    def _fail(self, copy: Copy, error: Exception, activity: str, report: Report) -> None:
        since = f"the seed {copy.seed}"
        if copy.seed is None:
            since = "it was built, with no seed"
        step = f"step {copy.steps}" if copy.steps else "the reset"
        moment = f"That was {step} of game {copy.episodes} since {since}."
        self.fail(range(copy.index, copy.index + 1), error, activity, moment, report)

    def _prepare(self, copy: Copy, actions: Iterator[Any], report: Report) -> bool:
        """Deals with the end of an episode in the last step. Says whether to step the copy now."""
        if copy.status == FLAGGED:
            copy.window.clear_flags()
            copy.status = PLAYING
            return True
        list(islice(actions, copy.size))  # a copy whose episode is over drops its actions
        if self.rules.next_step_reset:
            self._start_afresh(copy, None, self.reset_options.get(copy.index), report)
        return False

    def _start_afresh(self, copy: Copy, seed: int | None, options: Any, report: Report) -> None:
        copy.window.clear_flags()
        copy.window.rewards.fill(0)
        self._after_reset(copy, self._new_episode(copy, seed, options), report)

    def _after_reset(self, copy: Copy, infos: Infos, report: Report) -> None:
        if copy.status == WAITING:
            self._waiting[copy.index] = self._after_reset
        else:
            seats = copy.agents if self.rules.shuffle_seats else ()
            report.starts[copy.index] = NewEpisode(infos, seats)

    def _after_step(self, copy: Copy, infos: Infos, report: Report) -> None:
        if copy.status == WAITING:
            self._waiting[copy.index] = self._after_step
            return
        if infos:
            report.infos[copy.index] = infos
        if copy.status == FLAGGED:  # a nested vector env, which has reset its own games
            reset_infos, last_observations = copy.endings(infos)
            going_on = (~(copy.window.terminations | copy.window.truncations)).nonzero()[0]
            report.ends[copy.index] = EpisodeEnd(last_observations, going_on=going_on.tolist())
            report.starts[copy.index] = NewEpisode(reset_infos)
        elif copy.status == OVER and self.rules.same_step_reset:
            report.ends[copy.index] = self._keep_ending(copy)
            options = self.reset_options.get(copy.index)
            self._after_same_step_reset(copy, self._new_episode(copy, None, options), report)
        elif copy.status == OVER:
            report.ends[copy.index] = EpisodeEnd(outcome=copy.outcome)

    def _keep_ending(self, copy: Copy) -> EpisodeEnd:
        """Copies out what the reset is about to overwrite."""
        window, observations = copy.window, copy.final_observations()
        state = last_step = None
        if "state" in self.batch.tracked:
            window.write_state(copy.state())
            state = window.state()
        if self.rules.restart_on:
            shown = window.rewards, window.terminations, window.truncations
            last_step = LastStep(*(array.copy() for array in shown))
        return EpisodeEnd(observations, state, copy.outcome, last_step)

    def _after_same_step_reset(self, copy: Copy, infos: Infos, report: Report) -> None:
        if copy.status == WAITING:
            self._waiting[copy.index] = self._after_same_step_reset
        else:
            self._after_reset(copy, infos, report)
            copy.status = FLAGGED

    def _new_episode(self, copy: Copy, seed: int | None, options: Any) -> Infos:
        if seed is not None:
            copy.seed, copy.episodes = seed, 0
        copy.episodes += 1
        copy.steps = 0
        if options is not None:
            options = snapshot(options)  # the game may edit them
        return self._builder.reset(copy, seed, options)
