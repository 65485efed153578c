"""One PPO policy learns to command the red team of MAgent2's battle, against random play.

`learners=["red"]` stands for red_0, red_1 and the rest. `black_death` keeps the rows of the fallen.
"""

import argparse

from magent2.environments import battle_v4
from stable_baselines3 import PPO

import marlvec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=200_000, help="training steps, over all rows")
parser.add_argument("--num-cpus", type=int, default=2, help="workers; 0 steps in this process")
parser.add_argument("--games", type=int, default=100, help="evaluation episodes for each policy")
parser.add_argument("--seed", type=int, default=0, help="for separate runs: 0, 1000, 2000, ...")
args = parser.parse_args()

# Six a side. With the default price on attacks, PPO soon learns never to attack at all.
game = battle_v4.parallel_env(map_size=16, max_cycles=50, attack_penalty=0)
sides = {"learners": ["red"], "opponent": "random", "black_death": True}
with marlvec.concat_vec_envs(game, 8, args.num_cpus, "stable_baselines3", **sides) as env:
    model = PPO(
        "MlpPolicy",
        env,
        learning_rate=1e-3,
        n_steps=50,
        batch_size=400,
        n_epochs=4,
        gamma=0.9,
        ent_coef=0.01,
        seed=args.seed,
        verbose=1,
    )
    model.learn(args.steps, marlvec.sb3.AgentStatistics(), log_interval=args.steps // 50_000 + 1)

# A hit earns 0.2, and a kill 5.
for name, red in {"random play": "random", "PPO": model}.items():
    print(f"\nred: {name}")
    print(marlvec.evaluate(game, {"red": red, "blue": "random"}, args.games, seed=10**6))
