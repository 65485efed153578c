"""SuperSuit's other vector functions, and the patch that puts ours in their place."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

from pettingzoo import AECEnv, ParallelEnv

from .._base.machine import usable_cores
from .._base.options import read_count
from .._batch.spaces import Space
from .._errors import ArgumentTypeError, MissingPackageError, warn
from .._games.adapters import tuple_env
from .._games.arrays.game import ArrayGame
from .._interfaces.supersuit.aec import AECVecEnv
from .._interfaces.supersuit.concat import ConcatVecEnv, MarkovVectorEnv, ProcConcatVec
from .concat import concat_vec_envs

_Game = TypeVar("_Game", bound=ArrayGame)


@overload
def pettingzoo_env_to_vec_env_v1(  # type: ignore[overload-overlap,unused-ignore]
    parallel_env: _Game, black_death: bool = False
) -> _Game: ...
@overload
def pettingzoo_env_to_vec_env_v1(
    parallel_env: Any, black_death: bool = False
) -> MarkovVectorEnv: ...
def pettingzoo_env_to_vec_env_v1(parallel_env: Any, black_death: bool = False) -> Any:
    """Makes one game a vector env with a row for each agent.

    `concat_vec_envs` takes the result, but does not need this step.
    `pettingzoo_env_to_vec_env_v0` is the same function.

    Args:
        parallel_env: A PettingZoo parallel game, an AEC game that is parallelizable, or an array
            game.
        black_death: Lets agents leave and join during an episode. For an array game, pass it to
            `concat_vec_envs` instead.

    Returns:
        A vector env that plays this very object. An array game is returned as it is, ready for
            `concat_vec_envs`.

    Raises:
        ArgumentTypeError: It is no PettingZoo game, or is turn-based.
        UnlikeSpacesError: The agents have different spaces.
    """
    if isinstance(parallel_env, ArrayGame):
        if black_death and hasattr(parallel_env, "alive"):
            warn(
                "black_death has no effect here, as an array game is returned as it is. Pass "
                "black_death=True to concat_vec_envs instead."
            )
        return parallel_env
    if not isinstance(parallel_env, ParallelEnv | AECEnv):
        if tuple_env.count_parts(parallel_env):
            cure = tuple_env.ADVICE
        else:
            cure = "Make one with the game's parallel_env()."
        raise ArgumentTypeError(
            "pettingzoo_env_to_vec_env takes a PettingZoo ParallelEnv, but found a "
            f"{type(parallel_env).__name__}. {cure}"
        )
    return MarkovVectorEnv(parallel_env, black_death)


def gym_vec_env_v0(env: Any, num_envs: int, multiprocessing: bool = False) -> Any:
    """SuperSuit's name for `concat_vec_envs(..., base_class="gymnasium_v1")`.

    Args:
        env: A game or a factory, as for `concat_vec_envs`.
        num_envs: The number of copies.
        multiprocessing: Steps them in workers: one for each core, not one for each copy.

    Returns:
        A [`GymnasiumVecEnv`][marlvec.GymnasiumVecEnv].
    """
    return concat_vec_envs(env, num_envs, _workers(multiprocessing), "gymnasium_v1")


def stable_baselines3_vec_env_v0(env: Any, num_envs: int, multiprocessing: bool = False) -> Any:
    """SuperSuit's name for `concat_vec_envs(..., base_class="stable_baselines3")`.

    Args:
        env: A game or a factory, as for `concat_vec_envs`.
        num_envs: The number of copies.
        multiprocessing: Steps them in workers: one for each core, not one for each copy.

    Returns:
        An [`SB3VecEnv`][marlvec.sb3.SB3VecEnv].
    """
    return concat_vec_envs(env, num_envs, _workers(multiprocessing), "stable_baselines3")


def _workers(multiprocessing: bool) -> int:
    if not multiprocessing:
        return 0
    return max(2, usable_cores())


def vectorize_aec_env_v0(aec_env: Any, num_envs: int, num_cpus: int = 0) -> AECVecEnv:
    """Runs copies of a turn-based game, in which you play every seat.

    To train one seat against an opponent, use `concat_vec_envs` with `learners`.

    Args:
        aec_env: A PettingZoo `AECEnv`. Each copy is loaded from a pickle of it.
        num_envs: The number of copies.
        num_cpus: The number of workers. With 0 or 1, the copies step in your own process.

    Returns:
        The copies, behind an interface like the game's own.

    Raises:
        ArgumentTypeError: It is no `AECEnv`, or has no `possible_agents`.
        UnpicklableEnvError: It cannot be pickled.
    """
    if not isinstance(aec_env, AECEnv) or not hasattr(aec_env, "possible_agents"):
        raise ArgumentTypeError(
            "vectorize_aec_env takes a PettingZoo AECEnv that has possible_agents, but found a "
            f"{type(aec_env).__name__}. Make one with the game's env()."
        )
    return AECVecEnv(aec_env, num_envs, num_cpus)


def MakeCPUAsyncConstructor(max_num_cpus: int) -> Callable[..., Any]:
    """Makes a constructor of vector envs in SuperSuit's shape, for games that differ by copy.

    Args:
        max_num_cpus: The most workers to start. With 0 or 1, the copies step in your own process.

    Returns:
        A function `(env_fn_list, obs_space, act_space)`, whose arguments are those of
            [`ConcatVecEnv`][marlvec.ConcatVecEnv].

    Raises:
        ArgumentError: `max_num_cpus` is negative.
    """
    if read_count("max_num_cpus", max_num_cpus, 0) <= 1:
        return ConcatVecEnv

    def constructor(
        env_fn_list: Sequence[Callable[[], Any]],
        obs_space: Space | None = None,
        act_space: Space | None = None,
    ) -> Any:
        env = concat_vec_envs(list(env_fn_list), len(env_fn_list), max_num_cpus)
        env._check_claims(obs_space, act_space, None)
        return env

    return constructor


def patch_supersuit() -> None:
    """Replaces SuperSuit's vector functions and classes with marlvec's.

    Call it before the code that uses them is imported: a name that was taken earlier with
    `from supersuit import ...` stays SuperSuit's. SuperSuit's other wrappers are left as they are.

    Raises:
        MissingPackageError: SuperSuit is not installed.
    """
    functions = {
        "concat_vec_envs_v1": concat_vec_envs,
        "pettingzoo_env_to_vec_env_v1": pettingzoo_env_to_vec_env_v1,
        "gym_vec_env_v0": gym_vec_env_v0,
        "stable_baselines3_vec_env_v0": stable_baselines3_vec_env_v0,
    }
    old_names = {
        "concat_vec_envs_v0": concat_vec_envs,
        "pettingzoo_env_to_vec_env_v0": pettingzoo_env_to_vec_env_v1,
    }
    aec = {"vectorize_aec_env_v0": vectorize_aec_env_v0}
    classes = (ConcatVecEnv, MakeCPUAsyncConstructor, MarkovVectorEnv, ProcConcatVec)
    # The modules that define SuperSuit's classes keep them, or their instances would not pickle.
    replacements: dict[str, dict[str, Any]] = {
        "supersuit": {**functions, **old_names, **aec},
        "supersuit.vector": {item.__name__: item for item in classes},
        "supersuit.vector.constructors": {"MakeCPUAsyncConstructor": MakeCPUAsyncConstructor},
        "supersuit.vector.vector_constructors": functions,
        "supersuit.aec_vector": aec,
        "supersuit.aec_vector.create": aec,
    }
    for module_name, names in replacements.items():
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            raise MissingPackageError(
                f"patch_supersuit() needs the package {error.name}. Run: pip install supersuit"
            ) from error
        vars(module).update(names)
