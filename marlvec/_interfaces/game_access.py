"""The attributes and methods of the games, as every interface offers them. Indices are rows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any, TypeVar

from .._errors import ArgumentError, ClosedError, OrderError, UnsendableError, warn
from .._games import attributes
from .._games.commands import CallMethod, CopyCommand, Read
from .._runtime.engine.access import Access
from .._runtime.engine.phase import SHUT
from .exclusive import exclusive
from .rows import Rows
from .stored import Storable

Indices = int | Iterable[int] | None
T = TypeVar("T")

_INTERNALS = frozenset({"_engine", "_rows", "_access", "_copy", "_group"})


class GameAccess(Storable):
    """The methods with which every vector env reaches its games.

    A name that the vector env lacks is read from the first copy: `env.name` is like
    `env.get_attr("name", 0)[0]`.
    """

    _access: Access
    _rows: Rows

    @exclusive
    def state(self) -> Any:
        """Reads the global state of each copy.

        It costs nothing until the first call. From then on it is read at every step, and the state
        in which an episode ended is in its rows' infos, as `"terminal_state"` (`"final_state"` in
        Gymnasium's format). So call it once after `reset` if you need that.

        Returns:
            The states, with a leading axis of copies.

        Raises:
            UnsupportedError: The game has no `state()`.
            OrderError: `reset` has not been called, or a step is under way.
        """
        return self._access.state()

    @exclusive
    def action_masks(self) -> Any:
        """Reads which actions are legal in the next step.

        Returns:
            A bool array with a mask for each row, in sb3-contrib's flat layout. If the masks differ
                in length, a list of arrays.

        Raises:
            UnsupportedError: The game has no masks.
            OrderError: `reset` has not been called, or a step is under way.
        """
        return self._access.masks()

    @exclusive
    def has_attr(self, attr_name: str) -> bool:
        """Says whether the games have an attribute, without fetching its value.

        For `"action_masks"` it says whether they have masks of any kind. Before the first reset,
        that may reset the first copy to see its infos.

        Args:
            attr_name: The attribute's name. Dots are followed, as in `"world.dt"`.

        Returns:
            Whether every copy has it, in its game or in one of that game's wrappers.
        """
        self._engine.require()
        if self._asks_for_masks(attr_name):
            return self._access.has_masks()
        return all(self._engine.ask(Read(attributes.has, attr_name)).values())

    def get_attr(self, attr_name: str, indices: Indices = None) -> Any:
        """Reads an attribute of the games, looking through their wrappers from the outside in.

        Arrays and plain dicts, lists, tuples and sets come as copies. Any other object is the
        game's own in-process, and a copy from a worker. To change a game in every layout, use
        `set_attr` or `env_method`. With an array game, each row gets the attribute of the object
        that holds its copy.

        `env.name` reads the first copy's attribute in the same way. It raises `AttributeError` for
        a name that begins with an underscore, and if that copy stays busy for 2 s. Assigning to
        `env.name` changes no game, and warns, but a wrapper such as `VecNormalize` takes the
        assignment in silence.

        Args:
            attr_name: The attribute's name. Dots are followed, as in `"world.dt"`.
            indices: A row, or several. By default all.

        Returns:
            The value in each of these rows' copies.

        Raises:
            AttributeError: Neither the game nor its wrappers have it, or it is a method.
            RowIndexError: An index names no row.
            UnsendableError: The value cannot be pickled to leave its worker.

        Example:
            >>> from mpe2 import simple_spread_v4
            >>> with marlvec.concat_vec_envs(simple_spread_v4.parallel_env(), 2) as env:
            ...     env.set_attr("world.dt", 0.05, indices=0)
            ...     env.get_attr("world.dt")
            [0.05, 0.05, 0.05, 0.1, 0.1, 0.1]
        """
        if self._asks_for_masks(attr_name) and self.has_attr(attr_name):  # older sb3-contrib's test
            return [self.action_masks] * len(self._copies_at(indices))
        return self._for_rows(Read(attributes.get, attr_name), indices)

    @exclusive
    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        """Sets an attribute of the games, on the wrapper or the game that has it.

        If none has, it is made on the game, with a warning. A copy that is rebuilt after a crash
        gets the value again.

        Args:
            attr_name: The attribute's name. Dots are followed, as in `"world.dt"`.
            value: Each game gets a deep copy of it.
            indices: A row, or several, whose copies are to change. By default all.

        Raises:
            RowIndexError: An index names no row.
            ArgumentError: The game is an array game, and `indices` leave a copy out.
            UnsendableError: The value cannot be pickled to reach a worker.
        """
        self._access.put(attr_name, [(self._copies_at(indices), value)])
        if attr_name == "render_mode":
            self.render_mode = self.get_attr(attr_name, 0)[0]

    @exclusive
    def set_reset_options(self, options: dict[str, Any] | None, indices: Indices = None) -> None:
        """Sets the options for every later automatic reset.

        Those given to `reset` reach only that one reset.

        Args:
            options: What the games' `reset` gets as `options`.
            indices: A row, or several, whose copies are to get them. By default all.

        Raises:
            ArgumentError: `options` is a list. Make one call for each dict.
            UnsupportedError: A copy is itself a vector env, which passes its games no options.
        """
        if isinstance(options, list | tuple):
            raise ArgumentError(
                "set_reset_options takes one dict, and would pass this whole list to every game. "
                "Call it once for each dict, with the indices=[...] that are to get that dict."
            )
        self._access.set_reset_options(options, self._copies_at(indices))

    def env_method(
        self, method_name: str, *method_args: Any, indices: Indices = None, **method_kwargs: Any
    ) -> list[Any]:
        """Runs a method of the games once in each copy, however many rows that has.

        With an array game it runs once on each object, for all the copies that the object holds.
        Results are copied as far as those of `get_attr` are. The call is not repeated for a copy
        that is rebuilt after a crash.

        Args:
            method_name: The name of a method of the game, or of a wrapper. Dots are followed.
            *method_args: Its arguments. Each game gets deep copies of them.
            indices: A row, or several, whose copies are to run it. By default all.
            **method_kwargs: Its keyword arguments, likewise.

        Returns:
            For each of these rows, the result in its copy.

        Raises:
            AttributeError: Neither the game nor its wrappers have the method.
            ArgumentError: The method is `reset` or `step`. Or the game is an array game, and
                `indices` leave a copy out.
            RowIndexError: An index names no row.
        """
        return self._call(method_name, method_args, method_kwargs, indices)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Gymnasium's form of `env_method`, for all rows.

        Args:
            name: The name of a method to run, or of a plain attribute to read.
            *args: The method's arguments.
            **kwargs: Its keyword arguments.

        Returns:
            For each row, the result in its copy.
        """
        return tuple(self._call(name, args, kwargs, None))

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        """Says whether the games are inside a wrapper of some class.

        Args:
            wrapper_class: The class. A subclass of it counts too.
            indices: A row, or several. By default all.

        Returns:
            The answer for each of these rows.
        """
        # By name, or a worker would import the class: all of torch, for SB3's Monitor.
        name = wrapper_class.__module__, wrapper_class.__name__
        return self._for_rows(Read(attributes.is_wrapped, name), indices)

    def _copies_at(self, indices: Indices) -> list[int]:
        return self._rows.copies_at(indices)

    def _asks_for_masks(self, name: str) -> bool:
        """sb3-contrib gets masks with `env_method("action_masks")`. Those come from the batch."""
        return name == "action_masks" and self._access.can_mask

    def _call(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], indices: Indices
    ) -> list[Any]:
        if self._asks_for_masks(name) and not (args or kwargs):
            masks = self.action_masks()
            if indices is None:
                return list(masks)
            return [masks[row] for row in self._rows.at(indices)]
        if name in ("reset", "step"):
            raise ArgumentError(
                f"running a game's own {name}() would put it out of step with its rows. Use the "
                f"vector env's {name}()."
            )
        return self._for_rows(CallMethod(name, args, kwargs), indices)

    @exclusive
    def _for_rows(self, command: CopyCommand[T], indices: Indices) -> list[T]:
        copies = self._copies_at(indices)
        results = self._engine.ask(command, copies)
        return [results[copy] for copy in copies]

    @exclusive
    def _frames(self, copies: Iterable[int]) -> list[Any]:
        return list(self._engine.ask(CallMethod("render", (), {}), copies).values())

    @exclusive
    def _ask_first_copy(self, command: CopyCommand[T]) -> T:
        """Gives up if that copy is stuck, since editors and `hasattr` must not hang."""
        if not self._access.first_copy_answers():
            raise OrderError("the first copy is still busy with an earlier call. get_attr() waits.")
        return self._engine.ask(command, [0])[0]

    def __getattr__(self, name: str) -> Any:
        if name in _INTERNALS or not name.startswith("_"):
            self._wake()
            if name in vars(self):
                return vars(self)[name]
        if name in _INTERNALS:
            raise _NotBuiltError("the vector env is closed, or was never built. Make a new one.")
        missing = f"{type(self).__name__!r} object has no attribute {name!r}"
        if name.startswith("_") or not vars(self).keys() >= {"_engine", "_access"}:
            raise AttributeError(missing)
        if self._engine.phase in SHUT or self._engine.recovery.failure is not None:
            raise AttributeError(f"{missing}, and its games can no longer be asked")
        try:
            return self._ask_first_copy(Read(attributes.get, name))
        except (AttributeError, UnsendableError, OrderError) as error:
            raise AttributeError(f"{missing}: {str(error).splitlines()[0]}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        """Warns if the games have the name: `env.name` reads theirs, but this does not set it."""
        # A user's subclass is not warned: it may well have an attribute that its games have too.
        ours = type(self).__module__.partition(".")[0] == "marlvec"
        new = not (name.startswith("_") or name in vars(self) or hasattr(type(self), name))
        in_the_games = False
        if ours and new and "_ours" in vars(self):
            with contextlib.suppress(Exception):  # only a warning hangs on the answer
                in_the_games = self._ask_first_copy(Read(attributes.is_known, name))
        if in_the_games:
            arguments = f"{name!r}, value"
            if isinstance(value, list | tuple):  # without indices, some interfaces deal it out
                arguments += ", indices=range(env.num_envs)"
            warn(
                f"this sets {name} on the vector env only, and the games keep theirs. To change "
                f"the games, call env.set_attr({arguments})."
            )
        super().__setattr__(name, value)


class _NotBuiltError(ClosedError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` on an env without games says no."""
