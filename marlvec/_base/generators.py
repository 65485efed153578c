"""The process-wide random generators that a game might draw from."""

from __future__ import annotations

import contextlib
import pickle
import random
import sys
from collections.abc import Iterator

import numpy as np


def states() -> dict[str, bytes]:
    """By the name that a user knows each generator by."""
    found = {
        "random": pickle.dumps(random.getstate()),
        "np.random": pickle.dumps(np.random.get_state()),
    }
    if torch := sys.modules.get("torch"):
        found["torch"] = torch.get_rng_state().numpy().tobytes()
    return found


def seed(value: int, *, gpus: bool = False) -> None:
    random.seed(value)
    np.random.seed(value % 2**32)
    if torch := sys.modules.get("torch"):
        (torch if gpus else torch.default_generator).manual_seed(value % 2**64)


@contextlib.contextmanager
def kept() -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
        yield
