"""What a model costs as the opponent of a large team."""

from functools import partial

from .contenders import marlvec_opponent
from .figures import Figure, Outcome, over, table
from .loads import battle
from .rotation import Entry, changes, count, race, speedup

SECONDS = 15
COPIES, TURN = 8, 0.3
PACKAGES = ["magent2", "stable-baselines3", "torch"]

CONTENDERS = {"opponent-random": '`"random"`', "opponent-model": "a PPO model"}


def run(options, deadline):
    entries = {
        name: Entry(
            partial(marlvec_opponent, battle, COPIES, "red", model=name == "opponent-model"),
            ("stable_baselines3", "torch._dynamo"),
            twin=True,
        )
        for name in options.contenders
    }
    rates = race(entries, options, TURN, deadline)
    rows = []
    for name in options.contenders:
        slower = speedup(rates, "opponent-random", [name])
        times = Figure.of([1000 / rate for rate in rates[name]])
        rows.append([CONTENDERS[name], times.show(" ms"), slower.show("x") if slower else ""])
    parts = [
        table(["opponent", "time of a step", 'against `"random"`'], rows),
        f"{COPIES} copies of MAgent2's battle, in which 81 agents learn and the opponent plays the "
        f'other 81; `num_cpus="auto"`. {over([count(rates)])}.',
    ]
    return Outcome(parts, {}, changes("battle", rates, CONTENDERS))
