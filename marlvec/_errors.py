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
    """The base of every error that marlvec raises itself.

    Each also derives from the built-in error that SuperSuit raises in the same place. A game's own
    exception keeps its type. It gains a `copy_index` attribute and notes that name the copy and the
    moment, and its `__cause__` holds the worker's traceback.
    """


class UnpicklableEnvError(MarlvecError, pickle.PicklingError, TypeError):
    """The game, or its factory, cannot be copied. The message names the part at fault."""


class WorkerDiedError(MarlvecError, EOFError, RuntimeError):
    """A worker ended. The message names its copies, the signal or code, and the likely cause."""


class WorkerTimeoutError(MarlvecError, TimeoutError):
    """A worker passed `timeout` or `start_timeout`. The message shows where it was stuck."""


class ClosedError(MarlvecError, RuntimeError):
    """The vector env was used after `close()`."""


class ArgumentError(MarlvecError, ValueError):
    """An argument or an action has a value that cannot be used."""


class ArgumentTypeError(MarlvecError, TypeError, ValueError, AssertionError):
    """An argument is the wrong kind of thing."""


class RowIndexError(MarlvecError, IndexError):
    """An index names no row."""


class UnlikeSpacesError(MarlvecError, AssertionError, ValueError):
    """Rows that share an array have different spaces."""


class AbsentAgentError(MarlvecError, AssertionError):
    """An agent left or joined, and `black_death` is off."""


class GameDataError(MarlvecError, ValueError):
    """The game returned something that its own spaces, or its API, do not allow.

    Args:
        *args: The message.
        kind: What was at fault, kept as an attribute: `"observation"`, `"state"`, `"reward"`,
            `"info"`, `"mask"`, `"keys"`, `"agents"`, `"tuple_env"` (several agents in one
            Gymnasium env) or `"api"`.
    """

    def __init__(self, *args: object, kind: str = "api") -> None:
        super().__init__(*args)
        self.kind = kind


class MarlvecWarning(UserWarning):
    """The base of every warning that marlvec gives."""


class GameDataWarning(MarlvecWarning):
    """The game returned something that has no place in the batch."""


class UnsupportedError(MarlvecError, NotImplementedError):
    """The game does not offer what was asked of it, such as masks or a state."""


class UnsendableError(MarlvecError, pickle.PicklingError, TypeError):
    """A value cannot travel between the caller and a worker."""


class OrderError(MarlvecError, RuntimeError, AssertionError):
    """A call came at the wrong time, such as `step` before `reset`, or from a second thread."""


class BatchTooLargeError(MarlvecError, MemoryError):
    """The batch, or the workers, do not fit in memory."""


class MissingPackageError(MarlvecError, ImportError):
    """An optional package is needed and not installed."""


class BackendError(MarlvecError, RuntimeError):
    """Workers cannot start here, for want of file descriptors or of a Ray cluster, say."""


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
