"""MaskablePPO learns connect_four by playing its earlier selves, from both seats in turn."""

import copy
import random

import numpy as np
import pettingzoo
from sb3_contrib import MaskablePPO
from scoring import play, random_policy, read_arguments, report
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import marlvec

args = read_arguments(__doc__, steps=160_000, games=600)
game = pettingzoo.make("aec", "classic/connect_four-v3")
COPIES, ROLLOUT = 64, 32
GENERATION = 4 * COPIES * ROLLOUT  # steps against one opponent


class Windows(BaseFeaturesExtractor):
    """The same filters on each of the board's twelve 4x4 windows, where a line of four fits."""

    def __init__(self, observation_space):
        super().__init__(observation_space, features_dim=12 * 64)
        self.layers = nn.Sequential(nn.Conv2d(2, 64, 4), nn.ReLU(), nn.Flatten())

    def forward(self, observations):
        return self.layers(observations["observation"].permute(0, 3, 1, 2))


def seat(agent, base_class="gymnasium"):
    """One row a copy. A step is the agent's move and the opponent's answer."""
    return marlvec.concat_vec_envs(
        game, COPIES, args.num_cpus, base_class, learners=[agent], opponent="random"
    )


with (
    seat("player_0", "stable_baselines3") as first,
    seat("player_1", "stable_baselines3") as second,
):
    model = MaskablePPO(
        "MultiInputPolicy",
        first,
        n_steps=ROLLOUT,
        batch_size=256,
        n_epochs=4,
        gamma=0.95,
        ent_coef=0.03,
        learning_rate=1e-3,
        policy_kwargs={"features_extractor_class": Windows, "net_arch": [64]},
        seed=args.seed,
        device="cpu",
    )
    second.seed(args.seed + COPIES)  # the model has seeded only the first
    blank = copy.deepcopy(model.policy)  # torch cannot copy a policy that has been trained
    league, rng = ["random"], random.Random(args.seed)
    while (remaining := args.steps - model.num_timesteps) > 0:
        env = first if len(league) % 2 else second
        env.set_opponent(rng.choice(league[-6:]))
        model.set_env(env)
        model.learn(
            min(GENERATION, remaining), marlvec.sb3.RolloutThreads(), reset_num_timesteps=False
        )
        league.append(copy.deepcopy(blank))
        league[-1].load_state_dict(model.policy.state_dict())
        print(f"generation {len(league) - 1}: {model.num_timesteps} steps")


def trained_policy(observations):
    masks = observations["action_mask"]
    return model.predict(observations, action_masks=masks, deterministic=True)[0]


# Both policies meet a random opponent, and move first in half of the games. A draw is no win.
with seat("player_0") as first, seat("player_1") as second:
    shares = {first: args.games - args.games // 2, second: args.games // 2}
    by_chance = [play(env, random_policy(env), games) for env, games in shares.items()]
    by_skill = [play(env, trained_policy, games) for env, games in shares.items()]
report("random", "percent won", 100 * (np.concatenate(by_chance) > 0))
report("trained", "percent won", 100 * (np.concatenate(by_skill) > 0))
