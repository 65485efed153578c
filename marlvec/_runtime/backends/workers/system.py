"""Chooses between :mod:`.posix` and :mod:`.windows`, and kills a worker's descendants."""

from __future__ import annotations

import contextlib
import sys

if sys.platform == "win32":
    from . import windows as native
else:
    from . import posix as native

__all__ = ["kill_descendants", "native"]


def kill_descendants(pid: int, *, spare_trackers: bool = False) -> None:
    """Reaches even the children that have left the worker's process group.

    A worker that is exiting in good order still needs ``multiprocessing``'s resource tracker, and
    would warn and start another. The tracker ends by itself.
    """
    import psutil

    with contextlib.suppress(psutil.Error, OSError):  # no descriptor may be left to look with
        for child in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if not (spare_trackers and "resource_tracker" in " ".join(child.cmdline())):
                    child.kill()
