"""First-ready stepping against lockstep, on a game with uneven step times."""

from functools import partial

from .contenders import marlvec, marlvec_first_ready
from .figures import Figure, Outcome, over, table
from .loads import Uneven
from .rotation import Entry, changes, count, race, speedup

SECONDS = 20
WORKERS, TURN = 12, 0.5
PACKAGES = []

CONTENDERS = {
    "lockstep": ("`step`", marlvec),
    "recv-1": ("`recv(1)`", partial(marlvec_first_ready, min_copies=1)),
    "recv-4": ("`recv(4)`", partial(marlvec_first_ready, min_copies=4)),
}
_TITLES = {name: title for name, (title, _) in CONTENDERS.items()}


def run(options, deadline):
    entries = {
        name: Entry(partial(CONTENDERS[name][1], Uneven, WORKERS, WORKERS), twin=name == "recv-1")
        for name in options.contenders
    }
    rates = race(entries, options, TURN, deadline)
    rows = []
    for name in options.contenders:
        ratio = speedup(rates, name, ["lockstep"])
        rows.append(
            [_TITLES[name], Figure.of(rates[name]).show(), ratio.show("x") if ratio else ""]
        )
    parts = [
        table(["", "rows a second", "against `step`"], rows),
        f"{WORKERS} copies of 4 agents on {WORKERS} workers. A step sleeps 1 ms, and 20 ms one "
        f"time in twenty. {over([count(rates)])}.",
    ]
    return Outcome(parts, {}, changes("uneven steps", rates, _TITLES))
