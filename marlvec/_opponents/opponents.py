"""Opponents that play in the caller's process, on the observations of all copies at once.

Playing here keeps torch out of the workers, lets a live model be its own opponent, and gives the
same moves for any layout. ``"random"`` needs none of that, so each copy plays it itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.names import Agent
from .._batch.batch import Batch
from .._batch.outcome import Outcome
from .._batch.plan import CopySpec
from .._batch.teams import Teams
from .._errors import ArgumentError
from .._games.adapters.seats import batch_generator
from .._games.report import InfoColumn, Report
from .lost_inputs import warn_of_statistics_in_game
from .player import Episode, Player, Seated, seat_players
from .pool import PoolPlayer, make_player
from .simple import is_random

_OPPONENT_CHANGED = "opponent changed"  # an episode's note, which keeps it out of pools' results
_NO_SEED = -1


class Opponents:
    """Plays the agents that are not learners, and keeps how each copy's last episode ended."""

    def __init__(self, batch: Batch, specs: Sequence[CopySpec], teams: Teams, winner: Any) -> None:
        self.in_caller = False  # whether any of them plays here, and not in its copy
        self.given: Any = None  # the opponent as the user last gave it
        self.outcomes: dict[int, Outcome] = {}  # of each copy's last episode, unless it was lost
        self._batch, self._specs, self._teams, self._winner = batch, specs, teams, winner
        self._seats = [
            (agent, group, seat, copy)
            for copy, spec in enumerate(specs)
            if spec.opponents
            for agent, group, seat in batch.seats(copy)[len(spec.agents) :]
        ]
        self.exist = bool(self._seats)
        self._turn_seats = [seat for seat in self._seats if specs[seat[3]].takes_turns]
        self._other_seats = [seat for seat in self._seats if not specs[seat[3]].takes_turns]
        self._made: dict[int, tuple[Any, Player]] = {}  # by the opponent's id
        self._pools: dict[PoolPlayer, list[Agent]] = {}  # the teams and agents that each plays
        self._turn_players: dict[Agent, Player] = {}
        self._before_step: Seated = []
        self._mid_step: Seated = []
        self._episodes: dict[int, Episode] = {}  # by copy
        self._seeds = np.full(len(specs), _NO_SEED)  # of those episodes
        self._stepping: dict[int, Episode] = {}  # the episode in which each copy's step began
        self._rng = np.random.default_rng()

    def assign(self, opponent: Any) -> list[Agent]:
        """Sets who plays each agent. Returns the agents that their copies are to play at random."""
        chosen = self._read(opponent)
        warn_of_statistics_in_game(chosen.values(), self._specs)
        made: dict[int, tuple[Any, Player]] = {}
        players: dict[Agent, Player] = {}
        for agent, policy in chosen.items():
            if is_random(policy):
                continue
            if id(policy) not in made:
                made[id(policy)] = self._made.get(id(policy)) or (policy, make_player(policy))
            players[agent] = made[id(policy)][1]
        # A copy may be waiting for a move from a player that has just been replaced.
        turn_players = {}
        if self._turn_seats:
            turn_players = self._turn_players | players
        seated = seat_players(players, self._other_seats)
        self._mid_step = seat_players(turn_players, self._turn_seats)
        # Nothing is kept until every player is known to fit its seats.
        self._before_step, self._turn_players = seated, turn_players
        if made.keys() != self._made.keys():
            self._notice_new_episodes(range(len(self._seeds)))
            for episode in self._episodes.values():
                episode.notes[_OPPONENT_CHANGED] = True
        self._made = made
        self._pools = {
            player: self._teams.shorten(agent for agent in players if players[agent] is player)
            for _, player in made.values()
            if isinstance(player, PoolPlayer)
        }
        self.in_caller = bool(self._before_step or self._mid_step)
        self.given = opponent
        return [agent for agent in chosen if agent not in players]

    def start(self, copies: Iterable[int], seed: int | None) -> None:
        """These copies are being reset. The seed is the first copy's."""
        if seed is not None:
            self._rng = batch_generator(seed)
        if not self.exist:
            return
        for copy in copies:
            self._seeds[copy] = _NO_SEED  # an episode with the same seed is still a new one
            self._stepping.pop(copy, None)

    def move(self, copies: range, *, mid_step: bool, skip: set[int]) -> set[int]:
        """Writes the actions of the opponents that are on turn, and returns their copies.

        They move before the step of a simultaneous game, and during that of a turn-based one.
        """
        episodes = self._episodes
        seated = self._mid_step if mid_step else self._before_step
        if seated or not mid_step:
            self._notice_new_episodes(copies)
        if self._pools and not mid_step:
            self._stepping.update(zip(copies, map(episodes.__getitem__, copies)))
        moved: set[int] = set()
        for player, seats in seated:
            start, stop = seats.copies.searchsorted([copies.start, copies.stop])
            chosen = start + np.flatnonzero(seats.group.on_turn.array[seats.places[start:stop]])
            if skip:
                chosen = chosen[~np.isin(seats.copies[chosen], list(skip))]
            if len(chosen):
                player.play(seats.part(chosen), episodes, self._rng)
                moved.update(seats.copies[chosen].tolist())
        return moved

    def conclude(self, report: Report) -> None:
        """Tells each pool how its member did in the episodes that have ended."""
        members: dict[int, Any] = {}  # by copy, for info["opponent"]
        for copy, end in report.ends.items():
            self.outcomes.pop(copy, None)
            if outcome := end.outcome and end.outcome.judged(self._winner, self._teams):
                self.outcomes[copy] = outcome
            if not self._pools or (episode := self._stepping.pop(copy, None)) is None:
                continue
            drawn = {pool: pool.drawn(episode) for pool in self._pools}
            if outcome and _OPPONENT_CHANGED not in episode.notes:
                for member in drawn.values():
                    member.results[outcome.result(self._teams)] += 1
            members[copy] = {
                side: drawn[pool].name for pool, sides in self._pools.items() for side in sides
            }
        if members:
            rows = self._batch.rows_of(members)
            named = map(members.__getitem__, self._batch.row_copies[rows].tolist())
            if len(self._pools) > 1:
                values = [dict(by_side) for by_side in named]
            else:
                values = [next(iter(by_side.values())) for by_side in named]
            report.columns.append(InfoColumn("opponent", rows, values))

    def _read(self, opponent: Any) -> dict[Agent, Any]:
        """What plays each agent that is not a learner."""
        agents, teams = list(dict.fromkeys(seat[0] for seat in self._seats)), self._teams
        if not agents and opponent is not None:
            raise ArgumentError(
                "there is nobody for the opponent to play, since every agent is a learner. "
                "Pass learners=[...] with fewer agents, or leave the opponent out."
            )
        given = opponent if isinstance(opponent, Mapping) else dict.fromkeys(agents, opponent)
        keys = teams.by_agent(given, "opponent")
        wanted = {*agents, *map(teams.of.get, agents)}
        if idle := [key for key in given if key not in wanted]:
            raise ArgumentError(
                f"opponent has entries for {idle}, but the agents that are not learners are "
                f"{teams.shorten(agents)}. Give an entry for each of those, and no others."
            )
        if missing := [
            agent for agent in agents if agent not in keys or given[keys[agent]] is None
        ]:
            shuffled = any(set(s.agents) & set(s.opponents) for s in self._batch.plan.seatings)
            why = "who are not learners"
            if shuffled:
                why = "whose seats shuffle_seats may leave free"
            raise ArgumentError(
                f'nobody plays {teams.shorten(missing)}, {why}. Pass opponent="random", a function '
                "(agent, observations) -> actions, an SB3 model, an OpponentPool, or a dict of "
                "these by team or agent."
            )
        return {agent: given[keys[agent]] for agent in agents}

    def _notice_new_episodes(self, copies: range) -> None:
        """A copy may begin an episode in mid-step, so only a new seed in the batch shows it."""
        span = slice(copies.start, copies.stop)
        seeds = self._batch.episode_seeds.array[span]
        if len(new := np.flatnonzero(seeds != self._seeds[span])):
            self._episodes.update(
                zip((new + span.start).tolist(), map(Episode, seeds[new].tolist()))
            )
            self._seeds[span] = seeds
