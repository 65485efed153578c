"""What chance decides before an episode: the learners' seats, and the seeds of the opponents.

Ordinary games and array games both draw from here, so that a game and its port agree. The game
itself gets the copy's seed as it is. A copy's streams here join other numbers to that seed, so that
they differ from the game's stream.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from ..._base.names import Agent
from ..._batch.spaces import Kinds, Space
from ..._batch.teams import Teams
from ..._errors import ArgumentError


def seat_generator(seed: int | None) -> np.random.Generator:
    """A copy's generator for its deals and its episode seeds, after ``reset(seed=seed)``."""
    if seed is None:
        return np.random.default_rng()
    return np.random.default_rng([seed, 0, 2])


def draw_episode_seed(generator: np.random.Generator) -> int:
    """The number from which the opponents derive their draws in one episode."""
    return int(generator.integers(2**63))


def random_opponent_seed(seed: int, number: int) -> int:
    """The seed of the action space with which a copy plays its opponent ``number`` at random."""
    return int(np.random.SeedSequence([seed, number + 1]).generate_state(1)[0])


def batch_generator(seed: int) -> np.random.Generator:
    """For the draws that opponents make for all copies at once. The seed is the first copy's."""
    return np.random.default_rng([seed, 0])


class Dealer:
    """Deals the learners' seats afresh for each episode, under ``shuffle_seats``.

    Giving each learner any seat with the same spaces would scatter a team over both sides of a
    battle. So whole teams change places with teams whose agents have the same spaces. Then, within
    each team, agents with the same spaces change places.
    """

    def __init__(self, teams: Teams, spaces: Sequence[tuple[Space, Space]]) -> None:
        """``spaces`` has a pair for each agent, in the game's order."""
        kinds = Kinds()
        kind = {agent: tuple(map(kinds.number, pair)) for agent, pair in zip(teams.of, spaces)}
        like: dict[Hashable, list[list[Agent]]] = {}
        for members in teams.members.values():
            members = sorted(members, key=kind.__getitem__)
            like.setdefault(tuple(kind[agent] for agent in members), []).append(members)
        self._like_teams = list(like.values())
        self._kind = kind
        # Agents with the same role can be dealt each other's seats.
        self._role = {
            agent: (number, kind[agent])
            for number, like_teams in enumerate(self._like_teams)
            for members in like_teams
            for agent in members
        }

    def may_be_left(self, learners: Sequence[Agent]) -> list[Agent]:
        """The agents that some deal leaves to the opponent."""
        role, chosen = self._role, set(learners)
        sizes = Counter(role.values())
        if all(sizes[role[agent]] == 1 for agent in learners):
            raise ArgumentError(
                f"shuffle_seats has no other seat for {list(learners)}: no teammate has the same "
                "spaces, and no team has the same agents' spaces. Leave it out, or pass teams that "
                "are alike."
            )
        unfilled = {role[agent] for agent in role if agent not in chosen}
        return [agent for agent in self._kind if role[agent] in unfilled]

    def deal(self, rng: np.random.Generator) -> dict[Agent, Agent]:
        """For each agent, the one whose seat it takes."""
        seats: dict[Agent, Agent] = {}
        for teams in self._like_teams:
            for members, other in zip(teams, rng.permutation(len(teams))):
                shuffled = [teams[other][place] for place in rng.permutation(len(members))]
                seats.update(zip(members, sorted(shuffled, key=self._kind.__getitem__)))
        return seats
