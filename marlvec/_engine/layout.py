"""Choosing where the copies live, by measurement if ``num_cpus="auto"``."""

from __future__ import annotations

import contextlib
import copy
import math
import pickle
import statistics
import time
from dataclasses import replace
from typing import NamedTuple

from .. import _generators
from .._backends.workers import semaphore
from .._data.spaces import sample_legal
from .._errors import log, warn
from .._machine import usable_cores
from .._options import AutoresetMode
from .._recipe import Recipe
from .access import Access
from .engine import Engine
from .jobs import Layout

IN_PROCESS = Layout(0, True)

_PROBE_SECONDS = 0.3
_PROBE_STEPS = 200
_HANDOVER = 40e-6 if semaphore.AVAILABLE else 90e-6  # seconds that a step loses to each worker
_COLD = 2.5  # how much longer infos take to cross between processes than to be pickled in one
_MARGIN = 1.15  # how much faster workers must promise to be, to be worth their start
_MOST_WORKERS_PER_CORE = 8


class Cost(NamedTuple):
    """Seconds for one step of one copy."""

    step: float
    cpu: float  # the part of `step` that needs a core
    transfer: float  # what the caller pays in addition if the copy is in a worker


def start_engine(recipe: Recipe) -> Engine:
    options = recipe.options
    if options.start_method == "fork" and options.worker_env and recipe.num_cpus not in (0, 1):
        warn(
            'with start_method="fork", libraries that this process has already loaded will not '
            "see worker_env. Leave start_method out to set the variables before any import."
        )
    engine = Engine(recipe, _choose(recipe))
    try:
        for warning in dict.fromkeys(text for spec in engine.specs for text in spec.warnings):
            warn(warning)
    except BaseException:  # warnings may be errors
        engine.close(hastily=True)
        raise
    return engine


def _choose(recipe: Recipe) -> Layout:
    copies = len(recipe.env_fns)
    if recipe.num_cpus != "auto":
        if recipe.num_cpus <= 1 and recipe.options.backend == "local":
            return IN_PROCESS
        return Layout(min(recipe.num_cpus, copies), False)
    cores = usable_cores()
    isolate = bool(recipe.options.for_workers())
    cost = _measure(recipe, isolate) if copies > 1 else None
    layout = best_layout(cost, copies, cores, isolate)
    workers = f"{layout.workers} worker{'s' * (layout.workers != 1)}"
    log.info(
        'num_cpus="auto" chose %s for %d copies on %d cores%s.',
        f"{workers} and a shard in this process"
        if all(layout)
        else (workers if layout.workers else "in-process stepping"),
        copies,
        cores,
        f", as a step of one copy takes {cost.step * 1e6:.0f} µs" if cost else "",
    )
    return layout


def best_layout(cost: Cost | None, copies: int, cores: int, isolate: bool) -> Layout:
    """With ``isolate``, no copy may run in the caller's process."""
    if cost is None:
        return IN_PROCESS if copies == 1 and not isolate else Layout(min(cores, copies), False)

    def seconds(layout: Layout) -> float:
        shards = layout.workers + layout.caller_steps
        stepping = max(math.ceil(copies / shards) * cost.step, copies * cost.cpu / cores)
        if not layout.workers:
            return stepping / _MARGIN
        return stepping + layout.workers * (_HANDOVER + cost.transfer * copies / shards)

    # Only a game that mostly waits, on a simulator say, gains from more shards than cores.
    most = min(copies, cores * (_MOST_WORKERS_PER_CORE if cost.cpu < cost.step / 3 else 1))
    layouts = [Layout(shards - (not isolate), not isolate) for shards in range(1, most + 1)]
    return min(layouts, key=seconds)


def _measure(recipe: Recipe, isolate: bool) -> Cost | None:
    """Plays a throwaway copy at random, so that the real ones start untouched."""
    options = replace(
        recipe.options,
        opponent=None if recipe.options.opponent is None else "random",
        autoreset_mode=AutoresetMode.SAME_STEP,
        max_restarts=0,
    )
    trial = replace(recipe, env_fns=recipe.env_fns[:1], options=options)
    with _generators.kept():
        try:
            engine = Engine(trial, Layout(1, False) if isolate else IN_PROCESS)
        except TimeoutError:
            raise
        except Exception:
            return None  # the real start will raise it, or does not share the trouble
        try:
            return _play(engine)
        except Exception as error:
            log.info('num_cpus="auto" could not measure the game with random actions: %r', error)
            return None
        finally:
            engine.close(hastily=True)


def _play(engine: Engine) -> Cost:
    access, batch = Access(engine), engine.batch
    engine.reset({0: (0, None)})
    masked = access.has_masks()
    seats = [seat for seat in batch.seats(0) if not seat[1].for_opponent]
    spaces = {group: copy.deepcopy(group.actions.space) for group in batch.row_groups}
    for space in spaces.values():
        space.seed(0)
    steps: list[float] = []
    transfers: list[float] = []
    cpu_before, began = engine.ask({0: ("busy_seconds",)})[0], time.perf_counter()
    while not steps or (len(steps) < _PROBE_STEPS and time.perf_counter() < began + _PROBE_SECONDS):
        masks = access.masks() if masked else [None] * len(seats)
        for (_, group, seat), mask in zip(seats, masks) if masked or len(steps) < 8 else ():
            group.actions.writer(seat, seat + 1)([sample_legal(spaces[group], mask)])
        start = time.perf_counter()
        report = engine.step()
        stepped = time.perf_counter()
        with contextlib.suppress(Exception):
            pickle.loads(pickle.dumps(report) if report else b"N.")
        transfers.append((time.perf_counter() - stepped) * _COLD)
        if batch.images is None:  # or else they are not copied in any layout
            pickled = time.perf_counter()
            for group in batch.row_groups:
                group.observations.take()
            transfers[-1] += time.perf_counter() - pickled
        steps.append(stepped - start)
    busy = (engine.ask({0: ("busy_seconds",)})[0] - cpu_before) / (time.perf_counter() - began)
    warm = sorted(steps[1:] or steps)
    step = statistics.fmean(warm[: math.ceil(0.97 * len(warm))])  # less the scheduler's hiccups
    return Cost(step, step * min(1.0, busy), statistics.median(transfers))
