"""Choosing the adapter for an environment."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pettingzoo import AECEnv, ParallelEnv

from ..._errors import ArgumentError, ArgumentTypeError
from ..quirks import markov
from ..quirks.pettingzoo_wrappers import as_parallel
from ..quirks.skipped_observations import parallel_copy
from ..quirks.vector_envs import has_another_shape
from . import tuple_env
from .base import Copy, Rules
from .single import SingleCopy
from .turns import TurnCopy
from .vector import VectorCopy


def adapt(env: Any, index: int, rules: Rules) -> Copy:
    """Makes copy ``index`` from what its factory returned, or says why that cannot be one."""
    if markov.is_plain_markov_env(env):
        if env.black_death:
            rules = replace(rules, black_death=True)
        env = markov.game_in(env)
    if isinstance(env, AECEnv):
        if getattr(env, "metadata", {}).get("is_parallelizable"):
            return parallel_copy(as_parallel(env), index, rules)
        if rules.learners is None and not rules.every_seat:
            agents = list(getattr(env, "possible_agents", ["player_0"]))
            raise ArgumentTypeError(
                f"the game of copy {index} is turn-based, so its agents {agents} cannot all act in "
                "one step. Choose a seat to train and an opponent for the rest:\n"
                f'    marlvec.concat_vec_envs(env, 8, learners={agents[:1]}, opponent="random")\n'
                "or step every seat yourself through marlvec.vectorize_aec_env_v0."
            )
        return TurnCopy(env, index, rules)
    if isinstance(env, ParallelEnv) or _looks_parallel(env):
        return parallel_copy(env, index, rules)
    _check_single_or_vector(env, index)
    if rules.learners is not None:
        cure = "Pass the game itself."
        if tuple_env.count_parts(env):
            cure += f" {tuple_env.ADVICE}"
        raise ArgumentError(
            f"learners needs a PettingZoo game, but copy {index} is a {type(env).__name__}. {cure}"
        )
    if hasattr(env, "num_envs"):
        return VectorCopy(env, index)
    return SingleCopy(env, index)


def _looks_parallel(env: Any) -> bool:
    if hasattr(env, "num_envs") or not hasattr(env, "step"):
        return False
    return callable(getattr(env, "observation_space", None)) or (
        hasattr(env, "possible_agents") and hasattr(env, "observation_spaces")
    )


def _check_single_or_vector(env: Any, index: int) -> None:
    found = f"copy {index} is a {type(env).__name__}"
    if not all(hasattr(env, name) for name in ("reset", "step", "observation_space")):
        raise ArgumentTypeError(
            f"{found}, not an environment. A factory must return a PettingZoo, Gymnasium or "
            "SuperSuit-style vector environment."
        )
    if hasattr(env, "num_envs") and has_another_shape(env):
        raise ArgumentTypeError(
            f"{found}, a vector env that does not have SuperSuit's shape (unbatched spaces and a "
            'list of infos). Pass the game itself, or a result of base_class="gymnasium".'
        )
