"""Finding an agent's action mask, wherever the game keeps it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from .._data.plan import Agent
from .._data.spaces import Array, Space, mask_width, zero
from .._errors import GameDataError
from . import attributes

KEY = "action_mask"


def absent_observation(space: Space) -> Any:
    """Zeros, but with a mask that allows something: a policy turns an empty one into NaN."""
    observation = zero(space)
    if isinstance(space, spaces.Dict) and KEY in space.spaces:
        observation[KEY] = allow_all(observation[KEY])
    return observation


def allow_all(mask: Any) -> Any:
    return tuple(map(allow_all, mask)) if isinstance(mask, tuple) else np.ones_like(mask)


class MaskFinder:
    """Looks in the observation, then in the info, then asks the game's ``action_masks``."""

    def __init__(self, env: Any, copy: int, agents: Sequence[Agent]) -> None:
        self._copy = copy
        self._agents = agents
        self._method = attributes.find(env, "action_masks", None)
        self._answer: Any = None

    @property
    def has_method(self) -> bool:
        return callable(self._method)

    def drop_method(self) -> None:
        self._method = None

    def forget(self) -> None:
        """The game has moved on, so the method's last answer no longer holds."""
        self._answer = None

    def find(
        self, seat: int, space: Space, observation: Any, info: Any, *, alone: bool = False
    ) -> Array | None:
        """``alone`` says that a single flat mask from the method belongs to this seat."""
        width = mask_width(space)
        if not width:
            return None
        if isinstance(observation, Mapping) and KEY in observation:
            mask, source = observation[KEY], "observation"
        elif isinstance(info, Mapping) and KEY in info:
            mask, source = info[KEY], "info"
        elif self.has_method:
            mask, source = self._ask(seat, alone), "action_masks() method"
        else:
            return None
        if mask is None:
            return None
        if isinstance(mask, tuple | list) and all(np.ndim(part) == 1 for part in mask):
            mask = np.concatenate(mask)  # Gymnasium's form for MultiDiscrete
        mask = np.asarray(mask)
        if mask.shape != (width,):
            raise GameDataError(
                f"the action mask of agent {self._agents[seat]!r} in copy {self._copy}, from the "
                f"game's {source}, has shape {mask.shape}, but its action space {space} needs "
                f"shape ({width},). Give the mask one entry for each choice.",
                kind="mask",
            )
        return mask.astype(bool)

    def _ask(self, seat: int, alone: bool) -> Any:
        if self._takes_agent:
            return self._method(self._agents[seat])
        if self._answer is None:
            self._answer = self._method()
        answer = self._answer
        if isinstance(answer, Mapping):
            return answer.get(self._agents[seat])
        if alone or answer is None or len(answer) != len(self._agents) or not np.ndim(answer[0]):
            return answer
        return answer[seat]

    @functools.cached_property
    def _takes_agent(self) -> bool:
        parameters = inspect.signature(self._method).parameters.values()
        return any(
            p.name == "agent" or (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD)
            for p in parameters
        )
