"""Fitting the options to these games and this machine, before anything is allocated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .._data.batch import Batch
from .._data.plan import CopySpec, Plan, make_plan
from .._errors import ArgumentError, BatchTooLargeError
from .._machine import usable_memory
from .._options import PETTINGZOO, SB3, SUPERSUIT, Options
from .._recipe import Recipe

_SURELY_FITS = 1 << 24  # bytes


def plan_batch(specs: Sequence[CopySpec], recipe: Recipe) -> Plan:
    options = recipe.options
    plan = make_plan(specs, by_agent=recipe.base_class == PETTINGZOO)
    # A reset of some copies, or a restart, needs the last step's observations to be still there.
    needed_again = recipe.base_class not in (SUPERSUIT, SB3) or options.max_restarts
    in_reach = options.backend == "local"
    return replace(plan, gives_images_away=options.copy and in_reach and not needed_again)


def check_memory(batch: Batch, options: Options) -> None:
    size = batch.bytes_in_use
    needed = size * (1 + options.copy + bool(options.max_restarts))
    if needed > _SURELY_FITS and needed > (free := usable_memory()):
        raise BatchTooLargeError(
            f"a batch of {len(batch.plan.seatings)} copies takes {size / 1e9:.2f} GB, and stepping "
            f"it {needed / 1e9:.2f} GB, but only {free / 1e9:.2f} GB of memory is free. Use fewer "
            "copies or smaller observations."
        )


def check_options(specs: Sequence[CopySpec], recipe: Recipe) -> None:
    """Refuses the options that these games cannot honour."""
    options = recipe.options
    if options.learners is not None:
        agents = list(dict.fromkeys(a for spec in specs for a in spec.agents + spec.opponents))
        if unknown := [agent for agent in options.learners if agent not in agents]:
            raise ArgumentError(
                f"learners names {unknown}, but the game's agents are {agents}. Choose among those."
            )
    for copy, spec in enumerate(specs):
        if spec.resets_itself and not options.same_step_reset:
            raise ArgumentError(
                f"copy {copy} is a vector env, which resets its games in the same step. Pass "
                'autoreset_mode="SameStep", or the game itself.'
            )
        if spec.resets_itself and recipe.given.get("black_death"):
            raise ArgumentError(
                f"black_death cannot reach into copy {copy}, which is a wrapped or nested vector "
                "env. Pass it where that one is made: pettingzoo_env_to_vec_env_v1(env, "
                "black_death=True)."
            )
        if spec.takes_turns and len(spec.agents) > 1 and recipe.base_class == SB3:
            raise ArgumentError(
                f"in a turn-based game only one of the learners {list(spec.agents)} acts in each "
                "step, and Stable-Baselines3 would also train on the moves that were dropped. "
                "Name one learner, and pass the model as the opponent for self-play."
            )
