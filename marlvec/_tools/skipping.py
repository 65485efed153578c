"""Whether ``pure_observe=True`` would leave a game's episodes as they are, and what it gains."""

from __future__ import annotations

import contextlib
import statistics
import time
from typing import Any

from .._games.quirks.pure_observers import Known
from .._games.quirks.skipped_observations import find_shortcuts
from .episodes import alone
from .findings import Finding, Kind
from .needs import Source, Survey, close, converted, play_afresh
from .player import Limit, RandomPlay

OBSERVED_TWICE = Kind(
    "Each observation is computed twice",
    "pass pure_observe=True, if no observe() of the game or its wrappers ever draws a random "
    "number or changes anything.",
)
IMPURE_OBSERVE = Kind(
    "Observing changes the game",
    "none is needed, but do not pass pure_observe=True. To gain that speed, draw the random "
    "numbers and make the changes in step(), and have observe() only read.",
)

_TIMED = Limit(steps=50, seconds=0.5)


def skipped_observations(source: Source, found: Survey, limit: Limit) -> list[Finding]:
    game = converted(source())
    known, possible = (find_shortcuts(game, vouched, Known()) for vouched in (False, True))
    close(game)
    if len(possible) <= len(known):
        return []
    vouched = {**found.options, "pure_observe": True}
    try:
        skipping = play_afresh(source, vouched, limit)[0]
        where = found.record.difference(skipping)
    except Exception as error:
        where = f"the game raises {error!r:.100}"
    if not where:
        steps = min(len(found.record.checksums), len(skipping.checksums)) - 1
        evidence = (
            "PettingZoo's conversion to a parallel game throws the first away. Skipping it changed "
            f"nothing in {steps} steps."
        )
        with contextlib.suppress(Exception):  # two copies may be unable to run at once
            evidence += f" Stepping ran at {_gain(source, found.options, vouched):.2f}x the speed."
        return [Finding(OBSERVED_TWICE, evidence)]
    if found.record.difference(play_afresh(source, found.options, limit)[0]):
        return []  # it never repeats, which another trial reports
    evidence = f"without the observations that PettingZoo's conversion throws away, {where}."
    return [Finding(IMPURE_OBSERVE, evidence)]


def _gain(source: Source, plain: dict[str, Any], vouched: dict[str, Any]) -> float:
    """Two copies play the same steps by turns, so a machine's drift strikes both alike."""
    ratios: list[float] = []
    with alone(source(), plain) as slow, alone(source(), vouched) as quick:
        slow_player, quick_player = RandomPlay(slow), RandomPlay(quick)
        until = time.monotonic() + _TIMED.seconds
        for _ in range(_TIMED.steps):
            ratios.append(_seconds_of_a_step(slow_player) / _seconds_of_a_step(quick_player))
            if time.monotonic() > until:
                break
    return statistics.median(ratios)


def _seconds_of_a_step(player: RandomPlay) -> float:
    actions, start = player.actions(), time.perf_counter()
    player.env.step(actions)
    return time.perf_counter() - start
