"""The order of calls: ``send`` starts a step of some copies, and ``recv`` sees it through.

The copies that are sent together and come back together are a *round*. In lockstep there is one
round, of all copies. In first-ready stepping each copy is a round of its own.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..._base.forks import disown_in_forked_children
from ..._base.needs import AutoresetMode
from ..._batch.batch import Batch
from ..._batch.limits import check_memory, explained
from ..._batch.snapshot import snapshot
from ..._errors import ArgumentError, ClosedError, OrderError, UnsupportedError, name_copies
from ..._games.commands import Attach, CopyCommand, PlayRandomly, Resume, Step
from ..._games.report import QUIET, Report
from ..._games.shard import ResetArguments
from ..._opponents.opponents import Opponents
from ..recipe import Recipe
from .dealing import with_stand_ins
from .dispatcher import Dispatcher, Job
from .episodes import Episodes
from .fit import check_options, find_teams, plan_batch
from .phase import SHUT, Phase
from .recovery import Recovery, without
from .seeds import Seeds, shared_streams
from .statistics import Statistics

T = TypeVar("T")
Resets = dict[int, ResetArguments]  # by copy

_CLOSE_TIMEOUT = 5.0
_HASTY_CLOSE_TIMEOUT = 1.0  # at exit, on garbage collection, and after a failed start
_MASK_BY_ROW = "terminations | truncations"
_MASK_BY_AGENT = "np.all([terminations[a] | truncations[a] for a in terminations], axis=0)"
_BROKEN = Phase.BROKEN  # quicker to look up


@dataclass(slots=True)
class _Round:
    copies: range
    jobs: Sequence[Job[Any]]
    resets: Resets | None = None  # None for a step


class Engine:
    """Ctrl-C or a game's error can cut a step short at any line.

    So each operation sets the phase to ``BROKEN`` first and mends it last. A broken engine allows
    only a reset, and half a step is never returned.
    """

    def __init__(self, recipe: Recipe, workers: int) -> None:
        self.recipe = recipe
        self.options = recipe.options
        self.copies = range(len(recipe.env_fns))
        self.phase = Phase.NEW
        self.in_use = threading.RLock()  # held by the interface for the length of a call
        self.dispatcher = Dispatcher(recipe, workers)
        self._rounds: dict[int, _Round] = {}  # those under way, by their first copy
        self._all = (self.copies,)
        by_hand = self.options.autoreset_mode is AutoresetMode.DISABLED
        self._refuses_ended = by_hand and not recipe.needs.ended_copies_rest
        self._finalizer = weakref.finalize(self, self.dispatcher.close, _HASTY_CLOSE_TIMEOUT)
        self._set_mode(in_lockstep=True)
        try:
            with explained(workers):
                self._start()
        except BaseException:
            self._finalizer()
            raise
        if workers:
            disown_in_forked_children(self)
        else:
            self._finalizer.detach()  # the game may be the user's own instance

    def _start(self) -> None:
        dispatcher, recipe = self.dispatcher, self.recipe
        dispatcher.launch()
        builds = [dispatcher.post(span, recipe.build(span)) for span in dispatcher.spans]
        self._finish_starting(builds)
        built = [copy for job in builds for copy in job.result]
        self.specs = [copy.spec for copy in built]
        self.teams = find_teams(self.specs, recipe)
        check_options(self.specs, recipe)
        self.batch = batch = Batch(plan_batch(self.specs, recipe, self.teams))
        self.check_memory()
        dispatcher.allocate(batch)
        shared = shared_streams(built)
        attaches = {
            s: Attach(batch.plan, {copy: shared[copy] for copy in s}, {}) for s in dispatcher.spans
        }
        self._finish_starting([dispatcher.post(*pair) for pair in attaches.items()])
        self.seeds = Seeds([spec.games for spec in self.specs])
        self.steps_as_one = batch.plan.is_array  # so no copy can be stepped or changed alone
        self.episodes = Episodes(shuffled=self.options.shuffle_seats)
        # After a same-step reset no copy waits, so only the seats would be worth noting.
        self._notes_episodes = self.options.shuffle_seats or not self.options.same_step_reset
        self._statistics = Statistics(batch) if self.options.episode_statistics else None
        self.recovery = Recovery(recipe, dispatcher, batch, self.specs, self.seeds, self.episodes)
        self.opponents = Opponents(batch, self.specs, self.teams, self.options.winner)
        opponent = with_stand_ins(self.specs, self.teams, recipe, lambda agent: "random")
        if opponent is not None or self.options.learners is not None:
            self.set_opponent(opponent)

    def _finish_starting(self, jobs: Sequence[Job[Any]]) -> None:
        """A worker that cannot even start is not worth replacing."""
        if not self.dispatcher.wait(jobs):
            raise next(filter(None, self.dispatcher.losses.values())) from None

    def check_memory(self) -> None:
        check_memory(len(self.copies), self.batch.bytes_in_use, self.options.batches_held)

    def require(self, *phases: Phase) -> None:
        """Raises unless the env is open, has all its workers, and is in one of these phases."""
        if self.phase in SHUT:
            raise ClosedError(self.phase.value)
        if (failure := self.recovery.failure) is not None:
            raise type(failure)(f"this vector env lost a worker, so make a new one: {failure}")
        if phases and self.phase not in phases:
            raise OrderError(self.phase.value)

    def require_separate_copies(self, what: str) -> None:
        if self.steps_as_one:
            raise UnsupportedError(
                f"{what} steps some copies without the others, but an array game steps all at "
                "once. Step them all, or use the PettingZoo game."
            )

    def is_under_way(self, copy: int) -> bool:
        return copy in self._rounds or self.phase is Phase.STEPPING

    @property
    def rounds_under_way(self) -> int:
        return len(self._rounds)

    # Stepping.

    def send_reset(self, requests: Resets, *, in_lockstep: bool = True) -> None:
        """Starts new episodes, in place of whatever is under way."""
        self.require()
        was, recovery = self.phase, self.recovery
        if len(requests) < len(self.copies) and was is not Phase.READY:
            raise OrderError("reset_mask needs running games. Reset all of them first.")
        requests = _with_copied_options(requests)
        self.phase = _BROKEN
        self._rounds.clear()
        if was is _BROKEN or (was in (Phase.NEW, Phase.READY) and self.dispatcher.is_busy()):
            recovery.replace_stuck_workers()
        recovery.mend()
        if self.batch.images:
            self.batch.images.withdraw()
        self.opponents.start(requests, requests.get(0, ResetArguments()).seed)
        self._set_mode(in_lockstep=in_lockstep)
        rounds: Sequence[range] = self._all
        if not in_lockstep:
            rounds = [range(copy, copy + 1) for copy in self.copies]
        for copies in rounds:
            resets = {copy: requests[copy] for copy in copies if copy in requests}
            self._rounds[copies.start] = _Round(copies, self._post_resets(resets), resets)
        self.phase = self._when_sent

    def send(self, rounds: Sequence[range] | None = None) -> None:
        """Starts a step with the actions that are in the batch: of all copies, or of these."""
        dispatcher, recovery, lost = self.dispatcher, self.recovery, self.recovery.lost
        if dispatcher.losses or recovery.unbuilt:
            recovery.mend()
        if self._refuses_ended or self.opponents.in_caller:
            self._prepare(rounds or self._all)
        self.phase = _BROKEN
        if self.batch.images and not rounds:
            self.batch.images.renew()
        for copies in rounds or self._all:
            runs = dispatcher.spans
            if rounds or lost:
                runs = recovery.runs(set(copies) - lost)
            jobs = []
            for run in runs:  # a comprehension would cost a call
                jobs.append(dispatcher.post(run, self._step))
            self._rounds[copies.start] = _Round(copies, jobs)
        self.phase = self._when_sent

    def recv(self, min_rounds: int = 1) -> tuple[list[int], Report]:
        """Waits for so many rounds. Returns the first copy of each ready one, and a report."""
        self.phase = _BROKEN
        rounds = self._rounds
        ready = [*rounds]
        if min_rounds != len(rounds):
            ready = self._wait_for(min_rounds)
        report = QUIET
        for first in ready:
            settled = self._settle(rounds.pop(first))
            report = settled if report is QUIET else report.join(settled)  # spares a call
        if self.opponents.exist and report.ends:
            self.opponents.conclude(report)
        self.phase = self._when_received
        return ready, report

    def rehearse_reset(self) -> None:
        """Resets the first copy, to see what it returns. It still counts as never reset."""
        requests = {0: ResetArguments()}
        self._settle(_Round(range(1), self._post_resets(requests), requests))

    def _set_mode(self, *, in_lockstep: bool) -> None:
        self._step = Step(in_lockstep)
        self._when_sent = Phase.STEPPING if in_lockstep else Phase.FIRST_READY
        self._when_received = Phase.READY if in_lockstep else Phase.FIRST_READY

    def _prepare(self, rounds: Sequence[range]) -> None:
        """The part of a step that may fail before any game has moved, so the engine stays sound."""
        for copies in rounds:
            if self._refuses_ended and (
                ended := sorted(c for c in self.episodes.ended if c in copies)
            ):
                mask = _MASK_BY_AGENT if self.recipe.needs.by_agent else _MASK_BY_ROW
                raise OrderError(
                    f"the game has ended in {name_copies(ended)}, and autoreset_mode is Disabled. "
                    f'Call reset(options={{"reset_mask": {mask}}}) first.'
                )
            self.opponents.move(copies, mid_step=False, skip=self.recovery.lost)

    def _post_resets(self, requests: Resets) -> list[Job[Report]]:
        recovery = self.recovery
        for copy, request in requests.items():
            self.seeds.note(copy, request.seed)
        anew = {c: recovery.fresh_arguments(c, requests[c]) for c in requests if c in recovery.lost}
        return recovery.reset(requests | anew, automatic=False)

    def _wait_for(self, min_rounds: int) -> list[int]:
        everything = [job for sent in self._rounds.values() for job in sent.jobs]
        patient = False
        while True:
            self.dispatcher.look(everything, patient=patient)
            self.recovery.mend()
            ready = [c for c, sent in self._rounds.items() if all(j.done for j in sent.jobs)]
            if len(ready) >= min_rounds:
                return ready
            patient = True

    def _settle(self, sent: _Round) -> Report:
        """Sees a round through. A lost copy's reset is repeated, and its step ends its episode."""
        copies, resets = sent.copies, sent.resets
        report, recovery = self._gather(copies, sent.jobs), self.recovery
        if recovery.keeps_rows or recovery.lost:
            while lost := recovery.lost.intersection(resets or copies):
                report = without(report, lost, self.batch)
                if resets:
                    again = self._post_resets({copy: resets[copy] for copy in lost})
                    report = report.join(self._gather(copies, again))
                else:
                    anew = {copy: recovery.fresh_arguments(copy) for copy in lost}
                    firsts = self._gather(copies, recovery.reset(anew, automatic=True))
                    report = recovery.end_episodes(lost - recovery.lost, report, firsts)
            recovery.keep(copies)
        if self._notes_episodes and report is not QUIET:
            self.episodes.note(report)
        if self._statistics is not None:
            self._statistics.add(copies, report, stepped=resets is None)
        return report

    def _gather(self, copies: range, jobs: Sequence[Job[Any]]) -> Report:
        """Waits for the jobs, then plays the opponents' turns until every learner is on turn."""
        dispatcher, recovery = self.dispatcher, self.recovery
        report = QUIET
        while jobs:
            while not dispatcher.wait(jobs):
                recovery.mend()
            for job in jobs:
                if not job.lost and job.result is not None:
                    report = job.result if report is QUIET else report.join(job.result)
            if report.crashes:
                recovery.rebuild_crashed(report.crashes)
                report.crashes.clear()
            if not self.opponents.in_caller:
                break
            moved = self.opponents.move(copies, mid_step=True, skip=recovery.lost)
            jobs = [dispatcher.post(run, Resume()) for run in dispatcher.runs(moved)]
        return report

    # Everything else that the copies are asked.

    def ask(self, command: CopyCommand[T], copies: Iterable[int] | None = None) -> dict[int, T]:
        """The result of each of these copies, or of all."""
        self.require()
        copies = self.copies if copies is None else set(copies)
        if self.steps_as_one and command.changes_game and len(copies) < len(self.copies):
            raise ArgumentError(
                "an array game holds its copies in one object, so set_attr and env_method reach "
                "them all alike. Leave indices out and give one value, or use "
                "set_reset_options(options, indices)."
            )
        return self.recovery.ask(command, copies, playing=self.phase is not Phase.NEW)

    def configure(
        self, key: Hashable, command: CopyCommand[T], copies: Sequence[int] | None = None
    ) -> dict[int, T]:
        """Like :meth:`ask`, for a setting that lasts until the next one with this key."""
        results = self.ask(command, copies)
        self.recovery.remember(key, command, results)
        return results

    def set_opponent(self, opponent: Any) -> None:
        self.require()
        if self.phase is Phase.STEPPING:
            raise OrderError(self.phase.value)
        self.configure(PlayRandomly, PlayRandomly(self.opponents.assign(opponent)))

    def disown(self) -> None:
        """In a forked child, refuses all use: it shares the batch with its parent's workers."""
        if self.phase is not Phase.CLOSED:
            self.phase = Phase.INHERITED

    def close(self, *, hastily: bool = False, quietly: bool = False) -> None:
        if self.phase is Phase.CLOSED:
            return
        try:
            self.phase = Phase.CLOSED
            error = self.dispatcher.close(_HASTY_CLOSE_TIMEOUT if hastily else _CLOSE_TIMEOUT)
            self._finalizer.detach()
        except BaseException:
            self._finalizer()  # wherever Ctrl-C struck, this ends what is left
            raise
        finally:
            # The block is unmapped when the last view of it goes, which the user may still hold.
            self.batch.release()
            self.recovery.release()
        if error is not None and not (hastily or quietly):
            raise error


def _with_copied_options(resets: Resets) -> Resets:
    """The user may edit the options before a copy, or its replacement, has been reset with them."""
    given = {id(options): options for _, options in resets.values() if options is not None}
    if not given:
        return resets
    copied = {key: snapshot(options) for key, options in given.items()}
    return {
        copy: ResetArguments(seed, copied.get(id(options)))
        for copy, (seed, options) in resets.items()
    }
