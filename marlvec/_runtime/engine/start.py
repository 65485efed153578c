"""Starting an engine, in a layout that is chosen by measurement if ``num_cpus="auto"``."""

from __future__ import annotations

import contextlib
import functools
import gc
import math
import pickle
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..._base import generators
from ..._base.machine import CLOCK_TICK, usable_cores
from ..._base.needs import AutoresetMode
from ..._base.streams import Finder
from ..._batch.spaces import own_copy, sample_legal
from ..._errors import log, warn
from ..._games.attributes import layers
from ..._games.commands import Ping, ReadRebuilt
from ..._games.quirks.ezpickle.lost import warn_of_lost_changes
from ..._games.shard import ResetArguments
from ..recipe import Recipe
from .access import Access
from .engine import Engine
from .layout import Cost, best_workers

_MANY_COPIES = 1000
_PROBE_SECONDS = 0.3
_PROBE_STEPS = 200
_PROBE_COPIES = 512  # of an array game. Beyond this many, its cost grows in a straight line.
_CROSSING = 2.5  # how many times longer infos take to cross between processes than to pickle


def start_engine(recipe: Recipe, sources: Sequence[Any] = ()) -> Engine:
    """``sources`` is what the user passed for each copy, where that may be an instance."""
    options = recipe.options
    if options.start_method == "fork" and options.worker_env and recipe.num_cpus not in (0, 1):
        warn(
            'with start_method="fork", libraries that this process has already loaded will not '
            "see worker_env. Leave start_method out to set the variables before any import."
        )
    workers = _choose_workers(recipe)
    with contextlib.ExitStack() as afterwards:
        # Each garbage collection goes through all the copies built so far. For thousands of small
        # ones, that makes the start half as long again. So there is just one, at the end.
        if len(recipe.env_fns) >= _MANY_COPIES and not workers and gc.isenabled():
            afterwards.callback(gc.enable)
            afterwards.callback(gc.collect)
            gc.disable()
        engine = Engine(recipe, workers)
    try:
        for warning in dict.fromkeys(text for spec in engine.specs for text in spec.warnings):
            warn(warning)
        warn_of_lost_changes(sources, lambda copies: engine.ask(ReadRebuilt(), copies))
    except BaseException:  # warnings may be errors
        engine.close(hastily=True)
        raise
    return engine


def _choose_workers(recipe: Recipe) -> int:
    copies = len(recipe.env_fns)
    if recipe.num_cpus != "auto":
        in_process = recipe.num_cpus <= 1 and recipe.backend.on_this_machine
        if in_process:
            return 0
        return min(recipe.num_cpus, copies)
    cores = usable_cores()
    isolate = bool(recipe.options.for_workers())
    cost = _measure(recipe, isolate) if copies > 1 else None
    workers = best_workers(cost, copies, cores, isolate)
    _log_choice(workers, copies, cores, cost)
    return workers


def _log_choice(workers: int, copies: int, cores: int, cost: Cost | None) -> None:
    layout = {0: "in-process stepping", 1: "1 worker"}.get(workers, f"{workers} workers")
    reason = ""
    if cost:
        reason = f", as a step of one copy takes {(cost.fixed + cost.step) * 1e6:.0f} µs"
    log.info('num_cpus="auto" chose %s for %d copies on %d cores%s.', layout, copies, cores, reason)


def _measure(recipe: Recipe, isolate: bool, copies: int = 1) -> Cost | None:
    """Plays throwaway copies at random, so that the real ones start untouched.

    One copy tells what an ordinary game costs. An array game is timed again with many.
    """
    options = replace(
        recipe.options,
        opponent=None if recipe.options.opponent is None else "random",
        autoreset_mode=AutoresetMode.SAME_STEP,
        max_restarts=0,
        restart_on=(),
    )
    with generators.kept(), contextlib.ExitStack() as undo:
        env_fn = recipe.env_fns[0]
        if not isolate:
            env_fn = functools.partial(_build_throwaway, env_fn, undo)
        trial = replace(recipe, env_fns=(env_fn,) * copies, options=options)
        try:
            engine = Engine(trial, workers=int(isolate))
        except TimeoutError:
            raise
        except Exception:
            return None  # if the real start fails too, it will raise this
        try:
            cost = _play(engine)
        except Exception as error:
            log.info('num_cpus="auto" could not measure the game with random actions: %r', error)
            return None
        finally:
            engine.close(hastily=True)
    if copies > 1 or not engine.steps_as_one:
        return cost
    copies = min(len(recipe.env_fns), _PROBE_COPIES)
    more = _measure(recipe, isolate, copies)
    return more and cost.with_more(more, copies)


def _build_throwaway(env_fn: Callable[[], Any], undo: contextlib.ExitStack) -> Any:
    """Builds a game in this process, and has ``undo`` take back its draws from shared generators.

    Which those are is known only once the game exists, and its constructor may draw from them. So
    all are saved first. Only the game's are restored, as another thread may be using the rest.
    """
    saved = generators.save_all()
    game = env_fn()
    for stream in Finder().find(0, game, map(type, layers(game)), with_process=True):
        state = saved.get(stream.owner, generators.get_state(stream.owner))
        undo.callback(generators.set_state, stream.owner, state)
    return game


def _play(engine: Engine) -> Cost:
    """What a step of all the engine's copies costs."""
    access, batch = Access(engine), engine.batch
    engine.send_reset(dict.fromkeys(engine.copies, ResetArguments()))
    engine.recv()
    masked = access.has_masks()
    seats = [seat for c in engine.copies for seat in batch.seats(c) if not seat[1].for_opponent]
    spaces = {group: own_copy(group.actions.space) for group in batch.row_groups}
    for space in spaces.values():
        space.seed(0)
    steps: list[float] = []
    transfers: list[float] = []
    cpu_before, began = _busy_seconds(engine), time.perf_counter()
    while not steps or (len(steps) < _PROBE_STEPS and time.perf_counter() < began + _PROBE_SECONDS):
        masks = access.masks() if masked else [None] * len(seats)
        if masked or len(steps) * len(engine.copies) < 8:  # sampling is slow, so moves are repeated
            for (_, group, seat), mask in zip(seats, masks):
                group.actions.writer(seat, seat + 1)([sample_legal(spaces[group], mask)])
        start = time.perf_counter()
        engine.send()
        report = engine.recv()[1]
        stepped = time.perf_counter()
        with contextlib.suppress(Exception):
            pickle.loads(pickle.dumps(report) if any(report) else b"N.")
        transfers.append((time.perf_counter() - stepped) * _CROSSING)
        if batch.images is None:  # images are copied out in no layout
            pickled = time.perf_counter()
            for group in batch.row_groups:
                group.observations.take()
            transfers[-1] += time.perf_counter() - pickled
        steps.append(stepped - start)
    # All this may take less than one tick of the CPU clock, and would then seem to use no CPU.
    busy = (_busy_seconds(engine) - cpu_before + CLOCK_TICK) / sum(steps)
    warm = sorted(steps[1:] or steps)
    step = statistics.fmean(warm[: math.ceil(0.97 * len(warm))])  # less the scheduler's hiccups
    return Cost(step, step * min(1.0, busy), statistics.median(transfers))


def _busy_seconds(engine: Engine) -> float:
    job = engine.dispatcher.post(engine.copies, Ping())
    engine.recovery.finish([job])
    return job.result
