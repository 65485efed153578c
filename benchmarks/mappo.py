"""The MAPPO example's whole training run: its speed, and the time to its trained policy."""

import random
import statistics
from functools import partial

from . import array_contenders
from .figures import Figure, Outcome, number, over, table
from .rotation import Entry, best, seated

SECONDS = 110  # an estimate: the run is as long as the example's, whatever the deadline
PACKAGES = ["supersuit", "torch"]
COPIES, ROWS, ITERATIONS = 128, 9_600, 40  # the example's; it plays ROWS in each iteration
_TRIAL = 5  # rounds, after which SuperSuit's slower setting drops out

CONTENDERS = {
    "marlvec-array": ("marlvec, array game", "array", "auto"),
    "marlvec-mpe2": ("marlvec on mpe2", "mpe2", "auto"),
    "supersuit-0": ("SuperSuit on mpe2, in-process", "supersuit", 0),
    "supersuit-2": ("SuperSuit on mpe2, 2 workers", "supersuit", 2),
}
_SUPERSUIT = ["supersuit-0", "supersuit-2"]


def run(options, deadline):
    iterations = options.rounds or ITERATIONS
    rates, scores = _train(options.contenders, iterations)
    rival = best(rates, [name for name in _SUPERSUIT if len(rates.get(name, ())) == iterations])
    rows, headline = [], {}
    for name, turns in rates.items():
        ratio = Figure.ratio(turns, rates[rival][: len(turns)]) if rival else None
        row = [CONTENDERS[name][0], Figure.of(turns).show(), ratio.show("x") if ratio else ""]
        seconds = sum(ROWS / rate for rate in turns)
        trained = [f"{number(seconds)} s", f"{scores[name][0]:.2f} to {scores[name][-1]:.2f}"]
        rows.append(row + (trained if len(turns) == iterations else ["", ""]))
        headline["MAPPO", "supersuit" if name == rival else name] = seconds
    header = ["MAPPO", "timesteps a second", "against SuperSuit's best", "time to train", "return"]
    parts = [
        table(header, rows),
        f"`examples/train_mappo.py` on {COPIES} copies of simple_spread: one run of "
        f"{iterations * ROWS:,} timesteps, without start-up. The return is an agent's mean, in the "
        f"first rollout and the last. {over([iterations])}, each a rollout and its updates; "
        f"SuperSuit's slower setting stops after {_TRIAL}.",
    ]
    return Outcome(parts, headline, [])


def _train(names, iterations):
    """Each contender's rate and mean return in each iteration."""
    imports = "supersuit", "torch._dynamo"
    builds = {
        name: partial(array_contenders.mappo, COPIES, *CONTENDERS[name][1:]) for name in names
    }
    rates, scores = {name: [] for name in names}, {name: [] for name in names}
    playing, shuffler = list(names), random.Random(0)
    with seated({name: Entry(build, imports) for name, build in builds.items()}) as seats:
        for done in range(iterations):
            if done == _TRIAL and set(_SUPERSUIT) <= set(playing):
                playing.remove(min(_SUPERSUIT, key=lambda name: statistics.median(rates[name])))
            for name in shuffler.sample(playing, len(playing)):
                seconds, score = seats[name].turn(0)
                rates[name].append(ROWS / seconds)
                scores[name].append(score)
    return rates, scores
