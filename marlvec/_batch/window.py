"""One copy's part of a batch."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from .._base.names import Agent
from .._errors import GameDataError
from .batch import Batch, GroupArrays
from .field import Writer
from .spaces import Array

_NUMBERS = frozenset({float, int, np.float64, np.float32})

_Run = tuple[GroupArrays, int, int]  # neighbouring seats of one group: their start and stop


class OpponentSeats:
    """Where a copy shows the caller what its opponents see, and finds their moves."""

    def __init__(
        self, seats: Sequence[tuple[Agent, GroupArrays, int]], episode_seed: Array
    ) -> None:
        self.episode_seed = episode_seed  # one entry, from which the caller derives its draws
        # Writes an observation for each seat, in order, and touches neither masks nor turns.
        self.observe = _observation_writer(_runs(seats))
        self._seats = {
            agent: (group, seat, group.observations.writer(seat, seat + 1))
            for agent, group, seat in seats
        }
        # For each group, this copy's first seat there, and the agents that sit from that one on.
        self._groups: dict[GroupArrays, tuple[int, list[Agent]]] = {}
        for agent, group, seat in seats:
            self._groups.setdefault(group, (seat, []))[1].append(agent)

    def ask(
        self, agents: Sequence[Agent], observations: Sequence[Any], masks: Sequence[Array | None]
    ) -> None:
        """Shows what these agents see, and marks them, and no others, as the ones to move."""
        self.rest()
        for group, (start, seated) in self._groups.items():
            group.masks.array[start : start + len(seated)] = True
        for agent, observation, mask in zip(agents, observations, masks):
            group, seat, observe = self._seats[agent]
            observe((observation,))
            group.on_turn.array[seat] = True
            if mask is not None:
                group.masks.array[seat] = mask

    def rest(self) -> None:
        """Marks that no opponent is to move."""
        for group, (start, seated) in self._groups.items():
            group.on_turn.array[start : start + len(seated)] = False

    def answers(self) -> dict[Agent, Any]:
        """A move for each seat. Only those of the agents that were on turn mean anything."""
        moves: dict[Agent, Any] = {}
        for group, (start, seated) in self._groups.items():
            moves.update(zip(seated, group.actions.split(start, start + len(seated))))
        return moves


class Window:
    """Views and writers for one copy's rows, made once so that a step need not slice."""

    def __init__(self, batch: Batch, copy: int) -> None:
        rows = batch.rows(copy)
        span = slice(rows.start, rows.stop)
        seats = batch.seats(copy)
        self._copy = copy
        self._seats = seats[: len(rows)]
        self.rewards = batch.rewards.array[span]
        self.terminations = batch.terminations.array[span]
        self.truncations = batch.truncations.array[span]
        self.alive = batch.alive.array[span]
        self.causes = batch.causes.array[span]
        place = copy - batch.plan.first
        if opponents := seats[len(rows) :]:
            self.opponents = OpponentSeats(opponents, batch.episode_seeds.array[place:][:1])
        self._reward_shape = batch.plan.reward_shape
        # Quicker than NumPy, and it refuses None where NumPy would store NaN. It takes one number
        # for each entry, so it also refuses rewards that have several objectives.
        pack = struct.Struct(f"{self.rewards.size}d").pack_into
        self.pack_rewards: Callable[..., None] = functools.partial(pack, self.rewards.data, 0)
        self._runs = _runs(self._seats)
        self.observe = _observation_writer(self._runs)
        self._states = batch.states
        self._state_seat = place

    def reward(self, rewards: Sequence[Any]) -> None:
        if _NUMBERS.issuperset(map(type, rewards)) and not self._reward_shape:
            return self.pack_rewards(*rewards)
        for row, value in enumerate(rewards):
            self.rewards[row] = self.as_reward(value, self._seats[row][0])

    def as_reward(self, value: Any, agent: Agent) -> float | Array:
        """Checks one agent's reward against the shape that was planned for it."""
        shape = self._reward_shape
        if type(value) in (float, int) and not (shape and value):  # a bare 0 suits any shape
            return float(value)
        try:
            array = np.asarray(value)
            if array.dtype.kind in "biufO" and not shape:
                return float(array.item())
            if array.dtype.kind in "biuf" and array.shape == shape:
                return array.astype(float)
            if array.dtype.kind in "biuf" and array.item() == 0:
                return 0.0
        except (TypeError, ValueError):
            pass
        if shape:
            wanted = f"have the shape {shape} of the game's reward_space"
            cure = " If a wrapper makes one number of it, set reward_space = None on the wrapper."
        else:
            wanted = "be one number"
            cure = (
                " For several objectives, give the game a reward_space(agent) that is a Box, and "
                "likewise any wrapper of yours that has a step(). If a wrapper changes the rewards "
                "but keeps their shape, say so on the outermost one:\n"
                "    env.reward_space = env.unwrapped.reward_space"
            )
        if value is None:  # a missing reward has nothing to do with objectives
            cure = ""
        raise GameDataError(
            f"the reward of agent {agent!r} in copy {self._copy} must {wanted}, but it is "
            f"{value!r:.100}.{cure}",
            kind="reward",
        )

    def clear_flags(self) -> None:
        self.terminations.fill(False)
        self.truncations.fill(False)

    def actions(self) -> list[Any]:
        return [x for group, start, stop in self._runs for x in group.actions.split(start, stop)]

    def observations(self) -> list[Any]:
        runs = self._runs
        return [x for group, start, stop in runs for x in group.observations.split(start, stop)]

    def write_masks(self, masks: Sequence[Array | None]) -> None:
        for (_, group, seat), mask in zip(self._seats, masks):
            group.masks.array[seat] = True if mask is None else mask

    def write_state(self, state: Any) -> None:
        self._write_state((state,))

    def state(self) -> Any:
        return self._states.split(self._state_seat, self._state_seat + 1)[0]

    @functools.cached_property
    def _write_state(self) -> Writer:
        return self._states.writer(self._state_seat, self._state_seat + 1)


def _runs(seats: Sequence[tuple[Agent, GroupArrays, int]]) -> list[_Run]:
    runs = []
    for group, run in groupby(seats, lambda seat: seat[1]):
        places = [place for _, _, place in run]
        runs.append((group, places[0], places[-1] + 1))
    return runs


def _observation_writer(runs: Sequence[_Run]) -> Writer:
    """A writer for all these seats, which gives each run its share of the observations."""
    writers = [group.observations.writer(start, stop) for group, start, stop in runs]
    if len(writers) == 1:
        return writers[0]
    sizes = [stop - start for _, start, stop in runs]

    def write(values: Sequence[Any]) -> None:
        start = 0
        for writer, size in zip(writers, sizes):
            writer(values[start : start + size])
            start += size

    return write
