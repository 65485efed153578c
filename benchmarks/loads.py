"""The games that the contenders step. Workers import this module, so it stays light."""

import functools
import importlib
import random
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from .small_game import CoinRace


class NoWork(ParallelEnv):
    """Returns the same preallocated results at each step, so all the time is the vectoriser's."""

    metadata = {"name": "no_work", "render_modes": []}
    render_mode = None

    def __init__(self, agents=4, shape=(16,), dtype=np.float32, infos=False, length=500):
        self.length = length
        names = self.possible_agents = [f"agent_{index}" for index in range(agents)]
        self._observation_space = spaces.Box(0, 255, shape, dtype)
        self._action_space = spaces.Discrete(5)
        self._observations = {name: np.ones(shape, dtype) for name in names}
        self._rewards = dict.fromkeys(names, 1.0)
        self._no, self._yes = dict.fromkeys(names, False), dict.fromkeys(names, True)
        self._infos = {
            name: {"score": index / 2, "lives": index} if infos else {}
            for index, name in enumerate(names)
        }

    def observation_space(self, agent):
        return self._observation_space

    def action_space(self, agent):
        return self._action_space

    def reset(self, seed=None, options=None):
        self.agents, self._left = list(self.possible_agents), self.length
        return self._observations, self._infos

    def step(self, actions):
        self._left -= 1
        if self._left:
            return self._observations, self._rewards, self._no, self._no, self._infos
        self.agents = []
        # SuperSuit writes the terminal observation into these, where it would stay for good.
        infos = {name: dict(info) for name, info in self._infos.items()}
        return self._observations, self._rewards, self._no, self._yes, infos


class Uneven(NoWork):
    """A step sleeps 1 ms, and 20 ms one time in twenty."""

    def __init__(self):
        super().__init__()
        self._random = random.Random()

    def step(self, actions):
        time.sleep(0.020 if self._random.random() < 1 / 20 else 0.001)
        return super().step(actions)


def pistonball():
    """With the three wrappers of PettingZoo's tutorial for Stable-Baselines3.

    Without a ``render_mode`` it draws nothing after the reset.
    """
    import supersuit
    from pettingzoo.butterfly.pistonball.pistonball import parallel_env

    game = supersuit.color_reduction_v0(parallel_env(render_mode="rgb_array"), mode="B")
    return supersuit.frame_stack_v1(supersuit.resize_v1(game, x_size=84, y_size=84), 3)


def cooperative_pong():
    from pettingzoo.butterfly.cooperative_pong.cooperative_pong import parallel_env

    return parallel_env(render_mode="rgb_array")  # without one, every observation is black


def knights_archers_zombies():
    import supersuit
    from pettingzoo.butterfly.knights_archers_zombies.knights_archers_zombies import parallel_env

    return supersuit.black_death_v3(parallel_env())


def simple_spread():
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env()


def pursuit():
    from pettingzoo.sisl.pursuit.pursuit import parallel_env

    return parallel_env()


def battle():
    from magent2.environments.battle.battle import parallel_env

    return parallel_env()


class Load(NamedTuple):
    title: str
    make: Callable[[], ParallelEnv]
    turn: float  # seconds: enough for several steps, and for a game's end where games are short


GAMES = {
    "pistonball": Load("pistonball", pistonball, 0.4),
    "pong": Load("cooperative_pong", cooperative_pong, 0.25),
    "knights": Load("knights_archers_zombies", knights_archers_zombies, 0.25),
    "simple_spread": Load("simple_spread", simple_spread, 0.25),
    "pursuit": Load("pursuit", pursuit, 0.3),
    "coin_race": Load("a small game of four agents", CoinRace, 0.1),
}
NO_WORK = {
    "small": Load("4 agents, 16 floats", NoWork, 0.1),
    "crowd": Load(
        "64 agents, 64 floats, infos", functools.partial(NoWork, 64, (64,), infos=True), 0.1
    ),
    "pixels": Load(
        "4 agents, 84x84x4 bytes", functools.partial(NoWork, 4, (84, 84, 4), np.uint8), 0.1
    ),
}
LOADS = GAMES | NO_WORK


MPE_VERSIONS = {
    "simple_spread": 4,
    "simple_tag": 4,
    "simple_adversary": 3,
    "simple_reference": 3,
    "simple_speaker_listener": 4,
}


def array_game(name):
    from marlvec import mpe

    return getattr(mpe, name)()


def mpe2_game(name, padded=False):
    """SuperSuit takes agents whose spaces differ only if they are ``padded``."""
    game = importlib.import_module(f"mpe2.{name}_v{MPE_VERSIONS[name]}").parallel_env()
    if padded:
        import supersuit

        for spaces_of, pad in [
            (game.observation_space, supersuit.pad_observations_v0),
            (game.action_space, supersuit.pad_action_space_v0),
        ]:
            first, *others = map(spaces_of, game.possible_agents)
            if any(space != first for space in others):
                game = pad(game)
    return game


def wrapped_simple_tag(library):
    """simple_tag under the four usual wrappers: marlvec's array game, or SuperSuit on mpe2's."""
    wrappers = importlib.import_module(library)
    game = array_game("simple_tag") if library == "marlvec" else mpe2_game("simple_tag")
    game = wrappers.pad_action_space_v0(wrappers.pad_observations_v0(game))
    return wrappers.frame_stack_v1(wrappers.agent_indicator_v0(game))


def foraging(library):
    """Level-based foraging: for marlvec the port in `examples`, and for SuperSuit the original."""
    from examples.foraging import Foraging, original

    return Foraging() if library == "marlvec" else original()
