"""Whole PPO training on simple_spread with Stable-Baselines3."""

from functools import partial

from .comparison import Comparison, run_all
from .contenders import ppo
from .loads import NoWork, simple_spread
from .rotation import Entry

SECONDS = 200
PACKAGES = ["supersuit", "stable-baselines3", "torch"]
# An optimiser imports torch._dynamo, which takes seconds.
IMPORTS = "stable_baselines3", "supersuit", "torch._dynamo"
UNIT = "timesteps a second"

# A name starts with its library. Each has a description and arguments.
MARLVEC = {
    "marlvec-2": ("marlvec, 2 workers (one line changed)", {"num_cpus": 2}),
    "marlvec-auto": ('marlvec, "auto"', {"num_cpus": "auto"}),
    "marlvec-thread": ('marlvec, "auto", 1 torch thread', {"num_cpus": "auto", "threads": 1}),
    "marlvec-rollout": (
        'marlvec, "auto" and `RolloutThreads()`',
        {"num_cpus": "auto", "rollout_threads": True},
    ),
}
SUPERSUIT = {
    "supersuit-0": ("SuperSuit, in-process", {"num_cpus": 0}),
    "supersuit-0-thread": ("SuperSuit, in-process, 1 torch thread", {"num_cpus": 0, "threads": 1}),
    "supersuit-2": ("SuperSuit, 2 workers", {"num_cpus": 2}),
    "supersuit-2-thread": ("SuperSuit, 2 workers, 1 torch thread", {"num_cpus": 2, "threads": 1}),
}
CONTENDERS = MARLVEC | SUPERSUIT
CONTENDERS["marlvec-alone"] = ("PPO alone, on a game that does no work", {"num_cpus": 0})
SETTINGS = {"learning_rate": 1e-3, "batch_size": 240}
# By the number of copies. A rollout holds whole episodes of 25 steps, so each has as many endings.
N_STEPS = {8: 100, 64: 25}


def run(options, deadline):
    return run_all([_comparison(copies, options) for copies in N_STEPS], options, deadline)


def describe(settings):
    listed = ", ".join(f"{name}={value}" for name, value in settings.items())
    return f'`PPO("MlpPolicy", env, {listed})` on the CPU.'


def ppo_entries(contenders, make, copies, settings):
    """For a `Comparison`: PPO on the game, for each of ``contenders``, named as those above are."""
    entries = {}
    for name, (title, arguments) in contenders.items():
        library = name.split("-")[0]
        build = partial(ppo, make, copies, library, hyperparameters=settings, **arguments)
        entries[name] = title, Entry(build, IMPORTS, twin=name == "marlvec-2")
    return entries


def _comparison(copies, options):
    settings = {**SETTINGS, "n_steps": options.n_steps or N_STEPS[copies]}
    like_spread = partial(NoWork, agents=3, shape=(18,), length=25)
    alone = {"marlvec-alone": CONTENDERS["marlvec-alone"]}
    entries = ppo_entries(MARLVEC | SUPERSUIT, simple_spread, copies, settings)
    entries |= ppo_entries(alone, like_spread, copies, settings)
    rivals = list(SUPERSUIT)
    return Comparison(
        f"{copies} copies", entries, rivals, "SuperSuit's best", UNIT, describe(settings)
    )
