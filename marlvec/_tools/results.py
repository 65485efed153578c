"""Reading everything that one game of a comparison shows after a reset or a step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._api.concat import concat_vec_envs
from .._batch.spaces import Array
from .._errors import ArgumentTypeError, UnsupportedError
from .needs import Source, close, takes_turns

COPIES = 8
LAST_OBSERVATION_KEY = "terminal_observation"

TERMINATION, TRUNCATION = "the termination", "the truncation"
ALIVE, REWARD = "the alive flag", "the reward"
LAST_OBSERVATION, OBSERVATION = "the last observation", "the observation"
STATE, MASK, INFO = "the state", "the action mask", "the info"

# For each of those subjects: a dict by agent of values over copies, or None if the game does not
# give it. The state is under the agent None. Causes come before their effects: a wrong flag brings
# a wrong reset, and so a wrong observation. Truncation is first, because the dead are shown as
# terminated only when their episode ends.
Results = dict[str, Mapping[Any, Any] | None]


class TurnBasedError(ArgumentTypeError):
    """A game to compare is turn-based."""


def open_copies(source: Source, copies: int) -> Any:
    """A vector env of the game, in this process."""
    try:
        env: Any = concat_vec_envs(source, copies, base_class="pettingzoo")
    except ArgumentTypeError:
        game = source()
        is_turn_based = takes_turns(game)
        close(game)
        if not is_turn_based:
            raise
        raise TurnBasedError(
            f"{game} is turn-based, and against compares only games whose agents act at once. A "
            "turn-based game cannot be an array game, so run it as it is. marlvec.check(game), "
            "without against, gives the call for that."
        ) from None
    env._reward_dtype = np.dtype(float)  # so that no bit is hidden
    return env


class Reader:
    """Resets and steps a vector env from ``open_copies``."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.masked = False
        self._has_state = True

    def reset(self, seed: int) -> Results:
        observations, infos = self.env.reset(seed=seed)
        self.masked = self.env.has_attr("action_masks")
        try:
            self.env.state()
        except UnsupportedError:
            self._has_state = False
        return {ALIVE: self._alive(), **self._position(observations, infos)}

    def step(self, actions: Mapping[Any, Any]) -> Results:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        last_observations = {
            agent: [info.get(LAST_OBSERVATION_KEY) for info in by_copy]
            for agent, by_copy in infos.items()
        }
        return {
            TRUNCATION: truncations,
            TERMINATION: terminations,
            ALIVE: self._alive(),
            REWARD: rewards,
            LAST_OBSERVATION: last_observations,
            **self._position(observations, infos),
        }

    def _alive(self) -> Any:
        return self.env.by_agent(self.env.alive)

    def _position(self, observations: Any, infos: Any) -> Results:
        env = self.env
        return {
            OBSERVATION: observations,
            STATE: {None: env.state()} if self._has_state else None,
            MASK: env.by_agent(env.action_masks()) if self.masked else None,
            INFO: infos,
        }


def matrix(results: Results, subject: str) -> Array:
    """The flags or the rewards, by agent and then by copy."""
    by_agent = results[subject]
    assert by_agent is not None
    return np.array(list(by_agent.values()))


def ended(results: Results) -> Array:
    """For each copy, whether this step ended its episode. One flag alone may be a death."""
    flagged = matrix(results, TERMINATION) | matrix(results, TRUNCATION)
    return np.asarray(flagged.all(axis=0))
