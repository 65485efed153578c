"""Resetting and stepping all copies, wherever they live."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

from .._backends.base import LocalLink
from .._data.batch import Batch
from .._errors import ClosedError, OrderError, name_copies
from .._options import AutoresetMode
from .._recipe import Recipe
from .._shard import Report, Turnover
from .backup import Backup
from .crew import Crew
from .fit import check_memory, check_options, plan_batch
from .jobs import Job, Layout
from .opponents import Opponents
from .phase import SHUT, Phase, close_in_forked_children
from .seeds import Seeds

Requests = dict[int, tuple[int | None, Any]]  # for each copy to reset: its seed and options

_CLOSE_TIMEOUT = 5.0
_HASTY_CLOSE_TIMEOUT = 1.0  # at exit, on garbage collection, and after a failed start


_READY, _STEPPING, _BROKEN = Phase.READY, Phase.STEPPING, Phase.BROKEN  # quicker to look up


class Engine:
    """Every operation sets the phase to ``BROKEN`` first and mends it last.

    So whatever cuts one short, be it Ctrl-C or a game's error, only ``reset`` is allowed next, and
    half a step is never returned.
    """

    batch: Batch

    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        self.recipe = recipe
        self.options = recipe.options
        self.phase = Phase.NEW
        self.crew = crew = Crew(recipe, layout)
        self.copies = range(len(recipe.env_fns))
        self.shard_of = [shard for shard, span in enumerate(crew.spans) for _ in span]
        self._finalizer = weakref.finalize(self, crew.close, _HASTY_CLOSE_TIMEOUT)
        try:
            self._start()
        except BaseException:
            self._finalizer()
            raise
        self._solo = None
        if not layout.workers:
            self._finalizer.detach()  # the game may be the user's own instance
            assert isinstance(crew.links[0], LocalLink)
            self._solo = crew.links[0].shard
        else:
            close_in_forked_children(self)

    def _start(self) -> None:
        self.specs = self.crew.build()
        check_options(self.specs, self.recipe)
        self.batch = Batch(plan_batch(self.specs, self.recipe))
        check_memory(self.batch, self.options)
        self.seeds = Seeds([spec.games for spec in self.specs])
        self.opponents = Opponents(self.batch, self.specs)
        self.crew.attach(self.batch)
        self._backup = Backup(self.batch) if self.options.max_restarts else None
        self._jobs: list[Job] = []
        self._must_reset_by_hand = self.options.autoreset_mode is AutoresetMode.DISABLED
        self._needs_care = self._must_reset_by_hand or self._backup is not None
        if self.options.learners is not None:
            self.set_opponent(self.options.opponent)

    def require(self, *phases: Phase) -> None:
        """Raises unless the env is open, has all its workers, and is in one of these phases."""
        if self.phase in SHUT:
            raise ClosedError(self.phase.value)
        if (failure := self.crew.failure) is not None:
            raise type(failure)(f"this vector env lost a worker, so make a new one: {failure}")
        if phases and self.phase not in phases:
            raise OrderError(self.phase.value)

    def reset(self, requests: Requests) -> Report:
        if len(requests) < len(self.copies) and self.phase is not _READY:
            self.require()
            raise OrderError("reset_mask needs running games. Reset all of them first.")
        requests = self.begin_reset(requests)
        report = self.settle_reset(requests, self.post_reset(requests))
        self.keep(self.copies)
        self.phase = _READY
        return report

    def begin_reset(self, requests: Requests) -> Requests:
        """Clears away what an interrupt left, and fills in the seeds that first resets need."""
        self.require()
        was, self.phase = self.phase, _BROKEN
        if was is _BROKEN or (was in (Phase.NEW, _READY) and self.crew.busy):
            self.crew.recover()
        if self.batch.images:
            self.batch.images.withdraw()
        if (seed := requests.get(0, (None,))[0]) is not None:
            self.opponents.seed(seed)
        return {copy: (self._seed(copy, seed), opts) for copy, (seed, opts) in requests.items()}

    def post_reset(self, requests: Requests) -> list[Job]:
        self.crew.orphans.difference_update(requests)
        return [
            self.crew.post(shard, "reset", span, {copy: requests[copy] for copy in copies})
            for shard, span, copies in self.by_shard(requests)
        ]

    def settle_reset(self, requests: Requests, jobs: list[Job]) -> Report:
        """Sees posted resets through, repeating those whose worker is lost on the way."""
        span = range(min(requests), max(requests) + 1)
        report = self._gather(jobs, span)
        while lost := self.crew.orphans.intersection(requests):
            again = {c: (self._seed(c, requests[c][0]), requests[c][1]) for c in sorted(lost)}
            report = [entry for entry in report if entry[0] not in lost]
            report += self._gather(self.post_reset(again), span)
        return report

    def step(self) -> Report:
        """Steps with the actions that are in the batch."""
        if self.opponents.in_caller or self._needs_care or (not self._solo and self.crew.busy):
            self.step_async()
            return self.step_wait()
        self.phase = _BROKEN
        if self.batch.images:
            self.batch.images.renew()
        if self._solo:
            report = self._solo.step(self.copies)
        else:
            report = []
            for job in self.crew.step_all(report):
                report += self.crew.finish(job)
        self.phase = _READY
        return report

    def step_async(self) -> None:
        self.prepare_step(self.copies)
        self.phase = _BROKEN
        if self.batch.images:
            self.batch.images.renew()
        crew = self.crew
        self._jobs = [
            crew.post_lockstep(shard)
            for shard, span in enumerate(crew.spans)
            if not crew.orphans or self._prepare_orphans(span)
        ]
        self.phase = _STEPPING

    def step_wait(self) -> Report:
        if self.phase is not _STEPPING:
            self.require(_READY)
            raise OrderError("step_wait() has no step to wait for. Call step_async() first.")
        self.phase = _BROKEN
        report = self.settle_step(self._jobs, self.copies)
        self.phase = _READY
        return report

    def prepare_step(self, copies: range) -> None:
        """What may fail before anything has changed."""
        if self._must_reset_by_hand:
            flags = self.batch.terminations.array | self.batch.truncations.array
            if ended := [copy for copy in copies if flags[self.batch.starts[copy]]]:
                raise OrderError(
                    f"the game has ended in {name_copies(ended)}, and autoreset_mode is Disabled. "
                    'Call reset(options={"reset_mask": terminations | truncations}) first.'
                )
        if self.opponents.in_caller:
            self.opponents.move(copies, mid_step=False, skip=self.crew.orphans)

    def settle_step(self, jobs: list[Job], copies: range) -> Report:
        """Sees posted steps through. The games of a lost worker are truncated."""
        report = self._gather(jobs, copies)
        if self._backup is not None:
            while lost := sorted(self.crew.orphans.intersection(copies)):
                report = [entry for entry in report if entry[0] not in lost]
                report += self._truncate(lost, self._backup)
            self._backup.save(copies)
        return report

    def keep(self, copies: range) -> None:
        """Takes the rows as they are to be the last good ones."""
        if self._backup is not None:
            self.restore_orphans()
            self._backup.save(copies)

    def restore_orphans(self) -> None:
        """Until a lost game's next step truncates it, its rows show what they showed before."""
        if self._backup is not None:
            for copy in self.crew.orphans:
                self._backup.restore(copy)

    def ask(self, commands: dict[int, tuple[Any, ...]]) -> list[Any]:
        """Runs a command on each of these shards, asking again if a worker is replaced."""
        self.require()
        jobs = [self.crew.post(shard, *command) for shard, command in commands.items()]
        results = []
        for job in jobs:
            result = self.crew.finish(job)
            while job.lost:
                self._stand_in(job.shard)
                job = self.crew.post(job.shard, *commands[job.shard])
                result = self.crew.finish(job)
            results.append(result)
        self.restore_orphans()
        return results

    def rehearse_reset(self) -> None:
        """Resets the first copy, to see what it returns. It still counts as never reset."""
        requests: Requests = {0: (0, None)}
        self.settle_reset(requests, self.post_reset(requests))

    def set_opponent(self, opponent: Any) -> None:
        self.require()
        if self.phase is Phase.STEPPING:
            raise OrderError(self.phase.value)
        command = ("play_randomly", self.opponents.assign(opponent))
        for shard in range(len(self.crew.spans)):
            self.crew.remember(shard, "opponent", *command)
        self.ask(dict.fromkeys(range(len(self.crew.spans)), command))

    def close(self, *, hastily: bool = False, quietly: bool = False) -> None:
        if self.phase is Phase.CLOSED:
            return
        try:
            self.phase = Phase.CLOSED
            error = self.crew.close(_HASTY_CLOSE_TIMEOUT if hastily else _CLOSE_TIMEOUT)
            self._finalizer.detach()
        except BaseException:
            self._finalizer()  # wherever Ctrl-C struck, this ends what is left
            raise
        finally:
            # The block is unmapped when the last view of it goes, which the user may still hold.
            self.batch.release()
            self._solo = self._backup = None
        if error is not None and not (hastily or quietly):
            raise error

    def by_shard(self, copies: Iterable[int]) -> list[tuple[int, range, list[int]]]:
        """Each shard that holds some of the copies, the range that they span there, and which."""
        groups: dict[int, list[int]] = {}
        for copy in sorted(copies):
            groups.setdefault(self.shard_of[copy], []).append(copy)
        return [(shard, range(own[0], own[-1] + 1), own) for shard, own in groups.items()]

    def _seed(self, copy: int, seed: int | None) -> int | None:
        if seed is None and copy in self.crew.orphans:
            return self.seeds.replace(copy)
        return self.seeds.use(copy, seed)

    def _gather(self, jobs: list[Job], copies: range) -> Report:
        """Waits for the jobs, then plays the opponents' turns until every learner is on turn."""
        crew = self.crew
        report: Report = []
        while jobs:
            for job in jobs:
                report += crew.finish(job)
            if not self.opponents.in_caller:
                break
            moved = self.opponents.move(copies, mid_step=True, skip=crew.orphans)
            jobs = [crew.post(shard, "resume", span) for shard, span, _ in self.by_shard(moved)]
        return report

    def _prepare_orphans(self, span: range) -> bool:
        """Whether a shard can step. If some of its games are lost, all of them are given up."""
        if self.crew.orphans.isdisjoint(span):
            return True
        self.crew.orphans.update(span)
        return False

    def _stand_in(self, shard: int) -> None:
        """Gives a new worker running games, so that it can answer calls such as ``render``."""
        if self.phase is not Phase.NEW:
            span = self.crew.spans[shard]
            requests = {copy: (self.seeds.replace(copy), None) for copy in span}
            self.crew.finish(self.crew.post(shard, "reset", span, requests))

    def _truncate(self, lost: list[int], backup: Backup) -> Report:
        requests: Requests = {copy: (self.seeds.replace(copy), None) for copy in lost}
        resets = self.settle_reset(requests, self.post_reset(requests))
        same_step = self.options.same_step_reset
        # A game that was only waiting for its reset has had its ending already.
        cut = {copy for copy in lost if same_step or not backup.had_ended(copy)}
        self.ask({shard: ("truncate", span, own) for shard, span, own in self.by_shard(cut)})
        batch = self.batch
        report: Report = []
        for copy, _, turnover in resets:
            assert turnover is not None
            if copy in cut and same_step:
                last = backup.observations(copy), backup.state(copy)
                turnover = Turnover(turnover.reset_infos, *last)
            elif copy in cut:
                seen = [c for group in batch.row_groups for c in group.observations.columns]
                backup.restore(copy, seen + batch.states.columns)
                turnover = None
            report.append((copy, [{"worker_restarted": True} for _ in batch.rows(copy)], turnover))
        return report
