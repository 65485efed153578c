"""Stepping 8 copies with random actions: marlvec, its peers and the ceiling."""

from functools import partial

from . import contenders
from .figures import Figure, Outcome, over, table
from .loads import GAMES, LOADS, NO_WORK
from .rotation import Entry, best, changes, count, race, shares, speedup

SECONDS = 210
COPIES = 8
PACKAGES = ["supersuit", "pufferlib-core", "stable-baselines3"]

_PUFFER_WORKERS = {"backend": "Multiprocessing", "num_workers": 2, "overwork": True}

# A name starts with its function in `contenders`. Each has a description and arguments.
CONTENDERS = {
    "marlvec-auto": ('marlvec, "auto"', {"num_cpus": "auto"}),
    "marlvec-2": ("marlvec, 2 workers", {"num_cpus": 2}),
    "marlvec-0": ("marlvec, in-process", {"num_cpus": 0}),
    "marlvec-plain": ("marlvec, no skipping", {"num_cpus": "auto", "pure_observe": False}),
    "supersuit-0": ("SuperSuit, in-process", {"num_cpus": 0}),
    "supersuit-2": ("SuperSuit, 2 workers", {"num_cpus": 2}),
    "pufferlib-serial": ("PufferLib, serial", {"backend": "Serial"}),
    "pufferlib-2": ("PufferLib, 2 workers", _PUFFER_WORKERS),
    "pufferlib-pool": ("PufferLib, 2 workers, half batches", {**_PUFFER_WORKERS, "batch_size": 4}),
    "ceiling": ("ceiling", {}),
}
_TITLES = {name: title for name, (title, _) in CONTENDERS.items()}
_NOT_FOR_GAMES, _ONLY_FOR_GAMES = {"marlvec-0"}, {"marlvec-plain", "ceiling"}
_TWINS = {"marlvec-auto", "marlvec-2", "marlvec-0"}


def _library(name):
    return name.split("-")[0]


def _settings(library):
    return [name for name in CONTENDERS if _library(name) == library]


# What the tables and the plot show: the best of each line's settings.
LINES = {
    **{_TITLES[name]: [name] for name in _settings("marlvec") + _settings("supersuit")},
    "PufferLib's best": _settings("pufferlib"),
    "ceiling": ["ceiling"],
}
RIVALS = {
    "SuperSuit's best": _settings("supersuit"),
    "PufferLib's best": _settings("pufferlib"),
    "the ceiling": ["ceiling"],
    "no skipping": ["marlvec-plain"],
}


def run(options, deadline):
    results = {}
    weights = {load: LOADS[load].turn for load in options.loads or LOADS}
    for load, its_deadline in shares(weights, deadline):
        left_out = _NOT_FOR_GAMES if load in GAMES else _ONLY_FOR_GAMES
        if entries := {n: _entry(n, load) for n in options.contenders if n not in left_out}:
            results[load] = race(entries, options, LOADS[load].turn, its_deadline)
    if options.write:
        from .plot import draw

        panels = {LOADS[load].title: _lines(rates) for load, rates in results.items()}
        draw(panels, len(GAMES), options.root / "docs" / "performance.png")
    ratios = {
        (load, against): ratio
        for load, rates in results.items()
        for against, rivals in RIVALS.items()
        if (ratio := speedup(rates, "marlvec-auto", rivals))
    }
    parts = [
        *_report("Real games, through the SB3 interface", GAMES, results, ratios),
        *_report("Games that do no work, through the default interface", NO_WORK, results, ratios),
    ]
    changed = [
        row for n, rates in results.items() for row in changes(LOADS[n].title, rates, _TITLES)
    ]
    return Outcome(parts, {key: ratio.median for key, ratio in ratios.items()}, changed)


def _entry(name, load):
    library, arguments, imports = _library(name), CONTENDERS[name][1], ["supersuit"]
    if library == "pufferlib":
        imports.append("pufferlib.vector")
    elif load in GAMES and library != "ceiling":
        arguments = {**arguments, "base_class": contenders.SB3}
        imports.append("stable_baselines3")
    build = partial(getattr(contenders, library), LOADS[load].make, COPIES, **arguments)
    return Entry(build, tuple(imports), name in _TWINS)


def _lines(rates):
    winners = {line: best(rates, names) for line, names in LINES.items()}
    return {line: Figure.of(rates[name]) for line, name in winners.items() if name}


def _report(heading, loads, results, ratios):
    results = {load: rates for load, rates in results.items() if load in loads}
    if not results:
        return []
    titles = [loads[load].title for load in results]
    against = [rival for rival in RIVALS if (next(iter(results)), rival) in ratios]
    compared = [
        [title, *(ratios[load, rival].show("x") for rival in against)]
        for load, title in zip(results, titles)
    ]
    columns = [_lines(rates) for rates in results.values()]
    rows = [[line, *(column[line].show(scale=1e-3) for column in columns)] for line in columns[0]]
    winners = [best(rates, _settings("pufferlib")) for rates in results.values()]
    settings = "; ".join(_TITLES[name].split(", ", 1)[1] for name in winners if name)
    method = f"{over([count(rates) for rates in results.values()])}."
    if settings:
        method = f"PufferLib's best setting, column by column: {settings}. {method}"
    return [
        f"### {heading}",
        table(['`num_cpus="auto"` against', *against], compared if against else []),
        f"Thousands of rows a second, {COPIES} copies:",
        table(["", *titles], rows),
        method,
    ]
