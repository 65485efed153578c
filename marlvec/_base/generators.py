"""Random generators of the four kinds that marlvec knows: saving, restoring and seeding them.

The kinds are ``random.Random``, NumPy's ``RandomState`` and ``BitGenerator`` (which holds the state
of a ``Generator``), and torch's ``Generator``. Torch counts only if something else has imported it.
"""

from __future__ import annotations

import contextlib
import gc
import pickle
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


def kinds() -> tuple[type, ...]:
    torch = sys.modules.get("torch")
    known = np.random.RandomState, np.random.BitGenerator, random.Random
    return (*known, torch.Generator) if torch else known


def process_wide() -> dict[str, Any]:
    """The global generators, by the name that a user knows each by."""
    found = {"random": random._inst, "np.random": np.random.mtrand._rand}
    if torch := sys.modules.get("torch"):
        found["torch"] = torch.default_generator
    return found


def save_all() -> dict[Any, Any]:
    """The state of each generator that ``gc`` knows of. It does not track torch's."""
    objects, bases, saved = gc.get_objects(), kinds(), {}
    wanted = {kind for kind in set(map(type, objects)) if issubclass(kind, bases)}
    for generator in (value for value in objects if type(value) in wanted):
        with contextlib.suppress(Exception):  # it may be half-built, or of some odd subclass
            saved[generator] = get_state(generator)
    return saved


def get_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    return generator.get_state().numpy()


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = state
    else:
        generator.set_state(sys.modules["torch"].from_numpy(state))


def states() -> dict[str, bytes]:
    """The states of the global generators, in a form that can be compared."""
    return {name: pickle.dumps(get_state(found)) for name, found in process_wide().items()}


def seed(value: int, *, gpus: bool = False) -> None:
    random.seed(value)
    np.random.seed(value % 2**32)
    if torch := sys.modules.get("torch"):
        if gpus:
            torch.manual_seed(value % 2**64)
        else:
            torch.default_generator.manual_seed(value % 2**64)


@contextlib.contextmanager
def kept() -> Iterator[None]:
    """Undoes the block's draws from the global generators."""
    with contextlib.ExitStack() as restore:
        for generator in process_wide().values():
            restore.callback(set_state, generator, get_state(generator))
        yield
