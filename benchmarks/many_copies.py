"""Time to start thousands of small copies in the caller's process."""

import contextlib
import gc
import importlib
import time
from functools import partial

from .figures import Figure, Outcome, over, table
from .loads import NoWork
from .rotation import Entry, changes, count, race

SECONDS = 25
COPIES, QUICK_COPIES = 8000, 80
PACKAGES = ["supersuit"]

CONTENDERS = {"marlvec": "marlvec", "supersuit": "SuperSuit"}


@contextlib.contextmanager
def starts(library, copies):
    """A turn is one whole start, however long. Its rate is in starts a second."""
    module = importlib.import_module(library)

    def turn(seconds):
        gc.collect()  # the last turn's copies
        began = time.perf_counter()
        env = module.concat_vec_envs_v1(module.pettingzoo_env_to_vec_env_v1(NoWork()), copies, 0)
        with contextlib.closing(env):
            env.reset()
            return 1 / (time.perf_counter() - began)

    yield turn


def run(options, deadline):
    copies = QUICK_COPIES if options.quick else COPIES
    entries = {
        name: Entry(partial(starts, name, copies), twin=name == "marlvec")
        for name in options.contenders
    }
    rates = race(entries, options, 1, deadline)
    rows = []
    for name in options.contenders:
        compared = name == "marlvec" and "supersuit" in rates
        ratio = Figure.ratio(rates["supersuit"], rates[name]).show("x") if compared else ""
        rows.append([CONTENDERS[name], Figure.of([1 / r for r in rates[name]]).show(" s"), ratio])
    parts = [
        table(["", "time to start", "in SuperSuit's time"], rows),
        f"{copies:,} in-process copies of a game of 4 agents that does no work. The time runs from "
        f"`concat_vec_envs_v1` to the end of the first `reset`. {over([count(rates)])}.",
    ]
    return Outcome(parts, {}, changes(f"starting {copies:,} copies", rates, CONTENDERS))
