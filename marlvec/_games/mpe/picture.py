"""Draws one copy of a particle game."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .bodies import Body, Floats

_PIXELS = 400
_LEAST_REACH = 1.25  # from the centre to the edge; episodes start within 1
_MARGIN = 0.25
_RING = 0.14, 0.16  # the inner and outer radius of the mark on a goal


def draw(bodies: Sequence[Body], positions: Floats, goals: Floats) -> NDArray[np.uint8]:
    """A disc for each body and a black ring round each goal. The view widens to hold them all."""
    reach = max(_LEAST_REACH, np.abs(positions).max() + _MARGIN)
    xs = np.linspace(-reach, reach, _PIXELS)
    ys = xs[::-1, None]
    picture = np.full((_PIXELS, _PIXELS, 3), 255, np.uint8)
    for x, y in goals:
        distances = np.hypot(xs - x, ys - y)
        picture[(distances > _RING[0]) & (distances < _RING[1])] = 0
    # The largest first, so that an agent does not hide the landmark that it covers.
    for body, (x, y) in sorted(zip(bodies, positions), key=lambda pair: -pair[0].radius):
        picture[(xs - x) ** 2 + (ys - y) ** 2 < body.radius**2] = np.multiply(body.colour, 255)
    return picture
