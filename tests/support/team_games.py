"""Generated games of teams, in which every move of every agent shows in the data."""

import os
import random
import zlib

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec

ACTION_SPACES = {
    "discrete": lambda team: spaces.Discrete(4, start=-1),
    "unlike": lambda team: spaces.Discrete(3 + team % 2),
    "multi": lambda team: spaces.MultiDiscrete([2, 3]),
    "box": lambda team: spaces.Box(-1, 1, (2,)),
    # These are equal in either order, but the order decides the draws.
    "dict": lambda team: spaces.Dict(
        [("a", spaces.Discrete(2)), ("b", spaces.Discrete(3))][:: (-1) ** team]
    ),
}
HABITS = {
    "sizes": [(1, 1), (2, 2), (1, 2, 1), (2, 1, 2)],
    "lengths": [(3, 3, 3), (3, 4, 5), (3, 4, 5), (4, 3, 4)],  # of each team's observations
    "actions": list(ACTION_SPACES),
    "shared_by": ["all", "team", "agent", "call"],  # who gets the same action space object
    "masks": [None, None, "info", "observation", "method", "sometimes"],
    "infos": ["empty", "each", "game-wide"],
    "absences": [False, False, True],
    "turns": [False, False, False, True],
}
PLAIN = {
    "sizes": (1, 2, 1),
    "lengths": (3, 4, 5),
    "actions": "discrete",
    "shared_by": "agent",
    "masks": None,
    "infos": "empty",
    "absences": False,
    "turns": False,
}
TEAMS = ["red", "blue", "green"]
DOOMED_SEED = 101


class Crash(Exception):
    pass


def draw_habits(number):
    rng = random.Random(number)
    habits = {name: rng.choice(choices) for name, choices in HABITS.items()}
    if habits["actions"] not in ("discrete", "unlike"):
        habits["masks"] = None
    if habits["turns"]:
        habits["absences"] = False
        habits["infos"] = "each"
        if habits["masks"] == "method":
            habits["masks"] = "info"
    return habits


def teams_of(habits):
    """The option `teams`, which a turn-based game needs."""
    sizes = zip(TEAMS, habits["sizes"])
    return {team: [f"{team}_{member}" for member in range(size)] for team, size in sizes}


def team_game(habits, fault=None):
    game = TeamGame(habits, fault)
    if not habits["turns"]:
        return game
    game = parallel_to_aec(game)
    game.metadata = {**game.metadata, "is_parallelizable": False}
    return game


class TeamGame(ParallelEnv):
    """Observations and rewards follow from a checksum of the seed and of all moves since then.

    An illegal move raises. With a `fault`, "raise" or "exit", the copy that has `DOOMED_SEED`
    fails in its third step.
    """

    metadata = {"name": "teams"}
    render_mode = None

    def __init__(self, habits, fault=None):
        self.habits, self.fault = habits, fault
        self.team = {
            f"{TEAMS[team]}_{member}": team
            for team, size in enumerate(habits["sizes"])
            for member in range(size)
        }
        self.possible_agents = list(self.team)
        self.made = {}
        self.seed = self.checksum = self.steps = 0
        if habits["masks"] == "method":
            self.action_masks = self.mask

    def observation_space(self, agent):
        box = spaces.Box(0, 999, (self.habits["lengths"][self.team[agent]],), np.float32)
        if self.habits["masks"] != "observation":
            return box
        mask = spaces.Box(0, 1, (self.action_space(agent).n,), np.int8)
        return spaces.Dict(observation=box, action_mask=mask)

    def action_space(self, agent):
        team, shared_by = self.team[agent], self.habits["shared_by"]
        make = ACTION_SPACES[self.habits["actions"]]
        if shared_by == "call":
            return make(team)
        owner = {"all": None, "team": team, "agent": agent}[shared_by]
        if self.habits["actions"] in ("unlike", "dict"):  # even and odd teams cannot share one
            owner = owner, team % 2
        if owner not in self.made:
            self.made[owner] = make(team)
        return self.made[owner]

    def draw(self, *salt):
        return zlib.crc32(repr((self.checksum, salt)).encode()) % 997

    def mask(self, agent):
        size = int(self.action_space(agent).n)
        allowed = 1 + self.draw(agent, "mask") % (2**size - 1)
        return np.int8([allowed >> bit & 1 for bit in range(size)])

    def has_mask(self):
        return bool(self.habits["masks"]) and (self.habits["masks"] != "sometimes" or self.t % 3)

    def observe(self, agent):
        length = self.habits["lengths"][self.team[agent]]
        seen = np.float32([self.draw(agent, place) for place in range(length)])
        if self.habits["masks"] == "observation":
            return {"observation": seen, "action_mask": self.mask(agent)}
        return seen

    def infos(self, agents):
        infos = {agent: {} for agent in agents}
        for agent, info in infos.items():
            if self.habits["masks"] in ("info", "sometimes") and self.has_mask():
                info["action_mask"] = self.mask(agent)
            if self.habits["infos"] == "each":
                info["luck"] = self.draw(agent, "info")
        if self.habits["infos"] == "game-wide":
            infos["score"] = self.draw("score")
        return infos

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.seed = self.checksum = seed
            self.steps = 0
        self.t, self.length = 0, 4 + self.draw("length") % 4
        self.agents = list(self.possible_agents)
        return {agent: self.observe(agent) for agent in self.agents}, self.infos(self.agents)

    def step(self, actions):
        self.steps += 1
        if self.fault and (self.seed, self.steps) == (DOOMED_SEED, 3):
            if self.fault == "exit":
                os._exit(7)
            raise Crash
        assert list(actions) == self.agents
        for agent, action in actions.items():
            if self.has_mask():
                assert self.mask(agent)[action - self.action_space(agent).start], "illegal move"
        moves = [spaces.flatten(self.action_space(a), actions[a]).tolist() for a in actions]
        self.checksum = zlib.crc32(repr((self.checksum, moves)).encode())
        self.t += 1
        over = self.t == self.length
        staying = list(self.possible_agents)
        if self.habits["absences"]:  # any agent but the first may leave, and come back
            staying[1:] = [agent for agent in staying[1:] if self.draw(agent, "leaves") % 5]
        shown = [a for a in self.possible_agents if a in self.agents or a in staying]
        self.agents = [] if over else staying
        return (
            {agent: self.observe(agent) for agent in shown},
            {agent: self.draw(agent, "reward") / 8 for agent in shown},
            {agent: agent not in staying for agent in shown},
            dict.fromkeys(shown, over),
            self.infos(shown),
        )


class Follower:
    """An opponent whose legal moves follow from what it sees."""

    def __init__(self, habits):
        self.game = TeamGame(habits)

    def __call__(self, agent, observations, masks):
        space = self.game.action_space(agent)
        if isinstance(observations, dict):
            observations = observations["observation"]
        return [self.move(space, int(seen.sum()), mask) for seen, mask in zip(observations, masks)]

    @staticmethod
    def move(space, number, mask):
        if isinstance(space, spaces.Discrete):
            legal = np.flatnonzero(mask)
            return space.start + legal[number % len(legal)]
        space.seed(number)
        return space.sample()


def play(env, habits, seed, steps=16, before_step=None):
    """Plays the learners of a `base_class="pettingzoo"` env, and returns all that it gave."""
    follower = Follower(habits)
    history = [env.reset(seed=seed)]
    for step in range(steps):
        if before_step:
            before_step(env, step)
        masks = dict.fromkeys(env.possible_agents, np.ones((env.num_copies, 3), bool))
        if habits["masks"] and env.has_attr("action_masks"):
            masks = env.by_agent(env.action_masks())
        seen = history[-1][0]
        history.append(env.step({a: follower(a, seen[a], masks[a]) for a in seen}))
    return history
