"""One race and its table: each contender's rate, and its ratio to the best of the rivals."""

from typing import NamedTuple

from .figures import Figure, Outcome, over, table
from .rotation import Entry, changes, count, race, shares, speedup


class Comparison(NamedTuple):
    title: str  # heads the table, and is the key of its ratios in the outcome's headline
    entries: dict[str, tuple[str, Entry]]  # by name, a contender's description and its entry
    rivals: list[str]  # names
    against: str  # what the table calls the best of the rivals
    unit: str
    method: str = ""
    scale: float = 1  # from a contender's rate to the unit
    turn: float = 0.2  # seconds


def run_all(comparisons, options, deadline):
    """Runs each comparison among the contenders that were chosen."""
    parts, headline, changed = [], {}, []
    for index, its_deadline in shares(dict.fromkeys(range(len(comparisons)), 1), deadline):
        comparison = comparisons[index]
        chosen = [name for name in comparison.entries if name in options.contenders]
        if not chosen:
            continue
        titles = {name: comparison.entries[name][0] for name in chosen}
        entries = {name: comparison.entries[name][1] for name in chosen}
        rates = race(entries, options, comparison.turn, its_deadline)
        rows = []
        for name, title in titles.items():
            ratio = speedup(rates, name, comparison.rivals)
            rate = Figure.of(rates[name]).show(scale=comparison.scale)
            rows.append([title, rate, ratio.show("x") if ratio else ""])
            if ratio:
                headline[comparison.title, name] = ratio.median
        header = [comparison.title, comparison.unit, f"against {comparison.against}"]
        parts += [table(header, rows), f"{comparison.method} {over([count(rates)])}.".lstrip()]
        changed += changes(comparison.title, rates, titles)
    return Outcome(parts, headline, changed)
