"""The two ends of a shard that lives in another process, whatever carries the bytes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _generators, _pickling
from .._data.batch import Batch, Cargo
from .._data.images import ImageRing
from .._data.plan import Plan
from .._errors import add_note
from .._shard import Shard
from .base import Link
from .inheritance import Inheritance
from .messages import READS_ACTIONS, WRITES_ROWS


class RemoteLink(Link):
    """Sends along with commands, and takes from replies, the columns that are not shared."""

    shared: bool  # whether the worker maps the caller's block

    def __init__(self, copies: range, inheritance: Inheritance) -> None:
        super().__init__(copies)
        self._inheritance = inheritance
        self._batch: Batch | None = None

    def encode(self, command: str, args: tuple[Any, ...]) -> tuple[bytes, Cargo | None]:
        """The pickled arguments for :meth:`Station.run`, and the actions that go with them."""
        cargo = None
        if command == "build":
            args = (self._inheritance, *args)
        elif command == "attach":
            self._batch = batch = args[0]
            args = (batch.plan if self.shared else batch.plan.section(self.copies),)
        elif command in READS_ACTIONS and self._batch is not None:
            cargo = self._batch.pack(self._batch.inputs, args[0], shared=self.shared)
        return _pickling.dumps_to_send(args, "the arguments"), cargo

    def unload(self, delivery: tuple[range, Cargo] | None) -> None:
        if delivery and self._batch is not None:
            self._batch.unpack(self._batch.outputs, *delivery)

    def release(self) -> None:
        self._batch = None


class Station:
    """Runs commands on a shard, in a process that belongs to marlvec."""

    def __init__(self, open_block: Callable[[int], Any] | None) -> None:
        self.shard = Shard()
        self.batch: Batch | None = None
        self._open_block = open_block
        self._ring: ImageRing | None = None

    def step(self, copies: range) -> tuple[Any, tuple[range, Cargo] | None]:
        """:meth:`run` for a step whose actions are in the block."""
        if self._ring is not None:
            self._ring.follow()
        return self.shard.step(copies), self._cargo(copies)

    def run(
        self, command: str, args: tuple[Any, ...], cargo: Cargo | None
    ) -> tuple[Any, tuple[range, Cargo] | None]:
        """Returns the result, and what :meth:`RemoteLink.unload` is to be given."""
        if command == "build":
            return self._build(*args), None
        if command == "attach":
            self._attach(*args)
            return None, None
        if command == "reset":
            _seed_global_generators(args[1])
        batch = self.batch
        if self._ring is not None:
            self._ring.follow()
        if cargo and batch is not None:
            batch.unpack(batch.inputs, args[0], cargo)
        result = getattr(self.shard, command)(*args)
        return result, self._cargo(args[0]) if command in WRITES_ROWS else None

    def _cargo(self, copies: range) -> tuple[range, Cargo] | None:
        batch, shared = self.batch, self._open_block is not None
        if batch is None or (shared and batch.all_fixed):
            return None
        cargo = batch.pack(batch.outputs, copies, shared=shared)
        return (copies, cargo) if cargo else None

    def _build(self, inheritance: Inheritance, *args: Any) -> Any:
        inheritance.apply()
        try:
            return self.shard.build(*args)
        except ModuleNotFoundError as error:
            add_note(
                error,
                f"The worker cannot import {error.name!r}. Install it where the worker runs, or "
                "send it along: call cloudpickle.register_pickle_by_value(module) first.",
            )
            raise

    def _attach(self, plan: Plan) -> None:
        self.batch = batch = Batch(plan)
        batch.allocate(self._open_block and self._open_block(batch.block_size))
        self._ring = batch.images if isinstance(batch.images, ImageRing) else None
        self.shard.attach(batch)


def _seed_global_generators(requests: dict[int, tuple[int | None, Any]]) -> None:
    seed = next((seed for seed, _ in requests.values() if seed is not None), None)
    if seed is not None:
        _generators.seed(seed, gpus=True)
