"""Recording what one copy of a game returns, to inspect it and to compare it with another."""

from __future__ import annotations

import contextlib
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from .._api.concat import concat_vec_envs
from .._batch.spaces import Leaf, Space, leaves
from .._pickling.env_fn import Uncopied
from .player import Limit, RandomPlay

_ENOUGH_EPISODES, _ENOUGH_STEPS = 5, 200  # play stops early once it has seen both
_COMPARED_STEPS = 200
_OUTCOMES = ("reward", "termination", "truncation")


@dataclass
class Record:
    """What one copy returned in a run of random play."""

    steps: int = 0
    episodes: int = 0
    masked: bool = False
    objectives: int = 1  # numbers in a reward
    # For the reset and each of the first steps: a checksum of everything returned, by its name.
    checksums: list[dict[str, int]] = field(default_factory=list)
    observations_can_vary: bool = False  # by their spaces
    observations_vary: bool = False  # whether any agent saw two different observations
    not_finite: str | None = None  # the first of each kind of fault
    outside: str | None = None

    def difference(self, other: Record) -> str | None:
        """Where two records first part, as far as both go."""
        for step, (ours, theirs) in enumerate(zip(self.checksums, other.checksums)):
            for name in {**ours, **theirs}:
                if ours.get(name) != theirs.get(name):
                    return f"{name} differs {_when(step)}"
        return None


@contextlib.contextmanager
def alone(game: Any, options: Mapping[str, Any]) -> Iterator[Any]:
    """A vector env around this very instance, which it closes at the end."""
    with concat_vec_envs([Uncopied(game)], 1, **options) as env:
        yield env


def record(player: RandomPlay, limit: Limit) -> Record:
    """Plays on, and records the first copy."""
    return record_each(player, limit, [0])[0]


def record_each(player: RandomPlay, limit: Limit, copies: Iterable[int]) -> list[Record]:
    recorders = [_Recorder(player, copy) for copy in copies]
    first = recorders[0].record
    for result in player.play(limit):
        for recorder in recorders:
            recorder.add(*result)
        if first.episodes >= _ENOUGH_EPISODES and first.steps >= _ENOUGH_STEPS:
            break
    return [recorder.record for recorder in recorders]


class _Recorder:
    def __init__(self, player: RandomPlay, copy: int) -> None:
        self.record = Record(masked=player.masked)
        self._env = env = player.env
        self._by_agent = player.by_agent
        self._copy = copy
        self._rows: dict[int, tuple[Any, Sequence[Leaf]]] = {}
        for row in np.flatnonzero(env.row_copies == copy).tolist():
            agent = env.row_agents[row]
            space = env.observation_space(agent) if self._by_agent else env.observation_space
            self._rows[row] = agent, leaves(space)
            if not all(_has_one_value(leaf.space) for leaf in leaves(space)):
                self.record.observations_can_vary = True
        self._first_seen: dict[tuple[int, str], int] = {}  # checksums, by row and leaf
        self._observe(player.first_results[0])

    def add(self, observations: Any, *rest: Any) -> None:
        *outcomes, infos = rest
        self.record.steps += 1
        acted = self._alive
        checksums = self._observe(observations)
        ended = True
        for row, (agent, _) in self._rows.items():
            values = [self._of(row, outcome) for outcome in outcomes]
            for name, value in zip(_OUTCOMES, values):
                checksums[f"the {name} of agent {agent!r}"] = _checksum(value)
            self._inspect(f"the reward of agent {agent!r}", values[0], None)
            self.record.objectives = np.size(values[0])
            ended = ended and (values[1] or values[2])  # one flag alone may be an agent's own end
            last_observation = self._of(row, infos).get("terminal_observation")
            if last_observation is not None and acted[row]:
                self._observe_last(row, last_observation)
        if ended:
            self.record.episodes += 1

    def _locate(self, row: int, batch: Any) -> tuple[Any, int]:
        """The part of ``batch`` that holds this row, and the row's index in that part."""
        if self._by_agent:
            agent, _ = self._rows[row]
            return batch[agent], self._copy
        return batch, row

    def _of(self, row: int, batch: Any) -> Any:
        values, index = self._locate(row, batch)
        return values[index]

    def _observe(self, observations: Any) -> dict[str, int]:
        self._alive = self._env.alive
        checksums: dict[str, int] = {}
        for row, (agent, parts) in self._rows.items():
            if not self._alive[row]:
                continue
            batch, index = self._locate(row, observations)
            for leaf in parts:
                name = f"the observation{leaf.label} of agent {agent!r}"
                value = leaf.pick(batch)[index]
                checksums[name] = _checksum(value)
                self._note_change(row, leaf, checksums[name])
                self._inspect(name, value, leaf)
        if self.record.steps <= _COMPARED_STEPS:
            self.record.checksums.append(checksums)
        return checksums

    def _observe_last(self, row: int, observation: Any) -> None:
        agent, parts = self._rows[row]
        for leaf in parts:
            value = leaf.pick(observation)
            if leaf.fixed and np.any(value):  # zeros may stand in for a missing observation
                self._note_change(row, leaf, _checksum(np.asarray(value, leaf.dtype)))
                self._inspect(f"the last observation{leaf.label} of agent {agent!r}", value, leaf)

    def _note_change(self, row: int, leaf: Leaf, checksum: int) -> None:
        if self._first_seen.setdefault((row, leaf.label), checksum) != checksum:
            self.record.observations_vary = True

    def _inspect(self, name: str, value: Any, leaf: Leaf | None) -> None:
        found, when = self.record, _when(self.record.steps)
        is_float = (leaf is None or leaf.fixed) and np.asarray(value).dtype.kind == "f"
        if is_float and not np.isfinite(value).all():
            what = _first(value, ~np.isfinite(value))
            found.not_finite = found.not_finite or f"{name} {what} {when}"
        elif leaf is not None and not found.outside and (how := _outside(leaf, value)):
            found.outside = f"{when}, {name} {how}"


def _has_one_value(space: Space) -> bool:
    if isinstance(space, spaces.Box):
        return np.array_equal(space.low, space.high)
    return isinstance(space, spaces.Discrete) and bool(space.n == 1)


def _outside(leaf: Leaf, value: Any) -> str | None:
    space = leaf.space
    if not isinstance(space, spaces.Box):
        if space.contains(value):
            return None
        return f"is {value!r:.60}, which is not in {space}"
    wrong = np.asarray((value < space.low) | (value > space.high))
    if not wrong.any():
        return None
    low, high = space.low[wrong].flat[0], space.high[wrong].flat[0]
    return f"{_first(value, wrong)}, where the space allows {low!s} to {high!s}"


def _first(value: Any, wrong: Any) -> str:
    place = np.argwhere(wrong)[0].tolist()
    if not place:
        return f"is {value!s}"
    return f"has {value[tuple(place)]!s} at {place}"


def _checksum(value: Any) -> int:
    if isinstance(value, np.ndarray | np.generic):
        return zlib.crc32(value.tobytes())
    return zlib.crc32(re.sub(r" at 0x\w+", "", ascii(value)).encode())


def _when(step: int) -> str:
    return f"at step {step}" if step else "after reset()"
