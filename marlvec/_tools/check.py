"""``marlvec.check``: which trials run where, and the search for a call that works.

The game runs in a worker first. It runs in the caller only after some worker has survived it.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import numbers
import sys
from typing import Any

from .._api.concat import concat_vec_envs
from .._base import generators
from .._base.options import read_count
from .._errors import WORKER_LOST, ArgumentError, GameDataError, UnpicklableEnvError
from .._games.adapters.tuple_env import tuple_env_to_parallel
from .._opponents.simple import is_random
from .._pickling.env_fn import EnvFn, check_source, is_factory
from . import copying, findings, twins
from .comparing import compare, compare_in_stages
from .findings import Finding, describe, failure, has
from .host import Run, run_here, run_in_stages, worker
from .needs import NotAGameError, Source, Survey, options_of, play_afresh, survey, write_call
from .on_request import TRIALS_ON_REQUEST
from .player import Limit, RandomPlay
from .report import CheckReport, render, render_comparison
from .results import COPIES
from .trials import TRIALS

TIMEOUT = 60.0
_COPIES, _WORKERS = 8, 2
_COMPARED_STEPS, _COMPARED_SECONDS = 100_000, 20.0  # by default, whichever comes first
# With one of these, two plays differ wherever they run.
_NEVER_REPEAT = (findings.UNREPEATABLE, findings.RESEEDS_ITSELF, findings.SHARED_STATE)


def check(
    env: Any,
    *,
    timeout: float = TIMEOUT,
    against: Any = None,
    steps: int | None = None,
    policy: Any = None,
) -> CheckReport:
    """Plays copies of a game at random, and prints what would go wrong in a long run.

    Each finding comes with its cure, and the last line is a `concat_vec_envs` call that has just
    run. The game runs in a worker first, so one that hangs or crashes does not take your process
    along. `env` is only read, and the global random generators are left as they were.

    With `against`, it tests a port instead, such as an `ArrayGame`. It plays both games with the
    same seeds and legal actions, and shows the first value that differs: a space, a flag, a
    reward, an observation, the state, a mask or an info. Numbers must be equal, not just close.
    If nothing differs, it says how many episodes, rewards and deaths it saw, since a rule that
    the play never met is still unchecked. Each game must draw from generators of its own, as the
    two would share a global one.

    Args:
        env: A game, or a function that takes no arguments and returns one.
        timeout: Seconds for each trial in a worker: building a few copies and playing briefly.
            A comparison may last longer, as long as its games keep stepping.
        against: The original game, or a function that returns it. Its agents must act at once.
        steps: With `against`, how many copy-steps to compare, rounded up to whole steps of 8
            copies. By default 100,000, or as many as fit in 20 seconds or a third of `timeout`,
            whichever is less. A number that you give is never cut short.
        policy: With `against`, who plays: anything that `evaluate` takes as `policies`. By default
            the moves are random. A trained policy reaches rules that random play does not. Models
            sample their moves. Both games then run in your process, as they do in `evaluate`, so
            a game that hangs is not stopped.

    Returns:
        A report with `findings`, `call` and `ok`.

    Raises:
        ArgumentError: `steps` or `policy` is given without `against`, or the policy does not fit.
        ArgumentTypeError: `env` is no game, and returns none. Or a game to compare is turn-based.

    Example:
        >>> from mpe2 import simple_spread_v4
        >>> original = simple_spread_v4.parallel_env
        >>> report = marlvec.check(marlvec.mpe.simple_spread, against=original, steps=1000)
        Compared 1,000 copy-steps of random play: no difference found.
        ...
        >>> report.ok
        True
    """
    name = getattr(env, "__qualname__", "") if is_factory(env) else "env"
    if not name.isidentifier():
        name = "make_env"
    return check_named(env, name, timeout, against, steps, policy)


def check_named(
    env: Any,
    name: str,
    timeout: float,
    against: Any = None,
    steps: int | None = None,
    policy: Any = None,
) -> CheckReport:
    """``name`` is how the call is to spell ``env``."""
    check_source(env)
    if timeout is not None and not (isinstance(timeout, numbers.Real) and 0 < timeout < math.inf):
        raise ArgumentError(f"timeout must be a number of seconds above 0, but it is {timeout!r}.")
    if against is not None:
        return _compare(EnvFn(env), name, timeout, EnvFn(against), steps, policy)
    if steps is not None or policy is not None:
        raise ArgumentError(
            "steps and policy are for comparing two games. Pass the original game as against, or "
            "leave them out."
        )
    with generators.kept():
        examination = _Examination(env, name, timeout)
        call = examination.run()
    report = CheckReport(tuple(map(str, examination.all_findings())), call)
    print(render(report, examination.found), flush=True)
    return report


def _compare(
    source: Source, name: str, timeout: float, other: Source, steps: int | None, policy: Any
) -> CheckReport:
    if steps is None:
        seconds = min(_COMPARED_SECONDS, (timeout or TIMEOUT) / 3)
        limit = Limit(_COMPARED_STEPS // COPIES, seconds)
    else:
        limit = Limit(math.ceil(read_count("steps", steps, 1) / COPIES), math.inf)
    by_policy = policy is not None and not is_random(policy)
    if by_policy:  # a policy stays in the caller, as everywhere: it may be a live model on a GPU
        with generators.kept():
            generators.seed(0)
            found = run_here(compare, source, other, limit, policy)
    else:
        found = run_in_stages(timeout, compare_in_stages, source, other, limit)
    print(render_comparison(found, limit, by_policy), flush=True)
    others = tuple(map(str, found.findings))
    if found.difference:
        return CheckReport((found.difference, *others), None)
    return CheckReport(others, write_call(name, COPIES, {"base_class": "pettingzoo"}))


class _Examination:
    """One run of ``check``, with what it has found so far."""

    def __init__(self, given: Any, name: str, timeout: float) -> None:
        self.found: Survey | None = None
        self._findings: list[Finding] = []
        self._given = given
        self._name = name
        self._timeout = timeout
        self._is_copied = True  # False once its class stands in for an unpicklable instance
        share = min(4.0, (timeout or TIMEOUT) / 12)  # a survey may start over three times
        self._long = Limit(2000, share)
        self._short = Limit(97, share / 4)  # a prime, so that it stops a game's timers in mid-cycle

    def all_findings(self) -> list[Finding]:
        found = list(self._findings)
        if self.found is not None:
            found += self.found.needs
        if has(found, findings.TWINS):  # IGNORES_SEED is a milder sign of the same fault
            return [finding for finding in found if finding.kind != findings.IGNORES_SEED]
        return found

    def run(self) -> str | None:
        """Returns a call that has run, if there is one."""
        try:
            self._source = EnvFn(self._given)
            self._examine()
        except UnpicklableEnvError as error:
            self._do_without_pickling(error)
        if self.found is None:
            return None
        return self._find_call(self.found)

    def _do_without_pickling(self, error: Exception) -> None:
        if is_factory(self._given):
            self._findings.append(Finding(findings.UNPICKLABLE_FACTORY, describe(error)))
            return
        self._findings.append(Finding(findings.UNPICKLABLE_GAME, describe(error)))
        # Its class will do as the factory, if that builds the same game.
        game_class, same = type(self._given), False
        with contextlib.suppress(Exception):
            inspect.signature(game_class).bind()
            self._source = EnvFn(game_class)
            with worker(self._timeout) as run:
                found = run(survey, self._source, self._short)
                same = not self._compare_with_copies(run, found)
        if same:
            self._name, self._is_copied = game_class.__name__, False
            self._examine()

    def _examine(self) -> None:
        try:
            with worker(self._timeout) as run:
                found = self._try_all(run, self._long)
                self._try_state_and_render(run, found)
        except (NotAGameError, UnpicklableEnvError):
            raise
        except Exception as error:
            if isinstance(error, GameDataError) and error.kind == "tuple_env":
                self._split_into_agents()
            else:
                self._examine_without_workers(error)
        else:
            self._compare_with_here(found)

    def _split_into_agents(self) -> None:
        evidence = "it has Tuple spaces, and returns a list of rewards."
        self._findings.append(Finding(findings.TUPLE_GAME, evidence))
        if self._is_copied and not is_factory(self._given):
            self._given = tuple_env_to_parallel(self._given)
            self._name = f"marlvec.tuple_env_to_parallel({self._name})"
        else:
            self._given = functools.partial(_with_agents, self._source)
            self._name = f"lambda: marlvec.tuple_env_to_parallel({self._name}())"
        self._source = EnvFn(self._given)
        self._examine()

    def _try_all(self, run: Run, limit: Limit) -> Survey:
        """Keeps nothing unless every trial has run, since they may start over elsewhere."""
        found: Survey = run(survey, self._source, limit)
        results = []
        for trial in TRIALS:
            results += run(trial, self._source, found, self._short)
        if self._is_copied and is_factory(self._given):
            with contextlib.suppress(Exception):  # the call will not copy an instance
                results += run(copying.of_product, self._source, found.options, self._short)
        elif self._is_copied:
            results += self._compare_with_copies(run, found)
        self.found = found
        self._findings += results
        return found

    def _try_state_and_render(self, run: Run, found: Survey) -> None:
        """Comes last in the worker, so that even a crash here costs no other result."""
        for kind, trial in TRIALS_ON_REQUEST.items():
            try:
                fault = run(trial, self._source, found, self._short)
            except WORKER_LOST as error:
                self._findings.append(Finding(kind, describe(error)))
                return
            except Exception:  # not raised by state() or render(), so the other trials judge it
                continue
            if fault:
                self._findings.append(Finding(kind, fault))

    def _compare_with_copies(self, run: Run, found: Survey) -> list[Finding]:
        original = copying.read_game(self._given)
        return list(run(copying.of_instance, original, self._source, found.options, self._short))

    def _examine_without_workers(self, trouble: Exception) -> None:
        patient = Limit(self._long.steps, self._long.seconds * 3)  # to get as far as the worker did
        lost = isinstance(trouble, WORKER_LOST)
        try:
            if lost and sys.platform != "linux":  # elsewhere, a fork is not safe
                raise trouble
            if lost:
                with worker(self._timeout, "fork") as run:
                    self._try_all(run, patient)
            else:
                self._try_all(run_here, patient)
        except Exception as error:
            self._findings.append(failure(trouble if lost else error))
        else:
            evidence = f"there, and not in this process, it fails: {describe(trouble)}"
            self._findings.append(Finding(findings.NEEDS_THE_SCRIPT, evidence))

    def _compare_with_here(self, found: Survey) -> None:
        limit = Limit(min(self._short.steps, found.record.steps), self._short.seconds)
        try:
            here = run_here(play_afresh, self._source, found.options, limit)[0]
        except Exception as error:
            evidence = f"it runs there, but in this process it fails: {describe(error)}"
            self._findings.append(Finding(findings.NEEDS_A_WORKER, evidence))
            return
        if has(self._findings, *_NEVER_REPEAT):
            return
        if where := found.record.difference(here):
            evidence = f"given the same seed and actions as in this process, {where}."
            self._findings.append(Finding(findings.OTHER_RESULTS, evidence))

    def _find_call(self, found: Survey) -> str | None:
        layouts = [(_COPIES, 0), (1, 0)]
        if not has(self._findings, findings.NEEDS_THE_SCRIPT, findings.OTHER_RESULTS):
            layouts.insert(0, (_COPIES, _WORKERS))
        errors: list[Exception] = []
        for copies, cpus in layouts:
            try:
                self._findings += run_here(self._run_call, found, copies, cpus)
            except Exception as error:
                errors.append(error)
                if isinstance(
                    error, WORKER_LOST
                ):  # in this process, it would take the caller along
                    break
                continue
            if errors:
                kind = findings.FAILS_IN_WORKERS if copies > 1 else findings.ONLY_ONE_COPY
                self._findings.append(Finding(kind, describe(errors[-1])))
            options = options_of(self.all_findings())
            return write_call(self._name, copies, {"num_cpus": cpus, **options})
        self._findings.append(failure(errors[-1]))
        return None

    def _run_call(self, found: Survey, copies: int, cpus: int) -> list[Finding]:
        extra_options = options_of(self._findings)
        if cpus and self._timeout is not None:
            extra_options.update(timeout=self._timeout, start_timeout=self._timeout * copies)

        def attempt(options: dict[str, Any]) -> list[Finding]:
            with concat_vec_envs(self._source, copies, cpus, **options, **extra_options) as env:
                sameness = twins.compare_copies(env, self._short)  # needs an unseeded env
                for _ in RandomPlay(env).play(self._short):
                    pass
                return sameness

        return found.meet(attempt)


def _with_agents(source: Source) -> Any:
    return tuple_env_to_parallel(source())
