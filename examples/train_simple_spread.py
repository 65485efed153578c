"""Three agents share one PPO policy, and learn to cover three landmarks in simple_spread."""

from mpe2 import simple_spread_v4
from scoring import play, random_policy, read_arguments, report
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import marlvec

args = read_arguments(__doc__, steps=300_000, games=200)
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
    # RolloutThreads keeps torch's idle threads off the workers' cores.
    model.learn(args.steps, callback=marlvec.sb3.RolloutThreads(), progress_bar=True)


def trained_policy(observations):
    return model.predict(observations, deterministic=True)[0]


with marlvec.concat_vec_envs(game, 20, args.num_cpus) as env:
    report("random", "mean return", play(env, random_policy(env), args.games))
    report("trained", "mean return", play(env, trained_policy, args.games))
