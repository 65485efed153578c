"""Three agents share one PPO policy, and learn to cover three landmarks in simple_spread."""

import argparse

from mpe2 import simple_spread_v4
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import marlvec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=300_000, help="training steps, over all rows")
parser.add_argument("--num-cpus", type=int, default=2, help="workers; 0 steps in this process")
parser.add_argument("--games", type=int, default=200, help="evaluation episodes for each policy")
parser.add_argument("--seed", type=int, default=0, help="for separate runs: 0, 1000, 2000, ...")
args = parser.parse_args()
game = simple_spread_v4.parallel_env()

# 32 copies of 3 agents: SB3 sees 96 environments.
with marlvec.concat_vec_envs(game, 32, args.num_cpus, base_class="stable_baselines3") as env:
    model = PPO(
        "MlpPolicy",
        VecNormalize(env, norm_obs=False, gamma=0.9),
        n_steps=50,
        batch_size=480,
        n_epochs=6,
        gamma=0.9,
        gae_lambda=0.8,
        learning_rate=lambda remaining: 3e-3 * max(remaining, 0),
        seed=args.seed,
        device="cpu",
    )
    model.learn(args.steps, progress_bar=True)

# Both play the same episodes, whose seeds lie far from those of the training copies.
for name, policy in {"random": "random", "trained": model}.items():
    result = marlvec.evaluate(game, policy, args.games, seed=1_000_000, num_cpus=args.num_cpus)
    print(f"\nThe {name} policy:\n{result}")
