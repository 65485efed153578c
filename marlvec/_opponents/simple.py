"""The players that are not pools: chance, a function or a model."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .._batch.spaces import own_copy, sample_legal
from .._errors import ArgumentTypeError, add_note
from .models import ModelPlayer
from .turn import Player, Turn, rows_by

_KEYWORDS = ("masks", "copies", "new_game")


def simple_player(opponent: Any, deterministic: bool | None) -> Player:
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
    """Legal moves that follow from the game's seed, whichever games are played beside it."""

    def play(self, turn: Turn) -> Any:
        moves = []
        for (game, _), mask in zip(turn.seats(), turn.masks):
            key = RandomPlayer, id(turn.action_space)
            if key not in game.notes:
                game.notes[key] = space = own_copy(turn.action_space)
                space.seed(int(np.random.default_rng([game.seed, len(game.notes)]).integers(2**31)))
            moves.append(sample_legal(game.notes[key], None if mask.all() else mask))
        return moves


class FunctionPlayer(Player):
    """Calls the function once for each agent, with that agent's observations in all copies."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._wanted = _keywords_of(function)

    def play(self, turn: Turn) -> Any:
        answers = turn.answers()
        for agent, rows in rows_by(turn.agents.tolist()).items():
            part = turn.part(rows)
            keywords = {"masks": part.masks, "copies": part.copies}
            games = [game for game, _ in part.seats()] if "new_game" in self._wanted else []
            key = self, agent
            keywords["new_game"] = np.array([key not in game.notes for game in games], bool)
            try:
                wanted = {name: keywords[name] for name in self._wanted}
                answers.put(self._function(agent, part.observations, **wanted), rows)
            except Exception as error:
                add_note(error, f"Raised while its policy chose moves for {agent!r}.")
                raise
            for game in games:
                game.notes[key] = True
        return answers.take(copy=False)


def _keywords_of(function: Callable[..., Any]) -> list[str]:
    """The keywords that it names, other than as its first two arguments or as a partial's."""
    bound = function.keywords if isinstance(function, functools.partial) else {}
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # written in C
        return []
    return [
        each.name
        for place, each in enumerate(parameters)
        if each.name in _KEYWORDS
        and each.name not in bound
        and (
            each.kind is each.KEYWORD_ONLY
            or (each.kind is each.POSITIONAL_OR_KEYWORD and place > 1)
        )
    ]
