"""Adding snapshots of a learning model to its pool of opponents."""

from __future__ import annotations

import re

from stable_baselines3.common.callbacks import BaseCallback

from ..._base.options import read_count
from ..._errors import ArgumentTypeError, warn
from ..._opponents.lost_inputs import warn_of_unknown_wrappers
from ..._opponents.pool import OpponentPool
from ..._opponents.snapshots import Snapshot

_SNAPSHOT = re.compile(r"step_\d+")


class SelfPlayCallback(BaseCallback):
    """Adds a frozen snapshot of the model to a pool, as `"step_<timesteps>"`.

    A snapshot is a [`FrozenPolicy`][marlvec.sb3.FrozenPolicy]: it takes raw observations, and
    processes them as the wrappers of the model's env did when it was taken. It also has the SB3
    policy's attributes and all its weights, so that a model can go back to it with
    `model.policy.load_state_dict(snapshot.state_dict())`. `FrozenPolicy(snapshot)` keeps only what
    acts.

    To resume a run, store the pool beside the model and learn with `reset_num_timesteps=False`.
    Otherwise new snapshots replace the old ones of the same names.

    Args:
        pool: The `OpponentPool` that the env has as its opponent.
        every: The timesteps between snapshots. Each is taken after the next update.
        keep: How many of the newest snapshots stay, or `None` for all. Other members always stay.

    Raises:
        ArgumentTypeError: If `pool` is not an `OpponentPool`.
        ArgumentError: If `every` or `keep` is below 1.

    Example:
        >>> from stable_baselines3 import PPO
        >>> from mpe2 import simple_spread_v4
        >>> game = simple_spread_v4.parallel_env()
        >>> pool = marlvec.OpponentPool({"random": "random"})
        >>> options = {"base_class": "stable_baselines3", "learners": ["agent_0"], "opponent": pool}
        >>> with marlvec.concat_vec_envs(game, 2, **options) as env:
        ...     model = PPO("MlpPolicy", env, n_steps=8, batch_size=16, n_epochs=1)
        ...     model = model.learn(48, marlvec.sb3.SelfPlayCallback(pool, every=16, keep=2))
        >>> list(pool.members)
        ['random', 'step_32', 'step_48']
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
            warn_of_unknown_wrappers(self.model)
            pool.add(f"step_{steps}", Snapshot(self.model))
            if self._keep is not None:
                self._remove_all_but(self._keep)

    def _remove_all_but(self, newest: int) -> None:
        """Snapshots are known by their names, so that those of a resumed run's pool count too."""
        snapshots = [name for name in self._pool.members if _SNAPSHOT.fullmatch(str(name))]
        for name in snapshots[:-newest]:
            self._pool.remove(name)

    def _on_training_end(self) -> None:
        self._on_rollout_start()
