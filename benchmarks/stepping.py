"""Stepping 8 copies with random actions: marlvec, its peers and the ceiling."""

from functools import partial

from . import contenders
from .figures import VERDICT, Figure, judged, table
from .loads import LOADS
from .rotation import Entry, best, race

ROUNDS, TURN = 21, 0.3
COPIES = 8
PACKAGES = ["supersuit", "pufferlib-core", "agilerl", "torchrl", "torch"]

_IMPORTS = {
    "pufferlib": ("pufferlib.vector",),
    "agilerl": ("agilerl.vector",),
    "torchrl": ("torchrl.envs",),
}
_PUFFER_WORKERS = {"backend": "Multiprocessing", "num_workers": 2, "overwork": True}

# A name starts with its function in `contenders`. Each has a description and arguments.
CONTENDERS = {
    "marlvec-0": ("marlvec, in-process", {"num_cpus": 0}),
    "marlvec-2": ("marlvec, 2 workers", {"num_cpus": 2}),
    "marlvec-auto": ('marlvec, "auto"', {"num_cpus": "auto"}),
    "supersuit-0": ("SuperSuit, in-process", {"num_cpus": 0}),
    "supersuit-2": ("SuperSuit, 2 workers", {"num_cpus": 2}),
    "pufferlib-serial": ("PufferLib, serial", {"backend": "Serial"}),
    "pufferlib-2": ("PufferLib, 2 workers", _PUFFER_WORKERS),
    "pufferlib-pool": ("PufferLib, 2 workers, half batches", {**_PUFFER_WORKERS, "batch_size": 4}),
    "agilerl": ("AgileRL, 8 workers", {}),
    "torchrl-2": ("TorchRL, 2 workers", {"workers": 2}),
    "torchrl-8": ("TorchRL, 8 workers", {"workers": 8}),
    "ceiling": ("ceiling", {}),
}


def _library(name):
    return name.split("-")[0]


def _settings(library):
    return [name for name in CONTENDERS if _library(name) == library]


# What the tables and the plot show: the best of each line's settings.
LINES = {
    **{CONTENDERS[name][0]: [name] for name in _settings("marlvec") + _settings("supersuit")},
    "PufferLib's best": _settings("pufferlib"),
    "AgileRL": ["agilerl"],
    "TorchRL's best": _settings("torchrl"),
    "ceiling": ["ceiling"],
}
_RIVALS = {**LINES, "SuperSuit's best": _settings("supersuit")}


def _no_work_targets(workers, supersuit, pufferlib):
    return [
        ("marlvec-2", "SuperSuit, 2 workers", workers),
        ("marlvec-auto", "SuperSuit's best", supersuit),
        ("marlvec-auto", "PufferLib's best", pufferlib),
    ]


def _real_game_targets(workers, auto):
    return [
        ("marlvec-2", "ceiling", workers),
        ("marlvec-auto", "ceiling", auto),
        ("marlvec-auto", "SuperSuit's best", None),
        ("marlvec-auto", "PufferLib's best", None),
    ]


TARGETS = {
    "small": _no_work_targets(15, 10, 2.5),
    "crowd": _no_work_targets(12, 5, 5),
    "pixels": _no_work_targets(8, 10, 1.5),
    "simple_spread": _real_game_targets(0.85, 0.90),
    "pursuit": _real_game_targets(0.90, 0.90),
}


def run(options):
    results = {}
    for load in options.loads or LOADS:
        entries = {name: _entry(name, LOADS[load].make) for name in options.contenders}
        results[load] = race(entries, options.rounds, options.turn)
    if options.write:
        from .plot import draw

        panels = {LOADS[load].title: _lines(rates) for load, rates in results.items()}
        draw(panels, options.docs / "performance.png")
    return [
        f"Thousands of rows a second, {COPIES} copies:",
        _rates_table(results),
        _winners(results),
        table(["load", "contender", "against", *VERDICT], list(_verdicts(results))),
        f"Medians and quartiles over {options.rounds} rounds of {options.turn} s turns.",
    ]


def _entry(name, make):
    build = partial(getattr(contenders, _library(name)), make, COPIES, **CONTENDERS[name][1])
    return Entry(build, _IMPORTS.get(_library(name), ()))


def _lines(rates):
    winners = {line: best(rates, names) for line, names in LINES.items()}
    return {line: Figure.of(rates[name]) for line, name in winners.items() if name}


def _rates_table(results):
    columns = [_lines(rates) for rates in results.values()]
    rows = [[line, *(own[line].show(scale=1e-3) for own in columns)] for line in columns[0]]
    return table(["", *(LOADS[load].title for load in results)], rows)


def _winners(results):
    sentences = []
    for line, names in LINES.items():
        winners = [best(rates, names) for rates in results.values()]
        if len(names) > 1 and all(winners):
            settings = "; ".join(CONTENDERS[name][0].split(", ", 1)[1] for name in winners)
            sentences.append(f"{line} setting, column by column: {settings}.")
    return " ".join(sentences)


def _verdicts(results):
    for load, rates in results.items():
        for name, against, target in TARGETS[load]:
            if name in rates and (rival := best(rates, _RIVALS[against])):
                ratio = Figure.ratio(rates[name], rates[rival])
                cells = judged(ratio, target, "%" if rival == "ceiling" else "x")
                yield [LOADS[load].title, CONTENDERS[name][0], against, *cells]
