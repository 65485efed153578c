"""SB3's models and policies as players. Neither SB3 nor torch is imported here."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from .._batch.spaces import Leaf, Space, leaves
from .._errors import ArgumentError, add_note
from .frozen import FrozenPolicy
from .lost_inputs import warn_of_missing_statistics, warn_of_unknown_wrappers
from .player import Episodes, Player, Seats
from .predictor import Predictor, join, shape_fits, split
from .preprocessing import preprocessing_of


class ModelPlayer(Player):
    """Makes one forward pass for all its seats, whichever agents and copies they are of."""

    def __init__(self, model: Any, deterministic: bool | None) -> None:
        warn_of_missing_statistics(model)
        if isinstance(model, FrozenPolicy):
            self._predictor = model._predictor
        else:
            self._predictor = Predictor(model)
        self._deterministic = deterministic

    def check(self, seats: Seats) -> None:
        model, agent = self._predictor.model, seats.agents[0]
        warn_of_unknown_wrappers(model)
        pairs = {
            "observation": (preprocessing_of(model)[0], seats.group.observations.space),
            "action": (getattr(model, "action_space", None), seats.group.actions.space),
        }
        for kind, (learned, space) in pairs.items():
            if isinstance(learned, spaces.Space) and not _fits(learned, space):
                raise ArgumentError(
                    f"the model that is to play {agent!r} has the {kind} space {learned}, but "
                    f"that agent has {space}. Pass a model that learned in such a seat. If it "
                    "learned behind wrappers that change the space, wrap the game likewise, or "
                    "pass a function (agent, observations) -> actions that does their work."
                )

    def play(self, seats: Seats, episodes: Episodes, rng: np.random.Generator) -> None:
        predictor = self._predictor
        blank = predictor.blank_memory()
        keepers = []  # each seat's agent, and the notes of the episode, which hold its memory
        if blank:  # without memory, there is no work for each seat
            keepers = list(zip(seats.agents, seats.notes(episodes)))
        memory = join([notes.get((self, agent), blank) for agent, notes in keepers])
        try:
            with _seeded(predictor.model, rng):
                actions, memory = predictor.predict(
                    seats.observations(), memory, seats.masks(), self._deterministic
                )
        except Exception as error:
            add_note(error, f"Raised while its policy chose moves for {seats.agents[0]!r}.")
            raise
        for (agent, notes), kept in zip(keepers, split(memory)):
            notes[self, agent] = kept
        seats.put(actions)


def _fits(learned: Space, space: Space) -> bool:
    """Compares shapes and numbers of choices. ``VecNormalize`` changes bounds and dtypes."""
    wanted = {leaf.path: leaf for leaf in leaves(learned)}
    given = {leaf.path: leaf for leaf in leaves(space)}
    if wanted.keys() != given.keys():
        return False
    return all(_leaf_fits(wanted[path], given[path]) for path in wanted)


def _leaf_fits(wanted: Leaf, given: Leaf) -> bool:
    return shape_fits(wanted, given.shape) and all(
        np.array_equal(getattr(wanted.space, size, ()), getattr(given.space, size, ()))
        for size in ("n", "nvec")
    )


@contextlib.contextmanager
def _seeded(model: Any, rng: np.random.Generator) -> Iterator[None]:
    """Seeds torch's generator for the model's device from ``rng``, and then puts it back."""
    torch = sys.modules.get("torch")
    device = getattr(model, "device", None)
    if torch is None or not isinstance(device, torch.device):
        yield
        return
    generator = torch.default_generator
    if device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        generator = torch.cuda.default_generators[index]
    get_state, set_state, seed = generator.get_state, generator.set_state, generator.manual_seed
    if device.type == "mps":  # its generator is public only through these functions
        mps = torch.mps
        get_state, set_state, seed = mps.get_rng_state, mps.set_rng_state, mps.manual_seed
    saved = get_state()
    seed(int(rng.integers(2**63)))
    try:
        yield
    finally:
        set_state(saved)
