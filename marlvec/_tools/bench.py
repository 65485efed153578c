"""``python -m marlvec bench``: one game at each layout.

A machine's speed drifts, so the layouts take short turns in rotation, and each figure is the median
over its turns.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import statistics
from time import perf_counter
from typing import Any

from .._api.concat import concat_vec_envs
from .._base.machine import usable_cores
from .._pickling.env_fn import EnvFn
from .._runtime.recipe import Cpus
from .clock import seconds_by_process, with_clock
from .host import worker
from .needs import survey, write_call
from .player import Limit, RandomPlay
from .report import count

_TURNS = 7
_PREPARED_ACTIONS = 64
_TIE = 0.95  # a simpler layout wins if it has this much of the best one's speed


class _Contender:
    def __init__(self, cpus: Cpus, env: Any) -> None:
        self.cpus = cpus
        self.step_seconds: list[float] = []  # for each turn: the mean of its steps
        self.game_shares: list[float] = []
        self._env = env
        player = RandomPlay(env)
        self._choose = player.actions
        if not player.masked:  # choosing between steps would let the workers fall asleep
            prepared = [player.actions() for _ in range(_PREPARED_ACTIONS)]
            self._choose = itertools.cycle(prepared).__next__
        workers = len(env.worker_pids)
        self.where = count(workers, "worker") if workers else "this process"

    @property
    def seconds(self) -> float:
        return statistics.median(self.step_seconds)

    def take_turn(self, seconds: float) -> None:
        env, choose = self._env, self._choose
        before = seconds_by_process(env)
        steps, spent, until = 0, 0.0, perf_counter() + seconds
        while True:
            actions = choose()
            start = perf_counter()
            env.step(actions)
            end = perf_counter()
            steps, spent = steps + 1, spent + end - start
            if end > until:
                break
        in_game = max(total - before[pid] for pid, total in seconds_by_process(env).items())
        self.step_seconds.append(spent / steps)
        self.game_shares.append(in_game / spent)


def layouts(copies: int, cores: int) -> list[Cpus]:
    """The simplest first: no workers, then twice as many each time, up to one for each core."""
    if copies == 1:
        return [0]
    most = min(copies, max(cores, 2))
    powers_of_two = {2**power for power in range(1, most.bit_length())}
    return [0, *sorted(powers_of_two | {most}), "auto"]


def bench(game: Any, name: str, copies: int, seconds: float, timeout: float) -> None:
    """Times ``copies`` copies for about ``seconds`` in all. ``name`` is the game's in the call."""
    source, cores = EnvFn(game), usable_cores()
    with worker(timeout) as run:
        found = run(survey, source, Limit(2000, min(seconds / 4, timeout / 12)))
    print(f"Timing {copies} copies of {found.game} on {count(cores, 'core')}.", flush=True)
    timed = functools.partial(with_clock, source)

    def race(options: dict[str, Any]) -> list[_Contender]:
        with contextlib.ExitStack() as stack:
            contenders = []
            for cpus in layouts(copies, cores):
                guard: dict[str, Any] = {}
                if cpus not in (0, "auto"):  # a timeout would keep "auto" out of this process
                    guard["timeout"] = timeout
                env = stack.enter_context(concat_vec_envs(timed, copies, cpus, **options, **guard))
                contenders.append(_Contender(cpus, env))
            for _ in range(_TURNS):
                for contender in reversed(contenders):
                    contender.take_turn(seconds / _TURNS / len(contenders))
            return contenders

    contenders = found.meet(race)
    fastest = min(contender.seconds for contender in contenders)
    best = next(each for each in contenders if each.seconds * _TIE <= fastest)
    print(f"\n{_table(contenders, copies)}\n\n{_advice(best)}")
    print("    " + write_call(name, copies, {"num_cpus": best.cpus, **found.options}))


def _table(contenders: list[_Contender], copies: int) -> str:
    rows = [["num_cpus", "copies run in", "steps/s", "range", "gain", "a step", "game", "overhead"]]
    for each in contenders:
        share = statistics.median(each.game_shares)
        turns = zip(contenders[0].step_seconds, each.step_seconds)
        gains = [in_process / in_this_layout for in_process, in_this_layout in turns]
        slowest, fastest = copies / max(each.step_seconds), copies / min(each.step_seconds)
        rows.append(
            [
                f'"{each.cpus}"' if isinstance(each.cpus, str) else str(each.cpus),
                each.where,
                _rate(copies / each.seconds),
                f"{_rate(slowest)}-{_rate(fastest)}",
                f"{statistics.median(gains):.2f}x",
                f"{each.seconds * 1e3:.3f} ms",
                f"{share:.0%}",
                f"{1 - share:.0%}",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = []
    for row in rows:
        words = map(str.ljust, row[:2], widths[:2])
        figures = map(str.rjust, row[2:], widths[2:])
        lines.append("  ".join([*words, *figures]))
    return "\n".join(lines) + (
        "\n\nsteps/s counts the steps of single copies. game is the part of a step that the busiest"
        "\nprocess spends inside the game; overhead is the rest."
    )


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _advice(best: _Contender) -> str:
    if statistics.median(best.game_shares) > 0.5:
        return "Most of a step is the game, so a faster game or more cores would gain most. Use:"
    return "Most of a step is overhead, so more copies (--copies) may gain more. Use:"
