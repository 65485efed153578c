"""This platform's half of the worker machinery, and what is the same on all."""

from __future__ import annotations

import contextlib
import sys

if sys.platform == "win32":
    from . import windows as native
else:
    from . import posix as native

__all__ = ["kill_descendants", "native"]


def kill_descendants(pid: int) -> None:
    """Reaches even the children that have left the worker's process group."""
    import psutil

    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()
