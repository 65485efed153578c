"""Every error that marlvec raises, and how a game's own error is labelled.

Each class also derives from the built-in that SuperSuit raises in the same place, so that
``except`` clauses written for SuperSuit keep working.
"""

from __future__ import annotations

import contextlib
import logging
import os
import pickle
import sys
import warnings
from collections.abc import Sequence
from types import FrameType

log = logging.getLogger("marlvec")


class MarlvecError(Exception):
    """The base of every error that marlvec raises itself."""


class UnpicklableEnvError(MarlvecError, pickle.PicklingError, TypeError):
    """The environment, or its factory, cannot be copied."""


class WorkerDiedError(MarlvecError, EOFError, RuntimeError):
    """A worker ended while it was still needed."""


class WorkerTimeoutError(MarlvecError, TimeoutError):
    """A worker did not answer within ``timeout`` or ``start_timeout``."""


class ClosedError(MarlvecError, RuntimeError):
    """The vector env was used after ``close()``."""


class ArgumentError(MarlvecError, ValueError):
    """An argument has a value that cannot be used."""


class ArgumentTypeError(MarlvecError, TypeError, ValueError, AssertionError):
    """An argument is the wrong kind of thing."""


class RowIndexError(MarlvecError, IndexError):
    """An index names no row."""


class UnlikeSpacesError(MarlvecError, AssertionError, ValueError):
    """Rows that share an array have different spaces."""


class AbsentAgentError(MarlvecError, AssertionError):
    """An agent left or joined, and ``black_death`` is off."""


class GameDataError(MarlvecError, ValueError):
    """The game returned something that its own spaces, or its API, do not allow.

    ``kind`` says what: ``"observation"``, ``"state"``, ``"reward"``, ``"info"``, ``"mask"``,
    ``"keys"``, ``"agents"``, ``"tuple_env"`` (several agents in one Gymnasium env) or ``"api"``.
    """

    def __init__(self, *args: object, kind: str = "api") -> None:
        super().__init__(*args)
        self.kind = kind


class MarlvecWarning(UserWarning):
    """Every warning that marlvec gives itself."""


class GameDataWarning(MarlvecWarning):
    """The game returned something that has no place in the batch."""


class UnsupportedError(MarlvecError, NotImplementedError):
    """The game does not offer what was asked of it."""


class UnsendableError(MarlvecError, pickle.PicklingError, TypeError):
    """A value cannot travel between the caller and a worker."""


class OrderError(MarlvecError, RuntimeError, AssertionError):
    """Calls came in an order that makes no sense, such as ``step`` before ``reset``."""


class BatchTooLargeError(MarlvecError, MemoryError):
    """The batch does not fit in memory."""


class MissingPackageError(MarlvecError, ImportError):
    """An optional package is needed and not installed."""


class BackendError(MarlvecError, RuntimeError):
    """The backend cannot run here."""


WORKER_LOST = (WorkerDiedError, WorkerTimeoutError)


def add_note(error: BaseException, note: str) -> None:
    """Adds a line to an error without changing its type."""
    if sys.version_info >= (3, 11):
        error.add_note(note)
        return
    error.__notes__ = [*getattr(error, "__notes__", ()), note]
    if len(error.args) == 1 and isinstance(error.args[0], str):  # 3.10 prints no notes
        error.args = (f"{error.args[0]}\n{note}",)


def blame(error: BaseException, copies: range, activity: str, moment: str = "") -> None:
    """Records on a game's error which copies raised it, and how to get there again."""
    with contextlib.suppress(AttributeError):  # a frozen dataclass takes no attributes
        error.copy_index = copies.start  # type: ignore[attr-defined]
        if not isinstance(error, MarlvecError):
            add_note(error, f"Raised by {name_copies(copies)} during {activity}.")
        if moment:
            add_note(error, moment)


def name_copies(copies: Sequence[int]) -> str:
    if len(copies) == 1:
        return f"copy {copies[0]}"
    if len(copies) > 4 and isinstance(copies, range):
        return f"copies {copies[0]} to {copies[-1]}"
    return "copies " + ", ".join(map(str, copies))


def warn(message: str, category: type[Warning] = MarlvecWarning) -> None:
    """Warns at the first line that lies outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
