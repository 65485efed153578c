"""Whole PPO training on the array simple_spread, against PPO with no game at all."""

from functools import partial

from .array_contenders import ppo_alone, ppo_on_array_game
from .contenders import ppo
from .figures import Figure, Outcome, over, table
from .loads import simple_spread
from .rotation import Entry, count, race, speedup
from .training import IMPORTS, N_STEPS, SETTINGS, describe

SECONDS = 60
COPIES = 64
PACKAGES = ["supersuit", "stable-baselines3", "torch"]

CONTENDERS = {
    "marlvec-array": ("marlvec, array game", ppo_on_array_game),
    "supersuit-2": (
        "SuperSuit on mpe2, 2 workers",
        partial(ppo, simple_spread, library="supersuit", num_cpus=2),
    ),
    "alone": ("PPO alone, on a game that does no work", ppo_alone),
}


def run(options, deadline):
    settings = {**SETTINGS, "n_steps": options.n_steps or N_STEPS[COPIES]}
    entries = {
        name: Entry(partial(CONTENDERS[name][1], COPIES, hyperparameters=settings), IMPORTS)
        for name in options.contenders
    }
    rates = race(entries, options, 1, deadline)
    rows = []
    for name, own in rates.items():
        share = speedup(rates, name, ["alone"])
        rows.append(
            [CONTENDERS[name][0], Figure.of(own).show(), share.show("%", 100) if share else ""]
        )
    header = [f"SB3's PPO, {COPIES} copies", "timesteps a second", "of PPO's speed alone"]
    return Outcome([table(header, rows), f"{describe(settings)} {over([count(rates)])}."], {}, [])
