"""What ``check`` returns, and how it is printed."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

from .needs import Survey


@dataclass(frozen=True, repr=False)
class CheckReport:
    """What :func:`check` printed."""

    findings: tuple[str, ...]  # each with its cure
    call: str | None  # the call that ran, as source code; None if none did

    @property
    def ok(self) -> bool:
        """Whether a call ran. There may be findings all the same."""
        return self.call is not None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:  # short, since a notebook shows it below what was printed
        return f"<CheckReport: ok={self.ok}, {_count(len(self.findings), 'finding')}>"


def render(report: CheckReport, found: Survey | None) -> str:
    parts = []
    if found is not None:
        played = found.record
        parts.append(
            f"Played {found.game} for {_count(played.steps, 'step')} with random "
            f"{'legal ' * played.masked}actions, and saw {_count(played.games, 'game')} end."
        )
    for number, finding in enumerate(report.findings, 1):
        lines = [
            piece
            for line in f"{number}. {finding}".splitlines()
            for piece in ([line] if line.startswith(" ") else _wrap(line))
        ]
        parts.append("\n   ".join(lines))
    if not report.findings:
        parts.append("No findings.")
    parts.append(f"This call has just run:\n    {report.call}" if report else "No call has run.")
    return "\n\n".join(parts)


def _wrap(line: str) -> list[str]:
    return textwrap.wrap(line, 92, break_long_words=False, break_on_hyphens=False)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
