"""The trials that ``check`` puts a game through. Each returns findings, and runs in any process."""

from __future__ import annotations

from collections.abc import Callable

from . import findings
from .episodes import Record
from .findings import Finding
from .needs import Source, Survey
from .player import Limit
from .repeating import repeatability
from .skipping import skipped_observations

_STEPS_TO_CHANGE = 50  # a slow game may show the same picture for its first few steps


def returned_values(source: Source, found: Survey, limit: Limit) -> list[Finding]:
    records = [played for played in (found.record, found.other_seats) if played]
    results = [Finding(findings.WARNS, warning) for warning in found.warnings]
    if where := next((played.not_finite for played in records if played.not_finite), None):
        results.append(Finding(findings.NOT_FINITE, f"{where}."))
    if where := next((played.outside for played in records if played.outside), None):
        results.append(Finding(findings.OUTSIDE_SPACE, f"{where}."))
    if all(map(_never_changes, records)):
        evidence = (
            f"in {found.record.steps} steps, no agent saw anything but its first observation."
        )
        results.append(Finding(findings.NEVER_CHANGES, evidence))
    if found.record.objectives > 1:
        results.append(Finding(findings.OBJECTIVES, f"each has {found.record.objectives} numbers."))
    return results


def _never_changes(played: Record) -> bool:
    if played.steps < _STEPS_TO_CHANGE:
        return False
    if played.episodes == played.steps:  # a game of one move has only one position to show
        return False
    return played.observations_can_vary and not played.observations_vary


TRIALS: list[Callable[[Source, Survey, Limit], list[Finding]]] = [
    repeatability,
    returned_values,
    skipped_observations,
]
