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
from ..._errors import ArgumentTypeError, GameDataError, UnsupportedError
from ..adapters.masks import KEY

(_NUMBER,), (_FLAG,) = leaves(Box(0, 1, (), np.float64)), leaves(Box(0, 1, (), np.bool_))
_KINDS = {"observe": "observation", "action_masks": "mask", "infos": "info", "state": "state"}


class CheckedGame:
    """Lists, and the first axis of a matrix, go by agent in the order of ``possible_agents``."""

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
        self._mask_widths = list(map(mask_width, self.action_spaces))
        self.has_deaths, self.has_infos = hasattr(game, "alive"), hasattr(game, "infos")
        self.has_masks = hasattr(game, "action_masks") or any(
            leaf.path == (KEY,) for own in self.observation_leaves for leaf in own
        )
        game.allocate(copies)

    def step(self, actions: dict[Agent, Any]) -> tuple[Array, Array, Array]:
        """The matrix of rewards, and the two flags, in arrays that the game cannot change."""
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
        return {
            agent: assemble(space, iter(own)) if nested else own[0]
            for agent, space, nested, own in zip(
                self.agents, self.action_spaces, self._nested, parts
            )
        }

    def observe(self) -> list[list[Array]]:
        """An array for each leaf of each agent's space."""
        values = self._by_agent("observe", self.game.observe())
        by_agent = zip(self.agents, values, self.observation_leaves)
        return [self._parts("observe", *own) for own in by_agent]

    def alive(self) -> Array:
        return self._matrix("alive", self.game.alive(), _FLAG)

    def masks(self) -> list[Array | None]:
        """From ``action_masks()`` or else from the observations. None where an agent has none."""
        if not self.has_masks:
            return [None] * len(self.agents)
        own = hasattr(self.game, "action_masks")
        method, masks = "action_masks" if own else "observe", []
        values = getattr(self.game, method)()
        for agent, width in zip(self.agents, self._mask_widths):
            mask = self._by_agent(method, values, [agent])[0] if width else None
            if not own:
                mask = mask.get(KEY) if isinstance(mask, Mapping) else None
            if mask is not None:
                mask = self._array(method, agent, mask, _NUMBER._replace(shape=(width,))) != 0
            masks.append(mask)
        return masks

    def infos(self) -> list[dict[Any, Array]]:
        checked = []
        for agent, info in zip(self.agents, self._by_agent("infos", self.game.infos())):
            if not isinstance(info, Mapping) or any(
                np.shape(value)[:1] != (self.copies,) for value in info.values()
            ):
                raise GameDataError(
                    f"infos() must give agent {agent!r} a dict of arrays, each with an entry for "
                    f"each of the {self.copies} copies, but it gave {info!r:.200}.",
                    kind="info",
                )
            checked.append({key: snapshot(np.asarray(value)) for key, value in info.items()})
        return checked

    def state(self) -> list[Array]:
        """An array for each leaf of ``state_space``."""
        self.require("state", "state_space")
        return self._parts("state", "the state", self.game.state(), leaves(self.game.state_space))

    def require(self, *names: str) -> None:
        if any(getattr(self.game, name, None) is None for name in names):
            kind = type(self.game).__name__
            raise UnsupportedError(f"this needs {' and '.join(names)}. Add that to {kind}.")

    def _by_agent(self, method: str, values: Any, agents: Sequence[Agent] = ()) -> list[Any]:
        try:
            return [values[agent] for agent in agents or self.agents]
        except (LookupError, TypeError):
            keys = list(values) if isinstance(values, Mapping) else []
            missing = next(agent for agent in agents or self.agents if agent not in keys)
            raise GameDataError(
                f"{method}() returned nothing for agent {missing!r}. Return a dict with an entry "
                f"for each of possible_agents, in place of {keys or values!r:.100}.",
                kind="keys",
            ) from None

    def _matrix(self, method: str, values: Any, leaf: Leaf) -> Array:
        pairs = zip(self.agents, self._by_agent(method, values))
        return np.array([self._array(method, agent, own, leaf) for agent, own in pairs], leaf.dtype)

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
