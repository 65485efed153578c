"""In simple_tag, three PPO predators and a DQN prey learn against each other, both at once."""

import argparse
import itertools

from mpe2 import simple_tag_v4
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize

import marlvec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=160_000, help="training steps, over all copies")
parser.add_argument("--num-cpus", type=int, default=2, help="workers; 0 steps in this process")
parser.add_argument("--games", type=int, default=300, help="evaluation episodes for each pairing")
parser.add_argument("--seed", type=int, default=0, help="for separate runs: 0, 1000, 2000, ...")
args = parser.parse_args()
game = simple_tag_v4.parallel_env()
both = {"gamma": 0.9, "learning_rate": 1e-3, "seed": args.seed, "device": "cpu"}

# The teams follow from the agents' names, and have different observation spaces.
with marlvec.sb3.team_envs(game, 32, args.num_cpus) as envs:
    predators = VecNormalize(envs["adversary"], gamma=0.9)
    prey = VecNormalize(envs["agent"], gamma=0.9)
    models = {
        "adversary": PPO("MlpPolicy", predators, n_steps=50, batch_size=480, n_epochs=6, **both),
        "agent": DQN(
            "MlpPolicy", prey, batch_size=128, train_freq=1, target_update_interval=2000, **both
        ),
    }
    marlvec.sb3.learn_together(models, args.steps)

# A catch is worth 10 to each predator and -10 to the prey, which also pays for leaving the field.
for kinds in itertools.product(["random", "trained"], repeat=2):
    sides = {team: models[team] if kind == "trained" else kind for team, kind in zip(envs, kinds)}
    result = marlvec.evaluate(game, sides, args.games, seed=1_000_000, num_cpus=args.num_cpus)
    print("\nThe {} predators against the {} prey:\n{}".format(*kinds, result))
