"""An evaluation gives the same result in every layout, also where games are lost."""

import os

import numpy as np
from games import Game, Nim

import marlvec


class Uneven(Game):
    """Its length follows from its seed. With a `flag`, seed 4 ends its worker, once."""

    def __init__(self, flag=None):
        super().__init__()
        self.flag = flag

    def step(self, actions):
        self.length = 1 + self.seed % 5
        if self.flag and (self.seed, self.t) == (4, 2) and not self.flag.exists():
            self.flag.touch()
            self.fail()
        return super().step(actions)

    def fail(self):
        os._exit(3)


class Flaky(Uneven):
    def fail(self):
        raise ConnectionError


def by_batch(agent, observations):
    """Like a model that samples, it moves otherwise if it is shown other batches."""
    return (np.arange(len(observations)) + len(observations)) % 3


def figures(result):
    returns = {agent: own.tolist() for agent, own in result.agent_returns.items()}
    return returns, result.lengths.tolist(), result.wins, result.draws


def test_the_layout_does_not_matter(layout):
    pool = marlvec.OpponentPool({"random": "random", "by batch": by_batch})
    for game, policies in [(Uneven(), {"p0": by_batch, "p1": pool}), (Nim(7), "random")]:
        result = marlvec.evaluate(game, policies, 37, seed=1, **layout)
        assert figures(result) == figures(marlvec.evaluate(game, policies, 37, seed=1))
        assert min(result.wins.values()) > 3


def test_a_game_that_a_restart_cuts_short_is_played_again(layout, tmp_path):
    flag = tmp_path / "failed"
    game = Uneven(flag) if layout["num_cpus"] else Flaky(flag)
    restarts = {"max_restarts": 1, "restart_on": ConnectionError}
    result = marlvec.evaluate(game, "random", 37, **layout, **restarts)
    assert flag.exists()
    assert figures(result) == figures(marlvec.evaluate(Uneven(), "random", 37))
