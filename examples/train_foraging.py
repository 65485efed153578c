"""PPO learns level-based foraging on a port that Numba compiles, and is scored on the original.

The port is in foraging.py. It is compared with the original twice: under random play before the
training, and under the trained policy afterwards. The first run compiles the port. Later runs, and
all workers, read Numba's cache.
"""

import argparse

from foraging import Foraging, original
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

import marlvec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=2_000_000, help="training steps, over all rows")
parser.add_argument("--num-cpus", type=int, default=0, help="workers; 0 steps in this process")
parser.add_argument("--games", type=int, default=300, help="evaluation episodes for each policy")
parser.add_argument("--compare", type=int, default=20_000, help="copy-steps in each comparison")
parser.add_argument("--seed", type=int, default=0, help="try 0, 1000 and 2000 for independent runs")
args = parser.parse_args()


def compare(policy):
    report = marlvec.check(Foraging, against=original, steps=args.compare, policy=policy)
    if not report.ok:
        raise SystemExit("The port differs from the original.")


compare("random")

# 256 copies of 2 players: SB3 sees 512 environments.
with marlvec.concat_vec_envs(Foraging, 256, args.num_cpus, base_class="stable_baselines3") as env:
    model = PPO(
        "MlpPolicy",
        VecNormalize(env, gamma=0.95),
        n_steps=16,
        batch_size=2048,
        n_epochs=4,
        gamma=0.95,
        gae_lambda=0.8,
        learning_rate=lambda remaining: 5e-3 * max(remaining, 0),
        ent_coef=0.01,
        policy_kwargs={"activation_fn": nn.ReLU},
        seed=args.seed,
        device="cpu",
    )
    model.learn(args.steps, progress_bar=True)

# Random players seldom load a heavy food together, so the trained ones test that rule far better.
compare(model)

# Both play the same episodes, whose seeds lie far from those of the training copies.
for name, policy in {"random": "random", "trained": model}.items():
    result = marlvec.evaluate(original, policy, args.games, seed=1_000_000, num_cpus=args.num_cpus)
    print(f"\nThe {name} policy, on the original game:\n{result}")
