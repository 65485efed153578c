"""Whether copies, or the episodes of one copy, are the same where they should vary.

A game with no randomness plays the same episode in every copy, and that is no fault. So sameness
between copies counts only if episodes vary with time, and the other way round.
"""

from __future__ import annotations

from typing import Any

from . import findings
from .episodes import Record, record_each
from .findings import Finding
from .player import Limit, RandomPlay

_STEPS = 40


def compare_copies(env: Any, limit: Limit) -> list[Finding]:
    """``env`` has never been reset. Every copy gets the same actions."""
    if env.num_copies < 2:
        return []
    limit = Limit(min(limit.steps, _STEPS), limit.seconds / 2)

    def play(seed: int | None) -> list[Record]:
        return record_each(RandomPlay(env, seed, alike=True), limit, range(env.num_copies))

    unseeded = play(None)
    unseeded_twins = _paired(unseeded) and _twins(unseeded, play(None))
    seeded, later = play(0), play(None)
    evidence = (
        f"given the same actions, copies 0 and {env.num_copies // 2} return the same data, though "
        "it varies from one episode to the next."
    )
    if _twins(seeded, later):
        return [Finding(findings.TWINS, f"{evidence} Seeds make no difference.")]
    results = []
    if unseeded_twins:
        results.append(Finding(findings.UNSEEDED_TWINS, evidence))
    if not _paired(seeded) and _same(seeded, later):
        evidence = (
            "the game keeps the last seed, so each reset() after reset(seed=0) starts the same "
            "episode again."
        )
        results.append(Finding(findings.KEEPS_SEED, evidence))
    return results


def _twins(first: list[Record], second: list[Record]) -> bool:
    return _paired(first) and _paired(second) and not _same(first, second)


def _paired(copies: list[Record]) -> bool:
    """Whether each copy in the first worker has its double in the second.

    That holds if all are the same, and if they draw in turn from a native generator that starts in
    one state in every process. Asking it of every pair rules out chance.
    """
    half = len(copies) // 2
    return _same(copies[:half], copies[half:])


def _same(ours: list[Record], theirs: list[Record]) -> bool:
    return not any(one.difference(other) for one, other in zip(ours, theirs))
