"""What the examples share: their command line, and a policy's score on fresh games."""

import argparse

import numpy as np

EVALUATION_SEED = 1_000_000  # far from the seeds of the training copies


def read_arguments(description, *, steps, games):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=steps, help="training steps, over all rows")
    parser.add_argument("--num-cpus", type=int, default=2, help="workers; 0 steps in this process")
    parser.add_argument("--games", type=int, default=games, help="evaluation games a policy")
    parser.add_argument("--seed", type=int, default=0, help="seed of the training run")
    arguments = parser.parse_args()
    if arguments.steps < 1 or arguments.games < 2:
        parser.error("--steps must be at least 1, and --games at least 2")
    return arguments


def play(env, policy, games):
    """The mean return of the rows in each of `games` games, which start alike for any policy.

    `env` has the default base_class, and `policy` maps its observations to actions. Each copy
    counts one game a round: taking the first games to finish would favour the short ones.
    """
    scores = []
    for first in range(0, games, env.num_copies):
        observations, _ = env.reset(seed=EVALUATION_SEED + first)
        returns, playing = np.zeros(env.num_envs), np.ones(env.num_envs, bool)
        while playing.any():
            observations, rewards, terminations, truncations, _ = env.step(policy(observations))
            returns += rewards * playing
            playing &= ~(terminations | truncations)
        scores.extend(returns.reshape(env.num_copies, -1).mean(axis=1))
    return np.array(scores[:games])


def random_policy(env):
    """Draws evenly from `env`'s discrete actions: the legal ones, if the game has masks."""
    rng = np.random.default_rng(0)

    def policy(observations):
        draws = rng.random((env.num_envs, env.action_space.n))
        return (draws * env.action_masks() if has_masks else draws).argmax(axis=1)

    env.reset()
    has_masks = env.has_attr("action_masks")
    return policy


def report(name, measure, scores):
    error = np.std(scores, ddof=1) / np.sqrt(len(scores))
    print(
        f"{name} policy: {measure} {np.mean(scores):.2f} "
        f"(standard error {error:.2f}, {len(scores)} games)"
    )
