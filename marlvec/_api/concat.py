"""``concat_vec_envs``, and what type checkers are told of it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

from .._base.names import Agent, Winner
from .._interfaces.table import choose_interface
from .._runtime.engine.start import start_engine
from .._runtime.recipe import Cpus, for_each_copy, make_recipe

if TYPE_CHECKING:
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
    autoreset_mode: str | enum.Enum | None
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
    autoreset_mode: str | enum.Enum | None = None,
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

    It replaces SuperSuit's `concat_vec_envs_v1`, and goes by that name and by
    `concat_vec_envs_v0` too. An option that cannot take effect is an error or a warning.

    `base_class` chooses what you get:

    | `base_class` | class | shape |
    |---|---|---|
    | `"gymnasium"`, `"gym"` | `ConcatVecEnv`, or `ProcConcatVec` with workers | SuperSuit's |
    | `"stable_baselines3"` | `sb3.SB3VecEnv` | SB3's `VecEnv` |
    | `"gymnasium_v1"` | `GymnasiumVecEnv` | Gymnasium 1.x's `VectorEnv` |
    | `"pettingzoo"` | `PettingZooVecEnv` | Dicts by agent, whose spaces may differ |
    | `"agilerl"` | `AgileRLVecEnv` | AgileRL's `PettingZooVecEnv` |
    | `"torchrl"` | `TorchRLEnv` | TorchRL's `EnvBase` |

    `num_cpus="auto"` builds the game once more, plays it at random for a moment and closes it. It
    weighs that step time against the usable cores, counting affinity and container limits, chooses
    between in-process stepping and workers, and logs its choice to the `marlvec` logger at `INFO`.
    If an option for workers is set (`start_method` to `max_restarts`), it always uses workers.

    Args:
        vec_env: A PettingZoo game, an `ArrayGame`, a Gymnasium env or a SuperSuit-style vector env;
            a function with no arguments that returns one; or a list with one for each copy.
        num_vec_envs: The number of copies.
        num_cpus: 0 or 1 steps in this process. N starts `min(N, num_vec_envs)` workers, with the
            copies spread evenly. `"auto"` measures which is faster.
        base_class: The interface of the result.
        black_death: Lets agents leave and join; an absent agent's row holds zeros. By default it is
            on for `"pettingzoo"`, `"agilerl"` and `"torchrl"`, and off for the others.
        learners: The agents or teams that get rows. `opponent` plays the others.
        opponent: `"random"`, a function `(agent, observations) -> actions`, an SB3 model, a
            `FrozenPolicy`, an `OpponentPool`, or a dict of these by team or agent.
        teams: Lists of agents, by team name. By default `red_0` and `red_1` form the team `red`.
        shuffle_seats: Deals the learners' seats afresh for each episode.
        winner: A function `(returns, infos)` of each agent's return and last info, opponents
            included, by the game's own names. It returns an agent, a team, a list of them, or
            `None`. A side wins if it alone holds a winner; otherwise the episode is a draw. By
            default the side with the highest mean return wins. Pools, `evaluate` and
            `AgentStatistics` obey it.
        episode_statistics: Puts Gymnasium's `"episode"` into each row's last info of an episode:
            `r`, all its rewards; `l`, the steps in which it played; and `t`, the episode's seconds.
        autoreset_mode: `"NextStep"`, `"SameStep"`, `"Disabled"` or Gymnasium's `AutoresetMode`.
            Only `"gymnasium_v1"` (next-step by default) and `"pettingzoo"` (same-step) have a
            choice.
        copy: `False` returns views, which hold until the next step. It is refused for trainers
            that keep their observations, such as SB3.
        separate_generators: `False` lets copies keep a random stream that they start out sharing,
            such as one fixed series of maps.
        pure_observe: Whether to skip the observations that PettingZoo computes and throws away.
            `True` vouches that the game's `observe` changes nothing. `None` skips them only in
            games where that is known.
        start_method: `"spawn"` starts a clean interpreter, which does not import your script. It
            gets your `sys.path`, working directory, and Gymnasium and PettingZoo registrations.
            `"fork"` inherits everything and starts sooner, but is unsafe once CUDA or a window is
            open, and Windows has none.
        worker_init: A function that runs first in each worker. The game sees the globals that it
            sets.
        worker_env: Environment variables, set before a worker imports anything.
        worker_threads: Caps each worker's OpenMP and BLAS threads, through each variable that you
            have not set. `None` sets no cap. Your own `OMP_NUM_THREADS` rules, but not the one
            that Ray gives a task.
        allow_duplicate_omp: Sets `KMP_DUPLICATE_LIB_OK=TRUE` in workers, which can give wrong
            numbers. See the troubleshooting page first.
        timeout: Seconds to wait for a worker's reset, step or call. Time in which your program is
            suspended, or busy elsewhere, does not count.
        start_timeout: Seconds to wait for a worker to build its copies.
        max_restarts: How many times in all a lost worker or game is replaced.
        restart_on: Exception types on which a copy is built again and its episode truncated, in
            any layout. Each uses up one of `max_restarts`.
        backend: `"ray"` runs the workers as Ray actors.
        ray_options: Ray's options for each actor.
        **misspelt: Any other keyword is an error that suggests the nearest option.

    Returns:
        A running vector env. Close it, or use it in a `with` block.

    Raises:
        ArgumentError: An argument cannot be used, or does not suit the game.
        UnpicklableEnvError: The game cannot be copied. Pass a function that builds it.
        UnlikeSpacesError: Agents that share an array have different spaces.
        BatchTooLargeError: The batch or the workers do not fit in memory.

    Example:
        >>> with marlvec.concat_vec_envs(marlvec.mpe.simple_spread(), 8) as env:
        ...     observations, infos = env.reset(seed=0)
        ...     actions = [env.action_space.sample() for _ in range(env.num_envs)]
        ...     observations, rewards, terminations, truncations, infos = env.step(actions)
        >>> observations.shape  # 8 copies of 3 agents
        (24, 18)
    """
    arguments, defaults = dict(locals()), concat_vec_envs.__kwdefaults__ or {}
    given = {name: arguments[name] for name in defaults if arguments[name] is not defaults[name]}
    interface = choose_interface(base_class)
    recipe = make_recipe(vec_env, num_vec_envs, num_cpus, interface._needs, given | misspelt)
    return interface._around(start_engine(recipe, for_each_copy(vec_env, len(recipe.env_fns))))
