"""Runs a slice of the tests that are slow to start: another for each commit, and repeatably."""

import collections
import subprocess
import zlib
from pathlib import Path


def current_commit():
    try:
        command = ["git", "rev-parse", "HEAD"]
        found = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    except OSError:
        return "none"
    return found.stdout[:7] if found.returncode == 0 else "none"


def thin(tests, name_of_slice):
    """Takes (test, kind, N), and keeps every Nth test of each kind, from where the slice begins."""
    seen = collections.Counter()
    kept = []
    for test, kind, every in tests:
        if (zlib.crc32(f"{name_of_slice} {kind}".encode()) + seen[kind]) % every == 0:
            kept.append(test)
        seen[kind] += 1
    return kept
