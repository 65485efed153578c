"""The entry point."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

from .._base.names import Agent, Winner
from .._interfaces.table import choose_interface
from .._runtime.engine.start import start_engine
from .._runtime.recipe import Cpus, for_each_copy, make_recipe

if TYPE_CHECKING:
    from gymnasium.vector import AutoresetMode
    from typing_extensions import Unpack

    from .._interfaces.agilerl import AgileRLVecEnv
    from .._interfaces.gymnasium_v1 import GymnasiumVecEnv
    from .._interfaces.pettingzoo import PettingZooVecEnv
    from .._interfaces.sb3 import SB3VecEnv
    from .._interfaces.supersuit.concat import ConcatVecEnv, ProcConcatVec
    from .._interfaces.torchrl.env import TorchRLEnv

Errors = type[Exception] | tuple[type[Exception], ...]


class Keywords(TypedDict, total=False):
    """The options, as a type checker sees them."""

    black_death: bool | None
    learners: Iterable[Agent] | None
    opponent: Any
    teams: Mapping[Any, Iterable[Agent]] | None
    shuffle_seats: bool
    winner: Winner | None
    episode_statistics: bool
    autoreset_mode: str | AutoresetMode | None
    copy: bool
    separate_generators: bool
    pure_observe: bool | None
    start_method: str
    worker_init: Callable[[], object] | None
    worker_env: Mapping[str, str] | None
    worker_threads: int | None
    allow_duplicate_omp: bool
    timeout: float | None
    start_timeout: float | None
    max_restarts: int
    restart_on: Errors
    backend: str
    ray_options: Mapping[str, Any] | None


# fmt: off
@overload
def concat_vec_envs(
    vec_env: Any, num_vec_envs: int, num_cpus: Cpus = 0,
    base_class: Literal["gymnasium", "gym"] = "gymnasium", **options: Unpack[Keywords],
) -> ConcatVecEnv | ProcConcatVec: ...
@overload
def concat_vec_envs(
    vec_env: Any, num_vec_envs: int, num_cpus: Cpus = 0,
    base_class: Literal["stable_baselines3"] = ..., **options: Unpack[Keywords],
) -> SB3VecEnv: ...
@overload
def concat_vec_envs(
    vec_env: Any, num_vec_envs: int, num_cpus: Cpus = 0,
    base_class: Literal["gymnasium_v1"] = ..., **options: Unpack[Keywords],
) -> GymnasiumVecEnv: ...
@overload
def concat_vec_envs(
    vec_env: Any, num_vec_envs: int, num_cpus: Cpus = 0,
    base_class: Literal["pettingzoo"] = ..., **options: Unpack[Keywords],
) -> PettingZooVecEnv: ...
@overload
def concat_vec_envs(
    vec_env: Any, num_vec_envs: int, num_cpus: Cpus = 0,
    base_class: Literal["agilerl"] = ..., **options: Unpack[Keywords],
) -> AgileRLVecEnv: ...
@overload
def concat_vec_envs(
    vec_env: Any, num_vec_envs: int, num_cpus: Cpus = 0,
    base_class: Literal["torchrl"] = ..., **options: Unpack[Keywords],
) -> TorchRLEnv: ...
@overload
def concat_vec_envs(
    vec_env: Any, num_vec_envs: int, num_cpus: Cpus = 0,
    base_class: str = ..., **options: Unpack[Keywords],
) -> Any: ...
# fmt: on


def concat_vec_envs(
    vec_env: Any,
    num_vec_envs: int,
    num_cpus: Cpus = 0,
    base_class: str = "gymnasium",
    *,
    black_death: bool | None = None,
    learners: Iterable[Agent] | None = None,
    opponent: Any = None,
    teams: Mapping[Any, Iterable[Agent]] | None = None,
    shuffle_seats: bool = False,
    winner: Winner | None = None,
    episode_statistics: bool = False,
    autoreset_mode: str | AutoresetMode | None = None,
    copy: bool = True,
    separate_generators: bool = True,
    pure_observe: bool | None = None,
    start_method: str = "spawn",
    worker_init: Callable[[], object] | None = None,
    worker_env: Mapping[str, str] | None = None,
    worker_threads: int | None = 1,
    allow_duplicate_omp: bool = False,
    timeout: float | None = None,
    start_timeout: float | None = 300,
    max_restarts: int = 0,
    restart_on: Errors = (),
    backend: str = "local",
    ray_options: Mapping[str, Any] | None = None,
    **misspelt: object,
) -> Any:
    """Runs many copies of a game as one vector env, with a row for each agent of each copy.

    Args:
        vec_env: A PettingZoo, Gymnasium or SuperSuit-style vector environment, a function that
            returns one, or a list of these with one entry for each copy.
        num_vec_envs: The number of copies.
        num_cpus: 0 or 1 steps in this process; N starts up to N workers; ``"auto"`` measures.
        base_class: ``"gymnasium"`` (SuperSuit's shape), ``"stable_baselines3"``,
            ``"gymnasium_v1"``, ``"pettingzoo"``, ``"agilerl"`` or ``"torchrl"``.
        black_death: Lets agents leave and join. An absent agent's row holds zeros.
        learners: The agents or teams that get rows. ``opponent`` plays the others.
        opponent: ``"random"``, a function, an SB3 model, an ``OpponentPool``, or a dict of these.
        teams: Names for groups of agents. By default ``red_0`` and ``red_1`` form the team ``red``.
        shuffle_seats: Deals the learners' seats afresh for each game.
        winner: Says who won.
        episode_statistics: Adds each row's totals to its last info.
        autoreset_mode: ``"NextStep"``, ``"SameStep"`` or ``"Disabled"``, where there is a choice.
        copy: ``False`` returns views that hold until the next step.
        separate_generators: ``False`` lets copies keep a random stream that they start out sharing.
        pure_observe: ``True`` vouches that the game's ``observe`` changes nothing, so that calls
            whose results nobody uses may be skipped. ``None``: only where that is known.
        start_method: ``"fork"`` starts workers sooner, but is unsafe with CUDA or a window.
        worker_init: Runs first in each worker.
        worker_env: Environment variables for the workers.
        worker_threads: Caps each worker's OpenMP and BLAS threads.
        allow_duplicate_omp: Sets ``KMP_DUPLICATE_LIB_OK`` in the workers.
        timeout: Seconds for a worker's reset, step or call.
        start_timeout: Seconds for building the copies.
        max_restarts: How many times in all a lost worker or game is replaced.
        restart_on: Errors on which a copy is rebuilt and its game truncated.
        backend: ``"ray"`` runs the workers as Ray actors.
        ray_options: Ray's options for each actor.
    """
    arguments, defaults = dict(locals()), concat_vec_envs.__kwdefaults__ or {}
    given = {name: arguments[name] for name in defaults if arguments[name] is not defaults[name]}
    interface = choose_interface(base_class)
    recipe = make_recipe(vec_env, num_vec_envs, num_cpus, interface._needs, given | misspelt)
    return interface._around(start_engine(recipe, for_each_copy(vec_env, len(recipe.env_fns))))
