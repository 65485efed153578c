"""Puts a section's results between its markers in ``performance.md``."""

import datetime
import platform
import re
import textwrap
from importlib import metadata
from pathlib import Path

import psutil

from marlvec._machine import usable_cores


def compose(parts, packages):
    """Joins tables and paragraphs, and adds where and with what they were measured."""
    versions = ", ".join(_versions(["marlvec", "numpy", "pettingzoo", "mpe2", *packages]))
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = (
        f"Measured on {datetime.date.today()}: {usable_cores()} cores of "
        f"{model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}; {versions}."
    )
    return "\n\n".join(
        part if part.startswith("|") else textwrap.fill(part, 100, break_on_hyphens=False)
        for part in (*parts, machine)
        if part
    )


def _versions(packages):
    for name in packages:
        for found in list(metadata.distributions(name=name))[:1]:
            yield f"{name} {found.version}"


def split(path, section):
    """The page up to the end of the section's first marker, and from the start of its second."""
    opening, closing = f"<!-- bench:{section} -->", f"<!-- /bench:{section} -->"
    text = path.read_text() if path.exists() else ""
    found = re.fullmatch(f"(.*?{opening}).*?({closing}.*)", text, re.DOTALL)
    if not found:
        raise SystemExit(f"{path} has no place for the results. Add {opening} and {closing}.")
    return found.groups()


def write(path, section, text):
    before, after = split(path, section)
    path.write_text(f"{before}\n\n{text}\n\n{after}")
