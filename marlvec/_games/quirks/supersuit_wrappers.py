"""Two faults of SuperSuit's wrappers: one is corrected, and the other gets a warning.

``frame_stack_v1`` and its kin keep a *modifier* for each agent, and show it a new observation only
when that agent's turn comes. ``aec_to_parallel`` observes everyone at the end of a cycle, so all
but the first agent would get the observation of the cycle before. Here each modifier is put behind
a gate that shows all of them the game once, as the cycle ends: what the parallel wrappers do.
"""

from __future__ import annotations

from typing import Any

from ..._base.names import Agent
from .. import attributes


def find_warnings(env: Any) -> tuple[str, ...]:
    if any(type(layer).__name__ == "black_death_par" for layer in attributes.layers(env)):
        return (
            "the game is wrapped in SuperSuit's black_death_v3, which ends episodes a step "
            "late, with both terminated and truncated set. Remove the wrapper and pass "
            "black_death=True instead.",
        )
    return ()


def observe_by_cycle(env: Any) -> None:
    """Puts a gate before each modifier that lies beneath an ``aec_to_parallel``."""
    by_cycle = False
    for layer in attributes.layers(env):
        name = type(layer).__name__
        if "_to_parallel_" in name or "_to_aec_" in name:
            by_cycle = name == "aec_to_parallel_wrapper"
        elif by_cycle and name == "shared_wrapper_aec":
            bare = {agent: _ungated(modifier) for agent, modifier in layer.modifiers.items()}
            cycle = _Cycle(layer.env, bare)
            layer.modifiers = {agent: _Gate(cycle, agent) for agent in bare}


def _ungated(modifier: Any) -> Any:
    return modifier.modifier if isinstance(modifier, _Gate) else modifier


class _Cycle:
    """Follows the agents' moves through one wrapper, to know when all have moved."""

    def __init__(self, env: Any, modifiers: dict[Agent, Any]) -> None:
        self.env = env
        self.modifiers = modifiers
        self.to_move: set[Agent] = set()
        self.ended = False

    def show_all(self, selected: Agent, observation: Any) -> None:
        env, self.ended = self.env, False
        for agent in env.agents:
            self.modifiers[agent].modify_obs(
                observation if agent == selected else env.observe(agent)
            )
        self.to_move = {a for a in env.agents if not (env.terminations[a] or env.truncations[a])}


class _Gate:
    """Stands in for one agent's modifier, and holds its observation back until the cycle ends.

    The wrapper calls ``modify_action`` before each move, and ``modify_obs`` after it.
    """

    def __init__(self, cycle: _Cycle, agent: Agent) -> None:
        self._cycle = cycle
        self._agent = agent
        self.modifier = cycle.modifiers[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._cycle.ended = True
        self.modifier.reset(seed=seed, options=options)

    def modify_action(self, action: Any) -> Any:
        if self._agent in self._cycle.to_move:
            self._cycle.to_move.remove(self._agent)
            self._cycle.ended = not self._cycle.to_move
        return self.modifier.modify_action(action)

    def modify_obs(self, observation: Any) -> None:
        if self._cycle.ended:
            self._cycle.show_all(self._agent, observation)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.modifier, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return attributes.pickle_as(self.modifier)
