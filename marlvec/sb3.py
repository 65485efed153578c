"""What needs Stable-Baselines3: its vector env, MAPPO, callbacks, frozen policies and teams."""

from ._interfaces.sb3 import SB3VecEnv
from ._opponents.frozen import FrozenPolicy
from ._training.sb3.evaluation import GameEvalCallback
from ._training.sb3.mappo.model import MAPPO
from ._training.sb3.self_play import SelfPlayCallback
from ._training.sb3.statistics import AgentStatistics
from ._training.sb3.team_envs import team_envs
from ._training.sb3.threads import RolloutThreads
from ._training.sb3.together import learn_together

__all__ = [
    "MAPPO",
    "AgentStatistics",
    "FrozenPolicy",
    "GameEvalCallback",
    "RolloutThreads",
    "SB3VecEnv",
    "SelfPlayCallback",
    "learn_together",
    "team_envs",
]
