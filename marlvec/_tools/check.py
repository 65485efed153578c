"""``marlvec.check``: which trials run where, and the search for a call that works.

The game runs in a worker first. It runs in the caller only after some worker has survived it.
"""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
import textwrap
import traceback
from dataclasses import dataclass
from typing import Any

from .. import _generators
from .._concat import concat_vec_envs
from .._env_fn import EnvFn, check_source, is_factory
from .._errors import WORKER_LOST, MarlvecError, UnpicklableEnvError
from .._options import SUPERSUIT, read_options
from . import settings, trials
from .host import Run, run_here, worker
from .needs import NotAGameError, Survey, play_afresh, survey, write_call
from .player import Limit, Player

TIMEOUT = 60.0
_COPIES, _WORKERS = 8, 2
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_IN_A_WORKER = (
    "Cure: a worker is a clean interpreter that does not run your script. Move the patches, "
    "settings and registrations that the game needs into its factory, or pass them as worker_init. "
    'start_method="fork" inherits them, where the system has it.'
)


@dataclass(frozen=True, repr=False)
class CheckReport:
    """What :func:`check` printed."""

    findings: tuple[str, ...]  # each with its cure
    call: str | None  # the call that ran, as source code; None if none did

    @property
    def ok(self) -> bool:
        """Whether a call ran. There may be findings all the same."""
        return self.call is not None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:  # short, since a notebook shows it below what was printed
        return f"<CheckReport: ok={self.ok}, {_count(len(self.findings), 'finding')}>"


def check(env: Any, *, timeout: float = TIMEOUT) -> CheckReport:
    """Plays copies of a game at random, and prints what would go wrong in a long run.

    Each finding comes with its cure, and the last line is a ``concat_vec_envs`` call that has just
    run. ``env`` is only read, and the global random generators are left as they were.

    Args:
        env: A game, or a function that takes no arguments and returns one.
        timeout: Seconds for each trial in a worker: building a few copies and playing briefly.

    Returns:
        A report with ``findings``, ``call`` and ``ok``.
    """
    name = getattr(env, "__qualname__", "") if is_factory(env) else "env"
    return check_named(env, name if name.isidentifier() else "make_env", timeout)


def check_named(env: Any, name: str, timeout: float) -> CheckReport:
    """``name`` is how the call is to spell ``env``."""
    check_source(env)
    read_options({"timeout": timeout}, SUPERSUIT)
    with _generators.kept():
        examination = _Examination(env, name, timeout)
        call = examination.run()
    report = CheckReport(tuple(examination.all_findings()), call)
    print(_render(report, examination.found), flush=True)
    return report


class _Examination:
    def __init__(self, given: Any, name: str, timeout: float) -> None:
        self.found: Survey | None = None
        self._findings: list[str] = []
        self._given = given
        self._name = name
        self._timeout = timeout
        share = min(4.0, (timeout or TIMEOUT) / 12)  # a survey may start over three times
        self._long = Limit(2000, share)
        self._short = Limit(97, share / 4)  # a prime, so that it stops a game's timers in mid-cycle
        self._repeats = self._workers_work = True

    def all_findings(self) -> list[str]:
        if self.found is None:
            return self._findings
        return [*self._findings, *trials.bad_values(self.found), *self.found.needs.findings]

    def run(self) -> str | None:
        try:
            self._source = EnvFn(self._given)
            self._examine()
        except UnpicklableEnvError as error:
            self._do_without_pickling(error)
        return None if self.found is None else self._find_call(self.found)

    def _do_without_pickling(self, error: Exception) -> None:
        if is_factory(self._given):
            cure = "create that object inside the factory, so that each copy has its own."
            self._findings.append(trials.unpicklable(error, "The factory", cure))
            return
        cure = (
            "pass a factory, so that each copy is built where it runs. Check it with "
            "marlvec.check(lambda: MyEnv(...))."
        )
        self._findings.append(trials.unpicklable(error, "The game", cure))
        # Its class will do as the factory, if that builds the same game.
        kind, same = type(self._given), False
        with contextlib.suppress(Exception), worker(self._timeout) as run:
            inspect.signature(kind).bind()
            self._source = EnvFn(kind)
            options = run(survey, self._source, self._short).needs.options
            original = settings.read(self._given)
            same = not run(settings.lost, original, self._source, options, self._short)
        if same:
            self._name = kind.__name__
            self._examine(copies_too=False)

    def _examine(self, copies_too: bool = True) -> None:
        try:
            with worker(self._timeout) as run:
                found = self.found = run(survey, self._source, self._long)
                self._try_all(run, found, copies_too)
        except (NotAGameError, UnpicklableEnvError):
            raise
        except Exception as error:
            self._examine_without_workers(error, copies_too)
        else:
            self._compare_with_here(found)

    def _try_all(self, run: Run, found: Survey, copies_too: bool) -> None:
        source, options, limit = self._source, found.needs.options, self._short
        findings = run(trials.repeatability, source, found, limit)
        self._repeats = not any(text.startswith(trials.UNREPEATABLE) for text in findings)
        self._findings += findings or run(trials.leftovers, source, found, limit)
        if copies_too and is_factory(self._given):
            with contextlib.suppress(Exception):  # the call will not copy an instance
                self._findings += run(trials.copying_product, source, options, limit)
        elif copies_too:
            self._findings += run(
                trials.copying, settings.read(self._given), source, options, limit
            )

    def _examine_without_workers(self, trouble: Exception, copies_too: bool) -> None:
        self._workers_work = False
        self.found, known = None, list(self._findings)
        patient = Limit(self._long.steps, self._long.seconds * 3)  # to get as far as the worker did
        lost = isinstance(trouble, WORKER_LOST)
        try:
            if lost and sys.platform != "linux":  # only there is a fork a safe stand-in for us
                raise trouble
            place = worker(self._timeout, "fork") if lost else contextlib.nullcontext(run_here)
            with place as run:
                found = run(survey, self._source, patient)
                self._try_all(run, found, copies_too)
        except Exception as error:
            self._findings = [*known, _failure(trouble if lost else error)]
        else:
            self.found = found
            self._findings = list(dict.fromkeys(self._findings))
            self._note_worker(f"there, and not in this process, it fails: {describe(trouble)}")

    def _compare_with_here(self, found: Survey) -> None:
        limit = Limit(min(self._short.steps, found.record.steps), self._short.seconds)
        try:
            here = run_here(play_afresh, self._source, found.needs.options, limit)[0]
        except Exception as error:
            self._findings.append(
                f"The game behaves differently in a worker: it runs there, but in this process "
                f"it fails: {describe(error)}\n"
                'Cure: keep every copy in a worker, with num_cpus of 2 or more and not "auto".'
            )
            return
        if self._repeats and (where := found.record.difference(here)):
            self._workers_work = False
            self._note_worker(
                f"given the same seed and actions as in this process, {where}.",
                " If the game loops over a set of strings, sort it: its order varies by process.",
            )

    def _note_worker(self, what: str, advice: str = "") -> None:
        self._findings.append(
            f"The game behaves differently in a worker: {what}\n{_IN_A_WORKER}{advice}"
        )

    def _find_call(self, found: Survey) -> str | None:
        layouts = [(_COPIES, _WORKERS)] * self._workers_work + [(_COPIES, 0), (1, 0)]
        failures: list[Exception] = []
        for copies, cpus in layouts:
            try:
                self._run_call(found, copies, cpus)
            except Exception as error:
                failures.append(error)
                if isinstance(error, WORKER_LOST):  # in this process, that would be our end
                    break
                continue
            if failures:
                self._findings.append(_setback(failures[-1], copies))
            return write_call(self._name, copies, {"num_cpus": cpus, **found.needs.options})
        self._findings.append(_failure(failures[-1]))
        return None

    def _run_call(self, found: Survey, copies: int, cpus: int) -> None:
        guards: dict[str, Any] = {}
        if cpus and self._timeout is not None:
            guards = {"timeout": self._timeout, "start_timeout": self._timeout * copies}

        def attempt(options: dict[str, Any]) -> None:
            with concat_vec_envs(self._source, copies, cpus, **options, **guards) as env:
                for _ in Player(env).play(self._short):
                    pass

        found.needs.meet(attempt)


def _setback(error: Exception, copies: int) -> str:
    """Why the call has fewer workers or copies than were tried first."""
    if copies > 1:
        return (
            f"The game behaves differently in a worker: {describe(error)}\n"
            "Cure: mend that to use workers. Until then, num_cpus=0 steps in this process."
        )
    return (
        f"One copy runs, but several do not: {describe(error)}\n"
        "Cure: if copies compete for a port, a file or a window, pass a list with one factory "
        "for each. Otherwise another seed has brought out a fault in the game."
    )


def _failure(error: Exception) -> str:
    if isinstance(error, WORKER_LOST):
        return (
            f"The game hangs or crashes: {describe(error)}\n"
            "Cure: mend the game at that place. It was not tried in this process, which it would "
            "take along."
        )
    return (
        f"The game fails: {describe(error)}\n"
        "Cure: mend that, and check again. Actions are drawn at random: a game that forbids some "
        'must give an "action_mask" in its observations or infos.'
    )


def describe(error: Exception) -> str:
    """An error's text, and the game's line that raised it if that ran in this process."""
    noise = ("Pass max_restarts", "Raised by copy")
    text = "\n".join(line for line in str(error).splitlines() if not line.startswith(noise))
    if isinstance(error, MarlvecError):
        return text
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_PACKAGE)]
    place = "".join(traceback.format_list(theirs[-3:]))
    return f"{type(error).__name__}: {text}\n{place}".rstrip()


def _render(report: CheckReport, found: Survey | None) -> str:
    parts = []
    if found is not None:
        played = found.record
        parts.append(
            f"Played {found.game} for {_count(played.steps, 'step')} with random "
            f"{'legal ' * played.masked}actions, and saw {_count(played.games, 'game')} end."
        )
    for number, finding in enumerate(report.findings, 1):
        lines = [
            piece
            for line in f"{number}. {finding}".splitlines()
            for piece in ([line] if line.startswith(" ") else _wrap(line))
        ]
        parts.append("\n   ".join(lines))
    if not report.findings:
        parts.append("No findings.")
    parts.append(f"This call has just run:\n    {report.call}" if report else "No call has run.")
    return "\n\n".join(parts)


def _wrap(line: str) -> list[str]:
    return textwrap.wrap(line, 92, break_long_words=False, break_on_hyphens=False)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
