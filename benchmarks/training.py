"""Whole PPO training on simple_spread with Stable-Baselines3."""

from functools import partial

from .contenders import ppo
from .figures import Figure, Outcome, over, table
from .loads import NoWork, simple_spread
from .rotation import Entry, changes, count, race, shares, speedup

SECONDS = 100
PACKAGES = ["supersuit", "stable-baselines3", "torch"]
# An optimiser imports torch._dynamo, which takes seconds.
IMPORTS = "stable_baselines3", "supersuit", "torch._dynamo"

# A name starts with its library. Each has a description and arguments.
CONTENDERS = {
    "marlvec-2": ("marlvec, 2 workers (one line changed)", {"num_cpus": 2}),
    "marlvec-auto": ('marlvec, "auto"', {"num_cpus": "auto"}),
    "marlvec-threads": (
        'marlvec, "auto" and `RolloutThreads()`',
        {"num_cpus": "auto", "rollout_threads": True},
    ),
    "supersuit-0": ("SuperSuit, in-process", {"num_cpus": 0}),
    "supersuit-2": ("SuperSuit, 2 workers", {"num_cpus": 2}),
    "supersuit-thread": ("SuperSuit, 2 workers, 1 torch thread", {"num_cpus": 2, "threads": 1}),
    "marlvec-alone": ("PPO alone, on a game that does no work", {"num_cpus": 0}),
}
_TITLES = {name: title for name, (title, _) in CONTENDERS.items()}
_AS_IT_COMES = ["supersuit-0", "supersuit-2"]
SETTINGS = {"learning_rate": 1e-3, "batch_size": 240}
# By the number of copies. A rollout holds whole episodes of 25 steps, so each has as many endings.
N_STEPS = {8: 100, 64: 25}
_FIELDS = {8: set(CONTENDERS), 64: {"marlvec-auto", *_AS_IT_COMES}}
_WEIGHTS = {8: 5, 64: 3}


def run(options, deadline):
    parts, headline, changed = [], {}, []
    for copies, own_deadline in shares(_WEIGHTS, deadline):
        settings = {**SETTINGS, "n_steps": options.n_steps or N_STEPS[copies]}
        names = [name for name in options.contenders if name in _FIELDS[copies]]
        if not names:
            continue
        entries = {name: _entry(name, copies, settings) for name in names}
        rates = race(entries, options, 1, own_deadline)
        ratios = {name: speedup(rates, name, _AS_IT_COMES) for name in names}
        rows = [
            [_TITLES[name], Figure.of(rates[name]).show(), ratio.show("x") if ratio else ""]
            for name, ratio in ratios.items()
        ]
        parts += [
            table([f"{copies} copies", "timesteps a second", "against SuperSuit's best"], rows),
            f"{describe(settings)} {over([count(rates)])}.",
        ]
        headline |= {(copies, name): ratio.median for name, ratio in ratios.items() if ratio}
        changed += changes(f"PPO, {copies} copies", rates, _TITLES)
    return Outcome(parts, headline, changed)


def describe(settings):
    listed = ", ".join(f"{name}={value}" for name, value in settings.items())
    return f'`PPO("MlpPolicy", env, {listed})` on the CPU.'


def _entry(name, copies, settings):
    like_spread = partial(NoWork, agents=3, shape=(18,), length=25)
    make = like_spread if name == "marlvec-alone" else simple_spread
    library, arguments = name.split("-")[0], CONTENDERS[name][1]
    build = partial(ppo, make, copies, library, hyperparameters=settings, **arguments)
    return Entry(build, IMPORTS, name == "marlvec-2")
