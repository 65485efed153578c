"""Three predators learn to catch the prey in simple_tag.

The prey's observations have another shape, so it cannot share their policy. With `learners`, only
the predators get rows, and `opponent` plays the prey.
"""

from mpe2 import simple_tag_v4
from scoring import play, random_policy, read_arguments, report
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import marlvec

args = read_arguments(__doc__, steps=120_000, games=100)
game = simple_tag_v4.parallel_env()
teams = {"learners": ["adversary_0", "adversary_1", "adversary_2"], "opponent": "random"}

with marlvec.concat_vec_envs(game, 32, args.num_cpus, "stable_baselines3", **teams) as env:
    model = PPO(
        "MlpPolicy",
        VecNormalize(env, norm_obs=False, gamma=0.9),
        n_steps=25,
        batch_size=400,
        n_epochs=6,
        gamma=0.9,
        gae_lambda=0.8,
        learning_rate=lambda remaining: 2e-3 * max(remaining, 0),
        seed=args.seed,
        device="cpu",
        verbose=1,
    )
    callbacks = [marlvec.sb3.RolloutThreads(), marlvec.sb3.AgentStatistics()]
    model.learn(args.steps, callback=callbacks, log_interval=max(1, args.steps // 24_000))


def trained_policy(observations):
    return model.predict(observations, deterministic=True)[0]


# Each touch of the prey is worth 10 to every predator.
with marlvec.concat_vec_envs(game, 20, args.num_cpus, **teams) as env:
    report("random", "mean return", play(env, random_policy(env), args.games))
    report("trained", "mean return", play(env, trained_policy, args.games))
