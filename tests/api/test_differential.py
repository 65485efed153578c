"""Generated games, odd but legal, give the same data as under SuperSuit in one process.

`expect` turns SuperSuit's results into ours by the differences that docs/supersuit-details.md
lists, and by no others. Set MARLVEC_ODD_GAMES to try more games.
"""

import copy
import os
import random
from collections import OrderedDict, defaultdict

import numpy as np
import pytest
import supersuit as ss
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import concatenate, create_empty_array
from pettingzoo import ParallelEnv

GAMES = int(os.environ.get("MARLVEC_ODD_GAMES", "80"))

SPACES = [
    spaces.Box(-1, 1, (), np.float32),
    spaces.Box(-1, 1, (1,), np.float64),
    spaces.Box(-1, 1, (3,), np.float32),
    spaces.Box(-1, 1, (2,), np.float16),
    spaces.Box(-9, 9, (2,), np.int8),
    spaces.Box(0, 255, (2, 3), np.uint8),
    spaces.Box(0, 1, (2,), bool),
    spaces.Box(0, 1, (0,), np.float32),
    spaces.Discrete(1),
    spaces.Discrete(4, start=-1),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary([2, 2]),
    spaces.Dict(b=spaces.Discrete(3), a=spaces.Box(0, 1, (2,))),
    spaces.Dict(action_mask=spaces.MultiBinary(4), a=spaces.Dict(a=spaces.Discrete(2))),
    spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,))]),
]
HABITS = {
    "names": [["a"], ["b", "a"], [2, 0, 1], [("x", 0), ("x", 1)], ["", "0", 0, None]],
    "observation_space": SPACES,
    "action_space": SPACES,
    "observation": ["plain", "list", "double", "strided", "big-endian"],
    "reward": [float, int, bool, np.float16, np.int64, np.array, "vector"],
    "flag": [bool, int, np.bool_, np.float32, np.array],
    "table": [dict, OrderedDict, "defaultdict"],
    "sequence": [list, tuple],
    "infos": ["empty", "flat", "nested", "some"],
    "shuffles": [False, True],
    "sparse": [False, True],
    "scores": [False, True],
    "spoils_actions": [False, True],
    "empties_agents": [False, True],
    "mid-game": ["nothing", "flags", "deaths"],
}


def draw_habits(number):
    rng = random.Random(number)
    return {name: rng.choice(choices) for name, choices in HABITS.items()}


class Odd(ParallelEnv):
    """What it does follows from its habits, its seed and the actions, which its infos repeat."""

    metadata = {"name": "odd"}
    render_mode = None

    def __init__(self, habits):
        self.habits = habits
        self.possible_agents = habits["sequence"](habits["names"])
        self.spaces = copy.deepcopy((habits["observation_space"], habits["action_space"]))
        if habits["reward"] == "vector":
            self.reward_space = lambda agent: spaces.Box(-9, 9, (2,))

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = random.Random(seed)
            self.spaces[0].seed(seed)
        self.agents = self.possible_agents[:]
        self.left, self.dead = self.rng.randint(1, 6), {}
        return self.table(self.observe), self.infos("first", {}, whole=False)

    def step(self, actions):
        assert list(actions) == list(self.agents)
        rng, habits = self.rng, self.habits
        heard = {agent: spaces.flatten(self.spaces[1], a).tolist() for agent, a in actions.items()}
        for agent in list(actions) if habits["spoils_actions"] else ():
            if isinstance(action := actions.pop(agent), np.ndarray):
                action[...] = 0
        self.left -= 1
        causes = dict.fromkeys(self.possible_agents, (0, 0))
        for agent in self.agents[bool(self.left) :]:
            if not self.left or (habits["mid-game"] != "nothing" and rng.random() < 0.3):
                causes[agent] = rng.choice([(1, 0), (0, 1), (1, 1)])
        if habits["mid-game"] == "deaths" and self.left:
            self.dead.update((agent, causes[agent]) for agent in self.agents if any(causes[agent]))
            self.agents = [agent for agent in self.agents if agent not in self.dead]
        if not self.left and habits["empties_agents"]:
            self.agents = []
        causes.update(self.dead)
        rewards = self.table(self.reward)
        if habits["sparse"]:
            del rewards[rng.choice(habits["names"])]
        order = self.order()
        flags = [self.table(lambda a, i=i: habits["flag"](causes[a][i]), order) for i in (0, 1)]
        return self.table(self.observe), rewards, *flags, self.infos("heard", heard, not self.left)

    def order(self):
        names = self.habits["names"]
        return self.rng.sample(names, len(names)) if self.habits["shuffles"] else names

    def table(self, value, order=None):
        entries = {agent: value(agent) for agent in order or self.order()}
        kind = self.habits["table"]
        return defaultdict(dict, entries) if kind == "defaultdict" else kind(entries)

    def observe(self, agent):
        value, form = self.spaces[0].sample(), self.habits["observation"]
        if not isinstance(value, np.ndarray) or not value.ndim or not value.size:
            return value
        if form == "list" and value.dtype.kind != "u":  # SuperSuit refuses that cast
            return value.tolist()
        if form == "double" and value.dtype.kind == "f":
            return value.astype(float) / 3
        if form == "big-endian":
            return value.astype(value.dtype.newbyteorder(">"))
        return np.repeat(value, 2, axis=-1)[..., ::2] if form == "strided" else value

    def reward(self, agent):
        value, kind = self.rng.uniform(-2, 2), self.habits["reward"]
        return np.array([value, 1]) if kind == "vector" else kind(value)

    def infos(self, key, values, whole):
        form = self.habits["infos"]

        def info(agent):
            if form == "empty":
                return {}
            return {
                key: {"deep": [values.get(agent)]} if form == "nested" else repr(values.get(agent))
            }

        infos = self.table(info)
        if form == "some" and not whole:  # SuperSuit needs them all at the end
            del infos[self.rng.choice(self.habits["names"])]
        if self.habits["scores"]:
            infos["score"] = 0
        return infos


def play(env, space):
    space = copy.deepcopy(space)
    space.seed(0)
    first, infos = env.reset(seed=5)
    history = [{"observations": first, "infos": infos}]
    for _ in range(14):
        moves = [space.sample() for _ in range(env.num_envs)]
        result = env.step(concatenate(space, moves, create_empty_array(space, env.num_envs)))
        names = "observations", "rewards", "terminations", "truncations", "infos"
        history.append(dict(zip(names, copy.deepcopy(result))))
    for step in history:
        for info in step["infos"]:
            if "terminal_observation" in info:  # SuperSuit's is not converted to the space's dtype
                seen, last = env.observation_space, info["terminal_observation"]
                info["terminal_observation"] = concatenate(
                    seen, [last], create_empty_array(seen, 1)
                )
    env.close()
    return history


def expect(history, habits):
    for step in history:
        step["infos"] = [{"score": 0, **i} if habits["scores"] else i for i in step["infos"]]
        ended = np.array(["terminal_observation" in info for info in step["infos"]])
        for flags in {"terminations", "truncations"} & step.keys():
            step[flags] = (step[flags] != 0) & (ended | (habits["mid-game"] != "deaths"))
    return history


def compare(vec, number, **layout):
    habits = draw_habits(number)
    habits["sparse"] &= habits["reward"] != "vector"  # SuperSuit cannot stack a 0 with vectors
    source = ss.pettingzoo_env_to_vec_env_v1(Odd(habits))
    source.black_death = habits["mid-game"] == "deaths"
    expected = expect(play(ss.concat_vec_envs_v1(source, 3), habits["action_space"]), habits)
    found = play(vec(source, 3, **layout), habits["action_space"])
    for t, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        for part in theirs:
            same = data_equivalence(ours[part], theirs[part], exact=True)
            assert same, f"game {number}, step {t}: {ours[part]} != {theirs[part]}\n{habits}"


def test_odd_games_in_process(vec):
    for number in range(GAMES):
        compare(vec, number)


@pytest.mark.parametrize("number", range(2))
def test_odd_games_in_workers(vec, number):
    compare(vec, GAMES + number, num_cpus=2)
