"""An array game with any spaces, whose every value depends on all the moves so far."""

import math

import numpy as np
from gymnasium import spaces

import marlvec

NAMES = ["red_0", "blue_0", "red_1"]


def noise(keys, salt, *shape):
    """Numbers from 0 to 1, for each key."""
    places = np.arange(math.prod(shape)).reshape(shape)
    keys = keys.reshape(-1, *[1] * len(shape))
    return (keys * (salt * 7919 + places * 104729 + 13) + places * 31) % 1009 / 1009


class Hash(marlvec.ArrayGame):
    """It reuses its arrays, gives float64 for any dtype, and refuses an action of the wrong shape.

    `hook(game)` runs at the start of each step.
    """

    metadata = {"name": "hash", "render_fps": 3}
    state_space = spaces.Box(0, 1, (2,))

    def __init__(self, seen, moves, hook=None, render_mode=None):
        self.possible_agents = NAMES[: len(seen)]
        self.seen, self.moves = dict(zip(NAMES, seen)), dict(zip(NAMES, moves))
        self.hook, self.render_mode = hook, render_mode
        self.longest, self.observed, self.closed = 7, 0, False

    def observation_space(self, agent):
        return self.seen[agent]

    def action_space(self, agent):
        return self.moves[agent]

    def allocate(self, copies):
        assert not hasattr(self, "keys")
        self.keys, self.t, self.length = np.zeros((3, copies), np.int64)
        self.buffers = {a: np.zeros((copies, *space.shape)) for a, space in self.seen.items()}

    def reset(self, copies, generators, options):
        self.keys[copies] = [
            rng.integers(1, 10**6) + (options or {}).get("add", 0) for rng in generators
        ]
        self.length[copies] = [rng.integers(2, self.longest + 1) for rng in generators]
        self.t[copies] = 0

    def playing(self):
        return dict.fromkeys(self.possible_agents, np.ones(len(self.t), bool))

    def step(self, actions):
        if self.hook:
            self.hook(self)
        playing = self.playing()
        for agent, space in self.moves.items():
            assert actions[agent].shape == (len(self.t), *space.shape)
            if isinstance(space, spaces.Discrete):
                assert all(map(space.contains, actions[agent]))
            moves = (actions[agent] * 64).astype(np.int64).reshape(len(self.t), -1)
            effect = moves @ np.arange(1, moves.shape[1] + 1)
            self.keys[:] = (self.keys * 48271 + effect * playing[agent] + 1) % 1_000_003
        self.t += 1
        rewards = {a: noise(self.keys, i) * playing[a] for i, a in enumerate(self.possible_agents)}
        over = self.t >= self.length
        return rewards, over & (self.length % 2 == 0), over & (self.length % 2 == 1)

    def observe(self):
        self.observed += 1
        for number, (agent, space) in enumerate(self.seen.items()):
            values = noise(self.keys, number + 5, *space.shape) * 9
            self.buffers[agent][...] = values if space.dtype.kind == "f" else values.round()
        return self.buffers

    def infos(self):
        return {a: {"t": self.t, "pair": noise(self.keys, 9, 2)} for a in self.possible_agents}

    def state(self):
        return noise(self.keys, 11, 2)

    def render(self, copy):
        return np.full((16, 16, 3), self.keys[copy] % 256, np.uint8)

    def close(self):
        self.closed = True


class Deaths:
    """The first agent plays to the end. The others die, sooner in some episodes than in others."""

    def playing(self):
        lives = [99, *(self.length * (i + 2) % 5 + 1 for i in range(2))]
        return {agent: self.t < life for agent, life in zip(self.possible_agents, lives)}

    def alive(self):
        return self.playing()


class Visits(Deaths):
    """The others may join late, and come back after they have died."""

    def playing(self):
        others = [(self.t + self.length * i) % 5 < 2 for i in (1, 2)]
        return dict(zip(self.possible_agents, [self.t >= 0, *others]))


class Masks:
    def action_masks(self):
        masks = {a: noise(self.keys, 17, int(space.n)) < 0.6 for a, space in self.moves.items()}
        for mask in masks.values():
            mask[:, 0] = True
        return masks


class DyingHash(Deaths, Hash):
    pass


class VisitedHash(Visits, Hash):
    pass


class MaskedHash(Masks, Hash):
    pass


class FullHash(Deaths, Masks, Hash):
    pass


def unlike(kind=FullHash, **keywords):
    """Three agents, of which the two red ones have the same spaces."""
    red, blue = spaces.Box(0, 9, (3,)), spaces.Box(0, 9, (5,))
    moves = [spaces.Discrete(2), spaces.Discrete(4), spaces.Discrete(2)]
    return kind([red, blue, red], moves, **keywords)


def wrapped(game, library=marlvec):
    game = library.pad_action_space_v0(library.pad_observations_v0(game))
    return library.frame_stack_v1(library.agent_indicator_v0(game), 3)


def bits(value):
    """Unlike ==, this tells -0.0 from 0.0, and float32 from float64."""
    if isinstance(value, spaces.Box):
        return bits((value.low, value.high))
    if isinstance(value, dict):
        return {key: bits(part) for key, part in value.items()}
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.object_:
        return [bits(part) for part in value]
    if value is None or isinstance(value, spaces.Space):
        return value
    value = np.asarray(value)
    return value.dtype, value.shape, value.tobytes()
