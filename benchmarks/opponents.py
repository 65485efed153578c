"""What opponents cost: random play in a small game, and a model that plays a large team."""

from functools import partial

from .comparison import Comparison, run_all
from .contenders import marlvec_opponent, marlvec_steps
from .loads import battle
from .rotation import Entry
from .small_game import CoinRace

SECONDS = 25
COPIES = 8
PACKAGES = ["magent2", "stable-baselines3", "torch"]

CONTENDERS = {
    "small-learners": "four learners",
    "small-random": 'two learners, and two agents played by `"random"`',
    "battle-random": '`"random"` plays the other team',
    "battle-model": "a PPO model plays the other team",
}


def run(options, deadline):
    return run_all([_small_game(), _battle()], options, deadline)


def _small_game():
    options = {"small-learners": {}, "small-random": {"learners": ["red"], "opponent": "random"}}
    entries = {}
    for name, its_options in options.items():
        build = partial(marlvec_steps, CoinRace, COPIES, **its_options)
        entries[name] = CONTENDERS[name], Entry(build, twin=True)
    title, unit = f"the small game, {COPIES} copies", "thousands of copy-steps a second"
    return Comparison(title, entries, ["small-learners"], "four learners", unit, scale=1e-3)


def _battle():
    entries = {}
    for name in ("battle-random", "battle-model"):
        build = partial(marlvec_opponent, battle, COPIES, "red", model=name == "battle-model")
        imports = "stable_baselines3", "torch._dynamo"
        entries[name] = CONTENDERS[name], Entry(build, imports, twin=True)
    title, unit = f"MAgent2's battle, {COPIES} copies", "steps a second"
    method = 'Each team has 81 agents, and `num_cpus="auto"`.'
    return Comparison(title, entries, ["battle-random"], '`"random"`', unit, method, turn=0.3)
