"""Whole training runs of SB3 on array games: against SuperSuit, against no game, and by MAPPO."""

from functools import partial

from .array_contenders import ppo_alone, sb3_mappo
from .comparison import Comparison, run_all
from .loads import array_game, wrapped_simple_tag
from .rotation import Entry
from .training import IMPORTS, SUPERSUIT, UNIT, describe, ppo_entries

SECONDS = 170
PACKAGES = ["supersuit", "stable-baselines3", "torch"]
SETTINGS = {"n_steps": 25, "batch_size": 1600, "n_epochs": 4}
WRAPPED_LEARNING = "learning wrapped simple_tag, 64 copies"

ARRAY_GAME = {
    "marlvec-array": ("PPO, array game", {"num_cpus": 0}),
    "marlvec-array-thread": ("PPO, array game, 1 torch thread", {"num_cpus": 0, "threads": 1}),
}
# Each has a description, and the arguments of its function in `array_contenders`.
_ALONE = {
    "alone": ("PPO alone, on a game that does no work", {"threads": None}),
    "alone-thread": ("PPO alone, 1 torch thread", {"threads": 1}),
}
_MAPPO = {
    "mappo-own": ('MAPPO, `"own"`', {"critic_input": "own", "threads": None}),
    "mappo-own-thread": ('MAPPO, `"own"`, 1 torch thread', {"critic_input": "own", "threads": 1}),
    "mappo-state": ('MAPPO, `"state"`', {"critic_input": "state", "threads": None}),
    "mappo-state-thread": (
        'MAPPO, `"state"`, 1 torch thread',
        {"critic_input": "state", "threads": 1},
    ),
}
CONTENDERS = ARRAY_GAME | SUPERSUIT | _ALONE | _MAPPO


def run(options, deadline):
    settings = {**SETTINGS, "n_steps": options.n_steps or SETTINGS["n_steps"]}
    method = describe(settings)
    spread = partial(array_game, "simple_spread")

    wrapped = ppo_entries(ARRAY_GAME, partial(wrapped_simple_tag, "marlvec"), 64, settings)
    wrapped |= ppo_entries(SUPERSUIT, partial(wrapped_simple_tag, "supersuit"), 64, settings)
    alone = ppo_entries(ARRAY_GAME, spread, 64, settings)
    alone |= _entries(_ALONE, ppo_alone, 64, settings)
    mappo = ppo_entries(ARRAY_GAME, spread, 512, settings)
    mappo |= _entries(_MAPPO, sb3_mappo, 512, settings)
    comparisons = [
        Comparison(WRAPPED_LEARNING, wrapped, list(SUPERSUIT), "SuperSuit's best", UNIT, method),
        Comparison("simple_spread, 64 copies", alone, list(_ALONE), "PPO alone", UNIT),
        Comparison("simple_spread, 512 copies", mappo, list(ARRAY_GAME), "PPO's best", UNIT),
    ]
    return run_all(comparisons, options, deadline)


def _entries(contenders, function, copies, settings):
    return {
        name: (title, Entry(partial(function, copies, settings, **arguments), IMPORTS))
        for name, (title, arguments) in contenders.items()
    }
