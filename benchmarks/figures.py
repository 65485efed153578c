"""Medians with their spread, and Markdown tables."""

from typing import NamedTuple

import numpy as np


class Figure(NamedTuple):
    low: float  # the quartiles
    median: float
    high: float

    @classmethod
    def of(cls, values):
        return cls(*np.percentile(values, [25, 50, 75]).tolist())

    @classmethod
    def ratio(cls, ours, theirs):
        """Divides round by round, which cancels the machine's drift."""
        return cls.of([a / b for a, b in zip(ours, theirs, strict=True)])

    def show(self, unit="", scale=1):
        low, median, high = (number(value * scale) for value in self)
        if self.low == self.high:
            return f"{median}{unit}"
        return f"{median}{unit} ({low} to {high})"


class Outcome(NamedTuple):
    """What a section has found."""

    parts: list[str]  # tables and paragraphs, for performance.md
    headline: dict  # medians by name, for the README
    changes: list  # rows of the table that compares this checkout with the one of --against


def number(value):
    """Three significant digits, and no exponent."""
    value = float(f"{value:.3g}")
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def table(header, rows):
    """Padded, to be read in a terminal too. Empty if there are no rows."""
    if not rows:
        return ""
    lines = [[str(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def over(rounds):
    """How many rounds there were, from a list with one count for each race."""
    least, most = min(rounds), max(rounds)
    how_many = f"{least} to {most}" if most > least else str(least)
    return f"Medians and quartiles over {how_many} {'rounds' if most > 1 else 'round'}"
