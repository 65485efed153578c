"""The two ends of a shard that lives in another process, whatever carries the bytes.

Parts of the batch that the two cannot share are sent in the messages, as their *payload*: actions
with a command, and observations, rewards and flags with its reply.
"""

from __future__ import annotations

import functools
import pickle
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ... import _pickling
from ..._base import generators
from ..._batch.batch import Batch, Payload
from ..._batch.images import ImageRing
from ..._errors import UnsendableError, add_note
from ..._games import attributes
from ..._games.building import Builder
from ..._games.commands import Attach, Build, Command, Reset
from ..._games.host import Host
from ..._games.report import Built
from ..._pickling import patches
from .base import Link, Reply
from .inheritance import Inheritance
from .relay import Listener, Relay, Settings, read_settings


class PackedRows(NamedTuple):
    """The outputs of these copies that the caller cannot read from shared memory."""

    copies: range
    payload: Payload


class Answer(NamedTuple):
    """What a worker has to send back for one command."""

    result: Any
    rows: PackedRows | None = None


class _BuildResult(NamedTuple):
    built: list[Built]
    stamps: dict[str, int]  # for :meth:`Inheritance.compare`
    classes: dict[patches.ClassName, patches.Patches]  # for :meth:`Inheritance.warn_of_patches`


class RemoteLink(Link):
    """The caller's end."""

    shared: bool  # whether the worker maps the caller's block

    def __init__(self, copies: range, inheritance: Inheritance, listener: Listener) -> None:
        super().__init__(copies)
        self._inheritance = inheritance
        self.listener = listener
        self.filters: Sequence[Any] = ()  # the warning filters that the worker was last given

    def pack_actions(self, copies: range, command: Command[Any]) -> Payload:
        """The actions that must go with a command."""
        if not command.reads_actions or self.batch is None:
            return {}
        return self.batch.pack(self.batch.inputs, copies, shared=self.shared)

    def encode(self, copies: range, command: Command[Any], payload: Payload) -> bytes:
        """A pickle of the arguments for :meth:`RemoteShard.run`."""
        settings = None
        # Reading the loggers takes too long for every step, but comparing the filters does not.
        if isinstance(command, Build | Reset) or self.filters != warnings.filters:
            settings = read_settings()
        inheritance = self._inheritance if isinstance(command, Build) else None
        arguments = copies, command, payload, settings, inheritance
        is_plain = not (settings or any(part.dtype.hasobject for part in payload.values()))
        if command.reads_actions and is_plain:
            return pickle.dumps(arguments, pickle.HIGHEST_PROTOCOL)  # quicker
        body = _pickling.dumps_to_send(arguments, "actions" if payload else "the arguments")
        self.filters = list(warnings.filters)
        return body

    def decode(self, number: int, body: bytes | bytearray, more: Payload | None = None) -> Reply:
        """Reads a result, and puts the rows that came with it into the batch."""
        try:
            result, rows = _pickling.loads(body)
        except Exception as cause:
            error = UnsendableError(
                "a worker sent an info or a result that cannot be loaded here "
                f"({type(cause).__name__}: {cause}). Replace that object with plain data."
            )
            error.__cause__ = cause
            return Reply(number, error=error)
        if rows and self.batch is not None:
            self.batch.unpack(self.batch.outputs, rows.copies, rows.payload | (more or {}))
        if isinstance(result, _BuildResult):
            self._inheritance.compare(self.copies, result.stamps)
            self._inheritance.warn_of_patches(result.classes)
            result = result.built
        return Reply(number, result)


class RemoteShard:
    """The worker's end. ``say`` sends a log record or a warning to the caller's listener."""

    def __init__(
        self, copies: range, open_block: Callable[[int], Any] | None, say: Callable[[bytes], Any]
    ) -> None:
        Builder.owns_process = True
        self._relay = Relay(say)
        self.host = Host(copies)
        self.batch: Batch | None = None
        self._copies = copies
        self._inheritance: Inheritance | None = None
        self._open_block = open_block
        self._ring: ImageRing | None = None

    def run(
        self,
        copies: range,
        command: Command[Any],
        payload: Payload,
        settings: Settings | None = None,
        inheritance: Inheritance | None = None,
    ) -> Answer:
        """Runs a command. Only a :class:`Build` comes with an ``inheritance``."""
        if inheritance and self._inheritance is None:  # a later one only rebuilds a copy
            inheritance.apply()  # first, or worker_init's basicConfig() would do nothing
            self._inheritance = inheritance
        if settings:
            self._relay.apply(settings)
        if inheritance:
            return Answer(self._build(copies, command))
        if (batch := self.batch) is None:
            if isinstance(command, Attach):
                self._allocate_batch(command)
            return Answer(command.run(self.host, copies))
        if self._ring is not None:
            self._ring.follow()
        if payload:
            batch.unpack(batch.inputs, copies, payload)
        if type(command) is Reset:  # this process is marlvec's, so its generators may be seeded
            seed = next((seed for seed, _ in command.arguments.values() if seed is not None), None)
            if seed is not None:
                generators.seed(seed, gpus=True)
        result = command.run(self.host, copies)
        shared = self._open_block is not None
        if (shared and batch.all_fixed) or not command.writes_rows:
            return Answer(result)
        return Answer(result, PackedRows(copies, batch.pack(batch.outputs, copies, shared=shared)))

    def _build(self, copies: range, command: Command[Any]) -> _BuildResult:
        assert self._inheritance is not None and isinstance(command, Build)
        classes: set[type] = set()  # of the games and their wrappers

        def build(env_fn: Callable[[], Any]) -> Any:
            env = env_fn()
            classes.update(map(type, attributes.layers(env)))
            return env

        env_fns = [functools.partial(build, env_fn) for env_fn in command.env_fns]
        try:
            built = replace(command, env_fns=env_fns).run(self.host, copies)
        except ModuleNotFoundError as error:
            add_note(
                error,
                f"The worker cannot import {error.name!r}. Install it where the worker runs, or "
                "send it along: call cloudpickle.register_pickle_by_value(module) first.",
            )
            raise
        return _BuildResult(built, self._inheritance.stamps(), patches.describe(classes))

    def _allocate_batch(self, command: Attach) -> None:
        open_block = self._open_block
        if open_block is None:  # no memory is shared, so it holds just this shard's rows
            batch = Batch(command.plan.section(self._copies))
            batch.allocate()
        else:
            batch = Batch(command.plan)
            batch.allocate(open_block(batch.block_size))
        self._ring = batch.images if isinstance(batch.images, ImageRing) else None
        self.batch = self.host.batch = batch
