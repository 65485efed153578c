"""Small real PettingZoo games whose right answers are known."""

import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Game(ParallelEnv):
    """Observes [seed, step, own action, a draw from its own generator]; truncates at `length`.

    The reward is the action plus 1. `hook(game)` runs at the start of each step.
    """

    metadata = {"name": "game", "render_modes": ["rgb_array"], "render_fps": 7}

    def __init__(self, agents=2, length=3, hook=None, render_mode=None, closed_log=None):
        self.possible_agents = [f"p{i}" for i in range(agents)]
        self.length = length
        self.hook = hook
        self.render_mode = render_mode
        self.closed_log = closed_log
        self.rng = np.random.default_rng(0)
        self.seed = -1
        self.seeds = []
        self.options = None
        self.t = 0
        self.state_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.state_calls = 0
        self._observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
        self._action_space = spaces.Discrete(3)

    def observation_space(self, agent):
        return self._observation_space

    def action_space(self, agent):
        return self._action_space

    def observe(self, agent, action=0):
        return np.array([self.seed, self.t, action, self.rng.random()])

    def info(self, agent):
        return {}

    def reset(self, seed=None, options=None):
        self.seeds.append(seed)
        self.options = options
        if seed is not None:
            self.seed, self.rng = seed, np.random.default_rng(seed)
        self.t = 0
        self.agents = list(self.possible_agents)
        return {a: self.observe(a) for a in self.agents}, {a: self.info(a) for a in self.agents}

    def step(self, actions):
        self.t += 1
        self.last_actions = actions
        if self.hook:
            self.hook(self)
        agents, over = self.agents, self.t >= self.length
        if over:
            self.agents = []
        return (
            {a: self.observe(a, actions[a]) for a in agents},
            {a: self.reward(actions[a]) for a in agents},
            dict.fromkeys(agents, False),
            dict.fromkeys(agents, over),
            {a: self.info(a) for a in agents},
        )

    def reward(self, action):
        return action + 1

    def state(self):
        self.state_calls += 1
        return np.array([self.seed, self.t], float)

    def render(self):
        return np.full((16, 16, 3), (self.seed + 40 * self.t) % 256, np.uint8)

    def close(self):
        if self.closed_log:
            with open(self.closed_log, "a") as log:
                log.write("closed\n")

    def pid(self):
        return os.getpid()

    def run(self, function):
        """Runs `function(game)` where the copy lives."""
        return function(self)


class Sides(Game):
    """Two teams. An agent observes its place among all, and blue one more number if `unlike`."""

    def __init__(self, size=2, unlike=False, **kwargs):
        super().__init__(**kwargs)
        self.possible_agents = [f"{team}_{i}" for team in ("red", "blue") for i in range(size)]
        self.unlike = unlike

    def observation_space(self, agent):
        return spaces.Box(-1, 99, (3 + (self.unlike and "blue" in agent),), np.float32)

    def observe(self, agent, action=0):
        seen = np.float32([self.seed, self.t, self.possible_agents.index(agent), 0])
        return seen[: self.observation_space(agent).shape[0]]


class Reusing(Game):
    """Hands out the same observation array and the same info dict every time."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.buffers = {a: np.zeros(4) for a in self.possible_agents}
        self.shared_info = {"t": 0, "nested": {"array": np.zeros(1)}}

    def observe(self, agent, action=0):
        self.buffers[agent][:] = super().observe(agent, action)
        return self.buffers[agent]

    def info(self, agent):
        self.shared_info["t"] = self.shared_info["nested"]["array"][0] = self.t
        return self.shared_info


class Echo(Game):
    """Observes the action that it was given, in any space."""

    def __init__(self, space, **kwargs):
        super().__init__(**kwargs)
        self._observation_space = self._action_space = space

    def reset(self, seed=None, options=None):
        if seed is not None:
            self._observation_space.seed(seed)
        return super().reset(seed, options)

    def observe(self, agent, action=None):
        return self._observation_space.sample() if action is None else action

    def reward(self, action):
        return 0.0


class Comings(Game):
    """Reward 1 a step. p0 terminates at step 2, p2 joins at step 3, and step 5 truncates."""

    def __init__(self, space=None, joins=True):
        super().__init__(agents=3, length=5)
        self.joins = joins
        self.space = space
        if space is not None:
            self._observation_space = space

    def observe(self, agent, action=0):
        return np.full(4, self.t + 1.0) if self.space is None else self.space.sample()

    def reset(self, seed=None, options=None):
        observations, infos = super().reset(seed, options)
        if self.joins:
            self.agents.remove("p2")
            del observations["p2"], infos["p2"]
        return observations, infos

    def step(self, actions):
        assert set(actions) == set(self.agents), (actions, self.agents)
        self.t += 1
        agents = self.agents + ["p2"] * (self.joins and self.t == 3)
        terminations = {a: a == "p0" and self.t == 2 for a in agents}
        truncations = dict.fromkeys(agents, self.t == 5)
        self.agents = [a for a in agents if not (terminations[a] or truncations[a])]
        observations = {a: self.observe(a) for a in agents}
        infos = {a: self.info(a) for a in agents}
        return observations, dict.fromkeys(agents, 1), terminations, truncations, infos


class Masked(Game):
    """One action of three is legal, and any other raises. p0 dies at step 2 if `deaths`."""

    def __init__(self, source, deaths=False):
        super().__init__(length=4)
        self.source = source
        self.deaths = deaths
        self.legal = {}
        if source == "observation":
            self._observation_space = spaces.Dict(
                observation=self._observation_space, action_mask=spaces.Box(0, 1, (3,), np.int8)
            )
        if source == "method":
            self.action_masks = lambda: {a: self.mask(a) for a in self.agents}
        if source == "method_by_agent":
            self.action_masks = self.mask

    def mask(self, agent):
        return np.eye(3, dtype=np.int8)[self.legal[agent]]

    def observe(self, agent, action=0):
        self.legal[agent] = int(self.rng.integers(3))
        observation = np.array([0.0, self.t, self.legal[agent], 0.0])
        if self.source == "observation":
            return {"observation": observation, "action_mask": self.mask(agent)}
        return observation

    def info(self, agent):
        return {"action_mask": self.mask(agent)} if self.source == "info" else {}

    def step(self, actions):
        assert actions == {a: self.legal[a] for a in self.agents}, "illegal move"
        result = super().step(actions)
        if self.deaths and self.t == 2:
            result[2]["p0"] = True
            self.agents = ["p1"]
        return result


class Single(gymnasium.Env):
    """A single-agent game that terminates at step 2."""

    observation_space = spaces.Box(0, 9, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {"first": True}

    def step(self, action):
        self.t += 1
        return np.full(1, self.t, np.float32), 1.0, self.t == 2, False, {"t": self.t}


def at(step, action, seed=None):
    """A hook that runs `action()` at this step, in every copy or in the one with this seed."""

    def hook(game):
        if game.t == step and seed in (None, game.seed):
            action()

    return hook


def hang():
    time.sleep(600)  # the stuck line


class Nim(AECEnv):
    """Players take one stone or two in turn, and whoever takes the last wins 1 from the other.

    Each move also gives the other player 0.25.
    """

    metadata = {"name": "nim", "is_parallelizable": False}
    possible_agents = ["first", "second"]

    def __init__(self, stones):
        self.start = stones

    def observation_space(self, agent):
        return spaces.Dict(
            observation=spaces.Box(0, 99, (1,), np.int64),
            action_mask=spaces.Box(0, 1, (2,), np.int8),
        )

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.stones = self.start
        self.agents = list(self.possible_agents)
        self.agent_selection = "first"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        mask = np.int8([self.stones >= 1, self.stones >= 2])
        return {"observation": np.array([self.stones]), "action_mask": mask}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        other = "second" if mover == "first" else "first"
        self.stones -= action + 1
        assert self.stones >= 0, "illegal move"
        won = self.stones == 0
        self.rewards = {mover: 1 * won, other: 0.25 - won}
        self.terminations = dict.fromkeys(self.agents, won)
        self._cumulative_rewards[mover] = 0
        self._accumulate_rewards()
        self.agent_selection = other


class NativeGenerator:
    """A generator that marlvec knows nothing of."""

    def __init__(self, seed):
        self.state = seed

    def random(self):
        self.state = (self.state * 1103515245 + 12345) % 2**31
        return self.state / 2**31
