"""The players that are not pools: random play, a function or a model."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .._batch.spaces import own_copy, sample_legal
from .._errors import ArgumentTypeError, add_note
from .models import ModelPlayer
from .player import Episodes, Player, Seats, rows_by

_KEYWORDS = ("masks", "copies", "new_game")


def simple_player(opponent: Any, deterministic: bool | None) -> Player:
    """The player for anything that can be a pool's member."""
    if is_random(opponent):
        return RandomPlayer()
    if isinstance(opponent, type) and hasattr(opponent, "learn"):
        raise ArgumentTypeError(
            f"{opponent.__name__} is a class, which cannot play. Pass a model, such as "
            f'{opponent.__name__}.load("model.zip").'
        )
    if hasattr(opponent, "predict"):
        return ModelPlayer(opponent, deterministic)
    if callable(opponent):
        return FunctionPlayer(opponent)
    raise ArgumentTypeError(
        'an opponent must be "random", a function (agent, observations) -> actions, an SB3 model, '
        f"an OpponentPool, or a dict of these by team or agent, but found {opponent!r:.100}."
    )


def is_random(opponent: Any) -> bool:
    return isinstance(opponent, str) and opponent == "random"


class RandomPlayer(Player):
    """Makes legal moves that follow from the episode's seed, whatever is played beside it."""

    def play(self, seats: Seats, episodes: Episodes, rng: np.random.Generator) -> None:
        space, masks = seats.group.actions.space, seats.masks()
        moves, key = [], (RandomPlayer, seats.group.random_stream)
        for copy, mask, is_free in zip(seats.copies.tolist(), masks, np.all(masks, axis=1).flat):
            notes, seed = episodes[copy].notes, episodes[copy].seed
            if key not in notes:
                notes[key] = own_copy(space)
                notes[key].seed(int(np.random.default_rng([seed, len(notes)]).integers(2**31)))
            moves.append(sample_legal(notes[key], None if is_free else mask))
        seats.put(moves)


class FunctionPlayer(Player):
    """Calls the function once for each agent, with that agent's observations in all copies."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._wanted = _keywords_of(function)

    def play(self, seats: Seats, episodes: Episodes, rng: np.random.Generator) -> None:
        for agent, chosen in rows_by(seats.agents.tolist()).items():
            part, has_moved = seats.part(chosen), (self, agent)
            all_notes = []
            if "new_game" in self._wanted:
                all_notes = part.notes(episodes)
            new_game = np.array([has_moved not in notes for notes in all_notes], bool)
            keywords = {"masks": part.masks(), "copies": part.copies, "new_game": new_game}
            try:
                wanted = {name: keywords[name] for name in self._wanted}
                part.put(self._function(agent, part.observations(), **wanted))
            except Exception as error:
                add_note(error, f"Raised while its policy chose moves for {agent!r}.")
                raise
            for notes in all_notes:
                notes[has_moved] = True


def _keywords_of(function: Callable[..., Any]) -> list[str]:
    """Those of our keywords that the function asks for.

    A parameter is left alone if it has a value already: a default other than None, or one that
    ``partial`` has bound. So are the first two parameters, which take the agent and the batch.
    """
    bound = function.keywords if isinstance(function, functools.partial) else {}
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # written in C
        return []
    offered = [
        each
        for place, each in enumerate(parameters)
        if each.kind is each.KEYWORD_ONLY or (each.kind is each.POSITIONAL_OR_KEYWORD and place > 1)
    ]
    unset = [each.name for each in offered if each.default is each.empty or each.default is None]
    return [name for name in _KEYWORDS if name in unset and name not in bound]
