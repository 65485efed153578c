"""Playing a series of whole games, with every agent's moves chosen in the caller.

Taking the first games that a vector env finishes would favour the short ones. And a model's moves
depend on the batch that it is shown: on its draws, and on how its sums are rounded. So the games
are played in waves, one in each copy, and a copy whose game has ended rests until the next wave.
The number of copies does not depend on ``num_cpus``, so every layout sees the same batches.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base import generators
from ..._base.names import Agent
from ..._base.needs import Needs
from ..._batch.batch import GroupArrays
from ..._batch.spaces import Array
from ..._errors import (
    ArgumentError,
    ArgumentTypeError,
    BatchTooLargeError,
    GameDataError,
    UnpicklableEnvError,
    add_note,
)
from ..._games.commands import Call
from ..._games.quirks.markov import is_plain_markov_env
from ..._games.shard import ResetArguments
from ..._opponents.players import make_player
from ..._opponents.turn import Episode, Player, Turn, names
from ..._runtime.engine.access import Access
from ..._runtime.engine.engine import Engine
from ..._runtime.engine.phase import Phase
from ..._runtime.engine.start import start_engine
from ..._runtime.recipe import Cpus, make_recipe
from .lineup import Lineup
from .progress import Progress
from .result import Evaluation, tally
from .video import Camera

_COPIES = 32
_NEEDS = Needs(
    "pettingzoo",
    ("Disabled",),
    black_death=True,
    by_agent=True,
    every_seat=True,
    ended_copies_rest=True,
)
_NOT_OURS = ("learners", "opponent", "shuffle_seats", "base_class", "autoreset_mode", "copy")


class _Seats(NamedTuple):
    """The seats of one group that one player plays. The arrays have an entry for each."""

    player: Player
    group: GroupArrays
    seats: Array
    rows: Array
    copies: Array
    agents: Array


@contextlib.contextmanager
def open_arena(
    game: Any, games: int, num_cpus: Cpus, options: Mapping[str, Any]
) -> Iterator[Arena]:
    """Whatever games and policies draw meanwhile, the caller's generators are left as they were."""
    if unfit := [name for name in options if name in _NOT_OURS]:
        raise ArgumentTypeError(
            f"an evaluation has no option {unfit[0]!r}: it runs the games itself, and the policies "
            "play every agent. Leave it out."
        )
    sources = list(game[:games]) if isinstance(game, list | tuple) else [game] * min(games, _COPIES)
    if any(hasattr(type(s), "step_wait") and not is_plain_markov_env(s) for s in sources):
        raise ArgumentTypeError(
            "an evaluation makes its own copies of the game, but was given a vector env. Pass the "
            "game itself, or a function that returns it."
        )
    if not sources:
        raise ArgumentError("the list of games is empty. Pass a game, or a list of some.")
    with generators.kept():
        try:
            given = {k: v for k, v in options.items() if not (k == "black_death" and v is None)}
            recipe = make_recipe(sources, len(sources), num_cpus, _NEEDS, given)
            engine = start_engine(recipe, sources)
        except (UnpicklableEnvError, BatchTooLargeError) as error:
            add_note(error, f"An evaluation makes up to {_COPIES} copies. For one, pass [game].")
            raise
        try:
            yield Arena(engine)
        except BaseException as error:  # it matters more than one from a game's close()
            engine.close(hastily=isinstance(error, KeyboardInterrupt), quietly=True)
            raise
        engine.close()


class Arena:
    """Copies of a game in which every agent has a row."""

    def __init__(self, engine: Engine) -> None:
        if shape := engine.batch.plan.reward_shape:
            raise ArgumentError(
                f"the game's rewards have {shape[0]} objectives, and sides are ranked by one "
                "number. Wrap the game to weigh them, as MOMAland's LinearizeReward does."
            )
        self.teams = engine.teams
        self.specs = engine.specs
        self._engine = engine
        self._copy_of = np.repeat(engine.copies, np.diff(engine.batch.starts))  # by row
        Access(engine).track("masks")

    def seat(self, lineup: Lineup, deterministic: bool) -> list[_Seats]:
        """Raises if a policy does not fit its seats."""
        batch = self._engine.batch
        policies = {id(policy): policy for policy in lineup.policies.values()}
        players = {key: make_player(p, deterministic=deterministic) for key, p in policies.items()}
        places: dict[tuple[Player, GroupArrays], list[tuple[int, int, int, Agent]]] = {}
        for copy in self._engine.copies:
            for row, (agent, group, seat) in zip(batch.rows(copy), batch.seats(copy)):
                key = players[id(lineup.policies[agent])], group
                places.setdefault(key, []).append((seat, row, copy, agent))
        seated = []
        for (player, group), own in places.items():
            seats, rows, copies, agents = zip(*own)
            player.check(agents[0], group.observations.space, group.actions.space)
            seated.append(
                _Seats(
                    player, group, np.array(seats), np.array(rows), np.array(copies), names(agents)
                )
            )
        return seated

    def play(
        self,
        lineup: Lineup,
        seeds: Sequence[int],
        deterministic: bool,
        camera: Camera | None = None,
    ) -> Evaluation:
        """Plays a game for each seed, and films the first."""
        batch, copies = self._engine.batch, self._engine.copies
        seated = self.seat(lineup, deterministic)
        returns = {agent: np.full(len(seeds), np.nan) for agent in self.teams.of}
        lengths = np.zeros(len(seeds), int)
        progress = Progress(len(seeds))
        for first in range(0, len(seeds), len(copies)):
            wave = dict(zip(copies, seeds[first:]))
            while wave:  # a game that a restart cut short is played again
                filming = camera if first == 0 and 0 in wave else None
                with contextlib.closing(filming) if filming else contextlib.nullcontext():
                    whole, earned, steps = self._play_wave(wave, seated, filming, progress)
                for copy in whole:
                    del wave[copy]
                    lengths[first + copy] = steps[copy]
                    for agent, row in zip(self.specs[copy].agents, batch.rows(copy)):
                        _check_finite(earned[row], agent, seeds[first + copy])
                        returns[agent][first + copy] = earned[row]
        return tally(returns, lengths, lineup.sides, camera.path if camera else None)

    def _play_wave(
        self, seeds: dict[int, int], seated: list[_Seats], camera: Camera | None, progress: Progress
    ) -> tuple[list[int], Array, Array]:
        """Returns the copies that finished their games, each row's return and each copy's steps."""
        engine, batch = self._engine, self._engine.batch
        games = {copy: Episode(seed, salt=1) for copy, seed in seeds.items()}
        rng = np.random.default_rng([min(seeds.values()), 0])
        generators.seed(int(rng.integers(2**32)))  # for the functions that draw from those
        starting = engine.copies if engine.phase is Phase.NEW else seeds  # the first takes all
        engine.send_reset({copy: ResetArguments(seeds.get(copy)) for copy in starting})
        engine.recv()
        earned, steps = np.zeros(batch.num_rows), np.zeros(len(engine.copies), int)
        playing = np.isin(engine.copies, list(seeds))
        whole: list[int] = []
        self._film(camera)
        while playing.any():
            self._choose_moves(seated, playing, games, rng)
            engine.send()
            report = engine.recv()[1]
            rows = playing[self._copy_of]
            earned[rows] += batch.rewards.array[rows]
            steps += playing
            self._film(camera if playing[0] else None)
            ended = [copy for copy in report.ends if playing[copy]]
            finished = [copy for copy in ended if not report.ends[copy].lost]
            whole += finished
            progress.add(len(finished), int(playing.sum()))
            playing[ended] = False
        return whole, earned, steps

    def _choose_moves(
        self,
        seated: list[_Seats],
        playing: Array,
        games: dict[int, Episode],
        rng: np.random.Generator,
    ) -> None:
        on_turn = self._engine.batch.alive.array & playing[self._copy_of]
        for player, group, seats, rows, copies, agents in seated:
            if (chosen := on_turn[rows]).any():
                spaces = group.observations.space, group.actions.space
                seen = group.observations.take(seats[chosen]), group.masks.array[seats[chosen]]
                turn = Turn(*spaces, *seen, agents[chosen], copies[chosen], games, rng)
                group.actions.put(player.play(turn), seats[chosen])

    def _film(self, camera: Camera | None) -> None:
        if camera is not None:
            camera.add(self._engine.ask(Call("render", (), {}), [0])[0])


def _check_finite(total: float, agent: Agent, seed: int) -> None:
    if not np.isfinite(total):
        raise GameDataError(
            f"the return of agent {agent!r} is {total} in the game with the seed {seed}, so the "
            "sides cannot be ranked. Have the game give finite rewards.",
            kind="reward",
        )
