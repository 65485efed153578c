"""What an agent or a landmark is like."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Body(NamedTuple):
    radius: float
    colour: tuple[float, float, float]  # from 0 to 1; agents observe that of a goal
    solid: bool = False  # solid bodies push each other away
    thrust: float = 0.0  # the force of an agent's move; 0 if it cannot move
    speaks: bool = False
