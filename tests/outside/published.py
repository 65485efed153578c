"""Games that others publish, each built small. Importing one is left to its function."""

from pathlib import Path

import gymnasium
import numpy as np
from pettingzoo.utils import BaseParallelWrapper


def traffic():
    import sumo  # noqa: F401  # sets SUMO_HOME, which sumo_rl needs
    import sumo_rl

    grid = Path(sumo_rl.__file__).parent / "nets" / "2x2grid"
    game = sumo_rl.parallel_env(
        net_file=str(grid / "2x2.net.xml"),
        route_file=str(grid / "2x2.rou.xml"),
        num_seconds=100,
        sumo_warnings=False,
        additional_sumo_cmd="--no-step-log",
    )
    game.unwrapped.render_mode = None  # SuperSuit needs one
    return game


class FreshSeeds(BaseParallelWrapper):
    """Gives each episode a seed of its own, which follows from the run's."""

    seeds = None

    def reset(self, seed=None, options=None):
        if seed is not None or self.seeds is None:
            self.seeds = np.random.default_rng(seed)
        return self.env.reset(seed=int(self.seeds.integers(2**31)), options=options)


def trains():
    from flatland.core.env_observation_builder import ObservationBuilder
    from flatland.env_generation.env_generator import env_generator
    from flatland.ml.pettingzoo.wrappers import PettingzooFlatland

    class Whereabouts(ObservationBuilder):
        """Flatland's own builders for Gymnasium import RLlib."""

        def reset(self, env):
            self.env = env

        def get_observation_space(self, handle):
            return gymnasium.spaces.Box(-1, 30, (4,), np.float32)

        def get(self, handle=0):
            train = self.env.agents[handle]
            position, direction = train.current_configuration or ((-1, -1), -1)
            return np.array([*position, direction, train.state.value], np.float32)

    rail = env_generator(n_agents=3, seed=42, obs_builder_object=Whereabouts())[0]
    return PettingzooFlatland(rail).parallel_env()


def battle():
    from magent2.environments import battle_v4

    return battle_v4.parallel_env(map_size=16, max_cycles=150)


def gathering():
    from magent2.environments import gather_v5

    return gather_v5.parallel_env()


def warehouse():
    return gymnasium.make("rware:rware-tiny-2ag-v2", max_steps=30)


def foraging():
    return gymnasium.make("lbforaging:Foraging-8x8-2p-1f-v3")


def beach():
    from momaland.envs.beach import mobeach_v0

    return mobeach_v0.parallel_env(num_agents=4, num_timesteps=5)


def treasure():
    import mo_gymnasium

    return mo_gymnasium.make("deep-sea-treasure-v0")
