"""What needs Stable-Baselines3: the vector env's class, and two callbacks."""

from ._interfaces.sb3 import SB3VecEnv
from ._sb3.statistics import AgentStatistics
from ._sb3.threads import RolloutThreads

__all__ = ["AgentStatistics", "RolloutThreads", "SB3VecEnv"]
