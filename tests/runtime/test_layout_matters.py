"""Each way in which the reference says that the layout can matter does, and its cure works."""

import random

import numpy as np
from games import Game

NAMES = [f"name{i}" for i in range(20)]


def test_state_that_belongs_to_a_process(vec):
    class Leaky(Game):
        steps = []

        def __init__(self):
            super().__init__()
            self.drawn = random.random()

        def reset(self, seed=None, options=None):
            self.own_steps = []
            return super().reset(seed, options)

        def info(self, agent):
            self.steps.append(agent)
            self.own_steps.append(agent)
            return {
                "class attribute": len(self.steps),
                "global generator": random.random(),
                "in a constructor": self.drawn,
                "set order": list(set(NAMES)),
                "settings": np.geterr()["divide"],
                "cured": (len(self.own_steps), self.rng.random(), sorted(set(NAMES))),
            }

    def infos(num_cpus, **options):
        random.seed(0)
        env = vec(Leaky, 2, num_cpus, **options)
        env.reset(seed=0)
        return env.step([0] * 4)[4][-1]

    in_workers = infos(2, worker_env={"PYTHONHASHSEED": "1"})
    with np.errstate(divide="ignore"):
        here = infos(0)
    assert [name for name in here if here[name] == in_workers[name]] == ["cured"]
