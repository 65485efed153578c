"""Playing a series of whole episodes, with every agent's moves chosen in the caller.

Taking the first episodes that a vector env finishes would favour the short ones. And a model's
moves depend on the batch that it is shown: on its draws, and on how its sums are rounded. So the
episodes are played in *waves*, one in each copy, and a copy whose episode has ended rests until the
next wave. The number of copies does not depend on ``num_cpus``, so all layouts see equal batches.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._base import generators
from ..._base.names import Agent
from ..._base.needs import Needs
from ..._batch.outcome import Outcome
from ..._batch.spaces import Array
from ..._errors import (
    ArgumentError,
    ArgumentTypeError,
    BatchTooLargeError,
    GameDataError,
    UnpicklableEnvError,
    add_note,
)
from ..._games.commands import CallMethod
from ..._games.quirks.markov import is_plain_markov_env
from ..._games.shard import ResetArguments
from ..._opponents.lost_inputs import warn_of_statistics_in_game
from ..._opponents.player import Episode, Seated, seat_players
from ..._opponents.pool import make_player
from ..._runtime.engine.access import Access
from ..._runtime.engine.engine import Engine
from ..._runtime.engine.start import start_engine
from ..._runtime.recipe import Cpus, make_recipe
from ..totals import Totals
from .doubts import Doubts
from .progress import Progress
from .result import Played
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


@contextlib.contextmanager
def open_arena(
    game: Any, episodes: int, num_cpus: Cpus, options: Mapping[str, Any]
) -> Iterator[Arena]:
    """Starts and closes the copies. The caller's global generators are restored afterwards."""
    if unfit := [name for name in options if name in _NOT_OURS]:
        raise ArgumentTypeError(
            f"an evaluation has no option {unfit[0]!r}: it runs the copies itself, and the "
            "policies play every agent. Leave it out."
        )
    if isinstance(game, list | tuple):
        sources = list(game[:episodes])
    else:
        sources = [game] * min(episodes, _COPIES)
    if any(hasattr(type(s), "step_wait") and not is_plain_markov_env(s) for s in sources):
        raise ArgumentTypeError(
            "an evaluation makes its own copies of the game, but was given a vector env. Pass the "
            "game itself, or a function that returns it."
        )
    if not sources:
        raise ArgumentError("the list of games is empty. Pass a game, or a list of some.")
    with generators.kept():
        try:
            recipe = make_recipe(sources, len(sources), num_cpus, _NEEDS, options)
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
        self.warned: set[str] = set()  # the kinds of warning that ``Doubts`` has given
        self._engine = engine
        self._access = Access(engine)
        self._access.track("masks")

    def seat(self, policies: Mapping[Agent, Any], deterministic: bool) -> Seated:
        """Gives each agent's policy its seats. Raises if one does not fit their spaces."""
        distinct = {id(policy): policy for policy in policies.values()}
        players = {key: make_player(policy, deterministic) for key, policy in distinct.items()}
        warn_of_statistics_in_game(distinct.values(), self.specs)
        batch = self._engine.batch
        places = [(*seat, copy) for copy in self._engine.copies for seat in batch.seats(copy)]
        by_agent = {agent: players[id(policy)] for agent, policy in policies.items()}
        return seat_players(by_agent, places)

    def play(
        self, seated: Seated, starts: Sequence[ResetArguments], camera: Camera | None = None
    ) -> Iterator[Played]:
        """Plays an episode from each seed and reset options, and films the first.

        The first call needs an episode for every copy: one rests only after an episode's end.
        """
        engine, progress, doubts = self._engine, Progress(len(starts)), Doubts(self.warned)
        if starts[0].options is not None:  # the game may need some in unrecorded resets too
            self._access.set_reset_options(starts[0].options, engine.copies)
        for first in range(0, len(starts), len(engine.copies)):
            wave = dict(enumerate(starts[first : first + len(engine.copies)]))
            played: dict[int, Played] = {}
            # An episode that a restart cut short is played again.
            while left := {copy: wave[copy] for copy in wave if copy not in played}:
                filming = None
                if first == 0 and 0 in left:  # the first episode is still to be played
                    filming = camera
                with filming or contextlib.nullcontext():
                    played.update(self._play_wave(left, seated, filming, progress, doubts))
            for copy, (seed, _) in wave.items():
                outcome, length = played[copy]
                _check_finite(outcome.returns, seed)
                yield Played(outcome.judged(engine.options.winner, self.teams), length)
        doubts.note_last(len(starts))

    def _play_wave(
        self,
        wave: dict[int, ResetArguments],
        seated: Seated,
        camera: Camera | None,
        progress: Progress,
        doubts: Doubts,
    ) -> dict[int, Played]:
        """Plays one episode in each of these copies, and returns those that were not cut short."""
        engine, batch = self._engine, self._engine.batch
        seeds: dict[int, Any] = {copy: seed for copy, (seed, _) in wave.items()}
        episodes = {copy: Episode(seed, salt=1) for copy, seed in seeds.items()}
        rng = np.random.default_rng([min(seeds.values()), 0])
        generators.seed(int(rng.integers(2**32)))  # for the functions that draw from those
        engine.send_reset(wave)
        engine.recv()
        totals, steps = Totals(engine), 0
        played: dict[int, Played] = {}
        playing = np.isin(engine.copies, list(seeds))
        # In a turn-based game, an agent is there even if its turn never comes.
        appeared = np.array([spec.takes_turns for spec in self.specs])[batch.row_copies]
        self._film(camera)
        while playing.any():
            on_turn = batch.alive.array & playing[batch.row_copies]
            appeared |= on_turn
            for player, seats in seated:
                if (chosen := on_turn[seats.group.rows[seats.places]]).any():
                    player.play(moving := seats.part(chosen), episodes, rng)
                    doubts.note_moves(moving)
            doubts.note_step(playing)
            engine.send()
            report = engine.recv()[1]
            totals.add_step()
            steps += 1
            if playing[0]:
                self._film(camera)
            ended = sorted(copy for copy in report.ends if playing[copy])
            whole = [copy for copy in ended if not report.ends[copy].lost]
            if ended:
                for copy, rows, outcome in totals.finish(batch.rows_of(ended), report):
                    if copy in whole:
                        doubts.note_end(copy, outcome.returns.values())
                        played[copy] = Played(_without_absent(outcome, appeared[rows]), steps)
                    else:
                        doubts.note_lost(copy)
            progress.add(len(whole), int(playing.sum()))
            playing[ended] = False
        return played

    def _film(self, camera: Camera | None) -> None:
        if camera is not None:
            camera.add(self._engine.ask(CallMethod("render", (), {}), [0])[0])


def _without_absent(outcome: Outcome, appeared: Array) -> Outcome:
    """Empties the last info of each agent that never appeared, as the game gave it none."""
    absent: Any = {agent: {} for agent, came in zip(outcome.learners, appeared) if not came}
    return outcome._replace(infos=outcome.infos | absent)


def _check_finite(returns: Mapping[Agent, float], seed: int | None) -> None:
    for agent, total in returns.items():
        if not math.isfinite(total):
            raise GameDataError(
                f"the return of agent {agent!r} is {total} in the game with the seed {seed}, so "
                "the sides cannot be ranked. Have the game give finite rewards.",
                kind="reward",
            )
