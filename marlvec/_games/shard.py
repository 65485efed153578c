"""What the commands may ask of a shard, whichever kind of game it steps.

There are two kinds. A ``CopyShard`` has a game object for each copy, and steps one after another.
An ``ArrayShard`` has one object, which steps all its copies at once. Neither knows of processes.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from .._base.names import Agent
from .._batch.batch import Batch
from .._errors import blame
from .adapters.base import Rules
from .report import LastStep, Report

T = TypeVar("T")


class ResetArguments(NamedTuple):
    """What one copy is reset with."""

    seed: int | None = None
    options: Any = None


class Use(NamedTuple):
    """A use of a game object other than playing it, such as reading an attribute."""

    apply: Callable[[Any], Any]  # takes the game, inside all its wrappers
    activity: str  # for messages
    changes_game: bool = False  # so its masks and state must be read again
    may_wait: bool = False  # if it fails, it is tried again after the game's next reset


class Shard(abc.ABC):
    """Each method is for a run of neighbouring copies, and lists have an entry for each."""

    batch: Batch

    def __init__(self, span: range, rules: Rules) -> None:
        self.span = span  # all its copies
        self.rules = rules
        self.reset_options: dict[int, Any] = {}  # by copy, for its automatic resets
        self.crashes: dict[int, Exception] = {}  # by each crashed object's first copy

    @abc.abstractmethod
    def attach(self, copies: range, batch: Batch) -> None:
        """Gives newly built copies their rows."""

    @abc.abstractmethod
    def reset(self, copies: range, arguments: Mapping[int, ResetArguments]) -> Report:
        """Starts new episodes in those of the copies that have arguments."""

    @abc.abstractmethod
    def step(self, copies: range) -> Report | None:
        """Plays the actions that are in the batch. None: there is nothing to report."""

    def resume(self, copies: range) -> Report | None:
        """Goes on with the turn-based games that were waiting for an opponent's move."""
        return None

    @abc.abstractmethod
    def show_last_step(self, copies: range, steps: Sequence[LastStep]) -> None:
        """Has rebuilt copies show the end of the episodes that their predecessors played."""

    @abc.abstractmethod
    def refresh(self, copies: range) -> None:
        """Writes the masks and the state, as far as the batch tracks them."""

    @abc.abstractmethod
    def has_masks(self, copies: range) -> list[bool]: ...

    @abc.abstractmethod
    def play_randomly(self, copies: range, opponents: Sequence[Agent]) -> None:
        """Says which opponents' moves the shard draws itself."""

    @abc.abstractmethod
    def use(self, copies: range, use: Use) -> list[Any]:
        """Applies it once to each game object, and returns the result for each copy."""

    @abc.abstractmethod
    def render(self, copies: range) -> list[Any]: ...

    @abc.abstractmethod
    def take_games(self, copies: range) -> dict[int, Any]:
        """Gives up the game objects of these copies, for closing. They are keyed by first copy."""

    def fail(
        self, copies: range, error: Exception, activity: str, moment: str, report: Report
    ) -> None:
        """Raises a game's error, unless the user has asked to go on without that game."""
        blame(error, copies, activity, moment)
        if not isinstance(error, self.rules.restart_on):
            raise error
        self.crashes[copies.start] = error
        report.crashes.append(copies)
