"""Measures marlvec beside its peers, and prints the tables. Linux only."""

import argparse
import os
import signal
import sys
import time
import warnings
from pathlib import Path

from . import (
    array_costs,
    array_ports,
    array_scale,
    array_stepping,
    array_training,
    first_ready,
    headline,
    many_copies,
    mappo,
    opponents,
    overhead,
    page,
    startup,
    stepping,
    time_to_return,
    training,
)
from .figures import table
from .loads import LOADS
from .rotation import LEAST_ROUNDS, ROOT, ContenderError, shares

# Each has CONTENDERS, PACKAGES, the SECONDS that it takes, and run(options, deadline) -> Outcome.
# One whose figures stand in a guide names that PAGE.
# Stepping is last in its part, so that it gets whatever time the others leave.
PARTS = {
    "ordinary": {
        "overhead": overhead,
        "many-copies": many_copies,
        "startup": startup,
        "first-ready": first_ready,
        "opponents": opponents,
        "training": training,
        "stepping": stepping,
    },
    "arrays": {
        "mappo": mappo,
        "time-to-return": time_to_return,
        "array-scale": array_scale,
        "array-costs": array_costs,
        "array-ports": array_ports,
        "array-training": array_training,
        "array-stepping": array_stepping,
    },
}
SECTIONS = PARTS["ordinary"] | PARTS["arrays"]
_MINUTES = sum(section.SECONDS for section in SECTIONS.values()) / 60
_QUICK = {"rounds": 1, "turn": 0.01, "n_steps": 10}


def _parser():
    listed = (f"  {name}: {', '.join(section.CONTENDERS)}" for name, section in SECTIONS.items())
    parts = (f"  {name}: {', '.join(sections)}" for name, sections in PARTS.items())
    parser = argparse.ArgumentParser(
        "benchmarks/run.sh",
        description=__doc__,
        epilog="\n".join(
            ["parts and their sections:", *parts, "sections and their contenders:", *listed]
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="sections or parts (default: all)")
    add("--loads", type=_names, help=f"for stepping, with commas: {','.join(LOADS)}")
    add("--contenders", type=_names, help="names, or libraries for all their settings, with commas")
    add("--against", type=_checkout, metavar="FOLDER", help="another checkout, to compare with")
    add(
        "--minutes",
        type=_above_zero(float),
        help=f"to fill with rounds, of which there are at least {LEAST_ROUNDS} "
        f"(default: {_MINUTES:.0f} for all sections)",
    )
    add("--rounds", type=_above_zero(int), help="this many, however long they take")
    add("--turn", type=_above_zero(float), help="seconds; not for training or startup")
    add("--n-steps", type=_above_zero(int), help="PPO's n_steps")
    add("--quick", action="store_true", help="one tiny round, to see that everything runs")
    add("--write", action="store_true", help="update the README and the figures in docs/")
    add("--root", type=_folder, default=ROOT, help="the folder that holds them")
    return parser


def _names(text):
    return text.split(",")


def _folder(text):
    return Path(text).resolve()


def _checkout(text):
    if not (_folder(text) / "marlvec" / "__init__.py").exists():
        raise argparse.ArgumentTypeError(f"{text} has no package marlvec")
    return _folder(text)


def _above_zero(kind):
    def number(text):
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError(f"must be above 0, but it is {text}")
        return kind(text)

    return number


def _spellings(name):
    return name, name.split("-")[0]


def _plan(parser, options):
    """The options for each chosen section, all checked before anything slow starts."""

    def check(kind, given, known):
        for name in given or ():
            if name not in known:
                parser.error(f"there is no {kind} {name!r}. Choose from: {', '.join(known)}.")

    check("section", options.sections, [*PARTS, *SECTIONS])
    check("load", options.loads, LOADS)
    chosen = [name for word in options.sections or PARTS for name in PARTS.get(word, [word])]
    sections = {name: SECTIONS[name] for name in chosen}
    contenders = [name for section in sections.values() for name in section.CONTENDERS]
    known = {word for name in contenders for word in _spellings(name)}
    check("contender", options.contenders, sorted(known))
    if options.write and (options.loads or options.contenders):
        parser.error("--write replaces whole tables: leave out --loads and --contenders.")
    if options.write and options.quick and options.root == ROOT:
        parser.error("the figures of --quick mean nothing: write them to a copy, with --root.")
    if options.quick:
        for name, value in _QUICK.items():
            setattr(options, name, getattr(options, name) or value)
    wanted, plan = set(options.contenders or known), {}
    for name, section in sections.items():
        chosen = [n for n in section.CONTENDERS if wanted.intersection(_spellings(n))]
        if options.write:
            page.split(page_of(name, options.root), name)
        if chosen:
            plan[name] = argparse.Namespace(**vars(options) | {"contenders": chosen})
    if options.write:
        for block in headline.blocks(plan):
            page.split(options.root / "README.md", block)
    return plan


def page_of(name, root):
    """The page that holds a section's figures."""
    return root / "docs" / getattr(SECTIONS[name], "PAGE", "performance.md")


def main():
    parser = _parser()
    options = parser.parse_args()
    plan = _plan(parser, options)
    if sys.platform != "linux":
        parser.error("the benchmark forks, pauses processes and reads /proc: run it on Linux.")
    for number in (signal.SIGTERM, signal.SIGHUP):  # paused contenders must not be left behind
        signal.signal(number, signal.default_int_handler)
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ["PYTHONWARNINGS"] = "ignore"  # the games' own would bury the tables
    warnings.simplefilter("ignore")

    weights = {name: SECTIONS[name].SECONDS for name in plan}
    minutes = options.minutes or sum(weights.values()) / 60
    found, changes, failed = {}, [], []
    for name, deadline in shares(weights, time.monotonic() + 60 * minutes):
        print(f"## {name}\n", flush=True)
        start = time.monotonic()
        try:
            outcome = SECTIONS[name].run(plan[name], deadline)
        except ContenderError as error:  # a quiet machine is too precious to waste
            print(error, file=sys.stderr, flush=True)
            failed.append(name)
            continue
        text = page.compose([*outcome.parts, page.conditions(SECTIONS[name].PACKAGES)])
        print(f"{text}\n\n({time.monotonic() - start:.0f} s)\n", flush=True)
        found |= outcome.headline
        changes += outcome.changes
        if options.write:
            page.write(page_of(name, options.root), name, text)
    if changes:
        print(f"## against {options.against}\n")
        print(table(["load", "contender", "this checkout's speed"], changes), flush=True)
    if options.write:
        for block, compose in headline.blocks(plan.keys() - failed).items():
            page.write(options.root / "README.md", block, compose(found))
    if failed:
        sys.exit(f"Failed, and left as they were: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
