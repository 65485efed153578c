"""What every interface has beside its own API's methods."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from .._data.field import ALL, Index
from .._data.plan import Agent
from .._data.snapshot import Info
from .._data.spaces import Array
from .._engine.access import Access
from .._engine.engine import Requests
from .._engine.first_ready import FirstReady
from .._engine.phase import SHUT, Phase
from .._engine.seeds import read_seed
from .._errors import ArgumentError, ClosedError, UnsendableError
from .._options import GYMNASIUM_V1, PETTINGZOO
from .._shard import Report
from .rows import Rows
from .stored import Started, Storable

Indices = int | Iterable[int] | None
Seed = int | Sequence[int | None] | None
_Env = TypeVar("_Env", bound="BaseVecEnv")

_INTERNALS = frozenset({"_engine", "_rows", "_access", "_first_ready", "_copy", "_group"})


class BaseVecEnv(Storable):
    num_envs: int
    num_copies: int
    row_agents: list[Agent]
    row_copies: Array
    reset_infos: list[Info]
    metadata: Any = Started({})
    render_mode: Any = Started(None)
    closed = False

    _reward_dtype: Any = np.dtype(np.float32)

    def _describe(self) -> None:
        engine = self._engine
        self._rows = Rows(engine.batch, final_keys=engine.recipe.base_class == GYMNASIUM_V1)
        self._access = Access(engine)
        self._first_ready = FirstReady(engine)
        self._copy = engine.options.copy
        self._group = engine.batch.row_groups[0]
        self._resets_in_part = engine.recipe.base_class in (GYMNASIUM_V1, PETTINGZOO)
        self._gives_away = engine.batch.images is not None
        self.num_envs = self._rows.count
        self.num_copies = self._rows.num_copies
        self.row_agents = list(self._rows.agents)
        self.row_copies = self._rows.copies.copy()
        self.reset_infos = self._rows.reset_infos
        self.metadata = copy.deepcopy(engine.specs[0].metadata)
        self.render_mode = engine.specs[0].render_mode
        if engine.batch.plan.state_space is not None:
            self.state_space = copy.deepcopy(engine.batch.plan.state_space)

    # What the copies are doing.

    @property
    def alive(self) -> Array:
        """For each row, whether its agent acts in the next step."""
        self._engine.require(Phase.NEW, Phase.READY, Phase.FIRST_READY)
        return self._engine.batch.alive.array.copy()

    @property
    def worker_pids(self) -> list[int]:
        """The process id of each worker. Empty in-process, and after ``close()``."""
        return [link.pid for link in self._engine.crew.links if link.pid is not None]

    @property
    def restarts(self) -> int:
        """How many workers have been replaced under ``max_restarts``."""
        return self._engine.crew.restarts

    def state(self) -> Any:
        """The global state of each copy, batched.

        From the first call on, the state in which a game ended is in its rows' infos too.
        """
        return self._access.state()

    def action_masks(self) -> Any:
        """A bool array with each row's legal actions; a list of arrays if their lengths differ."""
        return self._access.masks()

    def set_opponent(self, opponent: Any) -> None:
        """Changes who plays the agents that are not learners, from the next move on."""
        self._engine.set_opponent(opponent)

    # Attributes and methods of the games. Indices are rows.

    def has_attr(self, attr_name: str) -> bool:
        """Whether every copy has this attribute. Its value stays where it is."""
        self._engine.require()
        if self._names_masks(attr_name):
            return self._access.has_masks()
        return all(self._access.visit_all("has", self._engine.copies, attr_name).values())

    def get_attr(self, attr_name: str, indices: Indices = None) -> Any:
        """The attribute of each row's copy."""
        if self._names_masks(attr_name) and self.has_attr(attr_name):  # older sb3-contrib's test
            return [self.action_masks] * len(self._rows.copies_at(indices))
        return self._for_rows("get", indices, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        """Sets the attribute in these rows' copies, on the wrapper or game where it lives."""
        self._access.put(attr_name, dict.fromkeys(self._rows.copies_at(indices), value))
        if attr_name == "render_mode":
            self.render_mode = self.get_attr(attr_name, 0)[0]

    def env_method(
        self, method_name: str, *method_args: Any, indices: Indices = None, **method_kwargs: Any
    ) -> list[Any]:
        """Runs a method once in each of these rows' copies, and repeats the result for each row."""
        if self._names_masks(method_name) and not (method_args or method_kwargs):
            masks = self.action_masks()
            return list(masks) if indices is None else [masks[i] for i in self._rows.at(indices)]
        return self._for_rows("call", indices, method_name, method_args, method_kwargs)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Gymnasium's form of :meth:`env_method`, for all rows."""
        if self._names_masks(name):
            return tuple(self.env_method(name, *args, **kwargs))
        return tuple(self._for_rows("call", None, name, args, kwargs))

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        """For each row, whether its game is inside a wrapper of this class."""
        # By name, since sending the class would make the worker import it: torch, for Monitor.
        name = wrapper_class.__module__, wrapper_class.__name__
        return self._for_rows("is_wrapped", indices, name)

    def _names_masks(self, name: str) -> bool:
        """sb3-contrib asks for masks by name. They are answered from the batch."""
        return name == "action_masks" and self._access.can_mask

    def _for_rows(self, action: str, indices: Indices, *args: Any) -> list[Any]:
        if action == "call" and args[0] in ("reset", "step"):
            raise ArgumentError(
                f"running a game's own {args[0]}() would put it out of step with its rows. Use the "
                f"vector env's {args[0]}()."
            )
        copies = self._rows.copies_at(indices)
        results = self._access.visit_all(action, copies, *args)
        return [results[copy] for copy in copies]

    def _count_games(self) -> int:
        """For a vector env that has this one as a copy, and must leave room for its seeds."""
        return sum(spec.games for spec in self._engine.specs)

    def _frames(self, copies: Iterable[int]) -> list[Any]:
        return list(self._access.visit_all("call", copies, "render", (), {}).values())

    def __getattr__(self, name: str) -> Any:
        if name in _INTERNALS or not name.startswith("_"):
            self._wake()
            if name in vars(self):
                return vars(self)[name]
        if name in _INTERNALS:
            raise _NotBuiltError("the vector env is closed, or was never built. Make a new one.")
        missing = f"{type(self).__name__!r} object has no attribute {name!r}"
        engine = vars(self).get("_engine")
        if name.startswith("_") or engine is None or "_access" not in vars(self):
            raise AttributeError(missing)
        if engine.phase in SHUT or engine.crew.failure is not None:
            raise AttributeError(f"{missing}, and its games can no longer be asked")
        try:
            return self._access.visit_all("get", [0], name)[0]
        except (AttributeError, UnsendableError) as error:
            raise AttributeError(f"{missing}: {str(error).splitlines()[0]}") from None

    # First-ready stepping.

    def async_reset(self, seed: Seed = None, options: dict[str, Any] | None = None) -> None:
        """Starts resetting every copy. Go on with :meth:`recv` and :meth:`send`."""
        self._first_ready.reset(self._requests(seed, options))

    def recv(self, min_copies: int = 1) -> tuple[Any, Any, Any, Any, Any, Array]:
        """Waits for at least ``min_copies`` copies, and returns the rows of all that are ready.

        Returns ``(observations, rewards, terminations, truncations, infos, copy_ids)``.
        """
        copies, report = self._first_ready.recv(min_copies)
        return (*self._results(report, self._rows.of(copies)), np.array(copies))

    def send(self, actions: Any, copy_ids: Sequence[int] | Array) -> None:
        """Steps copies that :meth:`recv` has returned. Actions go copy by copy, as in the ids."""
        copies = self._first_ready.read_copy_ids(copy_ids)
        self._put(actions, self._rows.of(copies))
        self._first_ready.send(copies)

    # Lockstep, for the subclasses.

    def step_async(self, actions: Any) -> None:
        """Starts a step. :meth:`step_wait` returns its results."""
        self._engine.require(Phase.READY)
        self._put(actions, ALL)
        self._engine.step_async()

    def _step(self, actions: Any) -> Report:
        engine = self._engine
        if engine.phase is not _READY or engine.crew.failure:
            engine.require(_READY)
        self._put(actions, ALL)
        return engine.step()

    def _put(self, actions: Any, rows: Index) -> None:
        self._group.actions.put(actions, rows)

    def _results(self, report: Report, rows: Index = ALL) -> tuple[Any, Any, Any, Any, Any]:
        table, copy, field = self._rows, self._copy, self._group.observations
        return (
            field.give_away() if self._gives_away and rows is ALL else field.take(rows, copy=copy),
            *table.outcome(rows, self._reward_dtype, copy),
            table.infos(report, rows),
        )

    def _requests(self, seed: Any, options: Any) -> Requests:
        """Reads a seed or a list of seeds, and options that may hold Gymnasium's reset_mask."""
        self._engine.require()
        if isinstance(seed, Sequence | np.ndarray) and not isinstance(seed, str):
            given = [[s for s in own if s is not None] for own in self._rows.by_copy(seed, "seed")]
            seeds = [read_seed(own[0]) if own else None for own in given]
        else:
            seeds = self._engine.seeds.spread(seed)
        chosen = [True] * len(seeds)
        if isinstance(options, dict) and "reset_mask" in options:
            if not self._resets_in_part:
                raise ArgumentError('reset_mask needs base_class="gymnasium_v1" or "pettingzoo".')
            options = dict(options)
            mask = np.asarray(options.pop("reset_mask"))
            if mask.dtype != bool or mask.ndim != 1 or not mask.any():
                raise ArgumentError(
                    f"reset_mask must be a bool array with at least one True, but it is {mask!r}."
                )
            chosen, options = self._rows.one_per_copy(mask.tolist(), "reset_mask"), options or None
        return {copy: (seeds[copy], options) for copy, wanted in enumerate(chosen) if wanted}

    # The end.

    def close(self, **kwargs: Any) -> None:
        """Closes every copy and ends the workers. A second call does nothing."""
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
        return f"<{type(self).__name__}: {self.num_copies} copies, {self.num_envs} rows, {state}>"


_READY = Phase.READY


class _NotBuiltError(ClosedError, AttributeError):
    """``hasattr`` must say no, and a method must say that the env is closed."""
