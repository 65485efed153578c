"""Making a game's log records and warnings behave in a worker as they would in the caller.

The caller sends its :class:`Settings`: warning filters, and the loggers' levels. The worker applies
them, so a filter such as ``"error"`` raises at the line that warned, and a record that nobody wants
costs nothing. What gets through is sent back, and the caller's own handlers deal with it.
"""

from __future__ import annotations

import functools
import logging
import logging.handlers
import pickle
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ... import _pickling
from ..._errors import MarlvecWarning, warn
from .messages import attempt, decode_error, encode_error


class Settings(NamedTuple):
    """What decides, in the caller, which warnings and log records are wanted."""

    filters: list[tuple[Any, ...]]  # as in `warnings.filters`, with classes replaced by names
    loggers: dict[str, tuple[int, bool, bool, bool]]  # as `_describe` gives them, by name
    disabled_up_to: int  # the level that was given to `logging.disable`


_PLAIN = (str, int, float, type(None))
_NEW_LOGGER = (logging.NOTSET, True, False, False)


def read_settings() -> Settings:
    given: Sequence[Any] = warnings.filters
    filters = [(*f[:2], _names(f[2]), *f[3:]) for f in given]
    loggers = {x.name: state for x in _loggers() if (state := _describe(x)) != _NEW_LOGGER}
    return Settings(filters, loggers, logging.root.manager.disable)


def _describe(logger: logging.Logger) -> tuple[int, bool, bool, bool]:
    return logger.level, logger.propagate, logger.disabled, bool(logger.handlers)


class Relay:
    """The worker's end. ``send`` must bring its argument to the caller's :class:`Listener`.

    It returns False where it cannot, as in a child that the game forked. The text is then printed.
    """

    def __init__(self, send: Callable[[bytes], Any]) -> None:
        self._send = send
        self._settings = Settings([], {}, logging.root.manager.disable)
        # A fork inherits these from the caller, and the settings take their place. What the game
        # or worker_init adds later is kept, and so is a level that they set.
        self._filters: list[Any] = list(warnings.filters)
        self._handlers = {handler for logger in _loggers() for handler in logger.handlers}
        self._levels = {logger.name: logger.level for logger in _loggers()}
        warnings.showwarning = self._show_warning

    def apply(self, settings: Settings) -> None:
        """Takes on what has changed in the caller since the last call, and leaves the rest."""
        before, self._settings = self._settings, settings
        if settings.filters != before.filters:
            added_here = [entry for entry in warnings.filters if entry not in self._filters]
            self._filters = [(*f[:2], _stand_in(f[0], f[2]), *f[3:]) for f in settings.filters]
            warnings.resetwarnings()  # also forgets which warnings were shown, as any change does
            warnings.filters.extend(added_here + self._filters)  # type: ignore[attr-defined]
        if settings.disabled_up_to != before.disabled_up_to:
            logging.disable(settings.disabled_up_to)
        for name in {name for name, _ in settings.loggers.items() ^ before.loggers.items()}:
            logger = logging.getLogger(name)
            state = settings.loggers.get(name, _NEW_LOGGER)
            level, logger.propagate, logger.disabled, has_handlers = state
            if logger.level == self._levels.get(name, logging.NOTSET):
                logger.setLevel(level)
                self._levels[name] = level
            handlers = [handler for handler in logger.handlers if handler not in self._handlers]
            if has_handlers:
                forward = _Forward(logger, self._send)
                handlers.append(forward)
                self._handlers.add(forward)
            logger.handlers = handlers  # at one stroke, as a signal handler may log at any line

    def _show_warning(self, message: Any, category: Any, *place: Any, **_: Any) -> None:
        warning = message if isinstance(message, Warning) else category(message)
        if self._send(pickle.dumps((encode_error(warning), *place[:2]))) is False:
            sys.stderr.write(warnings.formatwarning(warning, category, *place[:2]))


class _Forward(logging.handlers.QueueHandler):
    """Stands in for the handlers that the caller has on the logger of the same name."""

    def __init__(self, logger: logging.Logger, send: Callable[[bytes], Any]) -> None:
        logging.Handler.__init__(self)
        self._logger, self._send = logger, send

    def enqueue(self, record: logging.LogRecord) -> None:
        whole = attempt(_pickling.dumps, vars(record))  # `extra=` may have added anything
        plain = {k: v if type(v) in _PLAIN else repr(v) for k, v in vars(record).items()}
        gate = logging.getLogger(record.name)  # the logger whose level let the record through
        while not gate.level and gate.parent:
            gate = gate.parent
        parts = self._logger.name, gate.name, whole, plain, repr(self._logger.handlers)
        if self._send(pickle.dumps(parts)) is False:
            print(record.getMessage(), file=sys.stderr)


class Listener:
    """The caller's end, for all the workers of one vector env."""

    def __init__(self) -> None:
        self._shown: set[str] = set()  # the texts of marlvec's warnings

    def hear(self, body: bytes | bytearray) -> None:
        match pickle.loads(body):
            case name, gate, whole, plain, in_worker:
                record = logging.makeLogRecord(attempt(_pickling.loads, whole, plain))
                if record.levelno < logging.getLogger(gate).level:
                    return  # the worker has lowered that level, by importing a module, say
                for handler in logging.getLogger(name).handlers:
                    # A module that adds a handler when imported has added it in the worker too.
                    if record.levelno >= handler.level and repr(handler) not in in_worker:
                        handler.handle(record)
            case encoded, file, line:
                warning: Any = decode_error(encoded)
                if not isinstance(warning, MarlvecWarning):
                    warnings.showwarning(warning, type(warning), file, line)
                elif str(warning) not in self._shown:  # each worker says it
                    self._shown.add(str(warning))
                    warn(str(warning), type(warning))


def _loggers() -> list[logging.Logger]:
    named = list(logging.root.manager.loggerDict.values())
    return [logging.root, *(logger for logger in named if isinstance(logger, logging.Logger))]


@functools.lru_cache
def _names(classes: Any) -> frozenset[str]:
    """The full name of a class, or of each in a tuple."""
    classes = classes if isinstance(classes, tuple) else (classes,)
    return frozenset(f"{kind.__module__}.{kind.__qualname__}" for kind in classes)


class _MatchesByName(type):
    """The class in a worker's filter. The real one may be torch's, say, which is slow to import."""

    names: frozenset[str]
    raises: bool

    def __subclasscheck__(cls, other: type) -> bool:
        return bool(cls.names & _names(other.__mro__)) and not (cls.raises and _is_importing())


def _stand_in(action: str, names: frozenset[str]) -> type:
    return _MatchesByName("StandIn", (Warning,), {"names": names, "raises": action == "error"})


def _is_importing() -> bool:
    """Whether this thread is importing a module. An ``"error"`` filter lets its warnings pass.

    A script may import a module that warns, and only then turn warnings into errors. A worker must
    import that module again, often inside the game's constructor, and must not fail at it.
    """
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    return "<frozen importlib._bootstrap>" in files
