"""Refusing a particle game that cannot fit in memory, before any of it is built.

Every agent sees every body, so the arrays grow with the square of their number. Only arrays that
are sure to exist together are counted, so that no game is refused that could have been played.
"""

from __future__ import annotations

from typing import NamedTuple

from ..._base.machine import usable_memory
from ..._errors import BatchTooLargeError

_SURELY_FITS = 1 << 24  # bytes. Asking the system takes longer than building a game this small.


class Size(NamedTuple):
    agents: int
    bodies: int  # with the agents and the goals
    solid: int  # how many of the bodies
    observed: int  # the numbers in all agents' observations together

    def check_game(self, name: str) -> None:
        """Refuses a game that could not play even one copy."""
        _check(self.shared_bytes() + self.copy_bytes(), name, "Use fewer agents or landmarks.")

    def check_copies(self, copies: int) -> None:
        """Refuses this many copies of a game that has been built."""
        cure = "Use fewer copies, or fewer agents or landmarks."
        _check(copies * self.copy_bytes(), f"game, with {copies} copies in one process,", cure)

    def shared_bytes(self) -> int:
        """What the game holds for any number of copies."""
        seen_rows = 8 * self.observed
        spaces = 2 * 10 * self.observed  # a Box has 2 floats and 2 flags for each entry
        contacts = 16 * self._pairs() + 8 * self.agents * self.solid
        return seen_rows + spaces + contacts

    def copy_bytes(self) -> int:
        """What each copy adds, at the moment of a step when it measures the distances."""
        # 32 for the offsets, the squared distances and the distances; 24 more while renewing them.
        measures = 56 * self.agents * self.bodies
        contacts = 32 * self._pairs() + 16 * self.agents * self.solid
        return measures + contacts

    def _pairs(self) -> int:
        """Of an agent and another solid body."""
        if not self.solid:
            return 0
        return self.agents * self.solid - self.agents * (self.agents + 1) // 2


def _check(needed: int, what: str, cure: str) -> None:
    if needed > _SURELY_FITS and needed > (free := usable_memory()):
        shown = min(needed, 10**18)  # a float could not hold every number
        raise BatchTooLargeError(
            f"this {what} needs at least {shown / 1e9:,.2f} GB for its arrays, but only "
            f"{free / 1e9:,.2f} GB of memory is free. {cure}"
        )
