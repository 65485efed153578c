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
from .._batch.spaces import Leaf, leaves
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
        self._observe(player.first_results[0])

    def add(self, observations: Any, *rest: Any) -> None:
        *outcomes, infos = rest
        self.record.steps += 1
        acted = self._alive
        checksums = self._observe(observations)
        ended = True
        for row, (agent, parts) in self._rows.items():
            values = [self._of(row, outcome) for outcome in outcomes]
            for name, value in zip(_OUTCOMES, values):
                checksums[f"the {name} of agent {agent!r}"] = _checksum(value)
            self._inspect(f"the reward of agent {agent!r}", values[0], None)
            self.record.objectives = np.size(values[0])
            ended = ended and (values[1] or values[2])  # one flag alone may be an agent's own end
            final = self._of(row, infos).get("terminal_observation")
            for leaf in parts if final is not None and acted[row] else ():
                if leaf.fixed and np.any(leaf.pick(final)):  # zeros may stand in for none
                    name = f"the last observation{leaf.label} of agent {agent!r}"
                    self._inspect(name, leaf.pick(final), leaf)
        self.record.episodes += bool(ended)

    def _locate(self, row: int, batch: Any) -> tuple[Any, int]:
        return (batch[self._rows[row][0]], self._copy) if self._by_agent else (batch, row)

    def _of(self, row: int, batch: Any) -> Any:
        values, index = self._locate(row, batch)
        return values[index]

    def _observe(self, observations: Any) -> dict[str, int]:
        self._alive = self._env.alive
        checksums: dict[str, int] = {}
        for row, (agent, parts) in self._rows.items():
            batch, index = self._locate(row, observations)
            for leaf in parts if self._alive[row] else ():
                name, value = f"the observation{leaf.label} of agent {agent!r}", leaf.pick(batch)
                checksums[name] = _checksum(value[index])
                self._inspect(name, value[index], leaf)
        if self.record.steps <= _COMPARED_STEPS:
            self.record.checksums.append(checksums)
        return checksums

    def _inspect(self, name: str, value: Any, leaf: Leaf | None) -> None:
        found, when = self.record, _when(self.record.steps)
        is_float = (leaf is None or leaf.fixed) and np.asarray(value).dtype.kind == "f"
        if is_float and not np.isfinite(value).all():
            what = _first(value, ~np.isfinite(value))
            found.not_finite = found.not_finite or f"{name} {what} {when}"
        elif leaf is not None and not found.outside and (how := _outside(leaf, value)):
            found.outside = f"{when}, {name} {how}"


def _outside(leaf: Leaf, value: Any) -> str | None:
    space = leaf.space
    if not isinstance(space, spaces.Box):
        return None if space.contains(value) else f"is {value!r:.60}, which is not in {space}"
    wrong = np.asarray((value < space.low) | (value > space.high))
    if not wrong.any():
        return None
    low, high = space.low[wrong].flat[0], space.high[wrong].flat[0]
    return f"{_first(value, wrong)}, where the space allows {low!s} to {high!s}"


def _first(value: Any, wrong: Any) -> str:
    place = np.argwhere(wrong)[0].tolist()
    return f"has {value[tuple(place)]!s} at {place}" if place else f"is {value!s}"


def _checksum(value: Any) -> int:
    if isinstance(value, np.ndarray | np.generic):
        return zlib.crc32(value.tobytes())
    return zlib.crc32(re.sub(r" at 0x\w+", "", ascii(value)).encode())


def _when(step: int) -> str:
    return f"at step {step}" if step else "after reset()"
