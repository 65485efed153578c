"""The base of every interface.

A subclass declares its ``_needs``, and gives what ``_results`` returns its library's shape.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from .._base.names import Agent, Team
from .._base.needs import AutoresetMode
from .._base.options import read_count
from .._batch.field import ALL, Index
from .._batch.snapshot import Info
from .._batch.spaces import Array, own_copy
from .._errors import ArgumentError, OrderError
from .._games.report import Report
from .._games.shard import ResetArguments
from .._runtime.engine.access import Access
from .._runtime.engine.engine import Engine, Resets
from .._runtime.engine.phase import Phase
from .._runtime.engine.seeds import read_seed
from .exclusive import exclusive
from .game_access import GameAccess
from .rows import Rows
from .stored import Started

Seed = int | Sequence[int | None] | None
_Env = TypeVar("_Env", bound="BaseVecEnv")

_READY, _STEPPING = Phase.READY, Phase.STEPPING  # quicker to look up


class BaseVecEnv(GameAccess):
    """What every vector env has, beside the methods of its own library's API.

    A *copy* is one instance of the game, and a *row* is one learning agent in one copy. Rows go
    copy by copy, in the order of `possible_agents`. One thread at a time may use a vector env.

    Attributes:
        num_envs: The number of rows. Under AgileRL it is the number of copies.
        num_copies: The number of copies.
        row_agents: Each row's agent.
        row_teams: Each row's team.
        row_copies: Each row's copy.
        reset_infos: Each row's whole info from its last reset.
        state_space: The space of one copy's global state, if the game has one.
        metadata: A copy of the game's.
        render_mode: The game's.
        closed: Whether `close` has been called.
    """

    num_envs: int
    num_copies: int
    row_agents: list[Agent]
    row_teams: list[Team]
    row_copies: Array
    reset_infos: list[Info]
    metadata: Any = Started({})
    render_mode: Any = Started(None)
    closed = False

    _reward_dtype: Any = np.dtype(np.float32)
    _final_keys = False  # Gymnasium's final_obs and final_info, for terminal_observation

    @classmethod
    def _around(cls, engine: Engine) -> BaseVecEnv:
        """A vector env of this class, for a started engine."""
        env = cls.__new__(cls)
        env._open(engine)
        return env

    def _describe(self) -> None:
        engine = self._engine
        self._rows = Rows(engine.batch, final_keys=self._final_keys)
        self._access = Access(engine)
        self._copy = engine.options.copy
        self._group = engine.batch.row_groups[0]
        self._gives_away = engine.batch.images is not None
        self.num_envs = self._rows.count
        self.num_copies = self._rows.num_copies
        self.row_agents = list(self._rows.agents)
        self.row_teams = [engine.teams.of[agent] for agent in self.row_agents]
        self.row_copies = self._rows.copies.copy()
        self.reset_infos = self._rows.reset_infos
        self.metadata = copy.deepcopy(engine.specs[0].metadata)
        self.render_mode = engine.specs[0].render_mode
        if engine.batch.plan.state_space is not None:
            self.state_space = own_copy(engine.batch.plan.state_space)

    # What the copies are doing.

    @property
    def alive(self) -> Array:
        """For each row, whether its agent acts in the next step."""
        self._engine.require(Phase.NEW, Phase.READY, Phase.FIRST_READY)
        return self._engine.batch.alive.array.copy()

    @property
    def worker_pids(self) -> list[int]:
        """The process id of each worker. Empty in-process, and after `close()`."""
        return [link.pid for link in self._engine.dispatcher.links if link.pid is not None]

    @property
    def restarts(self) -> int:
        """How many of `max_restarts` have been used up."""
        return self._engine.recovery.restarts

    @exclusive
    def set_opponent(self, opponent: Any) -> None:
        """Changes who plays the agents that are not learners, from the next move on.

        That includes episodes under way. To change opponents only between episodes, pass an
        `OpponentPool` once, and edit that.

        Args:
            opponent: Anything that the option `opponent` takes.

        Raises:
            ArgumentError: Some agent is left unplayed, or a model does not fit its spaces.
        """
        self._engine.set_opponent(opponent)

    def _count_games(self) -> int:
        """How many seeds a reset uses up, for a vector env that has this one as a copy."""
        return sum(spec.games for spec in self._engine.specs)

    # First-ready stepping. A copy is either under way, or the caller's from recv() until send().

    @exclusive
    def async_reset(self, seed: Seed = None, options: dict[str, Any] | None = None) -> None:
        """Starts resetting every copy, and begins first-ready stepping.

        Go on with `recv` and `send`. A later `reset` goes back to stepping all copies together.

        Args:
            seed: As for `reset`.
            options: As for `reset`, but with no `reset_mask`.

        Raises:
            ArgumentError: `autoreset_mode` is `"Disabled"`.
            UnsupportedError: The game is an `ArrayGame`.
        """
        self._engine.require_separate_copies("first-ready stepping")
        if self._engine.options.autoreset_mode is AutoresetMode.DISABLED:
            raise ArgumentError("first-ready stepping needs automatic resets: set autoreset_mode.")
        requests = self._requests(seed, options)
        if len(requests) < self.num_copies:
            raise ArgumentError(
                "async_reset() resets every copy, as recv() would have nothing to return for the "
                "others. Leave reset_mask out, or pass it to reset()."
            )
        self._engine.send_reset(requests, in_lockstep=False)

    @exclusive
    def recv(self, min_copies: int = 1) -> tuple[Any, Any, Any, Any, Any, Array]:
        """Waits for some copies, and returns the rows of all that are ready.

        Args:
            min_copies: How many copies to wait for.

        Returns:
            `(observations, rewards, terminations, truncations, infos, copy_ids)`, with the rows in
            the order of `copy_ids`. A copy's first result has zero rewards and no flags.

        Raises:
            OrderError: `async_reset` has not come first, or too few copies are under way.
        """
        engine = self._first_ready()
        if read_count("min_copies", min_copies, 1) > engine.rounds_under_way:
            raise OrderError(
                f"recv({min_copies}) would never end: {engine.rounds_under_way} of "
                f"{self.num_copies} copies are under way. send() actions for the others first, or "
                "ask for fewer."
            )
        copies, report = engine.recv(min_copies)
        copies.sort()
        return (*self._results(report, self._rows.of(copies)), np.array(copies))

    @exclusive
    def send(self, actions: Any, copy_ids: Sequence[int] | Array) -> None:
        """Starts a step of copies that `recv` has returned.

        Args:
            actions: One for each of those copies' rows, in the order of `copy_ids`.
            copy_ids: The copies to step.

        Raises:
            OrderError: One of the copies is already under way.
        """
        engine, ids = self._first_ready(), np.asarray(copy_ids)
        if ids.ndim != 1 or ids.dtype.kind not in "iu" or not len(ids):
            raise ArgumentError(f"copy_ids must list copies from recv(), but it is {copy_ids!r}.")
        copies: list[int] = ids.tolist()
        held = {copy for copy in copies if copy in engine.copies and not engine.is_under_way(copy)}
        if len(held) < len(copies):
            raise OrderError(
                f"send() got the copies {copies}, but those waiting for actions are "
                f"{[copy for copy in engine.copies if not engine.is_under_way(copy)]}. Send once "
                "for each copy that recv() has returned."
            )
        self._put(actions, self._rows.of(copies))
        engine.send([range(copy, copy + 1) for copy in copies])

    def _first_ready(self) -> Engine:
        engine = self._engine
        engine.require()
        if engine.phase is not Phase.FIRST_READY:
            cause = "none came"
            if engine.phase is Phase.BROKEN:
                cause = "the last call failed"
            raise OrderError(f"recv() and send() follow async_reset(), but {cause}. Call it now.")
        return engine

    # Lockstep, for the subclasses.

    @exclusive
    def step_async(self, actions: Any) -> None:
        """Starts a step, whose results `step_wait` returns.

        Args:
            actions: What `step` takes.
        """
        self._send(actions)

    @exclusive
    def _reset(self, requests: Resets) -> tuple[Any, Any]:
        self._engine.send_reset(requests)
        results = self._receive()
        return results[0], results[4]

    def _send(self, actions: Any) -> None:
        engine = self._engine
        if engine.phase is not _READY or engine.recovery.failure:
            engine.require(_READY)
        self._put(actions, ALL)
        engine.send()

    def _receive(self) -> tuple[Any, Any, Any, Any, Any]:
        engine = self._engine
        if engine.phase is not _STEPPING or engine.recovery.failure:
            engine.require(_READY, _STEPPING)
            raise OrderError("step_wait() has no step to wait for. Call step_async() first.")
        return self._results(engine.recv()[1])

    def _put(self, actions: Any, rows: Index) -> None:
        self._group.actions.put(actions, rows)

    def _results(self, report: Report, rows: Index = ALL) -> tuple[Any, Any, Any, Any, Any]:
        copy, field = self._copy, self._group.observations
        if self._gives_away and rows is ALL:
            seen = field.give_away()
        else:
            seen = field.take(rows, copy=copy)
        rewards, terminations, truncations = self._rows.outcome(rows, self._reward_dtype, copy)
        return seen, rewards, terminations, truncations, self._infos(report, rows)

    def _infos(self, report: Report, rows: Index) -> Any:
        return self._rows.infos(report, rows)

    def _requests(self, seed: Any, options: Any) -> Resets:
        """Reads a seed or a list of seeds, and options that may hold Gymnasium's reset_mask."""
        self._engine.require()
        if isinstance(seed, Sequence | np.ndarray) and not isinstance(seed, str):
            seeds = list(map(_first_seed, self._rows.by_copy(seed, "seed")))
        else:
            seeds = self._engine.seeds.spread(seed)
        chosen = [True] * len(seeds)
        if isinstance(options, dict) and "reset_mask" in options:
            if not self._needs.resets_in_part:
                raise ArgumentError('reset_mask needs base_class="gymnasium_v1" or "pettingzoo".')
            options = dict(options)
            mask = np.asarray(options.pop("reset_mask"))
            if mask.dtype != bool or mask.ndim != 1 or not mask.any():
                raise ArgumentError(
                    f"reset_mask must be a bool array with at least one True, but it is {mask!r}."
                )
            chosen = self._rows.one_per_copy(mask.tolist(), "reset_mask")
            options = options or None
        return {
            copy: ResetArguments(seeds[copy], options)
            for copy, wanted in enumerate(chosen)
            if wanted
        }

    # The end.

    def close(self, **kwargs: Any) -> None:
        """Closes every copy, and waits up to 5 s for the workers. A second call does nothing.

        Args:
            **kwargs: Ignored. Gymnasium's wrappers may pass some.
        """
        self.closed = True
        if "_engine" in vars(self):
            self._engine.close()

    def __enter__(self: _Env) -> _Env:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is not None and "_engine" in vars(self):  # the error at hand matters more
            self._engine.close(hastily=issubclass(kind, KeyboardInterrupt), quietly=True)
        self.close()

    def __del__(self) -> None:
        """The engine ends its own workers. Gymnasium 1.0 would also close the user's game."""

    def __repr__(self) -> str:
        if "_ours" not in vars(self):
            return f"<{type(self).__name__}, not started>"
        state = "closed" if self.closed else f"{len(self.worker_pids)} workers"
        return (
            f"<{type(self).__name__}: {self.num_copies} copies, {self._rows.count} rows, {state}>"
        )


def _first_seed(seeds: Sequence[Any]) -> int | None:
    """A copy's seed, from those that were given for its rows."""
    for seed in seeds:
        if seed is not None:
            return read_seed(seed)
    return None
