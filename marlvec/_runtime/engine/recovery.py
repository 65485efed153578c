"""Going on after a worker is lost, or a game raises one of ``restart_on``.

The copies are built again and given their settings. Until the user has been told, they are *lost*:
their rows go on showing the last good values. The next step ends their episodes, or the user resets
them.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from ..._base.needs import AutoresetMode
from ..._batch.batch import Batch
from ..._batch.plan import CopySpec
from ..._batch.spaces import alike
from ..._errors import GameDataError, add_note, log, name_copies
from ..._games.commands import Attach, CopyCommand, Ping, RaiseCrash, Reset, ShowLastStep
from ..._games.report import EpisodeEnd, InfoColumn, LastStep, Report, new_report
from ..._games.shard import ResetArguments
from ..recipe import Recipe
from .backup import Backup
from .dispatcher import Dispatcher, Job
from .episodes import Episodes
from .seeds import Seeds

T = TypeVar("T")

_RESTARTED = "worker_restarted"  # in the infos, for the user alone
_PATIENCE = 5.0  # seconds for a worker to finish an interrupted command, where no timeout is set


class _Setting(NamedTuple):
    order: int
    command: CopyCommand[Any]


class Recovery:
    """Replaces lost workers and games, and hides the gap until the user can be told of it.

    A lost copy goes through three sets. It is in ``unbuilt`` until it has a game, rows and its
    settings again; in ``_unreset`` from the start of that building until a reset is posted; and in
    ``lost`` until :meth:`reset` begins the episode that the user will see.

    These hold whenever a method returns or raises, also after Ctrl-C:

    1. A copy is put into ``unbuilt`` and ``lost`` before its worker is replaced or its game is
       built, and leaves ``unbuilt`` only when every step of the building has been answered. So
       :meth:`mend` can always start again, and finishes whatever was cut short.
    2. The backup's rows of a lost copy are the last that the user saw. :meth:`keep` restores them
       before it saves, so a replacement's rows never get into the backup early.
    3. ``restarts`` is at most ``max_restarts``. A worker that is replaced only for being stuck in
       an interrupted call uses up none.
    4. ``_settings`` has, for each key and copy, the last command that succeeded. A rebuilt copy
       gets these in the order in which they were given.
    5. Once ``failure`` is set it stays, and the engine refuses everything but ``close``.

    These hold in addition when :meth:`mend` returns:

    6. ``unbuilt`` is empty, and the dispatcher knows of no lost worker.
    7. The rows of each lost copy show the backup's values, whatever its replacement wrote there.

    The engine's part is never to step a lost copy. It ends that copy's episode by
    :meth:`end_episodes`, or resets it.
    """

    def __init__(
        self,
        recipe: Recipe,
        dispatcher: Dispatcher,
        batch: Batch,
        specs: Sequence[CopySpec],
        seeds: Seeds,
        episodes: Episodes,
    ) -> None:
        self.restarts = 0
        self.lost: set[int] = set()  # copies of whose loss the user has not yet been told
        self.unbuilt: set[int] = set()
        self.failure: Exception | None = None  # the loss of a worker that was not replaced
        self.keeps_rows = recipe.options.max_restarts > 0
        self._recipe, self._options = recipe, recipe.options
        self._dispatcher, self._batch, self._specs, self._seeds = dispatcher, batch, specs, seeds
        self._backup = Backup(batch)
        self._unreset: set[int] = set()  # built again, and not reset since
        self._episodes = episodes
        self._rebuilds: Counter[int] = Counter()  # by copy
        self._settings: dict[Hashable, dict[int, _Setting]] = {}  # by key, then by copy
        self._order = itertools.count()

    def runs(self, copies: Collection[int]) -> list[range]:
        """Where to post a step or a reset of these copies.

        An array game plays all its copies whichever are named, so it must be asked only once.
        """
        runs = self._dispatcher.runs(copies)
        if self._batch.plan.is_array:
            spans = self._dispatcher.spans
            return [span for span in spans if any(run.start in span for run in runs)]
        return runs

    def finish(self, jobs: Sequence[Job[Any]]) -> None:
        """Waits for the jobs, replacing the workers that are lost meanwhile."""
        while not self._dispatcher.wait(jobs):
            self.mend()

    def mend(self) -> None:
        """Gives every copy a worker and a game, or raises if no restart is left."""
        dispatcher = self._dispatcher
        while dispatcher.losses or self.unbuilt:
            for shard, loss in list(dispatcher.losses.items()):
                if loss is not None:
                    self._count_lost_worker(loss)
                self._replace(shard)
            copies = dispatcher.runs(self.unbuilt)[0]
            try:
                self._rebuild(copies)
            except self._options.restart_on as error:
                self._count_lost_game(copies, error)
        self.restore()

    def rebuild_crashed(self, crashed: Sequence[range]) -> None:
        """Uses up a restart for each crashed game and builds it again, or raises its error."""
        # All are posted first: if the restarts run out, no error is left for the next reset.
        for job in [self._dispatcher.post(alone, RaiseCrash()) for alone in crashed]:
            try:
                self.finish([job])
            except self._options.restart_on as error:
                if self.failure is not None:
                    raise
                self._count_lost_game(job.copies, error)
                self._mark_lost(job.copies)
            self.mend()

    def replace_stuck_workers(self) -> None:
        """After an interrupt or an error: replaces any worker that stays busy with old work."""
        dispatcher = self._dispatcher
        jobs = [dispatcher.post(span, Ping()) for span in dispatcher.spans]
        dispatcher.wait_briefly(jobs, self._options.timeout or _PATIENCE)
        for job in jobs:
            if not job.done:
                log.warning(
                    "The worker for %s is still busy with the interrupted call: replacing it.",
                    name_copies(job.copies),
                )
                if not self.keeps_rows:
                    self.restore()
                    self._backup.save(range(len(self._specs)))
                self._replace(job.shard)

    def ask(self, command: CopyCommand[T], copies: Iterable[int], *, playing: bool) -> dict[int, T]:
        """Each copy's result, asking again where a worker is replaced.

        If the env is ``playing``, a rebuilt copy is reset first, so that it can answer calls such
        as ``render``.
        """
        results: dict[int, T] = {}
        runs = self._dispatcher.runs(copies)
        while runs:
            self.mend()
            unreset = [copy for run in runs for copy in run if copy in self._unreset and playing]
            stand_ins = self._post_resets({c: self.fresh_arguments(c) for c in unreset}, True)
            jobs = [self._dispatcher.post(run, command) for run in runs]
            self.finish([*stand_ins, *jobs])
            results.update(pair for j in jobs if not j.lost for pair in zip(j.copies, j.result))
            runs = [job.copies for job in jobs if job.lost]
        self.restore()
        return dict(sorted(results.items()))

    def remember(self, key: Hashable, command: CopyCommand[Any], copies: Iterable[int]) -> None:
        """Keeps a command that these copies must be given again if they are rebuilt."""
        setting = _Setting(next(self._order), command.for_rebuilt_copies())
        self._settings.setdefault(key, {}).update(dict.fromkeys(copies, setting))

    def fresh_arguments(self, copy: int, asked: ResetArguments | None = None) -> ResetArguments:
        """What to reset a rebuilt copy with: a new seed, unless the user has ``asked`` for one."""
        seed, options = asked or ResetArguments()
        if seed is None:
            seed = self._seeds.replace(copy)
        return ResetArguments(seed, options)

    def reset(self, requests: dict[int, ResetArguments], *, automatic: bool) -> list[Job[Report]]:
        """Posts resets. From then on these copies no longer count as lost."""
        self.lost.difference_update(requests)
        return self._post_resets(requests, automatic)

    def end_episodes(self, copies: set[int], report: Report, firsts: Report) -> Report:
        """Ends the episodes that these copies lost. ``firsts`` reports their new games' resets."""
        batch, backup = self._batch, self._backup
        report = new_report().join(report)
        steps: dict[int, LastStep] = {}
        for copy in copies:
            rows = batch.rows(copy)
            if copy in report.ends or copy in self._episodes.ended:  # only a reset was lost
                start = firsts.starts[copy]
                infos = [{**info, _RESTARTED: True} for info in start.infos or [{}] * len(rows)]
                firsts.starts[copy] = start._replace(infos=infos)
                if last_step := report.ends.get(copy, EpisodeEnd()).last_step:
                    steps[copy] = last_step
                elif self._options.autoreset_mode is AutoresetMode.DISABLED:
                    steps[copy] = backup.cut_short(copy)  # so that it goes on waiting
                continue
            seats = [{"seat": seat} for seat in self._episodes.seats.get(copy, ())]
            report.infos[copy] = [{**seat, _RESTARTED: True} for seat in seats or [{}] * len(rows)]
            report.ends[copy] = backup.ending(copy)
            steps[copy] = backup.cut_short(copy)
        runs = self._dispatcher.runs(steps)
        self.finish([self._dispatcher.post(r, ShowLastStep([steps[c] for c in r])) for r in runs])
        if self._options.same_step_reset:
            return report.join(firsts)
        # The rows show the last observations, and the new episodes begin with the next reset.
        seen = [column for group in batch.row_groups for column in group.observations.columns]
        for copy in steps:
            backup.restore(copy, seen + batch.states.columns)
        return report.join(without(firsts, set(steps), batch))

    def keep(self, copies: range) -> None:
        """Saves these copies' rows, to show again if the copies are lost."""
        self.restore()
        if self.keeps_rows or self.lost:
            self._backup.save(copies)

    def restore(self) -> None:
        """Shows the lost copies' last good rows, over whatever their replacements wrote."""
        for copy in self.lost:
            self._backup.restore(copy)

    def release(self) -> None:
        self._backup = Backup(self._batch)

    def _post_resets(
        self, requests: dict[int, ResetArguments], automatic: bool
    ) -> list[Job[Report]]:
        self._unreset.difference_update(requests)
        jobs = []
        for run in self.runs(requests):
            resets = {copy: requests[copy] for copy in run if copy in requests}
            jobs.append(self._dispatcher.post(run, Reset(resets, automatic)))
        return jobs

    def _count_lost_worker(self, loss: Exception) -> None:
        if self.restarts == self._options.max_restarts:
            cure = "Pass max_restarts"
            if self.restarts:
                cure = f"All {self.restarts} restarts are used up: raise max_restarts"
            message = f"{loss}\n{cure} to replace a lost worker and go on."
            self.failure = type(loss)(message)
            raise type(loss)(message) from None
        self._count("Replacing a worker", "its games", str(loss))

    def _count_lost_game(self, copies: range, error: Exception) -> None:
        if self.restarts == self._options.max_restarts:
            add_note(error, f"All {self.restarts} restarts are used up: raise max_restarts.")
            raise error
        told = " ".join([repr(error), *getattr(error, "__notes__", ())])
        self._count(f"Rebuilding {name_copies(copies)}", "its game", told)

    def _count(self, action: str, games: str, cause: str) -> None:
        self.restarts += 1
        count = f"restart {self.restarts} of {self._options.max_restarts}"
        log.warning("%s (%s), and truncating %s: %s", action, count, games, cause)

    def _mark_lost(self, copies: range) -> None:
        self.unbuilt.update(copies)
        self.lost.update(copies)

    def _replace(self, shard: int) -> None:
        self._mark_lost(self._dispatcher.spans[shard])
        self._dispatcher.relaunch(shard, self._batch)

    def _rebuild(self, copies: range) -> None:
        """Returns early if a worker is lost on the way."""
        dispatcher = self._dispatcher
        self.lost.update(copies)
        self._unreset.update(copies)
        build = dispatcher.post(copies, self._recipe.build(copies))
        if not dispatcher.wait([build]):
            return
        for copy, built in zip(copies, build.result):
            _check_same_game(copy, self._specs[copy], built.spec)
        streams = {copy: built.streams for copy, built in zip(copies, build.result)}
        self._rebuilds.update(copies)
        attach = Attach(self._batch.plan, streams, {copy: self._rebuilds[copy] for copy in copies})
        jobs: list[Job[Any]] = [dispatcher.post(copies, attach)]
        for command, receivers in self._settings_of(copies):
            jobs += [dispatcher.post(run, command) for run in dispatcher.runs(receivers)]
        if dispatcher.wait(jobs):
            self.unbuilt.difference_update(copies)

    def _settings_of(self, copies: range) -> list[tuple[CopyCommand[Any], list[int]]]:
        """Each setting, oldest first, with those of these copies in which it holds."""
        found: dict[int, tuple[CopyCommand[Any], list[int]]] = {}
        for by_copy in self._settings.values():
            for copy in filter(by_copy.__contains__, copies):
                order, command = by_copy[copy]
                found.setdefault(order, (command, []))[1].append(copy)
        return [found[order] for order in sorted(found)]


def without(report: Report, lost: set[int], batch: Batch) -> Report:
    """The report, less what it says of lost copies. An episode that they finished stays."""
    finished = {copy for copy, end in report.ends.items() if end.last_step is not None}
    gone = lost - finished

    def other_rows(columns: list[InfoColumn], copies: set[int]) -> list[InfoColumn]:
        others = ~batch.flag_rows(copies)
        return [column.among(others) for column in columns]

    return Report(
        {copy: infos for copy, infos in report.infos.items() if copy not in gone},
        {copy: end for copy, end in report.ends.items() if copy not in gone},
        {copy: start for copy, start in report.starts.items() if copy not in lost},
        [],
        other_rows(report.columns, gone),
        other_rows(report.reset_columns, lost),
    )


def _check_same_game(copy: int, old: CopySpec, new: CopySpec) -> None:
    if (old.agents, old.opponents) != (new.agents, new.opponents):
        found = f"the agents {new.agents}, but the lost one had {old.agents}"
    else:
        pairs = (pair for both in zip(new.spaces, old.spaces) for pair in zip(*both))
        if (unlike := next((pair for pair in pairs if not alike(*pair)), None)) is None:
            return
        found = f"the space {unlike[0]}, but the lost one had {unlike[1]}"
    raise GameDataError(
        f"the new copy {copy} has {found}. The factory must build the same game each time, and "
        "its source must not be edited while it runs."
    )
