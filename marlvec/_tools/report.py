"""What ``check`` returns, and how it is printed."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

from .comparing import COPIES, Comparison
from .needs import Survey


@dataclass(frozen=True, repr=False)
class CheckReport:
    """What `check` printed. Its truth value is `ok`.

    Attributes:
        findings: Each finding, with its cure. The wording may change between versions.
        call: The `concat_vec_envs` call that ran, as source code. `None` if none did, or if the
            game differs from the one that it was checked against.
    """

    findings: tuple[str, ...]
    call: str | None

    @property
    def ok(self) -> bool:
        """Whether there is a `call`. There may be findings all the same."""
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
            f"{'legal ' * played.masked}actions, and saw {_count(played.episodes, 'episode')} end."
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


def render_comparison(found: Comparison) -> str:
    steps, episodes = _count(found.steps, "step"), _count(found.episodes, "episode")
    parts = [f"The games are the same for {steps} of {COPIES} copies, in which {episodes} ended."]
    if found.difference:
        parts = [f"The game differs from the other: {found.difference}"]
    if found.left_out:
        parts.append(
            f"Not compared, as only one game gives it: {', '.join(sorted(found.left_out))}."
        )
    return "\n\n".join("\n".join(_wrap(part)) for part in parts)


def _wrap(line: str) -> list[str]:
    return textwrap.wrap(line, 92, break_long_words=False, break_on_hyphens=False)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
