"""Turning replies and errors into bytes and back, whatever the game put into them."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from collections.abc import Callable
from typing import Any

from ... import _pickling
from ..._batch.batch import Batch
from ..._errors import UnsendableError, add_note
from ..._games.commands import Command, CopyCommand
from ..._games.report import Report


class WorkerTraceback(Exception):
    """Set as the cause of an error from a worker, so that Python prints where it was raised."""


def encode_result(
    copies: range, command: Command[Any], result: Any, payload: Any, batch: Batch | None
) -> bytes:
    try:
        data = pickle.dumps((result, payload), pickle.HIGHEST_PROTOCOL)
        if b"__main__" not in data:
            return data
    except Exception:
        pass  # only cloudpickle can send a lambda, or a class from the caller's script
    try:
        return _pickling.dumps((result, payload))
    except Exception as error:
        culprit = _find_culprit(copies, command, result, payload, batch)
        raise UnsendableError(
            f"cannot send from the worker: {culprit}.\n"
            "Leave that object out, or replace it with plain data."
        ) from error


def _find_culprit(
    copies: range, command: Command[Any], result: Any, payload: Any, batch: Batch | None
) -> str:
    suspects: list[tuple[Any, str, str]] = []
    if isinstance(command, CopyCommand):
        suspects += [(value, "value", f"in copy {copy}") for copy, value in zip(copies, result)]
    elif batch is not None and isinstance(result, Report):
        fresh = [(copy, start.infos) for copy, start in result.starts.items()]
        for copy, infos in [*result.infos.items(), *fresh]:
            for (agent, _, _), info in zip(batch.seats(copy), infos or ()):
                suspects.append((info, "info", f"for agent {agent!r} in copy {copy}"))
    for value, name, where in suspects:
        if not _pickling.is_picklable(value):
            return f"{_pickling.find_culprit(value, name)}, {where}"
    return _pickling.find_culprit((result, payload), "reply")


def encode_error(error: BaseException) -> bytes:
    """Sends the error whole and in parts, as many errors do not survive pickling."""
    fields = {key: _or_repr(value) for key, value in vars(error).items()}
    parts = tuple(map(_or_repr, error.args)), fields
    kinds = [kind for kind in type(error).__mro__ if issubclass(kind, BaseException)]
    pickles = [attempt(_pickling.dumps, each) for each in (error, parts, *kinds)]
    trace = "".join(traceback.format_exception(error))
    return pickle.dumps((pickles, type(error).__name__, _text(error), trace))


def decode_error(data: bytes | bytearray) -> BaseException:
    (whole, parts, *kinds), name, text, trace = pickle.loads(data)
    args, fields = attempt(_pickling.loads, parts) or ((text,), {})
    error: BaseException | None = attempt(_pickling.loads, whole)
    if not isinstance(error, BaseException) or type(error).__name__ != name or _text(error) != text:
        error = _rebuild(kinds, args)
    vars(error).update(fields)
    if type(error).__name__ != name:
        add_note(error, f"In the worker this was a {name}, a class that cannot be loaded here.")
    with contextlib.suppress(AttributeError):  # a frozen dataclass
        error.__cause__ = WorkerTraceback(f"in the worker:\n\n{trace.rstrip()}")
    return error


def _rebuild(kinds: list[bytes], args: tuple[Any, ...]) -> BaseException:
    """An instance of the nearest class that loads, made without running its constructor."""
    for pickled in kinds:
        with contextlib.suppress(Exception):
            kind = _pickling.loads(pickled)
            error: BaseException = kind.__new__(kind, *args)
            error.args = args
            return error
    return Exception(*args)


def _text(error: BaseException) -> Any:
    return attempt(str, error, repr(type(error)))


def _or_repr(value: Any) -> Any:
    return value if _pickling.is_picklable(value) else repr(value)


def attempt(convert: Callable[[Any], Any], value: Any, otherwise: Any = None) -> Any:
    """``convert(value)``, or ``otherwise`` if that raises."""
    try:
        return convert(value)
    except Exception:
        return otherwise
