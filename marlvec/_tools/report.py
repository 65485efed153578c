"""What ``check`` returns, and how it is printed."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

from .comparing import Comparison
from .needs import Survey
from .player import Limit
from .results import COPIES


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
        return f"<CheckReport: ok={self.ok}, {count(len(self.findings), 'finding')}>"


def render(report: CheckReport, found: Survey | None) -> str:
    parts = []
    if found is not None:
        played = found.record
        actions = "random legal actions" if played.masked else "random actions"
        parts.append(
            f"Played {found.game} for {count(played.steps, 'step')} with {actions}, and saw "
            f"{count(played.episodes, 'episode')} end."
        )
    parts += _numbered(report.findings)
    if not report.findings:
        parts.append("No findings.")
    parts.append(f"This call has just run:\n    {report.call}" if report else "No call has run.")
    return "\n\n".join(parts)


def render_comparison(found: Comparison, limit: Limit, by_policy: bool) -> str:
    if found.difference:
        paragraphs = [f"The game differs from the other: {found.difference}"]
    else:
        paragraphs = _what_was_seen(found, limit, by_policy)
    if found.left_out:
        left_out = ", ".join(sorted(found.left_out))
        paragraphs.append(f"Not compared, as only one game gives it: {left_out}.")
    parts = ["\n".join(_wrap(paragraph)) for paragraph in paragraphs]
    return "\n\n".join([*parts, *_numbered(map(str, found.findings))])


def _what_was_seen(found: Comparison, limit: Limit, by_policy: bool) -> list[str]:
    if by_policy:
        play = "the policy's play"
    elif found.masked:
        play = "random legal play"
    else:
        play = "random play"
    paragraphs = [
        f"Compared {found.steps * COPIES:,} copy-steps of {play}: no difference found.",
        f"Seen in those steps: {count(found.terminated, 'terminated episode')}, "
        f"{count(found.truncated, 'truncated episode')}, "
        f"{count(found.rewards, 'reward')} other than zero, and "
        f"{count(found.deaths, 'death')} before an episode's end.",
    ]
    if found.out_of_time:
        wanted = limit.steps * COPIES
        paragraphs.append(
            f"Time ran out after {limit.seconds:.3g} s, short of {wanted:,} copy-steps. To compare "
            f"that many however long it takes, pass steps={wanted} (--steps {wanted})."
        )
    advice = "more steps" if by_policy else "more steps, or a trained policy"
    paragraphs.append(
        f"A rule that this play never met is still unchecked. To meet rare ones, pass {advice}."
    )
    return paragraphs


def _numbered(findings: Iterable[str]) -> list[str]:
    paragraphs = []
    for number, finding in enumerate(findings, 1):
        lines = []
        for line in f"{number}. {finding}".splitlines():
            if line.startswith(" "):  # code or a traceback
                lines.append(line)
            else:
                lines += _wrap(line)
        paragraphs.append("\n   ".join(lines))
    return paragraphs


def _wrap(text: str) -> list[str]:
    return [
        piece
        for line in text.splitlines()
        for piece in textwrap.wrap(line, 92, break_long_words=False, break_on_hyphens=False)
    ]


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
