"""First-ready stepping against lockstep, on a game with uneven step times."""

from functools import partial

from .contenders import marlvec, marlvec_first_ready
from .figures import VERDICT, Figure, judged, table
from .loads import Uneven
from .rotation import Entry, race

ROUNDS, TURN = 7, 0.7
WORKERS = 12
PACKAGES = []

CONTENDERS = {
    "lockstep": ("`step`", marlvec),
    "recv-1": ("`recv(1)`", partial(marlvec_first_ready, min_copies=1)),
    "recv-4": ("`recv(4)`", partial(marlvec_first_ready, min_copies=4)),
}
TARGETS = {"recv-1": 3, "recv-4": None}


def run(options):
    entries = {
        name: Entry(partial(CONTENDERS[name][1], Uneven, WORKERS, WORKERS))
        for name in options.contenders
    }
    rates = race(entries, options.rounds, options.turn)
    verdicts = [
        [CONTENDERS[name][0], *judged(Figure.ratio(rates[name], rates["lockstep"]), target)]
        for name, target in TARGETS.items()
        if name in rates and "lockstep" in rates
    ]
    return [
        table(
            ["", "rows a second"],
            [[CONTENDERS[name][0], Figure.of(own).show()] for name, own in rates.items()],
        ),
        table(["against lockstep", *VERDICT], verdicts),
        f"{WORKERS} copies of 4 agents on {WORKERS} workers. A step sleeps 1 ms, and 20 ms one "
        f"time in twenty. Medians and quartiles over {options.rounds} rounds of {options.turn} s "
        "turns.",
    ]
