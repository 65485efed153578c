"""Opponents that play in the caller's process, on the observations of all copies at once.

Playing here keeps torch out of the workers, lets a live model be its own opponent, and gives the
same moves for any layout. ``"random"`` needs none of that, so each copy plays it itself.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._data.batch import Batch, GroupArrays
from .._data.plan import Agent, CopySpec
from .._data.spaces import Array
from .._errors import ArgumentError, ArgumentTypeError, add_note, warn

_Player = Callable[[Agent, Any, Array], Any]  # (agent, observations, masks) -> actions


class Opponents:
    def __init__(self, batch: Batch, specs: Sequence[CopySpec]) -> None:
        self._groups: dict[Agent, GroupArrays] = {}
        for copy, spec in enumerate(specs):
            if not self._groups.keys() >= set(spec.opponents):
                seats = batch.seats(copy)[len(spec.agents) :]
                self._groups.update((agent, group) for agent, group, _ in seats)
        self._copy_of = {
            agent: np.repeat(np.arange(len(specs)), np.diff(group.starts))
            for agent, group in self._groups.items()
        }
        self._takes_turns = np.array([spec.takes_turns for spec in specs])
        self._players: dict[Agent, _Player] = {}
        self._turn_players: dict[Agent, _Player] = {}
        self._rng = np.random.default_rng()
        self.in_caller = False

    def assign(self, opponent: Any) -> list[Agent]:
        """Returns the opponents that play at random."""
        opponents = list(self._groups)
        if not opponents:
            if opponent is not None:
                raise ArgumentError(
                    "there is nobody for the opponent to play, since every agent is a learner. "
                    "Pass learners=[...] with fewer agents, or leave the opponent out."
                )
            return []
        chosen = opponent if isinstance(opponent, Mapping) else dict.fromkeys(opponents, opponent)
        if unknown := [agent for agent in chosen if agent not in self._groups]:
            raise ArgumentError(
                f"opponent has entries for {unknown}, but the agents that are not learners are "
                f"{opponents}. Give an entry for each of those, and no others."
            )
        if missing := [agent for agent in opponents if chosen.get(agent) is None]:
            raise ArgumentError(
                f'nobody plays {missing}, who are not learners. Pass opponent="random", a '
                "function (agent, observations) -> actions, an SB3 model, or a dict of these."
            )
        random = [a for a in opponents if isinstance(chosen[a], str) and chosen[a] == "random"]
        self._players = {a: self._as_player(chosen[a]) for a in opponents if a not in random}
        # A copy may be waiting for a move from a player that has just been relieved.
        self._turn_players.update(self._players if self._takes_turns.any() else {})
        self.in_caller = bool(self._players or self._turn_players)
        return random

    def seed(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 0])

    def move(self, copies: range, *, mid_step: bool, skip: set[int]) -> set[int]:
        """Writes the actions of the opponents that are on turn, and returns their copies.

        They move before the step of a simultaneous game, and during that of a turn-based one.
        """
        moved: set[int] = set()
        for agent, player in (self._turn_players if mid_step else self._players).items():
            group, copy_of = self._groups[agent], self._copy_of[agent]
            start, stop = group.starts[copies.start], group.starts[copies.stop]
            seats = start + np.flatnonzero(group.on_turn.array[start:stop])
            seats = seats[self._takes_turns[copy_of[seats]] == mid_step]
            if skip:
                seats = seats[~np.isin(copy_of[seats], list(skip))]
            if len(seats):
                try:
                    observations = group.observations.take(seats)
                    group.actions.put(player(agent, observations, group.masks.array[seats]), seats)
                except Exception as error:
                    add_note(error, f"Raised while the opponent chose moves for {agent!r}.")
                    raise
                moved.update(copy_of[seats].tolist())
        return moved

    def _as_player(self, opponent: Any) -> _Player:
        if hasattr(opponent, "predict"):
            return self._as_model(opponent)
        if not callable(opponent):
            raise ArgumentTypeError(
                'an opponent must be "random", a function (agent, observations) -> actions, an '
                f"SB3 model, or a dict of these by agent, but found {opponent!r:.100}."
            )
        return lambda agent, observations, masks: opponent(agent, observations)

    def _as_model(self, model: Any) -> _Player:
        if hasattr(getattr(model, "policy", model), "lstm_actor"):
            raise ArgumentTypeError(
                "a recurrent model cannot be an opponent, as it would play without its memory. "
                "Pass a model that has none."
            )
        normalizer = getattr(model, "get_vec_normalize_env", lambda: None)()
        if normalizer is not None and normalizer.norm_obs:
            warn(
                "this opponent learned under VecNormalize, but will be given the game's raw "
                "observations. Pass a function instead:\n    lambda agent, seen: "
                "model.predict(model.get_vec_normalize_env().normalize_obs(seen))[0]"
            )
        takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        # A DQN would otherwise explore, drawing from the caller's NumPy generator.
        fixed = {"deterministic": True} if hasattr(model, "exploration_rate") else {}

        def play(agent: Agent, observations: Any, masks: Array) -> Any:
            extra = {"action_masks": masks} if takes_masks and masks.size else fixed
            generator = _torch_generator(model)
            if generator is None:
                return model.predict(observations, **extra)[0]
            saved = generator.get_state()  # its draws follow our seed, and not the caller's
            generator.manual_seed(int(self._rng.integers(2**63)))
            try:
                return model.predict(observations, **extra)[0]
            finally:
                generator.set_state(saved)

        return play


def _torch_generator(model: Any) -> Any:
    torch = sys.modules.get("torch")
    device = getattr(model, "device", None)
    if torch is None or not isinstance(device, torch.device):
        return None
    if device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        return torch.cuda.default_generators[index]
    return torch.default_generator
