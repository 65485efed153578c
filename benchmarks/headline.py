"""The README's figures."""

import platform

from . import page
from .array_stepping import OTHERS, RIVALS, SPREAD, SUPERSUIT
from .figures import number, table
from .loads import GAMES, NO_WORK

_WRAPPED = {"pistonball": ", with SuperSuit's image wrappers", "knights": ", with `black_death_v3`"}


def blocks(sections):
    """The README's blocks that ``sections`` fill, each with the function that writes it."""
    every = [
        ("headline", {"stepping", "training", "startup"}, _ordinary),
        ("headline-arrays", {"array-stepping", "mappo"}, _arrays),
    ]
    return {block: compose for block, needed, compose in every if needed <= set(sections)}


def _arrays(found):
    rows = [[rival, *(f"{number(found[load, rival])}x" for load in SPREAD)] for rival in RIVALS]
    others = [found[load, SUPERSUIT] for load in OTHERS]
    return page.compose(
        [
            f"Median speed of `marlvec.mpe.simple_spread()`, on **{page.cores()} cores**:",
            table(["against", *SPREAD.values()], rows),
            "VMAS and JaxMARL are built for GPUs, and their games differ from mpe2's. At 64 copies "
            f"the other four games run at {min(others):.0f}x to {max(others):.0f}x SuperSuit's "
            f"best. The MAPPO example trains in {number(found['MAPPO', 'marlvec-array'])} s, "
            f"against {number(found['MAPPO', 'supersuit'])} s with SuperSuit on mpe2.",
        ]
    )


def _ordinary(found):
    def times(*key):
        return f"{found[key]:.2f}x"

    def start(name):
        return f"{found[name, 's']:.2f} s and {found[name, 'MB']:.0f} MB"

    rows = [
        [
            load.title + _WRAPPED.get(name, ""),
            times(name, "SuperSuit's best"),
            times(name, "the ceiling"),
        ]
        for name, load in GAMES.items()
    ]
    rows.append(["whole PPO training on simple_spread", times(8, "marlvec-auto"), ""])
    no_work = [found[name, "SuperSuit's best"] for name in NO_WORK]
    python = ".".join(platform.python_version_tuple()[:2])
    return page.compose(
        [
            f'Median speed of 8 copies with `num_cpus="auto"`, under Stable-Baselines3\'s '
            f"interface, on **{page.cores()} cores** and Python {python}:",
            table(["", "against SuperSuit's best", "against two unconnected processes"], rows),
            f"On games that do no work, it is {min(no_work):.0f}x to {max(no_work):.0f}x "
            "SuperSuit's best.",
            f"On Linux SuperSuit forks its workers, which takes {start('supersuit-fork')} of "
            f"memory for each. marlvec spawns them, in {start('marlvec-spawn')}; with "
            f'`start_method="fork"` it takes {start("marlvec-fork")}. Where SuperSuit must spawn, '
            f"it takes {start('supersuit-spawn')}.",
        ]
    )
