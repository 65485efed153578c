"""``check(game, against=other)``: playing two games in step, to find where they first differ."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._base import generators
from .._batch.spaces import Array, alike
from .._errors import MarlvecWarning
from . import findings
from .causes import History, explain
from .differences import differences
from .findings import Finding
from .moves import PolicyMoves, RandomMoves
from .needs import Source, marlvec_warnings
from .player import Limit
from .results import (
    ALIVE,
    COPIES,
    MASK,
    REWARD,
    TERMINATION,
    TRUNCATION,
    Reader,
    Results,
    ended,
    matrix,
    open_copies,
)

_STAGE_SECONDS = 0.2


@dataclass
class Comparison:
    """What was compared, and what the original game did in those steps."""

    steps: int = 0  # of each copy
    terminated: int = 0  # episodes
    truncated: int = 0
    rewards: int = 0  # other than zero
    deaths: int = 0  # before the last step of an episode
    masked: bool = False  # whether the moves followed masks
    out_of_time: bool = False
    difference: str | None = None
    left_out: set[str] = field(default_factory=set)  # what only one of the games gives
    findings: list[Finding] = field(default_factory=list)  # those that are no difference

    def count_step(self, before: Results, after: Results, ends: Array) -> None:
        self.steps += 1
        self.rewards += int(np.count_nonzero(matrix(after, REWARD)))
        self.deaths += int(np.count_nonzero(matrix(before, ALIVE) & ~matrix(after, ALIVE) & ~ends))
        if ends.any():
            cut_short = (matrix(after, TRUNCATION) & ~matrix(after, TERMINATION)).any(axis=0)
            self.truncated += int(np.count_nonzero(ends & cut_short))
            self.terminated += int(np.count_nonzero(ends & ~cut_short))


def compare(source: Source, other: Source, limit: Limit, policy: Any = None) -> Comparison:
    *_, found = compare_in_stages(source, other, limit, policy)
    return found


def compare_in_stages(
    source: Source, other: Source, limit: Limit, policy: Any = None
) -> Iterator[Comparison]:
    """Yields the comparison so far several times a second, to show that no game hangs."""
    found = Comparison()
    with open_copies(source, COPIES) as port, open_copies(other, COPIES) as original:
        found.difference = next(_unlike_spaces(port, original), None)
        if not found.difference:
            steps = _play(source, Reader(port), Reader(original), policy, found)
            yield from _in_stages(steps, limit, found)
    found.left_out.discard(MASK)  # that is one of the findings
    yield found


def _in_stages(steps: Iterator[None], limit: Limit, found: Comparison) -> Iterator[Comparison]:
    started = reported = time.monotonic()
    for _ in steps:
        now = time.monotonic()
        if found.steps >= limit.steps:
            return
        if found.steps <= 1:  # the first reset and step may have compiled the game
            started = now
        if now - started > limit.seconds:
            found.out_of_time = True
            return
        if now - reported > _STAGE_SECONDS:
            reported = now
            yield found


def _play(
    source: Source, port: Reader, original: Reader, policy: Any, found: Comparison
) -> Iterator[None]:
    """Yields after the reset and after each step, until the games differ."""
    global_states = generators.states()
    ours, theirs = port.reset(seed=0), original.reset(seed=0)
    found.masked = port.masked or original.masked
    if port.masked != original.masked:
        found.findings.append(_one_sided_masks(port.masked))
    guide = port if port.masked and not original.masked else original
    moves = _moves(guide.env, policy, found)
    history = History()
    new_episodes = np.ones(COPIES, bool)
    while True:
        left_out: set[str] = set()
        if unequal := list(differences(ours, theirs, COPIES, left_out)):
            break  # what this step leaves out may be an effect of the difference
        found.left_out |= left_out
        yield
        actions = moves.choose((ours if guide is port else theirs)[MASK], new_episodes)
        before = theirs
        history.add(actions, new_episodes)
        ours, theirs = port.step(actions), original.step(actions)
        new_episodes = ended(theirs)
        found.count_step(before, theirs, new_episodes)
    touched = []
    if policy is None:  # a policy may have drawn from them itself
        now = generators.states()
        touched = [name for name, state in global_states.items() if now[name] != state]
    array_source = source if port.env._engine.steps_as_one else None
    found.difference = explain(unequal, ours, theirs, history, array_source, touched)


def _moves(env: Any, policy: Any, found: Comparison) -> RandomMoves | PolicyMoves:
    if policy is None:
        return RandomMoves(env)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MarlvecWarning)
        moves = PolicyMoves(env, policy)
    found.findings += [Finding(findings.POLICY_WARNS, text) for text in marlvec_warnings(caught)]
    return moves


def _one_sided_masks(port_has_them: bool) -> Finding:
    has, lacks = "the game that it is checked against", "the game"
    if port_has_them:
        has, lacks = "the game", "the game that it is checked against"
    evidence = (
        f"{has} gives them, and {lacks} does not. Both got only moves that the masks allow. In the "
        "game without masks, a random opponent or a policy will make illegal moves."
    )
    return Finding(findings.ONE_SIDED_MASKS, evidence)


def _unlike_spaces(ours: Any, theirs: Any) -> Iterator[str]:
    if ours.possible_agents != theirs.possible_agents:
        yield f"its agents are {ours.possible_agents}, against {theirs.possible_agents}."
    for kind in ("observation", "action"):
        for agent in ours.possible_agents:
            one, another = (getattr(env, f"{kind}_space")(agent) for env in (ours, theirs))
            if not alike(one, another):
                yield f"the {kind} space of agent {agent!r} is {one}, against {another}."
