"""Opponents of which each game draws one."""

from __future__ import annotations

import math
import numbers
import weakref
from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from .. import _pickling
from .._base.names import Agent
from .._batch.spaces import Space
from .._errors import ArgumentError, ArgumentTypeError, UnsendableError, add_note
from .._pickling.env_fn import FORMAT, check_format
from .simple import simple_player
from .snapshots import storable
from .turn import Episode, Player, Turn, rows_by

Weights = Mapping[Any, float] | Sequence[float] | None


class Results(dict[str, int]):
    """The learners' ``wins``, ``draws`` and ``losses`` against one member, by key or attribute."""

    def __init__(self, wins: int = 0, draws: int = 0, losses: int = 0) -> None:
        super().__init__(wins=wins, draws=draws, losses=losses)

    wins = property(lambda self: self["wins"])
    draws = property(lambda self: self["draws"])
    losses = property(lambda self: self["losses"])


class OpponentPool:
    """An opponent that draws one of its members for each game, and keeps it to the game's end.

    The draw follows from the copy's seed. As the game ends, ``info["opponent"]`` names the member.
    A pool can be pickled, with its weights and results. Of a model it then keeps the policy.

    Args:
        members: Opponents by name: ``"random"``, functions, and SB3 models or policies.
        weights: Each member's share of the games, by name or in order. By default they are equal.

    Attributes:
        results: By name, the learners' ``wins``, ``draws`` and ``losses`` against that member.
    """

    def __init__(self, members: Mapping[Any, Any], weights: Weights = None) -> None:
        if not isinstance(members, Mapping):
            raise ArgumentTypeError(
                f"members must map names to opponents, as in {_EXAMPLE}, not {members!r:.100}."
            )
        if not members:
            raise ArgumentError(f"an empty pool has nobody to play. Start with {_EXAMPLE}, say.")
        self._members: dict[Hashable, Any] = {}
        self._weights: dict[Any, float] = {}
        self._players: weakref.WeakSet[PoolPlayer] = weakref.WeakSet()  # those that are in use
        self._storing = False
        self.results: dict[Any, Results] = {}
        for name, opponent in members.items():
            self.add(name, opponent)
        self.weights = weights

    @property
    def members(self) -> Mapping[Any, Any]:
        """The opponents by name, oldest first."""
        return MappingProxyType(self._members)

    @property
    def weights(self) -> dict[Any, float]:
        """Each member's weight in the draws to come. Edit the dict, or assign another."""
        return self._weights

    @weights.setter
    def weights(self, weights: Weights) -> None:
        given = [1.0] * len(self._members) if weights is None else weights
        if isinstance(given, Sequence | np.ndarray) and len(given) == len(self._members):
            given = dict(zip(self._members, given))
        self._weights = dict(zip(self._members, self._read(given)))

    def add(self, name: Hashable, opponent: Any, weight: float = 1.0) -> None:
        """Adds a member for the games to come, in place of any with this name and its results."""
        if isinstance(opponent, Mapping | OpponentPool):
            raise ArgumentTypeError(
                f"the member {name!r} is a {type(opponent).__name__}, but a member must be one "
                "player. For several teams, give each a pool: opponent={team: pool, ...}."
            )
        _check_weight(name, weight)
        simple_player(opponent, None)
        for player in self._players:
            player.check_member(name, opponent)
        self._members.pop(name, None)
        self._members[name], self._weights[name] = opponent, float(weight)
        self.results[name] = Results()

    def remove(self, name: Hashable) -> None:
        """Leaves a member out of the games to come. Its results stay."""
        if name not in self._members:
            raise ArgumentError(f"the pool has no {name!r}. Choose among {list(self._members)}.")
        if len(self._members) == 1:
            raise ArgumentError(f"{name!r} is the pool's last member. Add another first.")
        del self._members[name]
        self._weights.pop(name, None)

    def _read(self, weights: Any) -> list[float]:
        if not isinstance(weights, Mapping) or weights.keys() != self._members.keys():
            raise ArgumentError(
                f"weights must have a number for each of the members {list(self._members)}, and "
                f"no others, but it is {weights!r:.200}."
            )
        for name, weight in weights.items():
            _check_weight(name, weight)
        if not any(weights.values()):
            raise ArgumentError("every weight is 0, so nobody can be drawn. Make one positive.")
        return [float(weights[name]) for name in self._members]

    def _draw(self, rng: np.random.Generator) -> Hashable:
        bounds = np.cumsum(self._read(self._weights))
        return list(self._members)[int(bounds.searchsorted(rng.random() * bounds[-1], "right"))]

    def __repr__(self) -> str:
        return f"<OpponentPool of {list(self._members)}>"

    def __getstate__(self) -> dict[str, Any]:
        """The members are pickled apart, so that plain ``pickle`` can store a lambda."""
        if self._storing:
            raise UnsendableError(
                "cannot pickle a pool one of whose members refers to the pool, or to its env. "
                "Give that member only what it needs to play."
            )
        self._storing = True
        try:
            members = _pickling.dumps_to_send(storable(self._members), "pool's members")
        finally:
            self._storing = False
        return {
            "format": FORMAT,
            "members": members,
            "weights": self._weights,
            "results": {name: dict(results) for name, results in self.results.items()},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], "OpponentPool")
        OpponentPool.__init__(self, _pickling.loads(state["members"]))
        self._weights = dict(state["weights"])
        self.results = {name: Results(**results) for name, results in state["results"].items()}


_EXAMPLE = '{"random": "random"}'


def _check_weight(name: Hashable, weight: Any) -> None:
    if not (isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf):
        raise ArgumentError(f"the weight of {name!r} must be a number from 0 up, not {weight!r}.")


class Drawn(NamedTuple):
    """All that a game needs of its member, which may leave the pool before the game ends."""

    name: Hashable
    player: Player
    results: Results


class PoolPlayer(Player):
    """One call of each member that has been drawn, for all its games together."""

    def __init__(self, pool: OpponentPool, deterministic: bool | None) -> None:
        self._pool = pool
        self._deterministic = deterministic
        self._seats: dict[tuple[int, int], tuple[Agent, Space, Space]] = {}  # one of each kind
        self._players: dict[Hashable, tuple[Any, Player]] = {}
        pool._players.add(self)

    def check(self, agent: Agent, observation_space: Space, action_space: Space) -> None:
        kind = id(observation_space), id(action_space)
        if kind not in self._seats:
            self._seats[kind] = agent, observation_space, action_space
            try:
                for name, opponent in self._pool.members.items():
                    self.check_member(name, opponent)
            except Exception:
                del self._seats[kind]
                raise

    def check_member(self, name: Hashable, opponent: Any) -> None:
        try:
            for seat in self._seats.values():
                simple_player(opponent, None).check(*seat)
        except ArgumentError as error:
            add_note(error, f"That model is the pool's member {name!r}.")
            raise

    def drawn(self, game: Episode) -> Drawn:
        """The game's member, which is drawn when it is first asked for."""
        pool = self._pool
        if pool not in game.notes:
            others = sum(isinstance(key, OpponentPool) for key in game.notes)
            name = pool._draw(np.random.default_rng([game.seed, game.salt, others]))
            results = pool.results.setdefault(name, Results())
            game.notes[pool] = Drawn(name, self._player(name), results)
        drawn: Drawn = game.notes[pool]
        return drawn

    def play(self, turn: Turn) -> Any:
        copies = turn.copies.tolist()
        players = {copy: self.drawn(turn.games[copy]).player for copy in dict.fromkeys(copies)}
        answers = turn.answers()
        for player, rows in rows_by(map(players.get, copies)).items():
            answers.put(player.play(turn.part(rows)), rows)
        return answers.take(copy=False)

    def _player(self, name: Hashable) -> Player:
        members = self._pool.members
        self._players = {n: own for n, own in self._players.items() if members.get(n) is own[0]}
        if name not in self._players:
            self._players[name] = members[name], simple_player(members[name], self._deterministic)
        return self._players[name][1]
