"""What happens with many copies, many agents, idle workers and more workers than cores."""

import re
import time
from functools import partial
from pathlib import Path

from .contenders import marlvec
from .figures import VERDICT, Figure, judged, number, table
from .loads import LOADS, NoWork
from .rotation import Entry, race, rotate, seated

ROUNDS, TURN = 7, 0.2
PACKAGES = []

CONTENDERS = {"marlvec-0": ("in-process", 0), "marlvec-2": ("2 workers", 2)}
_BASE = (8, 4)  # copies, agents
_SERIES = {"copies": [(200, 4), (800, 4)], "agents": [(8, 250), (8, 1000)]}
_WORKERS = (2, 4, 8, 16)

# What "flat", "no CPU" and "no collapse" are taken to mean.
_FLAT, _IDLE, _KEPT = 1.5, 0.01, 0.5


def run(options):
    sizes, verdicts, crowded = [], [], []
    for name in options.contenders:
        rows, own = _sizes(*CONTENDERS[name], options)
        sizes += rows
        verdicts += own
    for load in ("small", "simple_spread"):
        row, kept = _crowded(LOADS[load], options)
        crowded.append(row)
        title = f"speed of {_WORKERS[-1]} workers against 2: {LOADS[load].title}"
        # With no work to share, each further worker is pure cost.
        verdicts.append([title, *judged(kept, None if load == "small" else _KEPT, "%")])
    verdicts.append(["share of a core used by 2 idle workers", *_idle(options)])
    return [
        table(["layout", "copies", "agents", "ns a row", "bytes for each added row"], sizes),
        f"Thousands of rows a second, {_WORKERS[-1]} copies:",
        table(["load", *(f"{count} workers" for count in _WORKERS)], crowded),
        table(["", *VERDICT], verdicts),
        "Sizes are measured on the no-work game with 16 floats. Memory is the anonymous and shared "
        "memory of all processes, games included, beyond that of the smallest size. Medians and "
        f"quartiles over {options.rounds} rounds of {options.turn} s turns.",
    ]


def _sizes(layout, num_cpus, options):
    sizes = [_BASE, *(size for series in _SERIES.values() for size in series)]
    entries = {
        (copies, agents): Entry(partial(marlvec, partial(NoWork, agents), copies, num_cpus))
        for copies, agents in sizes
    }
    with seated(entries) as seats:
        rates = rotate(seats, options.rounds, options.turn)
        memory = {size: _memory(seat.tree) for size, seat in seats.items()}
    added = {
        size: (memory[size] - memory[_BASE]) / (size[0] * size[1] - _BASE[0] * _BASE[1])
        for size in sizes[1:]
    }
    rows = [
        [
            layout,
            *size,
            Figure.of([1e9 / rate for rate in rates[size]]).show(),
            number(added[size]) if size in added else "",
        ]
        for size in sizes
    ]
    verdicts = []
    for axis, (what, (middle, largest)) in enumerate(_SERIES.items()):
        for measure, other, ratio in (
            ("time", _BASE, Figure.ratio(rates[_BASE], rates[largest])),
            ("time", middle, Figure.ratio(rates[middle], rates[largest])),
            ("memory", middle, Figure.of([added[largest] / added[middle]])),
        ):
            title = f"{layout}: {measure} a row, {largest[axis]:,} {what} against {other[axis]}"
            verdicts.append([title, *judged(ratio, _FLAT, at_most=True)])
    return rows, verdicts


def _memory(tree):
    """Leaves out mapped files, whose share depends on what else is running."""
    text = "".join(Path(f"/proc/{process.pid}/smaps_rollup").read_text() for process in tree)
    return 1024 * sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", text)))


def _crowded(load, options):
    entries = {count: Entry(partial(marlvec, load.make, _WORKERS[-1], count)) for count in _WORKERS}
    rates = race(entries, options.rounds, options.turn)
    row = [load.title, *(Figure.of(own).show(scale=1e-3) for own in rates.values())]
    return row, Figure.ratio(rates[_WORKERS[-1]], rates[2])


def _idle(options):
    """Counts from just after a turn, so that a long spin before sleep would show."""
    with seated({"marlvec": Entry(partial(marlvec, NoWork, 8, 2))}) as seats:
        seat = seats["marlvec"]
        seat.turn(options.turn)
        with seat.awake():
            before, start = _cpu_seconds(seat.tree[1:]), time.perf_counter()
            time.sleep(options.rounds * options.turn)
            share = (_cpu_seconds(seat.tree[1:]) - before) / (time.perf_counter() - start)
    return judged(Figure.of([share]), _IDLE, "%", at_most=True)


def _cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)
