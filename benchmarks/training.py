"""Whole PPO training on simple_spread with Stable-Baselines3."""

from functools import partial

from .contenders import ceiling, ppo
from .figures import VERDICT, Figure, judged, table
from .loads import NoWork, simple_spread
from .rotation import Entry, best, race

ROUNDS, TURN = 9, None
COPIES = 8
PACKAGES = ["supersuit", "stable-baselines3", "torch"]

CONTENDERS = {
    "supersuit-0": ("SuperSuit, in-process", {"num_cpus": 0}),
    "supersuit-2": ("SuperSuit, 2 workers", {"num_cpus": 2}),
    "supersuit-0-thread": ("SuperSuit, in-process, 1 torch thread", {"num_cpus": 0, "threads": 1}),
    "supersuit-2-thread": ("SuperSuit, 2 workers, 1 torch thread", {"num_cpus": 2, "threads": 1}),
    "marlvec-2": ("marlvec, 2 workers (one line changed)", {"num_cpus": 2}),
    "marlvec-auto": (
        'marlvec, "auto" and `RolloutThreads()`',
        {"num_cpus": "auto", "rollout_threads": True},
    ),
}
# Between them these two give the bound: PPO's own time, and the games' time at the ceiling.
CONTENDERS |= {
    "bound-ppo": ("PPO alone, on a game that does no work", {}),
    "bound-games": ("the games alone, at the ceiling", {}),
}
_AS_IT_COMES = ["supersuit-0", "supersuit-2"]
_ONE_THREAD = ["supersuit-0-thread", "supersuit-2-thread"]
TARGETS = [
    ("marlvec-2", "SuperSuit, 2 workers", ["supersuit-2"], 1.1),
    ("marlvec-2", "SuperSuit's best, torch's default threads", _AS_IT_COMES, None),
    ("marlvec-auto", "SuperSuit's best, torch's default threads", _AS_IT_COMES, 1.75),
    ("marlvec-auto", "SuperSuit's best, 1 torch thread", _ONE_THREAD, None),
    ("marlvec-auto", "the bound", ["bound"], None),
    ("bound", "SuperSuit's best, torch's default threads", _AS_IT_COMES, None),
]


def run(options):
    settings = {"learning_rate": 1e-3, "batch_size": 256, "n_steps": options.n_steps}
    rates = race({name: _entry(name, settings) for name in options.contenders}, options.rounds, 1)
    titles = {name: title for name, (title, _) in CONTENDERS.items()}
    if {"bound-ppo", "bound-games"} <= rates.keys():
        parts = zip(rates["bound-ppo"], rates["bound-games"])
        rates["bound"] = [1 / (1 / learning + 1 / playing) for learning, playing in parts]
        titles["bound"] = "the bound: the sum of those two times"
    verdicts = [
        [titles[name], against, *judged(Figure.ratio(rates[name], rates[rival]), target)]
        for name, against, rivals, target in TARGETS
        if name in rates and (rival := best(rates, rivals))
    ]
    listed = ", ".join(f"{name}={value}" for name, value in settings.items())
    return [
        table(
            ["", "timesteps a second"],
            [[titles[name], Figure.of(own).show()] for name, own in rates.items()],
        ),
        table(["contender", "against", *VERDICT], verdicts),
        f'`PPO("MlpPolicy", env, {listed})` on the CPU, otherwise SB3\'s defaults; {COPIES} copies.'
        f" Medians and quartiles over {options.rounds} rounds. A turn is one iteration of `learn`:"
        " a rollout and its updates.",
    ]


def _entry(name, settings):
    if name == "bound-games":
        return Entry(partial(ceiling, simple_spread, COPIES))
    if name == "bound-ppo":
        like_spread = partial(NoWork, agents=3, shape=(18,), length=25)
        build = partial(ppo, like_spread, COPIES, "marlvec", 0, settings, rollout_threads=True)
    else:
        library, arguments = name.split("-")[0], CONTENDERS[name][1]
        build = partial(ppo, simple_spread, COPIES, library, hyperparameters=settings, **arguments)
    return Entry(build, ("stable_baselines3",))
