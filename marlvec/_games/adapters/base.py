"""The base class of the adapters, each of which plays one kind of game into the batch."""

from __future__ import annotations

import abc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import AECEnv, ParallelEnv

from ..._base.names import Agent, GivenTeams
from ..._batch.outcome import Outcome
from ..._batch.plan import CopySpec
from ..._batch.snapshot import Info, snapshot, snapshot_infos
from ..._batch.spaces import Array, Space
from ..._batch.window import Window
from ..._errors import GameDataError, UnsupportedError, add_note
from .. import attributes
from .declared import describe_game
from .hidden_masks import hidden_masks
from .masks import KEY, MaskFinder

# A copy's status. Plain integers, as the stepping loop tests them for every copy.
PLAYING = 0
FLAGGED = 1  # playing, but its rows still show the flags of an episode that ended
OVER = 2  # the episode has ended, and the game is not reset yet
WAITING = 3  # in mid-step, until the caller has chosen an opponent's move

Infos = list[Info] | None  # one for each row; None where all are empty

_RESULTS = {
    "reset": "observations, infos",
    "step": "observations, rewards, terminations, truncations, infos",
}


@dataclass(frozen=True)
class Rules:
    """The options that copies and shards act on."""

    black_death: bool
    learners: tuple[Agent, ...] | None
    same_step_reset: bool
    next_step_reset: bool = False
    wants_last_infos: bool = False  # in each ``Outcome``, for the option ``winner``
    separate_generators: bool = True
    pure_observe: bool | None = None
    restart_on: tuple[type[Exception], ...] = ()
    teams: GivenTeams = None
    shuffle_seats: bool = False
    # The interface's ``Needs`` of these names.
    every_seat: bool = False
    deals_learners: bool = False
    holds_flags: bool = True


class Copy(abc.ABC):
    """One instance of a game.

    ``reset`` and ``step`` write observations, rewards, flags and ``alive`` into the window, set
    ``status``, and return infos that share nothing with the game's own.
    """

    window: Window
    reward_shape: tuple[int, ...] = ()
    takes_turns = False
    moves_alone = False  # whether only one agent acts at a time
    warnings: tuple[str, ...] = ()  # about the game, for the caller to give
    outcome: Outcome | None = None  # of its last episode, where there are opponents
    random_opponents: frozenset[Agent] = frozenset()
    shows_masks = False  # whether a mask has been seen in its observations or infos

    def __init__(
        self,
        env: Any,
        index: int,
        agents: Sequence[Agent],
        spaces: Sequence[tuple[Space, Space]],
        opponents: Sequence[Agent] = (),
    ) -> None:
        self.env = env
        self.index = index
        self.agents = tuple(agents)
        self.opponents = tuple(opponents)
        self.everyone: Sequence[Agent] = self.agents  # with the opponents, in the game's order
        self.size = len(self.agents)
        self.spaces = tuple(spaces)
        self.status = OVER
        self.seed: int | None = None  # the last that it was given
        self.episodes = self.steps = 0  # episodes begun since that seed; steps in this episode
        # Each row's latest observation and info, in which :meth:`masks` looks. Empty until a reset.
        self.seen: tuple[Sequence[Any], Any] = ((), None)

    def spec(self) -> CopySpec:
        return describe_game(
            self.env,
            self.agents,
            self.opponents,
            self.everyone,
            self.spaces,
            takes_turns=self.takes_turns,
            takes_wrappers=isinstance(self.env, AECEnv | ParallelEnv),
            warnings=self.warnings,
            reward_shape=self.reward_shape,
        )

    def sampled_spaces(self) -> list[Any]:
        """What may hold a random generator besides the game. A game may keep spaces in a cache."""
        return [self.spaces]

    def attach(self, window: Window) -> None:
        self.window = window
        hidden = hidden_masks(self.env, self.agents + self.opponents, self.spaces)
        self.finder = MaskFinder(self.env, self.index, self.everyone, hidden, self.moves_alone)

    @abc.abstractmethod
    def reset(self, seed: int | None, options: Any) -> Infos: ...

    @abc.abstractmethod
    def step(self, actions: Iterator[Any]) -> Infos:
        """Takes exactly one action for each row from ``actions``."""

    def resume(self) -> Infos:
        """Goes on with the reset or step that left the copy ``WAITING``."""
        raise NotImplementedError

    def play_randomly(self, opponents: Sequence[Agent]) -> None:
        """Says which opponents the copy plays itself."""
        self.random_opponents = frozenset(opponents)

    def final_observations(self) -> list[Any]:
        """For an episode that is ``OVER``: a copy of each row's last observation, or None."""
        return self.window.observations()

    def endings(self, infos: Infos) -> tuple[Infos, list[Any]]:
        """For a copy that has reset itself in a step: the reset infos and the last observations."""
        raise NotImplementedError

    def remember(self, observations: Sequence[Any], infos: Sequence[Any] | None) -> None:
        """Keeps the masks for :meth:`masks`. Another copy may reuse their arrays before then."""
        if not self.shows_masks:
            for value in (*observations, *(infos or ())):
                if isinstance(value, dict) and KEY in value:
                    self.shows_masks = True
        if self.shows_masks:
            self.seen = _masks_alone(observations), infos and _masks_alone(infos)
        else:
            self.seen = observations, infos

    def has_masks(self) -> bool:
        if self.finder.has_method:
            return True
        has_begun = bool(self.seen[0])
        return has_begun and any(mask is not None for mask in self.masks())

    def masks(self) -> list[Array | None]:
        """Each row's mask; None where the game gives none or the row is not to act."""
        observations, infos = self.seen
        self.finder.forget()
        masks: list[Array | None] = [None] * self.size
        for row, alive in enumerate(self.window.alive.tolist()):
            if alive:
                masks[row] = self.find_mask(row, observations[row], infos and infos[row])
        return masks

    def find_mask(self, row: int, observation: Any, info: Any) -> Array | None:
        return self.finder.find(row, self.spaces[row][1], observation, info)

    def state(self) -> Any:
        state = attributes.find(self.env, "state", None)
        try:
            if callable(state):
                return state()
        except NotImplementedError:
            pass
        raise UnsupportedError(
            f"copy {self.index} (agents {list(self.agents)}) has no global state. Give the game a "
            "state() method and a state_space, or feed the critic the agents' observations, joined."
        )

    def unpack(self, result: Any, count: int, call: str) -> Any:
        """Checks that ``reset`` or ``step`` returned what today's API asks for."""
        if isinstance(result, (tuple, list)) and len(result) == count:
            return result
        found = f"{len(result)} values" if isinstance(result, tuple) else type(result).__name__
        raise GameDataError(
            f"{call}() of copy {self.index} must return {count} values ({_RESULTS[call]}), but "
            f"it returned {found}. Update the game to the current API, or wrap it with Shimmy."
        )

    def explain(self, error: AttributeError) -> None:
        """Adds the cause to the error of a game that took its action for a NumPy number."""
        if (
            type(error.obj) is int
            and hasattr(np.int64, error.name or "")
            and any(isinstance(space, Discrete) for _, space in self.spaces)
        ):
            error.wants_numpy_action = True  # type: ignore[attr-defined]
            add_note(
                error,
                "A Discrete action reaches the game as a Python int, where SuperSuit passes a "
                f"numpy.int64, so it has no .{error.name}. Write int(action) or np.int64(action) "
                "in the game, or wrap it:\n"
                "    supersuit.action_lambda_v1(env, lambda a, space: np.int64(a), lambda s: s)",
            )

    def copy_infos(self, infos: Sequence[Any]) -> Infos:
        """Copies of the game's infos, one for each row, that the game cannot change later."""
        try:
            return snapshot_infos(infos) if any(infos) else None
        except (TypeError, ValueError):
            agent, info = next(
                pair for pair in zip(self.agents, infos) if not isinstance(pair[1], dict | None)
            )
            raise GameDataError(
                f"the info of agent {agent!r} in copy {self.index} must be a dict, but it is "
                f"{info!r:.100}.",
                kind="info",
            ) from None


def _masks_alone(values: Sequence[Any]) -> list[Any]:
    """Replaces each dict that has a mask by one that holds only a copy of that mask."""
    kept = list(values)
    for row, value in enumerate(kept):
        if isinstance(value, dict) and KEY in value:
            kept[row] = {KEY: snapshot(value[KEY])}
    return kept
