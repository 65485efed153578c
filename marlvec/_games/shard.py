"""The one stepping loop. A shard plays several copies into a batch, and knows no processes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from .._batch.batch import Batch
from .._batch.snapshot import snapshot
from .._batch.spaces import Array
from .._batch.window import Window
from .._errors import blame
from .adapters.base import FLAGGED, OVER, PLAYING, WAITING, Copy, Infos, Rules
from .building import Builder
from .commands import CRASHED, ENDED, Built, CopyCommand, NewEpisode, Report, Request

T = TypeVar("T")


class Shard:
    """Carries out :mod:`.commands`. Its owner sets ``batch`` before the copies are attached."""

    batch: Batch

    def __init__(self, span: range, between_copies: Callable[[], None] | None = None) -> None:
        """``between_copies`` lets a caller that steps a shard itself keep an eye on its workers."""
        self.copies: dict[int, Copy] = {}
        self.reset_options: dict[int, Any] = {}  # for each copy's automatic resets
        self.late_settings: dict[int, list[CopyCommand[Any]]] = {}  # for after a copy's next reset
        self._span = span
        self._between_copies = between_copies
        self._builder = Builder()
        self._all_actions: Callable[[], Sequence[Any]] | None = None
        self._tracked: set[str] = set()
        self._waiting: dict[int, Callable[[Copy, Infos, Report], None]] = {}
        self._first_masks: dict[int, tuple[tuple[int, int], list[Array | None]]] = {}
        self._crashes: dict[int, Exception] = {}

    def build(
        self, copies: range, env_fns: Sequence[Callable[[], Any]], rules: Rules, room: Sequence[int]
    ) -> list[Built]:
        self._rules = rules
        built = []
        for index, env_fn, its_room in self._in_turn(zip(copies, env_fns, room)):
            self.late_settings.pop(index, None)
            if index in self.copies:
                _close(self.copies.pop(index))  # first, as it may hold a port
            try:
                self.copies[index], facts = self._builder.build(index, env_fn, rules, its_room)
            except Exception as error:
                blame(error, index, "construction")
                raise
            built.append(facts)
        return built

    def attach(self, copies: range, shared: Mapping[int, frozenset[bytes]], rebuilds: int) -> None:
        batch = self.batch
        for index in copies:
            self._builder.separate(index, shared.get(index, frozenset()), rebuilds)
            self.copies[index].attach(Window(batch, index))
        self.copies = dict(sorted(self.copies.items()))
        if len(batch.row_groups) == 1:
            rows = batch.rows(self._span[0]).start, batch.rows(self._span[-1]).stop
            self._all_actions = batch.row_groups[0].actions.splitter(*rows)

    def step(self, copies: range) -> Report:
        playing: Iterable[Copy]
        if copies == self._span and self._all_actions is not None:
            playing, actions = self.copies.values(), iter(self._all_actions())
        else:
            playing, actions = self._select(copies), self._actions(copies)
        report: Report = []
        tracked = self._tracked
        for copy in self._in_turn(playing) if self._between_copies else playing:
            try:
                if not copy.status or self._prepare(copy, actions, report):
                    copy.steps += 1
                    infos = copy.step(actions)
                    if copy.status:
                        self._after_step(copy, infos, report)
                    elif infos:
                        report.append((copy.index, infos, None))
                if tracked:  # at once, as the next copy may write into the same buffer
                    self.refresh(copy)
            except Exception as error:
                self._fail(copy, error, "step")
                actions = self._actions(range(copy.index + 1, copies.stop))
        return report

    def reset(self, copies: range, requests: Sequence[Request], automatic: bool) -> Report:
        report: Report = []
        for copy, (seed, options) in self._in_turn(zip(self._select(copies), requests)):
            if copy.index in self._crashes:  # in a step that nobody waited for
                self._mark(copy, CRASHED)
                continue
            try:
                options = self.reset_options.get(copy.index) if automatic else options
                self._start_afresh(copy, seed, options, report)
                for setting in self.late_settings.pop(copy.index, ()):
                    setting.apply(self, copy)
                self.refresh(copy)
                self._keep_first_masks(copy)
            except Exception as error:
                self._fail(copy, error, "reset")
        return report

    def resume(self, copies: range) -> Report:
        report: Report = []
        for copy in self._in_turn(self._select(copies)):
            try:
                if copy.status == WAITING:
                    self._waiting.pop(copy.index)(copy, copy.resume(), report)
                    self.refresh(copy)
            except Exception as error:
                self._fail(copy, error, "an opponent's turn")
        return report

    def visit(self, copies: range, visit: CopyCommand[T]) -> list[T]:
        results = []
        for copy in self._in_turn(self._select(copies)):
            try:
                results.append(visit.apply(self, copy))
            except Exception as error:
                blame(error, copy.index, visit.describe())
                raise
        return results

    def truncate(self, copy: Copy) -> None:
        copy.window.truncations.fill(True)
        copy.status = FLAGGED if self._rules.same_step_reset else OVER
        if copy.status == OVER:
            copy.window.alive.fill(False)
            self._mark(copy, ENDED)

    def track(self, copy: Copy, what: str, wanted: bool) -> None:
        if wanted != (what in self._tracked):
            self.batch.activate(what, wanted)
            self._tracked ^= {what}
        moment, masks = self._first_masks.get(copy.index, (None, []))
        self.refresh(copy)
        if "masks" in self._tracked and moment == (copy.games, copy.steps):
            copy.window.write_masks(masks)

    def refresh(self, copy: Copy) -> None:
        """Writes the masks and the state, if they are wanted and the copy has any to show."""
        self._first_masks.pop(copy.index, None)
        if copy.status != WAITING and copy.seen[0]:
            if "masks" in self._tracked:
                copy.window.write_masks(copy.masks())
            if "state" in self._tracked:
                copy.window.write_state(copy.state())

    def take_crash(self, index: int) -> Exception:
        return self._crashes.pop(index)

    def close(self) -> None:
        """Closes every copy once, even if some raise; then raises the first error."""
        copies, self.copies = self.copies, {}
        errors = [error for copy in copies.values() if (error := _close(copy)) is not None]
        vars(self).pop("batch", None)
        self._all_actions = self._between_copies = None
        self._builder = Builder()
        self._waiting.clear()
        if errors:
            raise errors[0]

    def _select(self, copies: range) -> list[Copy]:
        return [self.copies[index] for index in copies]

    def _actions(self, copies: range) -> Iterator[Any]:
        return iter([action for copy in self._select(copies) for action in copy.window.actions()])

    def _in_turn(self, work: Iterable[T]) -> Iterator[T]:
        for item in work:
            if self._between_copies:
                self._between_copies()
            yield item

    def _keep_first_masks(self, copy: Copy) -> None:
        """Masks are first asked for after a reset, when the next copy may have reused the array."""
        if copy.finder.has_method and copy.status == PLAYING and "masks" not in self._tracked:
            with contextlib.suppress(Exception):  # raised again if they are ever asked for
                self._first_masks[copy.index] = (copy.games, 0), copy.masks()

    def _mark(self, copy: Copy, stop: int) -> None:
        self.batch.stops.array[copy.index - self.batch.plan.first] = stop

    def _fail(self, copy: Copy, error: Exception, activity: str) -> None:
        """Raises a game's error, unless the user has asked to go on without that game."""
        since = "it was built, with no seed" if copy.seed is None else f"the seed {copy.seed}"
        moment = f"step {copy.steps}" if copy.steps else "the reset"
        blame(error, copy.index, activity, f"That was {moment} of game {copy.games} since {since}.")
        if not isinstance(error, self._rules.restart_on):
            raise error
        self._crashes[copy.index] = error
        self._mark(copy, CRASHED)

    def _prepare(self, copy: Copy, actions: Iterator[Any], report: Report) -> bool:
        """Deals with the last step's ending. Says whether the copy is to step now."""
        if copy.status == FLAGGED:
            copy.window.clear_flags()
            copy.status = PLAYING
            return True
        list(islice(actions, copy.size))  # a next-step reset drops its actions
        self._start_afresh(copy, None, self.reset_options.get(copy.index), report)
        return False

    def _start_afresh(self, copy: Copy, seed: int | None, options: Any, report: Report) -> None:
        self._mark(copy, 0)
        copy.window.clear_flags()
        copy.window.rewards.fill(0)
        self._after_reset(copy, _new_game(copy, seed, options), report)

    def _after_reset(self, copy: Copy, infos: Infos, report: Report) -> None:
        if copy.status == WAITING:
            self._waiting[copy.index] = self._after_reset
        else:
            report.append((copy.index, None, NewEpisode(infos)))

    def _after_step(self, copy: Copy, infos: Infos, report: Report) -> None:
        if copy.status == WAITING:
            self._waiting[copy.index] = self._after_step
        elif copy.status == FLAGGED:
            report.append((copy.index, infos, NewEpisode(*copy.endings(infos))))
        elif copy.status == OVER and self._rules.same_step_reset:
            self._reset_in_step(copy, infos, report)
        else:
            if copy.status == OVER:
                self._mark(copy, ENDED)
            if infos:
                report.append((copy.index, infos, None))

    def _reset_in_step(self, copy: Copy, infos: Infos, report: Report) -> None:
        final_observations, final_state = copy.final_observations(), None
        if "state" in self._tracked:
            copy.window.write_state(copy.state())
            final_state = copy.window.state()

        def after_reset(copy: Copy, reset_infos: Infos, report: Report) -> None:
            if copy.status == WAITING:
                self._waiting[copy.index] = after_reset
            else:
                copy.status = FLAGGED
                turnover = NewEpisode(reset_infos, final_observations, final_state)
                report.append((copy.index, infos, turnover))

        after_reset(copy, _new_game(copy, None, self.reset_options.get(copy.index)), report)


def _new_game(copy: Copy, seed: int | None, options: Any) -> Infos:
    if seed is not None:
        copy.seed, copy.games = seed, 0
    copy.games += 1
    copy.steps = 0
    return copy.reset(seed, snapshot(options))


def _close(copy: Copy) -> Exception | None:
    try:
        if hasattr(copy.env, "close"):
            copy.env.close()
    except Exception as error:
        blame(error, copy.index, "close")
        return error
    return None
