"""The entry point."""

from __future__ import annotations

from typing import Any

from ._engine.layout import start_engine
from ._errors import MissingPackageError
from ._interfaces import supersuit
from ._interfaces.base import BaseVecEnv
from ._interfaces.gymnasium_v1 import GymnasiumVecEnv
from ._interfaces.pettingzoo import PettingZooVecEnv
from ._options import GYMNASIUM_V1, SB3, SUPERSUIT
from ._recipe import Cpus, make_recipe


def concat_vec_envs(
    vec_env: Any,
    num_vec_envs: int,
    num_cpus: Cpus = 0,
    base_class: str = "gymnasium",
    **options: Any,
) -> Any:
    """Runs many copies of a game as one vector env, with a row for each agent of each copy.

    Args:
        vec_env: A PettingZoo, Gymnasium or SuperSuit-style vector environment, a function that
            returns one, or a list of these with one entry for each copy.
        num_vec_envs: The number of copies.
        num_cpus: 0 or 1 steps in this process; N starts up to N workers; ``"auto"`` measures.
        base_class: ``"gymnasium"`` (SuperSuit's shape), ``"stable_baselines3"``,
            ``"gymnasium_v1"`` or ``"pettingzoo"``.
        **options: ``black_death``, ``learners``, ``opponent``, ``autoreset_mode``, ``copy``,
            ``start_method``, ``worker_init``, ``worker_env``, ``worker_threads``,
            ``allow_duplicate_omp``, ``timeout``, ``start_timeout``, ``max_restarts``, ``backend``
            and ``ray_options``. ``docs/reference.md`` describes each.
    """
    recipe = make_recipe(vec_env, num_vec_envs, num_cpus, base_class, options)
    if recipe.base_class == SUPERSUIT:
        return supersuit.wrap(start_engine(recipe))
    kind: type[BaseVecEnv] = PettingZooVecEnv
    if recipe.base_class == SB3:
        kind = _import_sb3()
    elif recipe.base_class == GYMNASIUM_V1:
        kind = GymnasiumVecEnv
    env = kind.__new__(kind)
    env._open(start_engine(recipe))
    return env


def _import_sb3() -> type[BaseVecEnv]:
    try:
        from ._interfaces.sb3 import SB3VecEnv
    except ModuleNotFoundError as error:
        raise MissingPackageError(
            f'base_class="stable_baselines3" needs the package {error.name}. Run: '
            "pip install stable-baselines3"
        ) from error
    return SB3VecEnv
