"""The entry point for scoring policies."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..._base.machine import usable_memory
from ..._base.options import read_count
from ..._batch.outcome import Sides
from ..._batch.teams import Teams
from ..._errors import ArgumentError, ArgumentTypeError
from ..._games.shard import ResetArguments
from ..._runtime.recipe import Cpus
from .arena import open_arena
from .result import Evaluation, tally
from .video import Camera, read_path

ResetOptions = Mapping[str, Any] | Sequence[Mapping[str, Any] | None] | None

_BYTES_FOR_AN_EPISODE = 200  # the least that its seed and its results take


def evaluate(
    game: Any,
    policies: Any,
    games: int = 100,
    *,
    seed: int = 0,
    num_cpus: Cpus = 0,
    deterministic: bool = True,
    video: str | os.PathLike[str] | None = None,
    reset_options: ResetOptions = None,
    **options: Any,
) -> Evaluation:
    """Plays whole episodes of a game, simultaneous or turn-based, and scores each side.

    The global generators of `random`, NumPy and torch's CPU are seeded for the episodes and then
    restored. A model keeps its training mode and its `VecNormalize` statistics, and a pool its
    results. A run that passes 5 s reports its progress on standard error.

    Args:
        game: A game, or a function that returns one. Up to 32 copies of it play at once. With a
            list, each entry is one copy, and they take the episodes in turn.
        policies: `"random"`, a function `(agent, observations) -> actions`, an SB3 model, a
            `FrozenPolicy` or an `OpponentPool`; or a dict of these by team or agent, in which each
            key is a *side*. An agent's own key wins over its team's. With one policy for all, each
            team is a side.
        games: How many episodes to play.
        seed: Episode `k` has the seed `seed + k`.
        num_cpus: As for `concat_vec_envs`. The result does not depend on it, unless the game
            depends on its process, as through a global random generator.
        deterministic: `False` lets models sample their moves.
        video: A `.gif` or `.mp4` file for the first episode. It needs the `video` extra, and a game
            made with `render_mode="rgb_array"`.
        reset_options: The `options` of each episode's `reset`: one dict, or a list with one for
            each episode.
        **options: Those of `concat_vec_envs`, such as `winner`, `teams` or `timeout`, but not
            `learners`, `opponent`, `shuffle_seats`, `autoreset_mode` or `copy`. `black_death` is
            on. An episode that a restart cuts short is played again.

    Returns:
        Each side's returns and wins. Printed, it is a table.

    Raises:
        ArgumentError: An agent has no policy, a model does not fit its agent's spaces, the rewards
            have several objectives, `winner` returns an unknown name, or the video cannot be
            written.
        ArgumentTypeError: An argument is of the wrong kind, such as a vector env for `game`.
        GameDataError: A return is not finite, or `render` gives no picture.
        MissingPackageError: A video needs a package that is not installed.

    Warns:
        MarlvecWarning: A policy chose a move that its mask forbids, all episodes were identical, or
            a model plays on other inputs than it learned on.

    Example:
        The predators win if they catch the prey, which is what pays them.

        >>> def winner(returns, infos):
        ...     return "adversary" if returns["adversary_0"] > 0 else "agent"
        >>> result = marlvec.evaluate(marlvec.mpe.simple_tag(), "random", games=20, winner=winner)
        >>> result.returns["adversary"].shape
        (20,)
        >>> result.wins["adversary"] + result.wins["agent"]
        20
    """
    starts = read_starts(seed, games, reset_options)
    check_deterministic(deterministic)
    path = camera = None
    if video is not None:
        path = read_path(video)
    with open_arena(game, len(starts), num_cpus, options) as arena:
        if path is not None:
            camera = Camera(path, arena.specs[0])
        if not isinstance(policies, Mapping):
            policies = dict.fromkeys(arena.teams.members, policies)
        sides = _read_sides(policies, arena.teams)
        by_agent = {agent: policies[side] for side, agents in sides.items() for agent in agents}
        episodes = arena.play(arena.seat(by_agent, deterministic), starts, camera)
        return tally(episodes, len(starts), arena.teams.of, sides, path)


def _read_sides(policies: Mapping[Any, Any], teams: Teams) -> Sides:
    """The agents that each key stands for. They win or lose together."""
    side_of = teams.by_agent(policies, "policies")
    if idle := [agent for agent in teams.of if agent not in side_of]:
        raise ArgumentError(
            f"nobody plays {teams.shorten(idle)}. Give policies an entry for each of those: "
            '"random", a function (agent, observations) -> actions, or an SB3 model.'
        )
    sides: dict[Any, list[Any]] = {side: [] for side in policies}
    for agent, side in side_of.items():
        sides[side].append(agent)
    if empty := [side for side, agents in sides.items() if not agents]:
        raise ArgumentError(
            f"policies has an entry for the team {empty[0]!r}, and one for each of its agents, "
            "which leaves the team's with nobody to play. Remove it, or theirs."
        )
    return sides


def read_starts(seed: Any, games: Any, options: Any) -> list[ResetArguments]:
    """The seed and the reset options of each episode."""
    first, count = read_count("seed", seed, 0), read_count("games", games, 1)
    if count > (most := usable_memory() // _BYTES_FOR_AN_EPISODE):
        raise ArgumentError(
            f"games is {count:,}, but the free memory holds the results of {most:,} episodes at "
            "most. Play fewer."
        )
    listed = options
    if not isinstance(options, list | tuple):
        listed = [options] * count
    if not all(isinstance(each, Mapping | None) for each in listed):
        raise ArgumentTypeError(
            f"reset_options must be a dict, or a list of dicts, but it is {options!r:.100}."
        )
    if len(listed) != count:
        raise ArgumentError(
            f"a list of reset_options needs one entry for each episode, but it has {len(listed)} "
            f"and games is {count}."
        )
    return list(map(ResetArguments, range(first, first + count), listed))


def check_deterministic(value: Any) -> None:
    if value not in (True, False):
        raise ArgumentTypeError(f"deterministic must be True or False, but it is {value!r}.")
