"""What an interface needs of the layers beneath it, which never ask whom they serve."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

import gymnasium.vector

AutoresetMode: Any = getattr(gymnasium.vector, "AutoresetMode", None)
if AutoresetMode is None:  # Gymnasium 1.0
    _MODES = {"NEXT_STEP": "NextStep", "SAME_STEP": "SameStep", "DISABLED": "Disabled"}
    AutoresetMode = enum.Enum("AutoresetMode", _MODES)  # type: ignore[no-redef,misc]


@dataclass(frozen=True)
class Needs:
    base_class: str  # the interface's name, for messages and stored pickles
    reset_modes: tuple[str, ...] = ("SameStep",)  # those that it can show, its default first
    black_death: bool = False  # its default for that option
    by_agent: bool = False  # it shows each agent on its own, so their spaces may differ
    holds_flags: bool = True  # it reads any flag as the episode's end, so a death shows none yet
    resets_in_part: bool = False  # it may reset some copies, and show the others' rows again
    keeps_observations: bool = False  # its trainer holds each batch past the next step
    every_row_acts: bool = False  # its trainer learns from every row at every step
    deals_learners: bool = False  # each copy of a turn-based game keeps just one learner
    one_objective: bool = False  # its trainer takes one number as a reward
    every_seat: bool = False  # without learners, each agent of a turn-based game has a row
    ended_copies_rest: bool = False  # with resets disabled, a step passes over ended episodes
