"""Reaching into the copies: attributes, methods, masks and global state."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._batch.snapshot import snapshot
from ..._batch.spaces import Array
from ..._errors import MarlvecError, OrderError, UnsupportedError, name_copies, warn
from ..._games.commands import HasMasks, Ping, SetAttr, SetResetOptions, Track
from .engine import Engine
from .phase import Phase

_PATIENCE = 2.0  # seconds that ``env.name`` waits for a busy worker


class Access:
    """It alone decides whether the masks and the state are tracked, and tells the shards."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tracked: set[str] = set()
        self._has_masks = False
        self.can_mask = any(group.masks.shape[1] for group in engine.batch.row_groups)

    def first_copy_answers(self) -> bool:
        """Editors and ``hasattr`` probe for attributes, and must not hang behind a stuck game."""
        dispatcher = self._engine.dispatcher
        if not dispatcher.is_busy(0):
            return True
        ping = dispatcher.post(dispatcher.spans[0], Ping())
        dispatcher.wait_briefly([ping], _PATIENCE)
        return ping.done

    def put(self, name: str, values: Sequence[tuple[Sequence[int], Any]]) -> None:
        """Sets an attribute, to a value for each group of copies."""
        new = []
        for copies, value in values:
            known = self._engine.configure(name, SetAttr(name, snapshot(value)), copies)
            new += [copy for copy in known if not known[copy]]
        if new:
            warn(
                f"set_attr made a new attribute {name!r} in {name_copies(new)}: neither the game "
                "nor its wrappers had one. Check the spelling, or set it in the game's constructor."
            )

    def set_reset_options(self, options: Any, copies: Sequence[int]) -> None:
        if nested := [copy for copy in copies if self._engine.specs[copy].resets_itself]:
            raise UnsupportedError(
                f"copy {nested[0]} is a vector env, which resets its games itself and passes them "
                "no options. Pass the game itself to concat_vec_envs."
            )
        self._engine.configure(SetResetOptions, SetResetOptions(snapshot(options)), copies)

    def has_masks(self) -> bool:
        engine = self._engine
        if self._has_masks or not self.can_mask:
            return self._has_masks
        self._has_masks = any(engine.ask(HasMasks()).values())
        if not self._has_masks and engine.phase is Phase.NEW and not engine.steps_as_one:
            spaces = [group.observations.space for group in engine.batch.row_groups]
            self._has_masks = any("action_mask" in getattr(space, "spaces", ()) for space in spaces)
            if not self._has_masks:
                # sb3-contrib asks before the first reset, and only a reset shows the infos.
                engine.rehearse_reset()
                self._has_masks = any(engine.ask(HasMasks()).values())
        return self._has_masks

    def masks(self) -> Array | list[Array]:
        engine = self._engine
        self._require_games("action_masks()")
        if "masks" not in self._tracked:
            if not self.has_masks():
                raise UnsupportedError(self._explain_missing_masks())
            self.track("masks")
        batch = engine.batch
        if len(batch.row_groups) == 1:
            return batch.row_groups[0].masks.array.copy()
        rows = [
            group.masks.array[seat].copy()
            for copy in engine.copies
            for _, group, seat in batch.seats(copy)
            if not group.for_opponent
        ]
        if len({len(row) for row in rows}) > 1:
            return rows
        return np.stack(rows)

    def state(self) -> Any:
        engine = self._engine
        self._require_games("state()")
        if "state" not in self._tracked:
            self.track("state")
        states = engine.batch.states.take(copy=engine.options.copy)
        if engine.batch.plan.state_space is None:
            kinds = {(type(state), getattr(state, "shape", None)) for state in states}
            if len(kinds) == 1 and isinstance(states[0], np.ndarray):
                return np.stack(states)
        return states

    def _explain_missing_masks(self) -> str:
        if self._engine.batch.plan.is_array:
            cure = (
                'Add an action_masks() method to the array game, or put an "action_mask" in its '
                "observations."
            )
        else:
            cure = (
                'Put an "action_mask" in the observations or infos, or add an action_masks() '
                "method."
            )
        return (
            f"the agents {list(self._engine.specs[0].agents)} have no action masks. {cure} The "
            "action space must be Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict with "
            "such parts."
        )

    def _require_games(self, call: str) -> None:
        if self._engine.phase is Phase.NEW:
            raise OrderError(f"{call} came before reset(). Call reset() first.")
        self._engine.require(Phase.READY, Phase.FIRST_READY)

    def track(self, what: str) -> None:
        """Has the shards write the ``"masks"`` or the ``"state"`` with every step from now on."""
        engine = self._engine
        engine.batch.track(what)
        try:
            engine.check_memory()
            engine.configure((Track, what), Track(what))
        except Exception:
            with contextlib.suppress(MarlvecError):
                engine.ask(Track(what, wanted=False))
                engine.batch.track(what, False)
            raise
        for run in engine.dispatcher.runs(c for c in engine.copies if not engine.is_under_way(c)):
            engine.recovery.keep(run)
        self._tracked.add(what)
