"""Feeding a pool of opponents with a model's earlier selves."""

from __future__ import annotations

import re

from stable_baselines3.common.callbacks import BaseCallback

from ..._base.options import read_count
from ..._errors import ArgumentTypeError, warn
from ..._opponents.pool import OpponentPool
from ..._opponents.snapshots import snapshot_of

_SNAPSHOT = re.compile(r"step_\d+")


class SelfPlayCallback(BaseCallback):
    """Adds a frozen snapshot of the model to a pool, as ``"step_<timesteps>"``.

    A snapshot is a copy of the policy, which sees through SB3's wrappers as they were then.

    Args:
        pool: The ``OpponentPool`` that the env has as its opponent.
        every: The timesteps between snapshots. Each is taken after the next update.
        keep: How many of the newest snapshots stay, or None for all. Other members always do.
    """

    def __init__(self, pool: OpponentPool, *, every: int = 10_000, keep: int | None = 10) -> None:
        super().__init__()
        if not isinstance(pool, OpponentPool):
            raise ArgumentTypeError(
                f"SelfPlayCallback needs an OpponentPool, but found {pool!r:.100}. Pass "
                'marlvec.OpponentPool({"random": "random"}) both here and as the env\'s opponent.'
            )
        self._pool = pool
        self._every = read_count("every", every, 1)
        self._keep = None if keep is None else read_count("keep", keep, 1, ", or None")
        self._periods = 0

    def _on_training_start(self) -> None:
        if not self._pool._players:
            warn(
                "SelfPlayCallback's pool is not the opponent of any env, so the model will never "
                "meet its snapshots. Pass opponent=pool, or call env.set_opponent(pool)."
            )
        self._periods = self.model.num_timesteps // self._every

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        pool, steps = self._pool, self.model.num_timesteps
        if steps // self._every > self._periods:
            self._periods = steps // self._every
            pool.add(f"step_{steps}", snapshot_of(self.model))
            # By name, so that a pool that was stored and loaded goes on as it would have.
            snapshots = [name for name in pool.members if _SNAPSHOT.fullmatch(str(name))]
            for name in snapshots[: -self._keep] if self._keep else ():
                pool.remove(name)

    def _on_training_end(self) -> None:
        self._on_rollout_start()
