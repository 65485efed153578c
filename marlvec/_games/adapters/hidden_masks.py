"""Masks that a wrapper has taken out of the observation, by flattening it or picking a part.

A layer below still has them. An AEC layer can be asked to observe again. Any other shows an
observation only as it steps, so its ``reset`` and ``step`` are listened to.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils.conversions import aec_to_parallel_wrapper

from ..._base.names import Agent
from ..._batch.snapshot import snapshot
from ..._batch.spaces import Space, alike
from .. import attributes
from .masks import KEY, has_mask

Source = Callable[[], Any]  # gives one agent's mask, or None


def hidden_masks(
    env: Any, agents: Sequence[Agent], pairs: Sequence[tuple[Space, Space]]
) -> dict[Agent, Source]:
    """A source for each agent whose observation has a mask in an inner layer, but not outside."""
    sources: dict[Agent, Source] = {}
    inner = attributes.layers(env)[1:]
    if not inner:
        return sources
    lacking = {  # the action space of each agent whose outermost observation has no mask
        agent: action_space
        for agent, (observation_space, action_space) in zip(agents, pairs)
        if not has_mask(observation_space)
    }
    for layer in inner:
        if attributes.owns(layer, "num_envs"):
            continue
        for agent, action_space in list(lacking.items()):
            if has_mask(attributes.space_of(layer, "observation_space", agent)) and alike(
                attributes.space_of(layer, "action_space", agent), action_space
            ):
                sources[agent] = _source(layer, agent)
                del lacking[agent]
    return sources


def _source(layer: Any, agent: Agent) -> Source:
    if type(layer) is aec_to_parallel_wrapper:  # whose step a ``Shortcut`` may replace
        layer = layer.aec_env
    if isinstance(layer, AECEnv):
        return lambda: _mask_in(layer.observe(agent))
    if not isinstance(layer.step, _Listener):
        heard: dict[Agent, Any] = {}
        by_agent = callable(layer.observation_space)
        layer.reset = _Listener(layer.reset, heard, by_agent)
        layer.step = _Listener(layer.step, heard, by_agent)
    listener: _Listener = layer.step
    return lambda: listener.masks.get(agent if listener.by_agent else None)


def _mask_in(observation: Any) -> Any:
    return observation.get(KEY) if isinstance(observation, Mapping) else None


class _Listener:
    """Stands in for a layer's ``reset`` or ``step``, and copies the masks that it returns."""

    def __init__(self, method: Callable[..., Any], masks: dict[Agent, Any], by_agent: bool) -> None:
        self._method = method
        self.masks = masks
        self.by_agent = by_agent

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._method(*args, **kwargs)
        observations = result[0] if self.by_agent else {None: result[0]}
        for agent, observation in observations.items():
            self.masks[agent] = snapshot(_mask_in(observation))
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return attributes.pickle_as(self._method)
