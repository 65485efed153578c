"""Whether a game, or one of its wrappers, takes fresh entropy when ``reset`` gets no seed.

Only the first reset of a run has a seed, so such a game repeats its first episode and no other.
The trial is the cure itself: two copies that differ after an unseeded reset must agree once every
reset is given a seed.
"""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from .._base import generators
from .episodes import Record, alone, record
from .needs import Source, Survey
from .player import Limit, RandomPlay


def after_an_unseeded_reset(source: Source, found: Survey, limit: Limit) -> str | None:
    """Where two seeded copies first differ, if a seed for each reset removes the difference."""

    def second_episode(game: Any) -> Record:
        generators.seed(0)
        with alone(game, found.options) as env:
            env.reset(seed=0)
            return record(RandomPlay(env, seed=None), limit)

    def difference(build: Source) -> str | None:
        return second_episode(build()).difference(second_episode(build()))

    with contextlib.suppress(Exception):  # a game that fails here is left to the other trials
        where = difference(source)
        if where and not difference(lambda: _with_fresh_seeds(source())):
            return where
    return None


def _with_fresh_seeds(game: Any) -> Any:
    """Does what the manual's ``FreshSeeds`` does, but to a game of any class."""
    stepped = getattr(game, "par_env", game)  # a MarkovVectorEnv's own methods never run
    reset, seeds = stepped.reset, np.random.default_rng(0)

    def reset_with_a_seed(seed: int | None = None, **keywords: Any) -> Any:
        return reset(seed=int(seeds.integers(2**31)), **keywords)

    stepped.reset = reset_with_a_seed
    return game
