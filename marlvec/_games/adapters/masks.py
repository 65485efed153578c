"""Finding an agent's action mask, wherever the game keeps it and in whichever form."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ..._base.names import Agent
from ..._batch.spaces import Array, Space, alike, is_list, mask_width, zero
from ..._errors import GameDataError, GameDataWarning, warn
from .. import attributes

KEY = "action_mask"
_METHOD = "action_masks"
_ARRAYS = frozenset({np.ndarray})  # the usual observations, which are quick to rule out


def has_mask(space: Space | None) -> bool:
    """Whether observations of this space hold a mask."""
    return isinstance(space, spaces.Dict) and KEY in space.spaces


def absent_observation(space: Space) -> Any:
    """Zeros, but with a mask that allows something: a policy turns an empty one into NaN."""
    observation = zero(space)
    if has_mask(space):
        observation[KEY] = allow_all(observation[KEY])
    return observation


def allow_all(mask: Any) -> Any:
    """A mask of the same form that allows every action."""
    if isinstance(mask, Mapping):
        return {key: allow_all(part) for key, part in mask.items()}
    if isinstance(mask, tuple) or (isinstance(mask, list) and not all(map(np.isscalar, mask))):
        return type(mask)(map(allow_all, mask))
    return None if mask is None else np.ones_like(mask)


def flat_mask(space: Space, mask: Any) -> Array:
    """The mask in sb3-contrib's layout: one flat array with a bool for each choice.

    ``mask`` is in that layout or in the form that ``space.sample(mask)`` takes. Any other raises a
    ValueError, whose text continues "the mask ...".
    """
    width = mask_width(space)
    if mask is None or not width:
        return np.ones(width, bool)
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping) and mask.keys() <= set(space):
        return np.concatenate([flat_mask(space[key], mask.get(key)) for key in space.spaces])
    if isinstance(space, spaces.Tuple) and _is_nested(mask) and len(mask) == len(space):
        return np.concatenate(list(map(flat_mask, space.spaces, mask)))
    if isinstance(space, spaces.MultiDiscrete) and _is_nested(mask):
        for _ in space.nvec.shape[1:]:
            mask = [part for parts in mask for part in parts]
        if (lengths := list(map(np.size, mask))) != space.nvec.ravel().tolist():
            raise ValueError(f"has parts of the lengths {lengths}")
        mask = np.concatenate(mask)
    array = np.asarray(mask)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"is {mask!r:.100}")
    if isinstance(space, spaces.MultiBinary):
        if array.shape == space.shape:
            # Gymnasium's integers force a 0, force a 1 or (2) leave it open. True allows a 1.
            allows_zero = (array != 1) | (array.dtype == bool)
            return np.stack([allows_zero, array != 0], axis=-1).ravel()
        if array.shape == (*space.shape, 2):
            array = array.ravel()
    if array.shape != (width,):
        raise ValueError(f"has shape {array.shape}")
    return array.astype(bool)


def _holds_mask(value: Any) -> bool:
    return isinstance(value, (dict, Mapping)) and KEY in value  # dict is quicker


def _is_nested(mask: Any) -> bool:
    return is_list(mask) and not any(map(np.isscalar, mask))


class SignCheck:
    """Warns once of negative values in one game's masks.

    People add masks of 0 and -inf to logits. marlvec reads such a mask the wrong way round, as it
    takes every value but 0 to allow an action.
    """

    def __init__(self) -> None:
        self._warned = False

    def look(self, mask: Any) -> None:
        """Takes the game's own mask, in any form, for one copy or for many."""
        if not self._warned and _has_negative_value(mask):
            warn(
                "the game's action mask has negative values. marlvec reads 0 as illegal and every "
                "other value as legal, so it reads a mask of 0 and -inf the wrong way round. Give "
                "1 for each legal action and 0 for the others: for a mask that is made to be added "
                "to logits, that is (mask == 0).",
                GameDataWarning,
            )
            self._warned = True


def _has_negative_value(mask: Any) -> bool:
    if type(mask) is not np.ndarray:
        if isinstance(mask, Mapping):
            return any(map(_has_negative_value, mask.values()))
        if _is_nested(mask):
            return any(map(_has_negative_value, mask))
        mask = np.asarray(mask)
    if mask.dtype.kind not in "if" or not mask.size:
        return False
    lowest: float = mask.item(mask.argmin())  # for a small mask, several times quicker than min()
    return lowest < 0


class MaskFinder:
    """Looks in the observation, in the info, at ``action_masks()``, then beneath the wrappers.

    An ``action_masks`` that a wrapper has added comes first, as that is what the wrapper is for.
    ``alone`` says that one agent moves at a time, so that the method's whole answer is its mask.
    """

    def __init__(
        self,
        env: Any,
        copy: int,
        agents: Sequence[Agent],
        hidden: Mapping[Agent, Callable[[], Any]],
        alone: bool,
    ) -> None:
        self._copy = copy
        self._agents = agents
        self._hidden = hidden
        self._alone = alone
        self._method = attributes.find(env, _METHOD, None)
        self.has_method = callable(self._method)
        self._method_first = self.has_method and _wrapper_has_last_word(env, agents[0])
        self._answer: Any = None
        self._signs = SignCheck()

    def drop_method(self) -> None:
        self.has_method = self._method_first = False

    def forget(self) -> None:
        """The game has moved on, so the method's last answer no longer holds."""
        self._answer = None

    def may_find_masks(self, values: Sequence[Any]) -> bool:
        """Whether agents that have these observations and infos could have masks."""
        if self.has_method or self._hidden:
            return True
        return not _ARRAYS.issuperset(map(type, values)) and any(map(_holds_mask, values))

    def find(self, seat: int, space: Space, observation: Any, info: Any) -> Array | None:
        """The flat mask of the agent at place ``seat`` in the game's order, if it has one."""
        if type(observation) is np.ndarray and not (info or self.has_method or self._hidden):
            return None  # at once, as this may be one of hundreds of opponents
        width = mask_width(space)
        if not width:
            return None
        agent = self._agents[seat]
        if self._method_first and (mask := self._ask(seat)) is not None:
            source = "action_masks() method"
        elif _holds_mask(observation):
            mask, source = observation[KEY], "observation"
        elif _holds_mask(info):
            mask, source = info[KEY], "info"
        elif self.has_method:
            mask, source = self._ask(seat), "action_masks() method"
        elif agent in self._hidden:
            mask, source = self._hidden[agent](), "observation"
        else:
            return None
        if type(mask) is np.ndarray and mask.shape == (width,) and not mask.dtype.hasobject:
            self._signs.look(mask)
            return mask.astype(bool)
        if mask is None:
            return None
        try:
            flat = flat_mask(space, mask)
        except ValueError as problem:
            # A game-wide entry of the infos may have everyone's masks.
            if source == "info" and (part := self._share(mask, seat)) is not mask:
                return self.find(seat, space, None, {KEY: part})
            raise GameDataError(
                f"the action mask of agent {agent!r} in copy {self._copy}, from the game's "
                f"{source}, {problem}, but its action space {space} needs shape ({width},), or "
                "what its sample(mask) takes. Give the mask one entry for each choice.",
                kind="mask",
            ) from None
        self._signs.look(mask)
        return flat

    def _ask(self, seat: int) -> Any:
        """What the game's ``action_masks`` method says of this seat."""
        if self._takes_agent:
            return self._method(self._agents[seat])
        if self._answer is None:
            self._answer = self._method()
        if self._alone and not isinstance(self._answer, Mapping):
            return self._answer
        return self._share(self._answer, seat)

    def _share(self, masks: Any, seat: int) -> Any:
        """One seat's part of a dict or a list that has every agent's mask; else the whole."""
        if isinstance(masks, Mapping):
            if not masks or any(agent in masks for agent in self._agents):
                return masks.get(self._agents[seat])
        elif is_list(masks) and len(masks) == len(self._agents) and is_list(masks[0]):
            return masks[seat]
        return masks

    @functools.cached_property
    def _takes_agent(self) -> bool:
        parameters = inspect.signature(self._method).parameters.values()
        return any(
            p.name == "agent" or (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD)
            for p in parameters
        )


def _wrapper_has_last_word(env: Any, agent: Agent) -> bool:
    """Whether a wrapper has the method, and none around it changes the actions or adds a mask."""
    wrappers = attributes.layers(env)[:-1]
    owner = next((layer for layer in wrappers if attributes.owns(layer, _METHOD)), None)
    if owner is None:
        return False
    inner, outer = (attributes.space_of(x, "observation_space", agent) for x in (owner, env))
    if has_mask(outer) and not has_mask(inner):
        return False
    return alike(*(attributes.space_of(x, "action_space", agent) for x in (owner, env)))
