"""Reaching into the copies: attributes, methods, masks and global state."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._data.snapshot import snapshot
from .._data.spaces import Array
from .._errors import MarlvecError, OrderError, UnsupportedError
from .engine import Engine
from .fit import check_memory
from .phase import Phase


class Access:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tracked: set[str] = set()
        self._has_masks = False
        self.can_mask = any(group.masks.shape[1] for group in engine.batch.row_groups)

    def visit(self, action: str, arguments: dict[int, tuple[Any, ...]]) -> dict[int, Any]:
        """Runs a function of :mod:`.._copies.attributes` on each of the given copies."""
        engine = self._engine
        commands = {
            shard: ("visit", span, action, {copy: arguments[copy] for copy in copies})
            for shard, span, copies in engine.by_shard(arguments)
        }
        return {copy: value for part in engine.ask(commands) for copy, value in part.items()}

    def visit_all(self, action: str, copies: Iterable[int], *args: Any) -> dict[int, Any]:
        return self.visit(action, dict.fromkeys(copies, args))

    def put(self, name: str, values: dict[int, Any]) -> None:
        """Sets an attribute, now and in any worker that later replaces one of these."""
        engine = self._engine
        self.visit("put", {copy: (name, value) for copy, value in values.items()})
        if engine.crew.has_workers:
            distinct = {id(value): value for value in values.values()}
            kept = {key: snapshot(value) for key, value in distinct.items()}
            for copy, value in values.items():
                arguments = {copy: (name, kept[id(value)])}
                command = ("visit", range(copy, copy + 1), "put", arguments)
                engine.crew.remember(engine.shard_of[copy], (copy, name), *command)

    def has_masks(self) -> bool:
        engine = self._engine
        if self._has_masks or not self.can_mask:
            return self._has_masks
        self._has_masks = any(self._ask_all("has_masks"))
        if not self._has_masks and engine.phase is Phase.NEW:
            spaces = [group.observations.space for group in engine.batch.row_groups]
            self._has_masks = any("action_mask" in getattr(space, "spaces", ()) for space in spaces)
            if not self._has_masks:
                # sb3-contrib asks before the first reset, and only a reset shows the infos.
                engine.rehearse_reset()
                self._has_masks = any(self._ask_all("has_masks"))
        return self._has_masks

    def masks(self) -> Array | list[Array]:
        engine = self._engine
        self._require_games("action_masks()")
        if "masks" not in self._tracked:
            if not self.has_masks():
                raise UnsupportedError(
                    f"the agents {list(engine.specs[0].agents)} have no action masks. Put "
                    'an "action_mask" in the observations or infos, or add an action_masks() '
                    "method. The action space must be Discrete, MultiDiscrete or MultiBinary."
                )
            self._track("masks")
        batch = engine.batch
        if len(batch.row_groups) == 1:
            return batch.row_groups[0].masks.array.copy()
        rows = [
            group.masks.array[seat].copy()
            for copy in engine.copies
            for _, group, seat in batch.seats(copy)
            if not group.for_opponent
        ]
        return np.stack(rows) if len({len(row) for row in rows}) == 1 else rows

    def state(self) -> Any:
        engine = self._engine
        self._require_games("state()")
        if "state" not in self._tracked:
            self._track("state")
        states = engine.batch.states.take(copy=engine.options.copy)
        if engine.batch.plan.state_space is None:
            kinds = {(type(state), getattr(state, "shape", None)) for state in states}
            if len(kinds) == 1 and isinstance(states[0], np.ndarray):
                return np.stack(states)
        return states

    def _require_games(self, call: str) -> None:
        if self._engine.phase is Phase.NEW:
            raise OrderError(f"{call} came before reset(). Call reset() first.")
        self._engine.require(Phase.READY, Phase.FIRST_READY)

    def _track(self, what: str) -> None:
        """From the first request on, shards write it with every step, at no extra round trip."""
        engine = self._engine
        spans = dict(enumerate(engine.crew.spans))
        engine.batch.activate(what)
        try:
            check_memory(engine.batch, engine.options)
            engine.ask({shard: ("track", span, what, True) for shard, span in spans.items()})
        except Exception:
            with contextlib.suppress(MarlvecError):
                self._ask_all("untrack", what)
                engine.batch.activate(what, False)
            raise
        for shard, span in spans.items():
            engine.crew.remember(shard, what, "track", span, what, False)
        if engine.phase is Phase.READY:
            engine.keep(engine.copies)
        self._tracked.add(what)

    def _ask_all(self, *command: Any) -> list[Any]:
        return self._engine.ask(dict.fromkeys(range(len(self._engine.crew.spans)), command))
