"""Stepping the array games with random actions, beside SuperSuit on mpe2, VMAS and JaxMARL."""

from functools import partial

from . import array_contenders, contenders
from .figures import Figure, Outcome, over, table
from .loads import MPE_VERSIONS, array_game, mpe2_game
from .rotation import Entry, count, race, shares, speedup

SECONDS = 170
TURN = 0.2
PACKAGES = ["supersuit", "vmas", "torch", "jaxmarl", "jax"]

# A name starts with its library.
CONTENDERS = {
    "marlvec-array": "marlvec, array game",
    "marlvec-mpe2": "marlvec on mpe2",
    "supersuit-0": "SuperSuit on mpe2, in-process",
    "supersuit-2": "SuperSuit on mpe2, 2 workers",
    "vmas-default": "VMAS",
    "vmas-thread": "VMAS, 1 torch thread",
    "jaxmarl-python": "JaxMARL, stepped from Python",
    "jaxmarl-scan": "JaxMARL, inside `lax.scan`",
}
SUPERSUIT = "SuperSuit's best on mpe2"
RIVALS = {
    SUPERSUIT: ["supersuit-0", "supersuit-2"],
    "VMAS's best": ["vmas-default", "vmas-thread"],
    **{CONTENDERS[name]: [name] for name in ("jaxmarl-python", "jaxmarl-scan")},
}
SPREAD = {("simple_spread", copies): f"{copies} copies" for copies in (8, 64, 512)}
OTHERS = {(name, 64): name for name in MPE_VERSIONS if name != "simple_spread"}
_UNLIKE_SPACES = {"simple_tag", "simple_adversary", "simple_speaker_listener"}
_FOR_OTHERS = {"marlvec-array", *RIVALS[SUPERSUIT]}


def run(options, deadline):
    results = {}
    weights = dict(zip(SPREAD, (4, 4, 6))) | dict.fromkeys(OTHERS, 1)
    for load, its_deadline in shares(weights, deadline):
        if names := [name for name in options.contenders if load in SPREAD or name in _FOR_OTHERS]:
            rates = race({n: _entry(n, *load) for n in names}, options, TURN, its_deadline)
            agents = len(mpe2_game(load[0]).possible_agents)
            results[load] = {
                name: [rows / agents for rows in turns] for name, turns in rates.items()
            }
    ratios = {
        (load, against): ratio
        for load, rates in results.items()
        for against, rivals in RIVALS.items()
        if (ratio := speedup(rates, "marlvec-array", rivals))
    }
    parts = [
        *_report("simple_spread", SPREAD, results, ratios),
        *_report("The other games, at 64 copies", OTHERS, results, ratios),
        f"{over([count(rates) for rates in results.values()])}.",
    ]
    return Outcome(parts, {key: ratio.median for key, ratio in ratios.items()}, [])


def _entry(name, game, copies):
    library, setting = name.split("-")
    if library == "vmas":
        threads = 1 if setting == "thread" else None
        return Entry(partial(array_contenders.vmas, copies, threads), ("torch",))
    if library == "jaxmarl":  # imported after the fork, as JAX starts threads
        return Entry(partial(array_contenders.jaxmarl, copies, scan=setting == "scan"))
    if library == "supersuit":
        make = partial(mpe2_game, game, padded=True)
        return Entry(partial(contenders.supersuit, make, copies, int(setting)), ("supersuit",))
    make = partial(array_game if setting == "array" else mpe2_game, game)
    if game in _UNLIKE_SPACES:
        return Entry(partial(array_contenders.marlvec_by_agent, make, copies))
    return Entry(partial(contenders.marlvec, make, copies, "auto"))


def _report(heading, loads, results, ratios):
    loads = {load: title for load, title in loads.items() if load in results}
    if not loads:
        return []
    first = next(iter(loads))
    compared = [
        [against, *(ratios[load, against].show("x") for load in loads)]
        for against in RIVALS
        if (first, against) in ratios
    ]
    rows = [
        [CONTENDERS[name], *(Figure.of(results[load][name]).show(scale=1e-3) for load in loads)]
        for name in results[first]
    ]
    return [
        f"### {heading}",
        table(["the array game against", *loads.values()], compared),
        table(["thousands of copy-steps a second", *loads.values()], rows),
    ]
