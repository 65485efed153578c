"""What needs Stable-Baselines3: the vector env's class, and callbacks."""

from ._interfaces.sb3 import SB3VecEnv
from ._sb3.evaluation import GameEvalCallback
from ._sb3.statistics import AgentStatistics
from ._sb3.threads import RolloutThreads

__all__ = ["AgentStatistics", "GameEvalCallback", "RolloutThreads", "SB3VecEnv"]
