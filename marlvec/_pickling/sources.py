"""Noticing that the files behind imported modules have been edited."""

from __future__ import annotations

import contextlib
import os
import sys
import sysconfig
import types
import zlib
from collections.abc import Container
from pathlib import Path

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


def checksums(skip: Container[str]) -> dict[str, int]:
    """For each imported module, a number that changes when its file does.

    The file's time will not do: `touch` changes it, and so does copying it to another machine.
    Installed packages are many and seldom edited, so their sizes will do.
    """
    found = {}
    for name, file in _files().items():
        if name not in skip:
            with contextlib.suppress(OSError):
                found[f"the module {name}"] = _checksum(file)
    return found


def is_installed(file: str) -> bool:
    """Whether the file is part of Python or of an installed package, and so not the user's."""
    return "-packages" + os.sep in file or file.startswith(_STANDARD_LIBRARY)


def _checksum(file: str) -> int:
    if is_installed(file):
        return os.path.getsize(file)
    return zlib.crc32(Path(file).read_bytes())


def _files() -> dict[str, str]:
    files = {}
    for name, module in sys.modules.copy().items():
        # Not by getattr, which would wake a lazy module. The script travels by value.
        if issubclass(type(module), types.ModuleType) and name not in ("__main__", "__mp_main__"):
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(file, str):
                files[name] = file
    return files
