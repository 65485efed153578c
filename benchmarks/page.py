"""Puts results between their markers in a Markdown page."""

import datetime
import os
import platform
import re
import textwrap
from importlib import metadata
from pathlib import Path

import psutil

_QUIET = 10  # per cent of the machine


def compose(parts):
    """Joins headings, tables and paragraphs."""
    return "\n\n".join(
        part if part[0] in "|#" else textwrap.fill(part, 100, break_on_hyphens=False)
        for part in parts
        if part
    )


def cores():
    return len(os.sched_getaffinity(0))


def conditions(packages):
    """Where and with what a section has just been measured, and whether the machine is quiet."""
    versions = ", ".join(_versions(["numpy", "pettingzoo", "mpe2", *packages]))
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    busy = psutil.cpu_percent(0.5)
    text = (
        f"Measured on {datetime.date.today()}: {cores()} cores of "
        f"{model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}; {versions}."
    )
    if busy > _QUIET:
        text += f" Other programs were using {busy:.0f}% of the machine."
    return text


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
