"""Runs many copies of a PettingZoo game across processes, for training.

    env = marlvec.concat_vec_envs(game, 8, num_cpus=2, base_class="stable_baselines3")

``marlvec.sb3`` has what needs Stable-Baselines3, and is imported when first used.
"""

import importlib as _importlib
import typing as _typing

from ._api.concat import concat_vec_envs
from ._api.supersuit_names import (
    MakeCPUAsyncConstructor,
    gym_vec_env_v0,
    patch_supersuit,
    pettingzoo_env_to_vec_env_v1,
    stable_baselines3_vec_env_v0,
    vectorize_aec_env_v0,
)
from ._api.wrappers import (
    agent_indicator_v0,
    frame_stack_v1,
    pad_action_space_v0,
    pad_observations_v0,
)
from ._base.version import __version__
from ._errors import (
    AbsentAgentError,
    ArgumentError,
    ArgumentTypeError,
    BackendError,
    BatchTooLargeError,
    ClosedError,
    GameDataError,
    GameDataWarning,
    MarlvecError,
    MarlvecWarning,
    MissingPackageError,
    OrderError,
    RowIndexError,
    UnlikeSpacesError,
    UnpicklableEnvError,
    UnsendableError,
    UnsupportedError,
    WorkerDiedError,
    WorkerTimeoutError,
)
from ._games.adapters.tuple_env import tuple_env_to_parallel
from ._games.arrays.game import ArrayGame
from ._games.arrays.parallel import array_game_to_parallel
from ._games.arrays.wrappers.base import ArrayWrapper
from ._interfaces.gymnasium_v1 import GymnasiumVecEnv
from ._interfaces.pettingzoo import PettingZooVecEnv
from ._interfaces.supersuit.aec import AECVecEnv
from ._interfaces.supersuit.concat import ConcatVecEnv, MarkovVectorEnv, ProcConcatVec
from ._interfaces.table import choose_interface as _choose_interface
from ._opponents.pool import OpponentPool
from ._pickling.env_fn import EnvFn
from ._training.evaluation.evaluate import evaluate
from ._training.evaluation.result import Evaluation

concat_vec_envs_v0 = concat_vec_envs_v1 = concat_vec_envs
pettingzoo_env_to_vec_env_v0 = pettingzoo_env_to_vec_env_v1

__all__ = [
    "AECVecEnv",
    "AbsentAgentError",
    "ArgumentError",
    "ArgumentTypeError",
    "ArrayGame",
    "ArrayWrapper",
    "BackendError",
    "BatchTooLargeError",
    "ClosedError",
    "ConcatVecEnv",
    "EnvFn",
    "Evaluation",
    "GameDataError",
    "GameDataWarning",
    "GymnasiumVecEnv",
    "MakeCPUAsyncConstructor",
    "MarkovVectorEnv",
    "MarlvecError",
    "MarlvecWarning",
    "MissingPackageError",
    "OpponentPool",
    "OrderError",
    "PettingZooVecEnv",
    "ProcConcatVec",
    "RowIndexError",
    "UnlikeSpacesError",
    "UnpicklableEnvError",
    "UnsendableError",
    "UnsupportedError",
    "WorkerDiedError",
    "WorkerTimeoutError",
    "__version__",
    "agent_indicator_v0",
    "array_game_to_parallel",
    "check",
    "concat_vec_envs",
    "concat_vec_envs_v0",
    "concat_vec_envs_v1",
    "evaluate",
    "frame_stack_v1",
    "gym_vec_env_v0",
    "pad_action_space_v0",
    "pad_observations_v0",
    "patch_supersuit",
    "pettingzoo_env_to_vec_env_v0",
    "pettingzoo_env_to_vec_env_v1",
    "stable_baselines3_vec_env_v0",
    "tuple_env_to_parallel",
    "vectorize_aec_env_v0",
]

if _typing.TYPE_CHECKING:
    from . import mpe as mpe
    from . import sb3 as sb3
    from ._interfaces.agilerl import AgileRLVecEnv as AgileRLVecEnv
    from ._interfaces.torchrl.env import TorchRLEnv as TorchRLEnv
    from ._tools.check import check
else:

    def __getattr__(name: str) -> object:
        if name in ("sb3", "mpe"):
            return _importlib.import_module(f"{__name__}.{name}")
        if name == "check":  # every worker imports this module, and few need it
            return _importlib.import_module(f"{__name__}._tools.check").check
        # These two are not in __all__, as each needs its library.
        if name == "AgileRLVecEnv":
            return _choose_interface("agilerl")
        if name == "TorchRLEnv":
            return _choose_interface("torchrl")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
