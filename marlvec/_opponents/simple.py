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
from .turn import Player, Turn, rows_by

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

    uses_masks = True

    def play(self, turn: Turn) -> Any:
        moves, key = [], (RandomPlayer, id(turn.action_space))
        for (episode, _), mask in zip(turn.seats(), turn.masks):
            notes = episode.notes
            if key not in notes:
                notes[key] = space = own_copy(turn.action_space)
                space.seed(int(np.random.default_rng([episode.seed, len(notes)]).integers(2**31)))
            moves.append(sample_legal(notes[key], None if mask.all() else mask))
        return moves


class FunctionPlayer(Player):
    """Calls the function once for each agent, with that agent's observations in all copies."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._wanted = _keywords_of(function)
        self.uses_masks = "masks" in self._wanted

    def play(self, turn: Turn) -> Any:
        answers = turn.answers()
        for agent, rows in rows_by(turn.agents.tolist()).items():
            part, has_moved = turn.part(rows), (self, agent)
            copies = part.copies.tolist() if "new_game" in self._wanted else []
            notes = [turn.episodes[copy].notes for copy in copies]
            new_game = np.array([has_moved not in own for own in notes], bool)
            keywords = {"masks": part.masks, "copies": part.copies, "new_game": new_game}
            try:
                wanted = {name: keywords[name] for name in self._wanted}
                answers.put(self._function(agent, part.observations, **wanted), rows)
            except Exception as error:
                add_note(error, f"Raised while its policy chose moves for {agent!r}.")
                raise
            for own in notes:
                own[has_moved] = True
        return answers.take(copy=False)


def _keywords_of(function: Callable[..., Any]) -> list[str]:
    """Those of our keywords that the function asks for.

    A parameter that has a value already is the function's own, whether that is a default other
    than None or was bound by ``partial``. So are the first two, which take the agent and the batch.
    """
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
        and (each.default is each.empty or each.default is None)
        and (
            each.kind is each.KEYWORD_ONLY
            or (each.kind is each.POSITIONAL_OR_KEYWORD and place > 1)
        )
    ]
