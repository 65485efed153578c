"""Finding the options that a game needs, by playing it, and writing the call that has them."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pettingzoo import AECEnv

from .._base import generators
from .._errors import AbsentAgentError, ArgumentTypeError, MarlvecWarning, UnlikeSpacesError
from .._games import attributes
from .._games.quirks.pettingzoo_wrappers import as_parallel
from . import findings
from .episodes import Record, alone, record
from .findings import Finding, Kind, describe, has
from .player import Limit, RandomPlay

_Result = TypeVar("_Result")
Source = Callable[[], Any]  # returns a fresh game at each call


class NotAGameError(ArgumentTypeError):
    """A factory returned something that is no environment."""


# An error that one more option mends.
_REMEDIES: dict[type[Exception], tuple[Kind, dict[str, Any]]] = {
    AbsentAgentError: (findings.ABSENCES, {"black_death": True}),
    UnlikeSpacesError: (findings.UNLIKE_SPACES, {"base_class": "pettingzoo"}),
}


@dataclass
class Survey:
    """What the first play of a game showed."""

    game: str  # its name
    needs: list[Finding] = field(default_factory=list)  # each with its options for the call
    record: Record = field(default_factory=Record)
    other_seats: Record | None = None  # in a turn-based game: a record with every agent in it
    generators: list[str] = field(default_factory=list)  # the global ones that the game touched
    warnings: list[str] = field(default_factory=list)  # marlvec's own

    @property
    def options(self) -> dict[str, Any]:
        return options_of(self.needs)

    def meet(self, attempt: Callable[[dict[str, Any]], _Result]) -> _Result:
        """Runs ``attempt(options)``, and again with one more option where an error asks for it."""
        while True:
            try:
                # base_class="pettingzoo" would hide absences by default.
                return attempt({"black_death": False, **self.options})
            except tuple(_REMEDIES) as error:
                kind, options = _REMEDIES[type(error)]
                if has(self.needs, kind):
                    raise
                self.needs.append(Finding(kind, describe(error), options))


def options_of(found: Iterable[Finding]) -> dict[str, Any]:
    return {name: value for finding in found for name, value in finding.options.items()}


def survey(source: Source, limit: Limit) -> Survey:
    name, seats = _look_at(source())
    found = Survey(name)
    if seats:
        evidence = f"its agents {seats} cannot all act in one step."
        one_seat = {"learners": seats[:1], "opponent": "random"}
        found.needs.append(Finding(findings.TURNS, evidence, one_seat))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MarlvecWarning)
        found.record, found.generators = found.meet(lambda given: play_afresh(source, given, limit))
    found.warnings = marlvec_warnings(caught)
    if seats:
        options = {"base_class": "pettingzoo", "learners": seats}
        found.other_seats = play_afresh(source, options, Limit(limit.steps, limit.seconds / 4))[0]
    return found


def marlvec_warnings(caught: Iterable[warnings.WarningMessage]) -> list[str]:
    """The texts of those that marlvec gave, each once."""
    texts = (str(each.message) for each in caught if isinstance(each.message, MarlvecWarning))
    return list(dict.fromkeys(texts))


def play_afresh(
    source: Source, options: Mapping[str, Any], limit: Limit, *, seed: int = 0, global_seed: int = 0
) -> tuple[Record, list[str]]:
    """Builds a copy and plays it. Also names the global generators that it touched."""
    generators.seed(global_seed)
    seeded = generators.states()
    with alone(source(), options) as env:
        player = RandomPlay(env, seed)
        after_reset = generators.states()
        generators.seed(global_seed)  # reset() may have seeded them, as other copies will
        played = record(player, limit)
    at_end = generators.states()
    touched = [name for name in seeded if not seeded[name] == after_reset[name] == at_end[name]]
    return played, touched


def _look_at(game: Any) -> tuple[str, list[Any]]:
    """The game's name, and its agents if they take turns. Closes it."""
    if not (hasattr(game, "reset") and hasattr(game, "step")):
        raise NotAGameError(
            "the factory must return a PettingZoo, Gymnasium or vector environment, but it "
            f"returned a {type(game).__name__}."
        )
    metadata = attributes.find(game, "metadata", None) or {}
    name = metadata.get("name") or type(attributes.layers(game)[-1]).__name__
    seats = []
    if takes_turns(game):
        seats = list(getattr(game, "possible_agents", ()))
    close(game)
    return str(name), seats


def takes_turns(game: Any) -> bool:
    metadata = attributes.find(game, "metadata", None) or {}
    return isinstance(game, AECEnv) and not metadata.get("is_parallelizable")


def converted(game: Any) -> Any:
    """The game as marlvec steps it: an AEC game is made a parallel one, if it allows that."""
    if isinstance(game, AECEnv) and getattr(game, "metadata", {}).get("is_parallelizable"):
        return as_parallel(game)
    return game


def close(game: Any) -> None:
    """Closes a game that was never reset. Some games raise then, which is ignored."""
    with contextlib.suppress(Exception, SystemExit):
        game.close()


def write_call(name: str, copies: int, options: Mapping[str, Any]) -> str:
    written = "".join(f", {key}={_write(value)}" for key, value in options.items())
    return f"marlvec.concat_vec_envs({name}, {copies}{written})"


def _write(value: Any) -> str:
    """``repr``, with double quotes where they are safe."""
    text = repr(value)
    if '"' in text or "\\" in text:
        return text
    return text.replace("'", '"')
