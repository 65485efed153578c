"""The time that PPO takes to reach one return on simple_spread, at each step of the guide."""

import contextlib
import random
import statistics
import time
from functools import partial
from typing import NamedTuple

from .contenders import quiet_model, sb3_env
from .figures import Outcome, number, table
from .loads import array_game, simple_spread
from .rotation import Entry, seated
from .training import IMPORTS

SECONDS = 780  # an estimate: each run goes on until it reaches the return, whatever the deadline
PACKAGES = ["supersuit", "stable-baselines3", "torch"]
PAGE = "fast.md"
GOAL = -23.0
SEEDS = range(0, 7000, 1000)
EPISODES, EVALUATION_SEED = 500, 1_000_000
USUAL = {"gamma": 0.9}  # for episodes of 25 steps. With 0.99, SuperSuit's scripts barely learn.
LARGER = {**USUAL, "n_steps": 25, "batch_size": 1200, "n_epochs": 4, "learning_rate": 3e-3}
MOST_TIMESTEPS = 150_000


class Script(NamedTuple):
    title: str
    library: str
    copies: int = 64
    num_cpus: int = 0
    arrays: bool = False


CONTENDERS = {
    "supersuit-usual": Script("1. One copy and PPO's default sizes, on SuperSuit", "supersuit", 1),
    "supersuit-larger": Script("2. 64 copies and larger batches, on SuperSuit", "supersuit"),
    "marlvec-larger": Script("2. The same on marlvec", "marlvec"),
    "marlvec-workers": Script("3. Two workers", "marlvec", num_cpus=2),
    "marlvec-array": Script("4. The array game", "marlvec", arrays=True),
}


class Progress(NamedTuple):
    """A run so far. The three times are in seconds."""

    timesteps: int
    score: float
    whole: float
    in_games: float
    in_updates: float


def run(options, deadline):
    seeds = SEEDS[:1] if options.quick else SEEDS
    runs = [_train(options, seed) for seed in seeds]
    rows = []
    for name in options.contenders:
        ends = [progress[name] for progress in runs]
        times = [end.whole for end in ends]
        ranked = sorted(ends, key=lambda end: (end.score < GOAL, end.whole))
        fastest, median, slowest = ranked[0], ranked[len(ranked) // 2], ranked[-1]
        rows.append(
            [
                CONTENDERS[name].title,
                f"{_time(median)} s ({_time(fastest)} to {_time(slowest)})",
                f"{sum(end.score >= GOAL for end in ends)} of {len(ends)}",
                f"{statistics.median_low(end.timesteps for end in ends):,}",
                f"{sum(end.in_games for end in ends) / sum(times):.0%}",
                f"{sum(end.in_updates for end in ends) / sum(times):.0%}",
            ]
        )
    header = [
        "step",
        f"time to a return of {GOAL:.0f}",
        "runs that reached it",
        "timesteps",
        "in `env.step`",
        "in updates",
    ]
    method = (
        f"Medians over the seeds {', '.join(map(str, seeds))}, with the range in brackets. "
        "The scripts take turns, one rollout and its updates at a time. After each turn, the "
        f"model plays {EPISODES} fixed episodes off the clock. Start-up is not counted. "
        f"A run is given up after {MOST_TIMESTEPS:,} timesteps, and its time then has a `>`."
    )
    return Outcome([table(header, rows), method], {}, [])


def _time(end):
    if end.score < GOAL:
        return f">{number(end.whole)}"
    return number(end.whole)


def _train(options, seed):
    """Each script's progress when it first reaches the goal, or is given up."""
    entries = {
        name: Entry(partial(_contender, CONTENDERS[name], seed), IMPORTS)
        for name in options.contenders
    }
    finished, shuffler = {}, random.Random(0)
    with seated(entries) as seats:
        while training := [name for name in seats if name not in finished]:
            for name in shuffler.sample(training, len(training)):
                progress = seats[name].turn(0)
                if progress.score >= GOAL or progress.timesteps >= MOST_TIMESTEPS or options.quick:
                    finished[name] = progress
    return finished


class _Stopwatch:
    """Stands in for a function, and adds up the time of its calls."""

    def __init__(self, function):
        self.function, self.seconds = function, 0.0

    def __call__(self, *arguments, **keywords):
        start = time.perf_counter()
        result = self.function(*arguments, **keywords)
        self.seconds += time.perf_counter() - start
        return result


@contextlib.contextmanager
def _contender(script, seed):
    from marlvec import evaluate

    array_spread = partial(array_game, "simple_spread")
    make = array_spread if script.arrays else simple_spread
    with contextlib.closing(sb3_env(make, script.copies, script.library, script.num_cpus)) as env:
        if script.library == "supersuit":
            env.venv.reset(seed=seed)  # its `seed` fails
        else:
            env.seed(seed)
        model = quiet_model(env, LARGER if script.copies > 1 else USUAL, seed=seed)
        learn = _Stopwatch(model.learn)
        games = env.step = _Stopwatch(env.step)
        updates = model.train = _Stopwatch(model.train)

        def turn(seconds):
            learn(model.n_steps * env.num_envs, reset_num_timesteps=False)
            result = evaluate(array_spread(), model, EPISODES, seed=EVALUATION_SEED)
            score = float(result.returns["agent"].mean())
            times = learn.seconds, games.seconds, updates.seconds
            return Progress(model.num_timesteps, score, *times)

        yield turn
