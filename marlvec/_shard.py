"""The one stepping loop. A shard plays several copies into a batch, and knows no processes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ._copies import attributes
from ._copies.adapt import adapt
from ._copies.base import FLAGGED, OVER, PLAYING, WAITING, Copy, Infos, Rules
from ._data.batch import Batch
from ._data.plan import Agent, CopySpec
from ._data.snapshot import snapshot
from ._data.window import Window
from ._errors import ArgumentError, blame
from ._machine import busy_seconds


class Turnover(NamedTuple):
    """A copy started a new game."""

    reset_infos: Infos
    final_observations: list[Any] | None = None  # where the same step ended the last game
    final_state: Any = None


# What a step has to say beyond the arrays: (copy, infos, turnover). Quiet copies are left out.
Report = list[tuple[int, Infos, Turnover | None]]


class Shard:
    """Each public method is a command that a backend can run on the shard, wherever it lives."""

    def __init__(self) -> None:
        self._copies: list[Copy] = []
        self._first = 0
        self._all_actions: Callable[[], Sequence[Any]] | None = None
        self._tracked: set[str] = set()
        self._waiting: dict[int, Callable[[Copy, Infos, Report], None]] = {}

    def build(
        self, copies: range, env_fns: Sequence[Callable[[], Any]], rules: Rules
    ) -> list[CopySpec]:
        self._span, self._first = copies, copies.start
        self._same_step_reset = rules.same_step_reset
        games: dict[int, int] = {}
        specs = []
        for index, env_fn in zip(copies, env_fns):
            with _blaming(index, "construction"):
                env = env_fn()
                twin = games.setdefault(id(attributes.layers(env)[-1]), index)
                if twin != index:
                    raise ArgumentError(
                        f"copies {twin} and {index} are the same object, so they would step one "
                        "game. Make the factory build a new environment at each call."
                    )
                try:
                    self._copies.append(adapt(env, index, rules))
                except Exception:
                    with contextlib.suppress(Exception):
                        env.close()
                    raise
                specs.append(self._copies[-1].spec())
        return specs

    def attach(self, batch: Batch) -> None:
        self._batch = batch
        for copy in self._copies:
            copy.attach(Window(batch, copy.index))
        if len(batch.row_groups) == 1:
            rows = batch.rows(self._span[0]).start, batch.rows(self._span[-1]).stop
            self._all_actions = batch.row_groups[0].actions.splitter(*rows)

    def step(self, copies: range) -> Report:
        if copies == self._span and self._all_actions is not None:
            playing, actions = self._copies, iter(self._all_actions())
        else:
            playing = self._select(copies)
            actions = iter([action for copy in playing for action in copy.window.actions()])
        report: Report = []
        copy = playing[0]
        try:
            for copy in playing:
                if copy.status and not self._prepare(copy, actions, report):
                    continue
                infos = copy.step(actions)
                if copy.status:
                    self._after_step(copy, infos, report)
                elif infos:
                    report.append((copy.index, infos, None))
        except Exception as error:
            blame(error, copy.index, "step")
            raise
        if self._tracked:
            self._refresh(playing)
        return report

    def reset(self, copies: range, requests: dict[int, tuple[int | None, Any]]) -> Report:
        """Resets the copies in ``requests``, each with its seed and options."""
        report: Report = []
        chosen = [self._copies[index - self._first] for index in requests]
        for copy in chosen:
            with _blaming(copy.index, "reset"):
                seed, options = requests[copy.index]
                self._start_afresh(copy, seed, snapshot(options), report)
        self._refresh(chosen)
        return report

    def resume(self, copies: range) -> Report:
        """Goes on with the copies that were waiting for an opponent's move."""
        report: Report = []
        waiting = [copy for copy in self._select(copies) if copy.status == WAITING]
        for copy in waiting:
            with _blaming(copy.index, "an opponent's turn"):
                self._waiting.pop(copy.index)(copy, copy.resume(), report)
        self._refresh(waiting)
        return report

    def truncate(self, copies: range, indices: Sequence[int]) -> None:
        """Flags these copies as truncated, in place of the games that a lost worker took along."""
        for index in indices:
            copy = self._copies[index - self._first]
            copy.window.truncations.fill(True)
            copy.status = FLAGGED if self._same_step_reset else OVER
            if copy.status == OVER:
                copy.window.alive.fill(False)

    def track(self, copies: range, what: str, now: bool) -> None:
        """From now on writes the ``"masks"`` or the ``"state"`` after every reset and step."""
        self._batch.activate(what)
        self._tracked.add(what)
        self._refresh([copy for copy in self._copies if now and copy.seen[0]])

    def untrack(self, what: str) -> None:
        self._batch.activate(what, False)
        self._tracked.discard(what)

    def has_masks(self) -> bool:
        """Whether a game that has been reset gives masks."""
        return any(
            copy.finder.has_method
            or (copy.seen[0] and any(mask is not None for mask in copy.masks()))
            for copy in self._copies
        )

    def play_randomly(self, opponents: Sequence[Agent]) -> None:
        for copy in self._copies:
            copy.play_randomly(opponents)

    def visit(
        self, copies: range, action: str, arguments: dict[int, tuple[Any, ...]]
    ) -> dict[int, Any]:
        """Runs a function of :mod:`attributes` on each of the given copies' environments."""
        results = {}
        for index, args in arguments.items():
            with _blaming(index, f"the use of {args[0]!r}"):
                env = self._copies[index - self._first].env
                results[index] = getattr(attributes, action)(env, *args)
        if action in ("put", "call"):  # either may have changed the game
            visited = [self._copies[index - self._first] for index in arguments]
            self._refresh([copy for copy in visited if copy.seen[0]])
        return results

    def ping(self) -> None:
        """Its reply shows that every earlier command is over."""

    def busy_seconds(self) -> float:
        return busy_seconds()

    def close(self) -> None:
        """Closes every copy once, even if some raise; then raises the first error."""
        copies, self._copies = self._copies, []
        errors = []
        for copy in copies:
            try:
                if hasattr(copy.env, "close"):
                    copy.env.close()
            except Exception as error:
                blame(error, copy.index, "close")
                errors.append(error)
        vars(self).pop("_batch", None)
        self._all_actions = None
        self._waiting.clear()
        if errors:
            raise errors[0]

    def _select(self, copies: range) -> list[Copy]:
        return self._copies[copies.start - self._first : copies.stop - self._first]

    def _prepare(self, copy: Copy, actions: Iterator[Any], report: Report) -> bool:
        """Deals with the last step's ending. Says whether the copy is to step now."""
        if copy.status == FLAGGED:
            copy.window.clear_flags()
            copy.status = PLAYING
            return True
        list(islice(actions, copy.size))  # a next-step reset drops its actions
        self._start_afresh(copy, None, None, report)
        return False

    def _start_afresh(self, copy: Copy, seed: int | None, options: Any, report: Report) -> None:
        copy.window.clear_flags()
        copy.window.rewards.fill(0)
        self._after_reset(copy, copy.reset(seed, options), report)

    def _after_reset(self, copy: Copy, infos: Infos, report: Report) -> None:
        if copy.status == WAITING:
            self._waiting[copy.index] = self._after_reset
        else:
            report.append((copy.index, None, Turnover(infos)))

    def _after_step(self, copy: Copy, infos: Infos, report: Report) -> None:
        if copy.status == WAITING:
            self._waiting[copy.index] = self._after_step
        elif copy.status == FLAGGED:
            report.append((copy.index, infos, Turnover(*copy.endings(infos))))
        elif copy.status == OVER and self._same_step_reset:
            final_observations, final_state = copy.final_observations(), None
            if "state" in self._tracked:
                copy.window.write_state(copy.state())
                final_state = copy.window.state()

            def after_reset(copy: Copy, reset_infos: Infos, report: Report) -> None:
                if copy.status == WAITING:
                    self._waiting[copy.index] = after_reset
                else:
                    copy.status = FLAGGED
                    turnover = Turnover(reset_infos, final_observations, final_state)
                    report.append((copy.index, infos, turnover))

            after_reset(copy, copy.reset(None, None), report)
        elif infos:
            report.append((copy.index, infos, None))

    def _refresh(self, copies: Sequence[Copy]) -> None:
        masks, state = "masks" in self._tracked, "state" in self._tracked
        for copy in copies if masks or state else ():
            if copy.status == WAITING:
                continue
            try:
                if masks:
                    copy.window.write_masks(copy.masks())
                if state:
                    copy.window.write_state(copy.state())
            except Exception as error:
                blame(error, copy.index, "the reading of its masks or state")
                raise


@contextlib.contextmanager
def _blaming(index: int, activity: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        blame(error, index, activity)
        raise
