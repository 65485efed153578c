"""Choosing the moves that both games of a comparison get: at random, or with a policy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space

from .._base.names import Agent
from .._batch.spaces import Array, own_copy, sample_legal
from .._errors import ArgumentError
from .._opponents.player import Episode, seat_players
from .._opponents.pool import make_player
from .player import FIRST_SAMPLER_SEED, batch_of


class RandomMoves:
    """Draws an agent's moves in all copies with one call, unless a mask forbids some move."""

    def __init__(self, env: Any) -> None:
        self._samplers = {}
        for number, agent in enumerate(env.possible_agents):
            for_one_copy = own_copy(env.action_space(agent))
            for_all_copies = batch_space(own_copy(for_one_copy), env.num_copies)
            for_one_copy.seed(FIRST_SAMPLER_SEED + 2 * number)
            for_all_copies.seed(FIRST_SAMPLER_SEED + 2 * number + 1)
            self._samplers[agent] = for_one_copy, for_all_copies

    def choose(self, masks: Mapping[Agent, Array] | None, new_episodes: Array) -> dict[Agent, Any]:
        actions = {}
        for agent, (for_one_copy, for_all_copies) in self._samplers.items():
            if masks is None or masks[agent].all():
                actions[agent] = for_all_copies.sample()
            else:
                moves = [sample_legal(for_one_copy, mask) for mask in masks[agent]]
                actions[agent] = batch_of(for_one_copy, moves)
        return actions


class PolicyMoves:
    """Plays ``policy`` as ``evaluate`` would, on the observations and masks that ``env`` holds.

    Models sample their moves, since varied play meets more rules.
    """

    def __init__(self, env: Any, policy: Any) -> None:
        env._access.track("masks")
        self._env = env
        batch = env._engine.batch
        places = [
            (agent, group, seat, copy)
            for copy in range(env.num_copies)
            for agent, group, seat in batch.seats(copy)
        ]
        policies = _by_agent(policy, env)
        distinct = {id(each): each for each in policies.values()}
        players = {key: make_player(each, deterministic=False) for key, each in distinct.items()}
        by_agent = {agent: players[id(each)] for agent, each in policies.items()}
        self._seated = seat_players(by_agent, places)
        self._groups = {agent: group for agent, group, _, _ in places}
        self._seats = {
            agent: np.array([seat for other, _, seat, _ in places if other == agent])
            for agent in env.possible_agents
        }
        self._episodes: dict[int, Episode] = {}  # by copy
        self._rng = np.random.default_rng(FIRST_SAMPLER_SEED)

    def choose(self, masks: Mapping[Agent, Array] | None, new_episodes: Array) -> dict[Agent, Any]:
        for copy in np.flatnonzero(new_episodes).tolist():
            self._episodes[copy] = Episode(int(self._rng.integers(2**63)))
        alive = self._env.alive
        for player, seats in self._seated:
            on_turn = alive[seats.group.rows[seats.places]]
            if on_turn.any():
                player.play(seats.part(on_turn), self._episodes, self._rng)
        return {
            agent: self._groups[agent].actions.take(seats) for agent, seats in self._seats.items()
        }


def _by_agent(policy: Any, env: Any) -> dict[Agent, Any]:
    if not isinstance(policy, Mapping):
        return dict.fromkeys(env.possible_agents, policy)
    teams = env._engine.teams
    keys = teams.by_agent(policy, "policy")
    if idle := [agent for agent in env.possible_agents if agent not in keys]:
        raise ArgumentError(
            f"nobody plays {teams.shorten(idle)}. Give policy an entry for each of those: "
            '"random", a function (agent, observations) -> actions, or an SB3 model.'
        )
    return {agent: policy[key] for agent, key in keys.items()}
