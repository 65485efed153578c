"""Fitting the options to these games, before anything is allocated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..._batch.plan import CopySpec, Plan, make_plan
from ..._batch.teams import Teams
from ..._errors import ArgumentError
from ..recipe import Recipe
from .unlike import cures


def plan_batch(specs: Sequence[CopySpec], recipe: Recipe, teams: Teams) -> Plan:
    options, needs = recipe.options, recipe.needs
    plan = make_plan(specs, by_agent=needs.by_agent, cures=lambda spec: cures(spec, recipe, teams))
    if plan.reward_shape and needs.one_objective:
        raise ArgumentError(
            f"the game's rewards have {plan.reward_shape[0]} objectives, and base_class="
            f"{needs.base_class!r} learns from one number. Use another base_class, or wrap the "
            "game to weigh them."
        )
    # A reset of some copies, or a restart, needs the last step's observations to be still there.
    needed_again = needs.resets_in_part or needs.by_agent or options.max_restarts
    in_reach = recipe.backend.on_this_machine
    return replace(plan, gives_images_away=options.copy and in_reach and not needed_again)


def find_teams(specs: Sequence[CopySpec], recipe: Recipe) -> Teams:
    """The teams of all copies together. Refuses the names that no copy knows."""
    options, turns = recipe.options, specs[0].takes_turns
    agents = list(dict.fromkeys(a for spec in specs for a in spec.everyone))
    by_default = Teams.find(agents, None, takes_turns=turns)
    for team, names in (options.teams or {}).items():
        by_default.check(names, f"team {team!r}")
    teams = Teams.find(agents, options.teams, takes_turns=turns)
    teams.check(options.learners or (), "learners")
    return teams


def check_options(specs: Sequence[CopySpec], recipe: Recipe) -> None:
    """Refuses the options that these games cannot honour."""
    options = recipe.options
    if any(spec.is_array for spec in specs) and len(set(map(id, recipe.env_fns))) > 1:
        raise ArgumentError(
            "an array game holds many copies in one object, so it cannot be an entry of a list. "
            "Pass it alone. To make its copies differ, use set_reset_options(options, indices)."
        )
    for copy, spec in enumerate(specs):
        if spec.resets_itself and not options.same_step_reset:
            cure = "Pass the game itself."
            if "SameStep" in recipe.needs.reset_modes:
                cure = 'Pass autoreset_mode="SameStep", or the game itself.'
            raise ArgumentError(
                f"copy {copy} is a vector env, which resets its games in the same step. {cure}"
            )
        if spec.resets_itself and recipe.given.get("black_death"):
            raise ArgumentError(
                f"black_death cannot reach into copy {copy}, which is a wrapped or nested vector "
                "env. Pass it where that one is made: pettingzoo_env_to_vec_env_v1(env, "
                "black_death=True)."
            )
        if spec.takes_turns and len(spec.agents) > 1 and recipe.needs.every_row_acts:
            raise ArgumentError(
                f"in a turn-based game only one of the learners {list(spec.agents)} acts in each "
                f"step, and base_class={recipe.needs.base_class!r} would also train on the moves "
                "that were dropped. Name one learner, and pass the model as the opponent for "
                "self-play."
            )
