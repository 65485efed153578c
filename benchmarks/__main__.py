"""Measures marlvec beside its peers, and prints the tables. Linux only."""

import argparse
import copy
import os
import signal
import sys
import time
from pathlib import Path

from . import first_ready, growth, page, startup, stepping, training
from .loads import LOADS
from .rotation import ROOT

# Each has CONTENDERS, PACKAGES, default ROUNDS and TURN, and run(options), which returns Markdown.
SECTIONS = {
    "stepping": stepping,
    "training": training,
    "startup": startup,
    "growth": growth,
    "first-ready": first_ready,
}


def _parser():
    listed = (f"  {name}: {', '.join(own.CONTENDERS)}" for name, own in SECTIONS.items())
    parser = argparse.ArgumentParser(
        "benchmarks/run.sh",
        description=__doc__,
        epilog="\n".join(["sections and their contenders:", *listed]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="default: all")
    add("--loads", type=_names, help=f"for stepping, with commas: {','.join(LOADS)}")
    add("--contenders", type=_names, help="names, or libraries for all their settings, with commas")
    add("--rounds", type=_above_zero(int), help="default: each section's own")
    add("--turn", type=_above_zero(float), help="seconds; not for training or startup")
    add("--n-steps", type=_above_zero(int), default=256, help="PPO's n_steps (default: 256)")
    add("--write", action="store_true", help="update performance.md and performance.png")
    add("--docs", type=Path, default=ROOT / "docs", help="the folder that holds them")
    return parser


def _names(text):
    return text.split(",")


def _above_zero(kind):
    def number(text):
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError(f"must be above 0, but it is {text}")
        return kind(text)

    return number


def _spellings(name):
    return name, name.split("-")[0]


def _plan(parser):
    """The options for each chosen section, all checked before anything slow starts."""
    options = parser.parse_args()

    def check(kind, given, known):
        for name in given or ():
            if name not in known:
                parser.error(f"there is no {kind} {name!r}. Choose from: {', '.join(known)}.")

    check("section", options.sections, SECTIONS)
    check("load", options.loads, LOADS)
    sections = {name: SECTIONS[name] for name in options.sections or SECTIONS}
    known = {word for own in sections.values() for n in own.CONTENDERS for word in _spellings(n)}
    check("contender", options.contenders, sorted(known))
    if options.write and (options.loads or options.contenders):
        parser.error("--write replaces whole tables: leave out --loads and --contenders.")
    wanted, plan = set(options.contenders or known), {}
    for name, section in sections.items():
        own = copy.copy(options)
        own.rounds, own.turn = options.rounds or section.ROUNDS, options.turn or section.TURN
        own.contenders = [n for n in section.CONTENDERS if wanted.intersection(_spellings(n))]
        if options.write:
            page.split(options.docs / "performance.md", name)
        if own.contenders:
            plan[name] = own
    return plan


def main():
    parser = _parser()
    plan = _plan(parser)
    if sys.platform != "linux":
        parser.error("the benchmark forks, pauses processes and reads /proc: run it on Linux.")
    for number in (signal.SIGTERM, signal.SIGHUP):  # paused contenders must not be left behind
        signal.signal(number, signal.default_int_handler)
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    for name, options in plan.items():
        print(f"## {name}\n", flush=True)
        start = time.monotonic()
        text = page.compose(SECTIONS[name].run(options), SECTIONS[name].PACKAGES)
        print(f"{text}\n\n({time.monotonic() - start:.0f} s)\n", flush=True)
        if options.write:
            page.write(options.docs / "performance.md", name, text)


if __name__ == "__main__":
    main()
