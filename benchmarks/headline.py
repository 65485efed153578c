"""The README's figures."""

import platform

from . import page
from .array_ports import FORAGING, WRAPPED
from .array_stepping import OTHERS, RIVALS, SPREAD, SUPERSUIT
from .array_training import ARRAY_GAME, WRAPPED_LEARNING
from .figures import number, table
from .loads import GAMES, NO_WORK
from .training import MARLVEC

_CEILING = "against two plain Python loops, one on each core"
_WRAPPERS = {
    "pistonball": ", with SuperSuit's image wrappers",
    "knights": ", with `black_death_v3`",
}


def blocks(sections):
    """The README's blocks that ``sections`` fill, each with the function that writes it."""
    every = [
        ("headline", {"stepping", "training", "startup"}, _ordinary),
        ("headline-arrays", {"array-stepping", "array-ports", "array-training"}, _arrays),
    ]
    return {block: compose for block, needed, compose in every if needed <= set(sections)}


def _arrays(found):
    def times(*key):
        return f"{number(found[key])}x"

    spread = [[rival, *(times(load, rival) for load in SPREAD)] for rival in RIVALS]
    others = [found[load, SUPERSUIT] for load in OTHERS]
    learning = max(found[WRAPPED_LEARNING, name] for name in ARRAY_GAME)
    rows = [
        ["stepping simple_tag under four wrappers", times(WRAPPED, "marlvec-array")],
        ["SB3's whole `learn` on that game", f"{number(learning)}x"],
        ["stepping lbforaging, ported with Numba", times(FORAGING[64], "marlvec-array")],
        ["stepping the four MPE games other than simple_spread", _span(others)],
    ]
    return page.compose(
        [
            f"Median speed of array games, on **{page.cores()} cores**:",
            table(["64 copies", "against SuperSuit's best on the original game"], rows),
            table(["stepping simple_spread, against", *SPREAD.values()], spread),
            "VMAS and JaxMARL are built for GPUs, and their games differ from mpe2's.",
        ]
    )


def _span(ratios):
    return f"{min(ratios):.0f}x to {max(ratios):.0f}x"


def _ordinary(found):
    def times(*key):
        return f"{found[key]:.2f}x"

    def start(name):
        return f"{found[name, 's']:.2f} s and {found[name, 'MB']:.0f} MB"

    rows = [
        [
            load.title + _WRAPPERS.get(name, ""),
            times(name, "SuperSuit's best"),
            times(name, "the ceiling"),
        ]
        for name, load in GAMES.items()
    ]
    training = max(found["8 copies", name] for name in MARLVEC)
    rows.append(["whole PPO training on simple_spread, best against best", f"{training:.2f}x", ""])
    no_work = [found[name, "SuperSuit's best"] for name in NO_WORK]
    python = ".".join(platform.python_version_tuple()[:2])
    return page.compose(
        [
            f'Median speed of 8 copies with `num_cpus="auto"`, under Stable-Baselines3\'s '
            f"interface, on **{page.cores()} cores** and Python {python}:",
            table(["", "against SuperSuit's best", _CEILING], rows),
            f"On games that do no work, marlvec runs at {_span(no_work)} SuperSuit's best.",
            f"On Linux SuperSuit forks its workers, which takes {start('supersuit-fork')} of "
            f"memory for each. marlvec spawns them, in {start('marlvec-spawn')}; with "
            f'`start_method="fork"` it takes {start("marlvec-fork")}. Where SuperSuit must spawn, '
            f"it takes {start('supersuit-spawn')}.",
        ]
    )
