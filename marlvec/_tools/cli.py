"""The command line: its arguments, finding the game that they name, and exit statuses."""

from __future__ import annotations

import argparse
import difflib
import importlib
import inspect
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._base.version import __version__
from .._errors import ArgumentError, ArgumentTypeError
from .._pickling.env_fn import check_source, is_factory
from .bench import bench
from .check import TIMEOUT, check_named
from .findings import describe
from .needs import NotAGameError
from .results import TurnBasedError

_EXAMPLE = "mpe2.simple_spread_v4:parallel_env"
_FAILED, _WRONG_USE, _INTERRUPTED = 1, 2, 130


class _TargetError(ArgumentError):
    """The target names no game."""


def main(words: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(words)
    if arguments.command == "check" and arguments.steps and not arguments.against:
        parser.error("--steps is for comparing two games. Add --against, or leave it out.")
    target = arguments.target  # the one that an error is about
    try:
        game, name = _load(target)
        if arguments.command == "bench":
            bench(game, name, arguments.copies, arguments.seconds, arguments.timeout)
            return 0
        other = None
        if arguments.against:
            target = arguments.against
            other = _load(target)[0]
            target = arguments.target
        report = check_named(game, name, arguments.timeout, other, arguments.steps)
        return 0 if report.ok else _FAILED
    except (_TargetError, NotAGameError) as error:
        print(f"error: {target}: {str(error).splitlines()[0]}", file=sys.stderr)
        return _WRONG_USE
    except TurnBasedError as error:
        print(f"error: {str(error).splitlines()[0]}", file=sys.stderr)
        return _FAILED
    except Exception as error:  # a game has failed in `bench`, or in a comparison
        advice = f"For the cure, run: python -m marlvec check {target}"
        if arguments.command == "check" and arguments.against:
            advice += f"\nIf that game is sound, run: python -m marlvec check {arguments.against}"
        print(f"error: {describe(error)}\n{advice}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m marlvec",
        description="Check a game, or time it, before a long run.",
        epilog=f"example: python -m marlvec check {_EXAMPLE}",
    )
    parser.add_argument("--version", action="version", version=f"marlvec {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    parsers = {}
    for name, purpose in (
        ("check", "find what would go wrong, with its cure, and a call that works"),
        ("bench", "time the game at each num_cpus, and say which to use"),
    ):
        parsers[name] = command = commands.add_parser(name, help=purpose, description=purpose)
        command.add_argument(
            "target",
            metavar="module:factory",
            help=f"a function or class that builds the game with no arguments, as in {_EXAMPLE} "
            "or games/tag.py:Tag",
        )
        command.add_argument(
            "--timeout",
            type=_above_zero(float),
            default=TIMEOUT,
            help="seconds before a worker counts as hung (default: %(default)g)",
        )
    parsers["check"].add_argument(
        "--against",
        metavar="module:factory",
        help="play this game too, with the same seeds and actions, and show the first difference",
    )
    parsers["check"].add_argument(
        "--steps",
        type=_above_zero(int),
        help="with --against, the copy-steps to compare, however long that takes (default: "
        "100,000, or as many as fit in 20 seconds)",
    )
    parsers["bench"].add_argument(
        "--copies", type=_above_zero(int), default=8, help="copies of the game (default: 8)"
    )
    parsers["bench"].add_argument(
        "--seconds", type=_above_zero(float), default=10, help="time to measure for (default: 10)"
    )
    return parser


def _above_zero(kind: type[int] | type[float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0, but it is {text}")
        return value

    return number


def _load(target: str) -> tuple[Any, str]:
    """The game or factory, and its name within its module."""
    place, _, name = target.rpartition(":")  # a Windows path has a colon of its own
    if not place or not all(part.isidentifier() for part in name.split(".")):
        raise _TargetError(f"expected module:factory, as in {_EXAMPLE}.")
    found: Any = _import(place)
    for part in name.split("."):
        try:
            found = getattr(found, part)
        except AttributeError:
            close = difflib.get_close_matches(part, dir(found), 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise _TargetError(f"{place} has no {name!r}.{hint}") from None
    try:
        check_source(found)
    except ArgumentTypeError as error:
        raise _TargetError(str(error)) from None
    try:
        if is_factory(found):
            inspect.signature(found).bind()
    except ValueError:  # native code may have no signature
        pass
    except TypeError as error:
        raise _TargetError(f"{error}. Name a function that builds the game with none.") from None
    return found, name


def _import(place: str) -> Any:
    """``place`` is a module's name or a file's path."""
    module_name, path = place, None
    if place.endswith(".py"):
        path = Path(place).resolve()
        if not path.is_file():
            raise _TargetError("there is no such file.")
        module_name = path.stem
        sys.path.insert(0, str(path.parent))  # so that workers can import it too
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise _TargetError(f"importing {place} raised {type(error).__name__}: {error}") from None
    if path is not None and getattr(module, "__file__", None) != str(path):
        raise _TargetError(f"another module is already called {path.stem}. Rename the file.")
    return module
