"""Names of agents and teams, in a form that can be part of a key or a folder of SB3's logs.

SB3 writes the keys into the first line of ``progress.csv`` without quoting them, in the locale's
encoding.
"""

from __future__ import annotations

import locale
import re
from collections.abc import Callable, Iterable

from ..._base.names import Agent

_HARMFUL = re.compile(r', ?|["\0\n\r\v\f\x1c-\x1e\x85\u2028\u2029]')
_HARMFUL_IN_A_PATH = re.compile(r'[/\\:*?"<>|\0-\x1f]')  # on Linux or on Windows


def harmless(text: str) -> str:
    encoding = locale.getpreferredencoding(False)
    return _HARMFUL.sub("_", text).encode(encoding, "backslashreplace").decode(encoding)


def folder_name(text: str) -> str:
    return _HARMFUL_IN_A_PATH.sub("_", text)


def log_names(names: Iterable[Agent], clean: Callable[[str], str] = harmless) -> dict[Agent, str]:
    """A harmless text for each name, and no text twice. Names that need no change choose first."""
    wished = {name: clean(f"{name}") for name in names}
    spoken_for = set(wished.values())
    texts: dict[Agent, str] = {}
    given: set[str] = set()
    for name in sorted(wished, key=lambda name: wished[name] != f"{name}"):
        text, number = wished[name], 1
        while text in given or (number > 1 and text in spoken_for):
            number += 1
            text = f"{wished[name]}_{number}"
        texts[name] = text
        given.add(text)
    return texts
