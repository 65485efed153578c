"""Calling an array game's methods, and checking what they return against its spaces."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple

from ..._base.names import Agent
from ..._batch.reading import convert
from ..._batch.snapshot import snapshot
from ..._batch.spaces import Array, Leaf, assemble, leaves, mask_width
from ..._errors import ArgumentTypeError, GameDataError, GameDataWarning, UnsupportedError, warn
from ..adapters.masks import KEY, SignCheck
from .wrappers.base import ArrayWrapper

ArrayInfo = dict[Any, Array]  # one agent's info, with an array over copies under each key

(_NUMBER,) = leaves(Box(0, 1, (), np.float64))
(_FLAG,) = leaves(Box(0, 1, (), np.bool_))
_KINDS = {"observe": "observation", "action_masks": "mask", "infos": "info", "state": "state"}


class CheckedGame:
    """Lists, and the first axis of a matrix, go by agent in the order of ``possible_agents``.

    The masks are read once for each position, and kept. :meth:`reset` and :meth:`step` lead to a
    new position. Whoever changes the game in another way must call :meth:`forget_position`.
    """

    def __init__(self, game: Any, copies: int) -> None:
        self.game, self.copies = game, copies
        self.agents = list(game.possible_agents)
        self.action_spaces = [game.action_space(agent) for agent in self.agents]
        self.observation_leaves = [leaves(game.observation_space(agent)) for agent in self.agents]
        self.action_leaves = list(map(leaves, self.action_spaces))
        for agent, seen, done in zip(self.agents, self.observation_leaves, self.action_leaves):
            if loose := [leaf.space for leaf in seen + done if not leaf.fixed]:
                raise ArgumentTypeError(
                    f"the space {loose[0]} of agent {agent!r} has no fixed size, so an array game "
                    "cannot hold its values. Pad them to a Box."
                )
        self._nested = [isinstance(space, Dict | Tuple) for space in self.action_spaces]
        self.has_deaths, self.has_infos = hasattr(game, "alive"), hasattr(game, "infos")

        self._has_mask_method = hasattr(game, "action_masks")
        self._observes_masks = not self._has_mask_method and any(
            leaf.path == (KEY,) for seen in self.observation_leaves for leaf in seen
        )
        self.has_masks = self._has_mask_method or self._observes_masks
        widths = list(map(mask_width, self.action_spaces))
        self._mask_leaves = [_NUMBER._replace(shape=(width,)) for width in widths]
        self._signs = SignCheck()
        self._watches_infos = any(widths) and not self.has_masks  # for masks that would be ignored
        # Of the present position. None until they have been read.
        self._observed_masks: list[Any] | None = None  # as the game gave them, unchecked
        self._masks: list[Array | None] | None = None
        game.allocate(copies)

    def forget_position(self) -> None:
        self._masks = self._observed_masks = None

    def reset(self, copies: Array, generators: list[np.random.Generator], options: Any) -> None:
        self.forget_position()
        self.game.reset(copies, generators, options)

    def step(self, actions: dict[Agent, Any]) -> tuple[Array, Array, Array]:
        """The matrix of rewards, and the two flags, in arrays that the game cannot change."""
        self.forget_position()
        result = self.game.step(actions)
        if not isinstance(result, tuple | list) or len(result) != 3:
            raise GameDataError(
                "step() of an array game must return 3 values (rewards, terminated, truncated), "
                f"but it returned {result!r:.100}."
            )
        terminated = self._array("step", "terminated", result[1], _FLAG).copy()
        truncated = self._array("step", "truncated", result[2], _FLAG).copy()
        return self._matrix("step", result[0], _NUMBER), terminated, truncated

    def nest_actions(self, parts: list[list[Array]]) -> dict[Agent, Any]:
        """What ``step`` takes, from an array for each leaf of each agent's space."""
        actions = {}
        for agent, space, nested, arrays in zip(
            self.agents, self.action_spaces, self._nested, parts
        ):
            actions[agent] = assemble(space, iter(arrays)) if nested else arrays[0]
        return actions

    def observe(self) -> list[list[Array]]:
        """An array for each leaf of each agent's space."""
        observations = self._by_agent("observe", self.game.observe())
        if self._observes_masks:
            self._observed_masks = list(map(_copy_mask, observations))
        return [
            self._parts("observe", agent, observation, wanted)
            for agent, observation, wanted in zip(
                self.agents, observations, self.observation_leaves
            )
        ]

    def alive(self) -> Array:
        return self._matrix("alive", self.game.alive(), _FLAG)

    def masks(self) -> list[Array | None]:
        """From ``action_masks()`` or else from the observations. None where an agent has none."""
        if self._masks is None:
            self._masks = self._read_masks()
        return self._masks

    def infos(self) -> list[ArrayInfo]:
        """Each agent's info, or an empty list if the game has none.

        Arrays of plain values are still the game's, so copy what must outlast its next call.
        """
        if not self.has_infos:
            return []
        infos = self._by_agent("infos", self.game.infos())
        checked = list(map(self._check_info, self.agents, infos))
        if self._watches_infos and any(KEY in info for info in checked):
            warn(
                f'this array game has an "{KEY}" in its infos(), which marlvec does not read as a '
                "mask. So trainers get no masks, and a random opponent makes illegal moves. Give "
                "the game an action_masks() method that returns each agent's masks.",
                GameDataWarning,
            )
            self._watches_infos = False
        return checked

    def state(self) -> list[Array]:
        """An array for each leaf of ``state_space``."""
        self.require("state", "state_space")
        return self._parts("state", "the state", self.game.state(), leaves(self.game.state_space))

    def require(self, *names: str) -> None:
        if any(getattr(self.game, name, None) is None for name in names):
            game = self.game
            while isinstance(game, ArrayWrapper):
                game = game.env
            kind = type(game).__name__
            raise UnsupportedError(f"this needs {' and '.join(names)}. Add that to {kind}.")

    def _read_masks(self) -> list[Array | None]:
        masks: list[Array | None] = [None] * len(self.agents)
        if not self.has_masks:
            return masks
        if self._has_mask_method:
            method, given = "action_masks", self._ask_for_masks()
        else:
            if self._observed_masks is None:
                self.observe()
            assert self._observed_masks is not None
            method, given = "observe", self._observed_masks
        for number, (agent, mask, leaf) in enumerate(zip(self.agents, given, self._mask_leaves)):
            if mask is not None and leaf.shape[0]:
                array = self._array(method, agent, mask, leaf)
                self._signs.look(array)
                masks[number] = array.astype(bool)
        return masks

    def _ask_for_masks(self) -> list[Any]:
        """The game may leave out an agent whose action space has no choices to mask."""
        answer = self.game.action_masks()
        masks = []
        for agent, leaf in zip(self.agents, self._mask_leaves):
            if leaf.shape[0]:
                masks += self._by_agent("action_masks", answer, [agent])
            else:
                masks.append(None)
        return masks

    def _check_info(self, agent: Agent, info: Any) -> ArrayInfo:
        if not isinstance(info, Mapping):
            raise self._bad_info(agent, info)
        arrays = {}
        for key, values in info.items():
            array = np.asarray(values)
            if array.shape[:1] != (self.copies,):
                raise self._bad_info(agent, info)
            arrays[key] = snapshot(array) if array.dtype.hasobject else array
        return arrays

    def _bad_info(self, agent: Agent, info: Any) -> GameDataError:
        return GameDataError(
            f"infos() must give agent {agent!r} a dict of arrays, each with an entry for "
            f"each of the {self.copies} copies, but it gave {info!r:.200}.",
            kind="info",
        )

    def _by_agent(self, method: str, values: Any, agents: Sequence[Agent] = ()) -> list[Any]:
        """The entries of these agents, or of all."""
        agents = agents or self.agents
        try:
            return [values[agent] for agent in agents]
        except (LookupError, TypeError):
            keys = list(values) if isinstance(values, Mapping) else []
            missing = next(agent for agent in agents if agent not in keys)
            raise GameDataError(
                f"{method}() returned nothing for agent {missing!r}. Return a dict with an entry "
                f"for each of possible_agents, in place of {keys or values!r:.100}.",
                kind="keys",
            ) from None

    def _matrix(self, method: str, values: Any, leaf: Leaf) -> Array:
        pairs = zip(self.agents, self._by_agent(method, values))
        arrays = [self._array(method, agent, value, leaf) for agent, value in pairs]
        return np.array(arrays, leaf.dtype)

    def _parts(self, method: str, owner: Any, value: Any, wanted: list[Leaf]) -> list[Array]:
        parts = []
        for leaf in wanted:
            try:
                part = leaf.pick(value)
            except (LookupError, TypeError):
                part = None  # which the next line reports
            parts.append(self._array(method, owner, part, leaf))
        return parts

    def _array(self, method: str, owner: Any, value: Any, leaf: Leaf) -> Array:
        shape, dtype = (self.copies, *leaf.shape), leaf.dtype
        if type(value) is np.ndarray and value.dtype is dtype and value.shape == shape:
            return value
        try:
            return convert(value, shape, dtype)
        except ValueError as problem:
            named = f"agent {owner!r}" if owner in self.agents else owner
            raise GameDataError(
                f"what {method}() returned for {named}{leaf.label} {problem}, but "
                f"it must have the shape {shape} and fit {dtype}. Its first axis is the "
                f"{self.copies} copies that the game holds.",
                kind=_KINDS.get(method, "api"),
            ) from None


def _copy_mask(observation: Any) -> Any:
    """The mask in an observation, if any. It is a copy, as the game may reuse its arrays."""
    if isinstance(observation, dict | Mapping):
        return snapshot(observation.get(KEY))
    return None
