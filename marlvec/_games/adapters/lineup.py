"""Who plays in one copy of a game: the learners, the opponents, and their spaces.

PettingZoo games and array games declare their agents in the same way, so both are read here.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ..._base.names import Agent
from ..._batch.spaces import Space
from ..._batch.teams import Teams
from ..._errors import ArgumentError, ArgumentTypeError
from .base import Rules
from .declared import agent_spaces
from .seats import Dealer


class Lineup(NamedTuple):
    agents: tuple[Agent, ...]  # the learners, one for each row
    # Under ``shuffle_seats``, these include each learner whose seat a deal may leave free.
    opponents: tuple[Agent, ...]
    everyone: tuple[Agent, ...]  # each agent once, in the game's order
    spaces: tuple[tuple[Space, Space], ...]  # observation and action: agents, then opponents
    dealer: Dealer | None = None  # under ``shuffle_seats``


def read_lineup(env: Any, index: int, rules: Rules, *, takes_turns: bool) -> Lineup:
    """Splits the ``possible_agents`` of copy ``index`` into learners and opponents."""
    everyone = list(getattr(env, "possible_agents", ()))
    if not everyone or len(set(everyone)) < len(everyone):
        raise ArgumentTypeError(
            f"the game of copy {index} must have a possible_agents attribute that names each "
            f"agent once, but found {everyone}. Set it in the constructor: it fixes the rows."
        )
    learners = everyone
    if rules.learners is not None:
        teams = Teams.find(everyone, rules.teams, takes_turns=takes_turns)
        learners = teams.among(rules.learners)
        if not learners:
            raise ArgumentError(
                f"learners={list(rules.learners)} names no agent or team of copy {index}, "
                f"where {teams}. Choose among those."
            )
    if takes_turns and rules.deals_learners:
        learners = [learners[index % len(learners)]]

    observation_spaces = agent_spaces(env, "observation_space", everyone, index)
    action_spaces = agent_spaces(env, "action_space", everyone, index)
    spaces = dict(zip(everyone, zip(observation_spaces, action_spaces)))

    dealer = None
    if rules.shuffle_seats:
        teams = Teams.find(everyone, rules.teams, takes_turns=takes_turns)
        dealer = Dealer(teams, list(spaces.values()))
        opponents = dealer.may_be_left(learners)
    else:
        chosen = set(learners)
        opponents = [agent for agent in everyone if agent not in chosen]
    seated_spaces = tuple(spaces[agent] for agent in learners + opponents)
    return Lineup(tuple(learners), tuple(opponents), tuple(everyone), seated_spaces, dealer)
