"""The entry point for scoring policies."""

from __future__ import annotations

import os
from typing import Any

from ..._base.options import read_count
from ..._errors import ArgumentTypeError
from ..._runtime.recipe import Cpus
from .arena import open_arena
from .lineup import read_lineup
from .result import Evaluation
from .video import Camera, read_path


def evaluate(
    game: Any,
    policies: Any,
    games: int = 100,
    *,
    seed: int = 0,
    num_cpus: Cpus = 0,
    deterministic: bool = True,
    video: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Evaluation:
    """Plays whole games, simultaneous or turn-based, and scores each side.

    Args:
        game: A game, or a function that returns one. Up to 32 copies of it play at once. With a
            list, each entry is one copy, and they take the games in turn.
        policies: ``"random"``, a function ``(agent, observations) -> actions``, an SB3 model or an
            ``OpponentPool``; or a dict of these by team or agent, in which each key is a side.
            With one policy for all, each team is a side.
        games: How many to play.
        seed: Game k has the seed ``seed + k``.
        num_cpus: As for ``concat_vec_envs``. The result does not depend on it, unless the game
            depends on its process, as through a global random generator.
        deterministic: ``False`` lets models sample their moves.
        video: A ``.gif`` or ``.mp4`` file for the first game. Needs ``render_mode="rgb_array"``.
        **options: Those of ``concat_vec_envs``, such as ``teams``, ``timeout`` or ``backend``.
    """
    seeds = read_seeds(seed, games)
    check_deterministic(deterministic)
    path = None if video is None else read_path(video)
    with open_arena(game, len(seeds), num_cpus, options) as arena:
        camera = None if path is None else Camera(path, arena.specs[0])
        return arena.play(read_lineup(policies, arena.teams), seeds, deterministic, camera)


def read_seeds(seed: Any, games: Any) -> range:
    first = read_count("seed", seed, 0)
    return range(first, first + read_count("games", games, 1))


def check_deterministic(value: Any) -> None:
    if value not in (True, False):
        raise ArgumentTypeError(f"deterministic must be True or False, but it is {value!r}.")
