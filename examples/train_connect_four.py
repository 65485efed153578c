"""MaskablePPO learns both seats of connect_four, against a pool of its earlier selves."""

import argparse

import pettingzoo
from sb3_contrib import MaskablePPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import marlvec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=200_000, help="training steps, over all rows")
parser.add_argument("--num-cpus", type=int, default=2, help="workers; 0 steps in this process")
parser.add_argument("--games", type=int, default=500, help="evaluation episodes for each pairing")
parser.add_argument("--seed", type=int, default=0, help="for separate runs: 0, 1000, 2000, ...")
args = parser.parse_args()


class Windows(BaseFeaturesExtractor):
    """The same filters on each of the board's twelve 4x4 windows, where a line of four fits."""

    def __init__(self, observation_space):
        super().__init__(observation_space, features_dim=12 * 64)
        self.layers = nn.Sequential(nn.Conv2d(2, 64, 4), nn.ReLU(), nn.Flatten())

    def forward(self, observations):
        return self.layers(observations["observation"].permute(0, 3, 1, 2))


game = pettingzoo.make("aec", "classic/connect_four-v3").unwrapped  # the masks keep moves legal
pool = marlvec.OpponentPool({"random": "random"}, weights=[2])
seats = {"learners": ["player_0"], "opponent": pool, "shuffle_seats": True}
network = {"features_extractor_class": Windows, "net_arch": [64]}
tuning = {"n_steps": 32, "batch_size": 256, "n_epochs": 4, "gamma": 0.9, "ent_coef": 0.03}
with marlvec.concat_vec_envs(game, 64, args.num_cpus, "stable_baselines3", **seats) as env:
    model = MaskablePPO(
        "MultiInputPolicy", env, 1e-3, policy_kwargs=network, seed=args.seed, **tuning
    )
    model.learn(args.steps, marlvec.sb3.SelfPlayCallback(pool, every=args.steps // 10, keep=6))
print(*(f"against {name}: {results}" for name, results in pool.results.items()), sep="\n")

for name in list(pool.members)[:2]:  # random play, and the oldest snapshot left
    greedy = name == "random"  # two greedy models would play one episode over and over
    for seat, other in (game.possible_agents, game.possible_agents[::-1]):
        print(f"\nthe model as {seat}, against {name}")
        policies = {seat: model, other: pool.members[name]}
        print(marlvec.evaluate(game, policies, args.games, seed=10**6, deterministic=greedy))
