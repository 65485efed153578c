"""The trials that ``check`` puts a game through. Each returns findings, and runs in any process."""

from __future__ import annotations

from collections.abc import Callable

from . import findings
from .findings import Finding
from .needs import Source, Survey
from .player import Limit
from .repeating import repeatability
from .skipping import skipped_observations


def returned_values(source: Source, found: Survey, limit: Limit) -> list[Finding]:
    records = [played for played in (found.record, found.other_seats) if played]
    results = [Finding(findings.WARNS, warning) for warning in found.warnings]
    if where := next((played.not_finite for played in records if played.not_finite), None):
        results.append(Finding(findings.NOT_FINITE, f"{where}."))
    if where := next((played.outside for played in records if played.outside), None):
        results.append(Finding(findings.OUTSIDE_SPACE, f"{where}."))
    if found.record.objectives > 1:
        results.append(Finding(findings.OBJECTIVES, f"each has {found.record.objectives} numbers."))
    return results


TRIALS: list[Callable[[Source, Survey, Limit], list[Finding]]] = [
    repeatability,
    returned_values,
    skipped_observations,
]
