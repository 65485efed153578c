"""The attributes and methods of the games, as every interface offers them. Indices are rows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any, TypeVar

from .._errors import ArgumentError, ClosedError, OrderError, UnsendableError, warn
from .._games.commands import Call, CopyCommand, GetAttr, HasAttr, IsKnown, IsWrapped
from .._runtime.engine.access import Access
from .._runtime.engine.phase import SHUT
from .exclusive import exclusive
from .rows import Rows
from .stored import Storable

Indices = int | Iterable[int] | None
T = TypeVar("T")

_INTERNALS = frozenset({"_engine", "_rows", "_access", "_copy", "_group"})


class GameAccess(Storable):
    _access: Access
    _rows: Rows

    @exclusive
    def state(self) -> Any:
        """The global state of each copy, batched.

        From the first call on, the state in which a game ended is in its rows' infos too.
        """
        return self._access.state()

    @exclusive
    def action_masks(self) -> Any:
        """A bool array with each row's legal actions; a list of arrays if their lengths differ."""
        return self._access.masks()

    @exclusive
    def has_attr(self, attr_name: str) -> bool:
        """Whether every copy has this attribute. Its value stays where it is."""
        self._engine.require()
        if self._names_masks(attr_name):
            return self._access.has_masks()
        return all(self._engine.ask(HasAttr(attr_name)).values())

    def get_attr(self, attr_name: str, indices: Indices = None) -> Any:
        """The attribute of each row's copy."""
        if self._names_masks(attr_name) and self.has_attr(attr_name):  # older sb3-contrib's test
            return [self.action_masks] * len(self._copies_at(indices))
        return self._for_rows(GetAttr(attr_name), indices)

    @exclusive
    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        """Sets the attribute in these rows' copies, on the wrapper or game where it lives."""
        self._access.put(attr_name, [(self._copies_at(indices), value)])
        if attr_name == "render_mode":
            self.render_mode = self.get_attr(attr_name, 0)[0]

    @exclusive
    def set_reset_options(self, options: dict[str, Any] | None, indices: Indices = None) -> None:
        """Sets the options for every later automatic reset of these rows' copies."""
        if isinstance(options, list | tuple):
            raise ArgumentError(
                "set_reset_options takes one dict, and would pass this whole list to every game. "
                "Call it once for each dict, with indices=[row, ...]."
            )
        self._access.set_reset_options(options, self._copies_at(indices))

    def env_method(
        self, method_name: str, *method_args: Any, indices: Indices = None, **method_kwargs: Any
    ) -> list[Any]:
        """Runs a method once in each of these rows' copies, and repeats the result for each row."""
        return self._call(method_name, method_args, method_kwargs, indices)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Gymnasium's form of :meth:`env_method`, for all rows."""
        return tuple(self._call(name, args, kwargs, None))

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        """For each row, whether its game is inside a wrapper of this class."""
        name = wrapper_class.__module__, wrapper_class.__name__
        return self._for_rows(IsWrapped(name), indices)

    def _copies_at(self, indices: Indices) -> list[int]:
        return self._rows.copies_at(indices)

    def _names_masks(self, name: str) -> bool:
        """sb3-contrib asks for masks by name. They are answered from the batch."""
        return name == "action_masks" and self._access.can_mask

    def _call(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], indices: Indices
    ) -> list[Any]:
        if self._names_masks(name) and not (args or kwargs):
            masks = self.action_masks()
            return list(masks) if indices is None else [masks[i] for i in self._rows.at(indices)]
        if name in ("reset", "step"):
            raise ArgumentError(
                f"running a game's own {name}() would put it out of step with its rows. Use the "
                f"vector env's {name}()."
            )
        return self._for_rows(Call(name, args, kwargs), indices)

    @exclusive
    def _for_rows(self, visit: CopyCommand[T], indices: Indices) -> list[T]:
        copies = self._copies_at(indices)
        results = self._engine.ask(visit, copies)
        return [results[copy] for copy in copies]

    @exclusive
    def _frames(self, copies: Iterable[int]) -> list[Any]:
        return list(self._engine.ask(Call("render", (), {}), copies).values())

    @exclusive
    def _probe(self, visit: CopyCommand[T]) -> T:
        """Asks the first copy, unless that would mean a long wait."""
        if not self._access.first_copy_answers():
            raise OrderError("the first copy is still busy with an earlier call. get_attr() waits.")
        return self._engine.ask(visit, [0])[0]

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
        if engine.phase in SHUT or engine.recovery.failure is not None:
            raise AttributeError(f"{missing}, and its games can no longer be asked")
        try:
            return self._probe(GetAttr(name))
        except (AttributeError, UnsendableError, OrderError) as error:
            raise AttributeError(f"{missing}: {str(error).splitlines()[0]}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        """``env.name`` reads the games' attribute, so ``env.name = 3`` looks as if it set it."""
        ours = type(self).__module__.startswith("marlvec")  # a subclass has names of its own
        new = not (name.startswith("_") or name in vars(self) or hasattr(type(self), name))
        in_the_games = False
        if ours and new and "_ours" in vars(self):
            with contextlib.suppress(Exception):  # only a warning hangs on the answer
                in_the_games = self._probe(IsKnown(name))
        if in_the_games:
            warn(
                f"this sets {name} on the vector env only, and the games keep theirs. To change "
                f"the games, call env.set_attr({name!r}, value)."
            )
        super().__setattr__(name, value)


class _NotBuiltError(ClosedError, AttributeError):
    """``hasattr`` must say no, and a method must say that the env is closed."""
