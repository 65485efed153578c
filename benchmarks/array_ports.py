"""Stepping the array games that users would have: one under wrappers, and one ported with Numba."""

from functools import partial

from . import contenders
from .comparison import Comparison, run_all
from .loads import foraging, wrapped_simple_tag
from .rotation import Entry

SECONDS = 70
PACKAGES = ["supersuit", "numba", "lbforaging"]
WRAPPED = "wrapped simple_tag, 64 copies"
FORAGING = {copies: f"lbforaging, {copies} copies" for copies in (64, 512)}

# A name starts with its library. Each has a description and a number of workers.
CONTENDERS = {
    "marlvec-array": ("marlvec, array game", 0),
    "supersuit-0": ("SuperSuit, in-process", 0),
    "supersuit-2": ("SuperSuit, 2 workers", 2),
}
# Seconds. At 512 copies, SuperSuit needs most of the longer turn for a few steps.
_TURNS = {64: 0.3, 512: 0.6}


def run(options, deadline):
    comparisons = [_comparison(WRAPPED, wrapped_simple_tag, 64)]
    comparisons += [_comparison(title, foraging, copies) for copies, title in FORAGING.items()]
    return run_all(comparisons, options, deadline)


def _comparison(title, game_for, copies):
    entries = {}
    for name, (description, num_cpus) in CONTENDERS.items():
        library = name.split("-")[0]
        build = partial(getattr(contenders, library), partial(game_for, library), copies, num_cpus)
        entries[name] = description, Entry(build, ("supersuit",))
    rivals, unit = ["supersuit-0", "supersuit-2"], "thousands of rows a second"
    return Comparison(
        title, entries, rivals, "SuperSuit's best", unit, scale=1e-3, turn=_TURNS[copies]
    )
