"""What to tell a user whose agents have unlike spaces: the cures that fit the call and the game."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gymnasium.spaces import Box, Discrete

from ..._base.names import Agent
from ..._batch.plan import CopySpec
from ..._batch.spaces import Kinds, Space, alike
from ..._batch.teams import Teams
from ..recipe import Recipe


def cures(spec: CopySpec, recipe: Recipe, teams: Teams) -> str:
    """``spec`` describes a copy whose rows do not all have the same spaces."""
    sides = _sides(spec)
    found = [f"With SB3, train a model for each team: {_team_envs(spec, recipe, teams)}."]
    if not recipe.needs.every_row_acts:  # such a trainer takes no other interface
        found.append(
            "In a loop of your own, get the data by agent: "
            'marlvec.concat_vec_envs(game, n, base_class="pettingzoo").'
        )
    found.append(
        "Train one side only: marlvec.concat_vec_envs(game, n, ...) with "
        f'learners={teams.shorten(sides[0])} and opponent="random".'
    )
    padding = _padding(spec)
    if padding:
        found.append(padding)
    heading = "Choose one of these"
    if recipe.options.shuffle_seats:
        heading += ", and leave shuffle_seats out"
    text = "\n- ".join([f"{heading}:", *found])
    if not padding:
        text += "\npad_observations_v0 and pad_action_space_v0 cannot make these spaces alike."
    return text


def _sides(spec: CopySpec) -> list[list[Agent]]:
    """The rows' agents, parted by their spaces."""
    kinds = Kinds()
    sides: dict[tuple[int, ...], list[Agent]] = {}
    for agent, pair in zip(spec.agents, spec.spaces):
        sides.setdefault(tuple(map(kinds.number, pair)), []).append(agent)
    return list(sides.values())


def _team_envs(spec: CopySpec, recipe: Recipe, teams: Teams) -> str:
    """The call, with new teams if one of the present teams has learners with unlike spaces."""
    sides = _sides(spec)
    options: dict[str, Any] = {}
    teams_by_side = [{teams.of[agent] for agent in side} for side in sides]
    if sum(map(len, teams_by_side)) > len(set().union(*teams_by_side)):
        options["teams"] = {f"side{number}": side for number, side in enumerate(sides)}
        teams = Teams.find(spec.everyone, options["teams"], takes_turns=spec.takes_turns)
    elif recipe.options.teams:
        options["teams"] = {team: list(names) for team, names in recipe.options.teams.items()}
    if len(spec.agents) < len(spec.everyone):
        options.update(learners=teams.shorten(spec.agents), opponent="random")
    arguments = ["game", "n", *(f"{name}={value!r}" for name, value in options.items())]
    return f"marlvec.sb3.team_envs({', '.join(arguments)})"


def _padding(spec: CopySpec) -> str | None:
    """The cure by wrappers, if they can make all the rows alike. They pad the opponents too."""
    if not spec.takes_wrappers:
        return None
    package = "marlvec" if spec.is_array else "supersuit"
    observation_spaces, action_spaces = zip(*spec.spaces)
    rows = len(spec.agents)
    call, condition = "game", ""
    if _differ(observation_spaces[:rows]):
        if not _are_like_boxes(observation_spaces):
            return None
        call = f"{package}.pad_observations_v0({call})"
    if _differ(action_spaces[:rows]):
        if not (_are_like_boxes(action_spaces) or _count_from_zero(action_spaces)):
            return None
        call = f"{package}.pad_action_space_v0({call})"
        if not spec.is_array:
            condition = ", if the game has no action masks"  # SuperSuit does not pad those
    return f"Pad the spaces to one size{condition}: game = {call}."


def _differ(spaces: Sequence[Space]) -> bool:
    return not all(alike(spaces[0], space) for space in spaces)


def _are_like_boxes(spaces: Sequence[Space]) -> bool:
    """Whether all are Boxes that differ in nothing but their lengths and bounds."""
    if not all(isinstance(space, Box) for space in spaces):
        return False
    return len({(len(space.shape or ()), space.dtype) for space in spaces}) == 1


def _count_from_zero(spaces: Sequence[Space]) -> bool:
    """Whether all are Discrete and start at 0, as the padded space does."""
    return all(isinstance(space, Discrete) and space.start == 0 for space in spaces)
