"""Games for frozen policies, and the plain PettingZoo loops in which a user would deploy one.

As a script, it plays every policy saved in a folder, and writes their moves there.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from games import Game, Nim
from gymnasium import spaces

SEEDS = (3, 4)


class Drifting(Game):
    """Observes noise of any space. With `choices`, it has that many actions and masks in infos."""

    def __init__(self, space=None, choices=None):
        super().__init__(length=6)
        self._observation_space = space or spaces.Box(5, 50, (4,))
        self._action_space = spaces.Discrete(choices) if choices else spaces.Box(-9, 9, (2,))
        self.choices = choices

    def reset(self, seed=None, options=None):
        if seed is not None:
            self._observation_space.seed(seed)
        return super().reset(seed, options)

    def observe(self, agent, action=0):
        return self._observation_space.sample()

    def info(self, agent):
        if not self.choices:
            return {}
        return {"action_mask": self.rng.permutation(np.arange(self.choices) % 2).astype(np.int8)}

    def reward(self, action):
        return float(np.sum(action))


def picture():
    return spaces.Box(0, 255, (36, 40, 3), np.uint8)


GAMES = {
    "vectors": Drifting,
    "masks": lambda: Drifting(choices=8),
    "pictures": lambda: Drifting(picture()),
    "dicts": lambda: Drifting(spaces.Dict(view=picture(), place=spaces.Box(5, 50, (2,)))),
    "nim": lambda: Nim(21),
}


def parallel_loop(game, policy, seed):
    observations, infos = game.reset(seed=seed)
    while game.agents:
        actions = policy.act(observations, infos, deterministic=True)
        assert all(game.action_space(a).contains(actions[a]) for a in game.agents)
        yield list(actions.values())
        observations, _, _, _, infos = game.step(actions)


def turn_based_loop(game, policy, seed):
    """The policy is asked for both agents, but the second takes one stone whatever it says."""
    game.reset(seed=seed)
    for agent in game.agent_iter():
        observation, _, over, _, info = game.last()
        if over:
            break
        action = policy.act({agent: observation}, {agent: info}, deterministic=True)[agent]
        if agent == "first":
            yield [action]
        game.step(action if agent == "first" else 0)


def moves_in_a_plain_loop(name, policy):
    loop, moves = turn_based_loop if name == "nim" else parallel_loop, []
    for seed in SEEDS:
        policy.reset()
        moves += loop(GAMES[name](), policy, seed)
    return np.array(moves)


if __name__ == "__main__":
    from marlvec.sb3 import FrozenPolicy

    folder = Path(sys.argv[1])
    moves = {
        path.stem: moves_in_a_plain_loop(path.stem.split("-")[0], FrozenPolicy.load(path))
        for path in folder.glob("*.pt")
    }
    (folder / "moves.pickle").write_bytes(pickle.dumps(moves))
