"""Saying which of the differences in one step came first, and what may have caused it."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._batch.spaces import Array
from . import findings
from .differences import Difference, differences, of_copy
from .needs import Source
from .results import ALIVE, COPIES, MASK, OBSERVATION, STATE, Reader, Results, ended, open_copies

_OF_THE_NEXT_EPISODE = (ALIVE, OBSERVATION, STATE, MASK)  # in a copy whose episode has just ended
_KEPT_BYTES = 50_000_000


class History:
    """The actions so far, and how far each copy has got."""

    def __init__(self) -> None:
        self.steps = 0
        self.last_actions: Mapping[Any, Any] = {}
        self.episodes = np.zeros(COPIES, int)  # that each copy has begun
        self.episode_starts = np.zeros(COPIES, int)  # the steps before each copy's current episode
        self.all_actions: list[bytes] | None = []  # pickled; None once they take too much memory
        self._bytes = 0

    def add(self, actions: Mapping[Any, Any], new_episodes: Array) -> None:
        self.episodes += new_episodes
        self.episode_starts[new_episodes] = self.steps
        self.steps += 1
        self.last_actions = actions
        if self.all_actions is not None:
            self.all_actions.append(pickle.dumps(actions))
            self._bytes += len(self.all_actions[-1])
            if self._bytes > _KEPT_BYTES:
                self.all_actions = None


def explain(
    unequal: Sequence[Difference],
    ours: Results,
    theirs: Results,
    history: History,
    array_source: Source | None,
    global_generators: Sequence[str],
) -> str:
    """``array_source`` builds the port, if that is an array game.

    ``global_generators`` names those that one of the games has drawn from.
    """
    was_reset = ended(ours) | ended(theirs) if history.steps else np.zeros(COPIES, bool)
    of_the_step = [
        each
        for each in unequal
        if not (was_reset[each.copy] and each.subject in _OF_THE_NEXT_EPISODE)
    ]
    first = (of_the_step or unequal)[0]
    if not history.steps:
        lines = [f"after reset(seed=0), {first.text}."]
    elif of_the_step:
        lines = [f"at step {history.steps}, {first.text}.", _place(first.copy, history)]
        subjects = dict.fromkeys(each.subject for each in of_the_step if each.copy == first.copy)
        if others := list(subjects)[1:]:
            lines.append(f"Also different in that copy and step: {', '.join(others)}.")
    else:
        lines = [
            f"in the reset after step {history.steps}, {first.text}.",
            "The episode before was the same in both games. So the two resets differ, or that "
            "episode drew more random numbers in one game than in the other.",
        ]
    if array_source is not None and _is_right_alone(array_source, first.copy, theirs, history):
        lines += [
            "Played alone, that copy is right, so the copies affect each other.",
            f"Cure: {findings.MIXED_COPIES.cure}",
        ]
    elif first.is_rounding:
        lines += [
            "Only the last bits differ.",
            "Cure: compute in the original's dtype, which is float64 for Python's floats, and add "
            "terms in the original's order. np.sum adds eight or more in pairs.",
        ]
    elif global_generators:
        lines += [
            f"The games share {' and '.join(global_generators)}, which one of them has used. If it "
            "decides what happens, they get different numbers.",
            f"Cure: {findings.GLOBAL_GENERATOR.cure}",
        ]
    return "\n".join(lines)


def _place(copy: int, history: History) -> str:
    step = history.steps - history.episode_starts[copy]
    with np.printoptions(legacy="1.21"):  # which writes 3 for np.int64(3)
        actions = repr(of_copy(history.last_actions, copy, COPIES))
    return (
        f"That is step {step} of episode {history.episodes[copy]} after reset(seed={copy}). The "
        f"actions were {actions:.300}."
    )


def _is_right_alone(source: Source, copy: int, theirs: Results, history: History) -> bool:
    """Whether the port agrees with the original if it holds only this copy, and replays it."""
    if history.all_actions is None:
        return False
    only = slice(copy, copy + 1)
    # A port may fail with one copy. This is only a hint, so that must not hide the difference.
    with contextlib.suppress(Exception), open_copies(source, 1) as env:
        reader = Reader(env)
        alone = reader.reset(seed=copy)
        for actions in history.all_actions:
            alone = reader.step(of_copy(pickle.loads(actions), only, COPIES))
        return not any(differences(alone, of_copy(theirs, only, COPIES), 1, set()))
    return False
