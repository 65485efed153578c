"""A pool of opponents, of which each episode draws one."""

from __future__ import annotations

import math
import numbers
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from .. import _pickling
from .._batch.batch import GroupArrays
from .._errors import ArgumentError, ArgumentTypeError, UnsendableError, add_note
from .._pickling.env_fn import FORMAT, check_format
from .player import Episode, Episodes, Player, Seats, rows_by
from .simple import simple_player
from .snapshots import storable

Weights = Mapping[Any, float] | Sequence[float] | None


class Results(dict[str, int]):
    """The learners' ``wins``, ``draws`` and ``losses`` against one member, by key or attribute."""

    def __init__(self, wins: int = 0, draws: int = 0, losses: int = 0) -> None:
        super().__init__(wins=wins, draws=draws, losses=losses)

    wins = property(lambda self: self["wins"])
    draws = property(lambda self: self["draws"])
    losses = property(lambda self: self["losses"])


class OpponentPool:
    """An opponent that draws one of its members for each episode, and keeps it to the end.

    The draw follows from the copy's seed. In the step that ends the episode, `info["opponent"]`
    names the member; with several pools, it is a dict by team.

    A pool can be pickled, with its weights and results. Of a model it then keeps the policy, and
    what its env's wrappers do to observations, such as the statistics of `VecNormalize`.

    Args:
        members: Opponents by name: `"random"`, functions, SB3 models or policies, and
            `FrozenPolicy` objects.
        weights: Each member's share of the episodes, by name or in order. By default all are 1.

    Attributes:
        results: By name, the learners' `wins`, `draws` and `losses` against that member, as keys
            and as attributes. The learners' rivals are the teams that have no learner or, if every
            team has one, all other agents together. The env's `winner` decides, or else the highest
            mean return. Not counted are an episode that a restart cuts short, one that was under
            way at `set_opponent()`, and those of `evaluate`.

    Raises:
        ArgumentError: There are no members, or the weights cannot be used.
        ArgumentTypeError: A member cannot play.

    Example:
        >>> pool = marlvec.OpponentPool({"random": "random"})
        >>> pool.add("still", lambda agent, observations: [0] * len(observations), weight=3)
        >>> game = marlvec.mpe.simple_tag(max_cycles=1)
        >>> with marlvec.concat_vec_envs(game, 8, learners=["agent"], opponent=pool) as env:
        ...     _ = env.reset(seed=0), env.step([0] * 8)
        >>> sum(sum(results.values()) for results in pool.results.values())
        8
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
        """The opponents by name, oldest first. Change them with `add` and `remove`."""
        return MappingProxyType(self._members)

    @property
    def weights(self) -> dict[Any, float]:
        """Each member's weight in the draws to come.

        Edit the dict, or assign another, or a list in the members' order. Weights are numbers from
        0 up, and their sum must be positive and finite.
        """
        return self._weights

    @weights.setter
    def weights(self, weights: Weights) -> None:
        given = weights
        if given is None:
            given = [1.0] * len(self._members)
        if isinstance(given, Sequence | np.ndarray) and len(given) == len(self._members):
            given = dict(zip(self._members, given))
        self._weights = dict(zip(self._members, self._read(given)))

    def add(self, name: Hashable, opponent: Any, weight: float = 1.0) -> None:
        """Adds a member for the episodes to come, in place of any with this name and its results.

        Args:
            name: Its key in `members`, `weights` and `results`.
            opponent: `"random"`, a function, an SB3 model or policy, or a `FrozenPolicy`.
            weight: Its weight in the draws.

        Raises:
            ArgumentError: The weight cannot be used, or a model does not fit the seats that the
                pool plays.
            ArgumentTypeError: The opponent cannot play, or is a dict or another pool.
        """
        if isinstance(opponent, Mapping | OpponentPool):
            raise ArgumentTypeError(
                f"the member {name!r} is a {type(opponent).__name__}, but a member must be one "
                "player. For several teams, give each a pool: opponent={team: pool, ...}."
            )
        _check_weight(name, weight)
        _check_sum({**self._weights, name: weight})
        _check_member(name, opponent, [s for each in self._players for s in each.seats.values()])
        self._members.pop(name, None)
        self._members[name], self._weights[name] = opponent, float(weight)
        self.results[name] = Results()

    def remove(self, name: Hashable) -> None:
        """Leaves a member out of the episodes to come. Its results stay.

        Args:
            name: The member's name.

        Raises:
            ArgumentError: There is no such member, or it is the last.
        """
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
        _check_sum(weights)
        if not any(weights.values()):
            raise ArgumentError("every weight is 0, so nobody can be drawn. Make one positive.")
        return [float(weights[name]) for name in self._members]

    def _draw(self, rng: np.random.Generator) -> Hashable:
        bounds = np.cumsum(self._read(self._weights))
        return list(self._members)[int((bounds / bounds[-1]).searchsorted(rng.random(), "right"))]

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
    if not (issubclass(type(weight), numbers.Real) and 0 <= weight < math.inf):
        raise ArgumentError(f"the weight of {name!r} must be a number from 0 up, not {weight!r}.")


def _check_sum(weights: Mapping[Any, Any]) -> None:
    try:
        math.fsum(weights.values())
    except OverflowError:
        raise ArgumentError(
            f"the sum of the weights {weights!r:.200} is too large for a float. Only their ratios "
            "count, so divide them all by the largest."
        ) from None


def _check_member(name: Hashable, opponent: Any, seated: Iterable[Seats]) -> None:
    player = simple_player(opponent, None)
    try:
        for seats in seated:
            player.check(seats)
    except ArgumentError as error:
        add_note(error, f"That model is the pool's member {name!r}.")
        raise


def make_player(opponent: Any, deterministic: bool | None = None) -> Player:
    """The player for anything that ``opponent`` takes, other than a dict.

    ``deterministic`` is for models. With None they play as their ``predict`` does by default.
    """
    if isinstance(opponent, OpponentPool):
        return PoolPlayer(opponent, deterministic)
    return simple_player(opponent, deterministic)


class Drawn(NamedTuple):
    """What an episode keeps of its member, which may leave the pool before the episode ends."""

    name: Hashable
    player: Player
    results: Results


class PoolPlayer(Player):
    """Plays a pool. Each member is called once for all the episodes that drew it."""

    def __init__(self, pool: OpponentPool, deterministic: bool | None) -> None:
        self._pool = pool
        self._deterministic = deterministic
        self.seats: dict[GroupArrays, Seats] = {}  # which a new member must fit
        self._players: dict[Hashable, tuple[Any, Player]] = {}
        pool._players.add(self)

    def check(self, seats: Seats) -> None:
        for name, opponent in self._pool.members.items():
            _check_member(name, opponent, [seats])
        self.seats[seats.group] = seats

    def drawn(self, episode: Episode) -> Drawn:
        """The episode's member, which is drawn when it is first asked for."""
        pool = self._pool
        if pool not in episode.notes:
            others = sum(isinstance(key, OpponentPool) for key in episode.notes)
            name = pool._draw(np.random.default_rng([episode.seed, episode.salt, others]))
            results = pool.results.setdefault(name, Results())
            episode.notes[pool] = Drawn(name, self._player(name), results)
        drawn: Drawn = episode.notes[pool]
        return drawn

    def play(self, seats: Seats, episodes: Episodes, rng: np.random.Generator) -> None:
        playing = map(episodes.__getitem__, seats.copies.tolist())
        players = [(each.notes.get(self._pool) or self.drawn(each)).player for each in playing]
        for player, chosen in rows_by(players).items():
            player.play(seats.part(chosen), episodes, rng)

    def _player(self, name: Hashable) -> Player:
        """The member's player, which is made once, and dropped when the member is."""
        members = self._pool.members
        self._players = {
            key: (member, player)
            for key, (member, player) in self._players.items()
            if members.get(key) is member
        }
        if name not in self._players:
            self._players[name] = members[name], simple_player(members[name], self._deterministic)
        return self._players[name][1]
