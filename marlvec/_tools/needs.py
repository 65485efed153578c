"""Finding the options that a game needs, by playing it, and writing the call that has them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pettingzoo import AECEnv

from .. import _generators
from .._copies import attributes
from .._errors import AbsentAgentError, ArgumentTypeError, UnlikeSpacesError
from .episodes import Record, alone, record
from .player import Limit, Player

_Result = TypeVar("_Result")
Source = Callable[[], Any]  # returns a fresh game at each call


class NotAGameError(ArgumentTypeError):
    """A factory returned something that is no environment."""


@dataclass
class Needs:
    """Options for ``concat_vec_envs``, and a finding that explains each."""

    options: dict[str, Any] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)

    def meet(self, attempt: Callable[[dict[str, Any]], _Result]) -> _Result:
        """Runs ``attempt(options)``, and again with one more option where an error asks for it."""
        while True:
            try:
                # base_class="pettingzoo" would hide absences by default.
                return attempt({"black_death": False, **self.options})
            except AbsentAgentError as error:
                if "black_death" in self.options:
                    raise
                self.options["black_death"] = True
                self.findings.append(
                    f"Agents leave or join: {str(error).partition('. Pass')[0]}.\n"
                    "Cure: pass black_death=True. An absent agent's row then has a zero "
                    "observation and reward, and its action is dropped."
                )
            except UnlikeSpacesError as error:
                if "base_class" in self.options:
                    raise
                self.options["base_class"] = "pettingzoo"
                what, _, cure = str(error).partition("\n")
                self.findings.append(
                    f"The agents' spaces differ: {what}\nCure: {cure[:1].lower()}{cure[1:]}"
                )


@dataclass
class Survey:
    game: str  # its name
    needs: Needs
    record: Record
    generators: list[str]  # the global ones that the game touched
    other_seats: Record | None  # in a turn-based game: a record with every agent in it


def survey(source: Source, limit: Limit) -> Survey:
    needs = Needs()
    name, seats = _look_at(source())
    if seats:
        needs.options.update(learners=seats[:1], opponent="random")
        needs.findings.append(
            f"The game is turn-based: its agents {seats} cannot all act in one step.\n"
            f"Cure: train one seat with learners={_write(seats[:1])}, and pass an opponent for the "
            'rest: "random", a function or a model.'
        )
    played, touched = needs.meet(lambda options: play_afresh(source, options, limit))
    everyone = None
    if seats:
        options = {"base_class": "pettingzoo", "learners": seats}
        everyone = play_afresh(source, options, Limit(limit.steps, limit.seconds / 4))[0]
    return Survey(name, needs, played, touched, everyone)


def play_afresh(
    source: Source, options: Mapping[str, Any], limit: Limit, global_seed: int = 0
) -> tuple[Record, list[str]]:
    """Builds a copy and plays it. Also names the global generators that it touched."""
    _generators.seed(global_seed)
    seeded = _generators.states()
    with alone(source(), options) as env:
        player = Player(env)
        after_reset = _generators.states()
        _generators.seed(global_seed)  # reset() may have seeded them, as other copies will
        played = record(player, limit)
    at_end = _generators.states()
    return played, [n for n, state in seeded.items() if not state == after_reset[n] == at_end[n]]


def _look_at(game: Any) -> tuple[str, list[Any]]:
    """The game's name, and its agents if they take turns. Closes it."""
    if not (hasattr(game, "reset") and hasattr(game, "step")):
        raise NotAGameError(
            "the factory must return a PettingZoo, Gymnasium or vector environment, but it "
            f"returned a {type(game).__name__}."
        )
    metadata = attributes.find(game, "metadata", None) or {}
    turns = isinstance(game, AECEnv) and not metadata.get("is_parallelizable")
    name = metadata.get("name") or type(attributes.layers(game)[-1]).__name__
    seats = list(getattr(game, "possible_agents", ())) if turns else []
    close(game)
    return str(name), seats


def close(game: Any) -> None:
    """For a game that was never reset, which some do not expect."""
    with contextlib.suppress(Exception):
        game.close()


def write_call(name: str, copies: int, options: Mapping[str, Any]) -> str:
    written = "".join(f", {key}={_write(value)}" for key, value in options.items())
    return f"marlvec.concat_vec_envs({name}, {copies}{written})"


def _write(value: Any) -> str:
    text = repr(value)
    return text if '"' in text or "\\" in text else text.replace("'", '"')
