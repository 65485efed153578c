"""Everything that the caller can ask of a shard, and what comes back.

A command is posted for a run of neighbouring copies. The rows themselves are in the batch, so a
reply holds only what arrays cannot.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from .._base.machine import busy_seconds
from .._base.names import Agent
from .._batch.plan import CopySpec, Plan
from . import attributes
from .adapters.base import Copy, Infos, Rules
from .quirks.ezpickle.lost import read_rebuilt
from .quirks.ezpickle.reading import Settings

if TYPE_CHECKING:
    from .shard import Shard

T = TypeVar("T")

# What ``Batch.stops`` says of a copy that cannot simply step on. Otherwise it holds 0.
ENDED = 1  # its game is over, and has not been reset yet
CRASHED = 2  # its game raised one of ``restart_on``


class Request(NamedTuple):
    """The arguments for one game's ``reset``."""

    seed: int | None = None
    options: Any = None


class NewEpisode(NamedTuple):
    """A copy started a new game."""

    reset_infos: Infos
    final_observations: list[Any] | None = None  # where the same step ended the last game
    final_state: Any = None


class Built(NamedTuple):
    """What a new copy says about itself."""

    spec: CopySpec
    streams: frozenset[bytes]  # a fingerprint of each random generator that it starts with


# What a step has to say beyond the arrays: (copy, infos, turnover). Quiet copies are left out.
Report = list[tuple[int, Infos, NewEpisode | None]]


class Command(Generic[T]):
    """Something that a shard does for some of its copies, with a result of type ``T``."""

    activity: ClassVar[str] = "a call"  # for messages
    builds: ClassVar[bool] = False  # whether ``start_timeout`` limits it, and not ``timeout``
    reads_actions: ClassVar[bool] = False
    writes_rows: ClassVar[bool] = False

    def run(self, shard: Shard, copies: range) -> T:
        raise NotImplementedError


# The life of the copies.


@dataclass
class Build(Command[list[Built]]):
    """Makes the copies, in place of any that are there."""

    activity, builds = "construction", True

    env_fns: Sequence[Callable[[], Any]]
    rules: Rules
    room: Sequence[int]  # the most bytes that each copy's observations may take

    def run(self, shard: Shard, copies: range) -> list[Built]:
        return shard.build(copies, self.env_fns, self.rules, self.room)


@dataclass
class Attach(Command[None]):
    """Gives built copies their rows, and streams of their own in place of these shared ones."""

    activity, builds = "construction", True

    plan: Plan
    shared_streams: Mapping[int, frozenset[bytes]]
    rebuilds: int  # so far, in the whole vector env

    def run(self, shard: Shard, copies: range) -> None:
        shard.attach(copies, self.shared_streams, self.rebuilds)


class Ping(Command[float]):
    """Its reply, the seconds that the shard has worked, shows that earlier commands are over."""

    def run(self, shard: Shard, copies: range) -> float:
        return busy_seconds()


class RaiseCrash(Command[None]):
    """Raises the error for which a copy is marked ``CRASHED``."""

    def run(self, shard: Shard, copies: range) -> None:
        raise shard.take_crash(copies.start)


class Close(Command[None]):
    activity = "close"

    def run(self, shard: Shard, copies: range) -> None:
        shard.close()


# Playing.


@dataclass
class Reset(Command[Report]):
    """Starts new games. An automatic reset takes the options of :class:`SetResetOptions`."""

    activity, writes_rows = "reset", True

    requests: Sequence[Request]
    automatic: bool

    def run(self, shard: Shard, copies: range) -> Report:
        return shard.reset(copies, self.requests, self.automatic)


@dataclass
class Step(Command[Report]):
    """Plays the actions that are in the batch."""

    activity, reads_actions, writes_rows = "step", True, True

    in_lockstep: bool  # the caller needs every shard's reply, so it can wait for one at a time

    def run(self, shard: Shard, copies: range) -> Report:
        return shard.step(copies)


class Resume(Command[Report]):
    """Goes on with the turn-based games that were waiting for an opponent's move."""

    activity, reads_actions, writes_rows = "an opponent's turn", True, True

    def run(self, shard: Shard, copies: range) -> Report:
        return shard.resume(copies)


# Everything else is done to one copy after another.


class CopyCommand(Command[list[T]]):
    def run(self, shard: Shard, copies: range) -> list[T]:
        return shard.visit(copies, self)

    def apply(self, shard: Shard, copy: Copy) -> T:
        raise NotImplementedError

    def describe(self) -> str:
        return self.activity


class Truncate(CopyCommand[None]):
    """Flags fresh games as truncated, in place of the ones that were lost."""

    writes_rows = True

    def apply(self, shard: Shard, copy: Copy) -> None:
        shard.truncate(copy)


@dataclass
class Track(CopyCommand[None]):
    """Says whether the masks or the state are to be written after every reset and step."""

    writes_rows = True

    what: str  # "masks" or "state"
    wanted: bool = True

    def apply(self, shard: Shard, copy: Copy) -> None:
        shard.track(copy, self.what, self.wanted)

    def describe(self) -> str:
        return f"the reading of its {self.what}"


class HasMasks(CopyCommand[bool]):
    def apply(self, shard: Shard, copy: Copy) -> bool:
        return copy.has_masks()


class ReadRebuilt(CopyCommand[Settings]):
    def apply(self, shard: Shard, copy: Copy) -> Settings:
        return read_rebuilt(copy.env)


@dataclass
class PlayRandomly(CopyCommand[None]):
    """Names the opponents whose moves the copies draw themselves."""

    opponents: Sequence[Agent]

    def apply(self, shard: Shard, copy: Copy) -> None:
        copy.play_randomly(self.opponents)


@dataclass
class SetResetOptions(CopyCommand[None]):
    options: Any

    def apply(self, shard: Shard, copy: Copy) -> None:
        shard.reset_options[copy.index] = self.options


@dataclass
class Replay(CopyCommand[None]):
    """A setting for a rebuilt copy. What it sets may not exist until the game has been reset."""

    setting: CopyCommand[Any]

    def apply(self, shard: Shard, copy: Copy) -> None:
        try:
            self.setting.apply(shard, copy)
        except Exception:
            shard.late_settings.setdefault(copy.index, []).append(self.setting)


@dataclass
class IsWrapped(CopyCommand[bool]):
    wrapper_class: tuple[str, str]  # by name, or a worker would import it: torch, for Monitor

    def apply(self, shard: Shard, copy: Copy) -> bool:
        return attributes.is_wrapped(copy.env, self.wrapper_class)


@dataclass
class _ByName(CopyCommand[T]):
    name: str

    def describe(self) -> str:
        return f"the use of {self.name!r}"


class HasAttr(_ByName[bool]):
    def apply(self, shard: Shard, copy: Copy) -> bool:
        return attributes.has(copy.env, self.name)


class IsKnown(_ByName[bool]):
    def apply(self, shard: Shard, copy: Copy) -> bool:
        return attributes.is_known(copy.env, self.name)


class GetAttr(_ByName[Any]):
    def apply(self, shard: Shard, copy: Copy) -> Any:
        return attributes.get(copy.env, self.name)


@dataclass
class SetAttr(_ByName[bool]):
    """Its result says whether the game had the attribute before."""

    writes_rows = True

    value: Any

    def apply(self, shard: Shard, copy: Copy) -> bool:
        known = attributes.is_known(copy.env, self.name)
        attributes.put(copy.env, self.name, self.value)
        shard.refresh(copy)
        return known


@dataclass
class Call(_ByName[Any]):
    writes_rows = True

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def apply(self, shard: Shard, copy: Copy) -> Any:
        result = attributes.call(copy.env, self.name, self.args, self.kwargs)
        shard.refresh(copy)
        return result
