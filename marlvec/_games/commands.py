"""Everything that the caller can ask of a shard. A command is for a run of neighbouring copies."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, TypeVar

from .._base.machine import busy_seconds
from .._base.names import Agent
from .._batch.plan import Plan
from . import attributes
from .adapters.base import Rules
from .host import Host
from .quirks.ezpickle.lost import read_rebuilt
from .quirks.ezpickle.reading import Settings
from .report import Built, LastStep, Report
from .shard import ResetArguments, Use

T = TypeVar("T")


class Command(Generic[T]):
    """Something that a shard does for some of its copies, with a result of type ``T``."""

    activity: ClassVar[str] = "a call"  # for messages
    builds: ClassVar[bool] = False  # whether ``start_timeout`` limits it, and not ``timeout``
    reads_actions: ClassVar[bool] = False
    writes_rows: ClassVar[bool] = False

    def run(self, host: Host, copies: range) -> T:
        raise NotImplementedError


# The life of the copies.


@dataclass
class Build(Command[list[Built]]):
    """Makes the copies, in place of any that are there."""

    activity, builds = "construction", True

    env_fns: Sequence[Callable[[], Any]]
    rules: Rules
    room: Sequence[int]  # the most bytes that each copy's observations may take

    def run(self, host: Host, copies: range) -> list[Built]:
        return host.build(copies, self.env_fns, self.rules, self.room)


@dataclass
class Attach(Command[None]):
    """Gives built copies their rows, and streams of their own in place of these shared ones."""

    activity, builds = "construction", True

    plan: Plan
    shared_streams: Mapping[int, frozenset[bytes]]
    rebuilds: Mapping[int, int]  # how often each copy has been built again, if at all

    def run(self, host: Host, copies: range) -> None:
        host.attach(copies, self.shared_streams, self.rebuilds)


class Ping(Command[float]):
    """Its reply, the seconds that the shard has worked, shows that earlier commands are over."""

    def run(self, host: Host, copies: range) -> float:
        return busy_seconds()


class RaiseCrash(Command[None]):
    """Raises the error behind one of a report's ``crashes``."""

    def run(self, host: Host, copies: range) -> None:
        raise host.shard.crashes.pop(copies.start)


class Close(Command[None]):
    activity = "close"

    def run(self, host: Host, copies: range) -> None:
        host.close()


# Playing.


@dataclass
class Reset(Command[Report]):
    """Starts new episodes. An automatic reset takes the options of :class:`SetResetOptions`."""

    activity, writes_rows = "reset", True

    arguments: Mapping[int, ResetArguments]  # by copy
    automatic: bool

    def run(self, host: Host, copies: range) -> Report:
        arguments, stored = self.arguments, host.shard.reset_options
        if self.automatic:
            arguments = {
                copy: ResetArguments(seed, stored.get(copy))
                for copy, (seed, _) in arguments.items()
            }
        return host.shard.reset(copies, arguments)


@dataclass
class Step(Command[Report | None]):
    """Plays the actions that are in the batch."""

    activity, reads_actions, writes_rows = "step", True, True

    in_lockstep: bool  # the caller needs every shard's reply, so it can wait for one at a time

    def run(self, host: Host, copies: range) -> Report | None:
        return host.shard.step(copies)


class Resume(Command[Report | None]):
    """Goes on with the turn-based games that were waiting for an opponent's move."""

    activity, reads_actions, writes_rows = "an opponent's turn", True, True

    def run(self, host: Host, copies: range) -> Report | None:
        return host.shard.resume(copies)


@dataclass
class ShowLastStep(Command[None]):
    """Has rebuilt copies show the end of the episodes that their predecessors played."""

    writes_rows = True

    steps: Sequence[LastStep]

    def run(self, host: Host, copies: range) -> None:
        host.shard.show_last_step(copies, self.steps)


# Questions and settings.


class CopyCommand(Command[list[T]]):
    """A command with a result for each copy."""

    @property
    def changes_game(self) -> bool:
        return False

    def for_rebuilt_copies(self) -> CopyCommand[T]:
        """The form in which a setting is given again, before the new games' first reset."""
        return self


@dataclass
class Track(CopyCommand[None]):
    """Says whether the masks or the state are to be written after every reset and step."""

    writes_rows = True

    what: str  # "masks" or "state"
    wanted: bool = True

    def run(self, host: Host, copies: range) -> list[None]:
        host.batch.track(self.what, self.wanted)
        host.shard.refresh(copies)
        return [None] * len(copies)


class HasMasks(CopyCommand[bool]):
    def run(self, host: Host, copies: range) -> list[bool]:
        return host.shard.has_masks(copies)


@dataclass
class PlayRandomly(CopyCommand[None]):
    """Names the opponents whose moves the shard draws itself."""

    opponents: Sequence[Agent]

    def run(self, host: Host, copies: range) -> list[None]:
        host.shard.play_randomly(copies, self.opponents)
        return [None] * len(copies)


@dataclass
class SetResetOptions(CopyCommand[None]):
    options: Any

    def run(self, host: Host, copies: range) -> list[None]:
        host.shard.reset_options.update(dict.fromkeys(copies, self.options))
        return [None] * len(copies)


class _GameCommand(CopyCommand[T]):
    """Uses the game objects themselves. A subclass says how, in :meth:`apply`."""

    may_wait = False

    def run(self, host: Host, copies: range) -> list[T]:
        activity = self.activity
        if hasattr(self, "name"):
            activity = f"the use of {self.name!r}"
        return host.shard.use(copies, Use(self.apply, activity, self.changes_game, self.may_wait))

    def apply(self, env: Any) -> T:
        raise NotImplementedError


class ReadRebuilt(_GameCommand[Settings]):
    def apply(self, env: Any) -> Settings:
        return read_rebuilt(env)


@dataclass
class Read(_GameCommand[T]):
    """Asks each game about a name, with a function of :mod:`.attributes` such as ``get``."""

    function: Callable[[Any, Any], T]
    name: Any

    def apply(self, env: Any) -> T:
        return self.function(env, self.name)


@dataclass
class SetAttr(_GameCommand[bool]):
    """Its result says whether the game had the attribute before."""

    writes_rows = changes_game = True

    name: str
    value: Any
    may_wait: bool = False  # what it sets may not exist until the game has been reset

    def apply(self, env: Any) -> bool:
        known = attributes.is_known(env, self.name)
        attributes.put(env, self.name, self.value)
        return known

    def for_rebuilt_copies(self) -> SetAttr:
        return replace(self, may_wait=True)


@dataclass
class CallMethod(_GameCommand[Any]):
    """Runs a method. A bare ``render`` is the shard's, as an array game takes the copy to draw."""

    writes_rows = True

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def changes_game(self) -> bool:
        return bool(self.name != "render" or self.args or self.kwargs)

    def run(self, host: Host, copies: range) -> list[Any]:
        if self.changes_game:
            return super().run(host, copies)
        return host.shard.render(copies)

    def apply(self, env: Any) -> Any:
        return attributes.call(env, self.name, self.args, self.kwargs)
