"""The keywords that every particle game takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._errors import ArgumentError, ArgumentTypeError

# mpe2's other keywords, with their defaults. These games are mpe2's at just those values.
_COMMON = {"dynamic_rescaling": True, "benchmark_data": False}
_NEIGHBOURS = {
    "num_agent_neighbors": None,
    "num_landmark_neighbors": None,
    "radius": None,
    "knn_mode": "compact",
}
_STAGES = {"curriculum": False, "terminate_on_success": False}
_DEFAULTS: dict[str, Mapping[str, object]] = {
    "simple_spread": {**_COMMON, **_NEIGHBOURS, **_STAGES},
    "simple_tag": {**_COMMON, **_NEIGHBOURS, **_STAGES},
    "simple_adversary": {**_COMMON, **_NEIGHBOURS},
    "simple_reference": _COMMON,
    "simple_speaker_listener": _COMMON,
}


class GameArguments(NamedTuple):
    max_cycles: int
    continuous_actions: bool
    render_mode: str | None
    other_keywords: Mapping[str, object]

    def check(self, game: str) -> None:
        defaults = _DEFAULTS[game]
        for keyword, value in self.other_keywords.items():
            if keyword not in defaults:
                raise ArgumentTypeError(
                    f"marlvec.mpe.{game}() does not take {keyword}, and neither does mpe2 1.2.0. "
                    "Check its spelling."
                )
            if not (value is None or np.isscalar(value)) or value != defaults[keyword]:
                raise ArgumentTypeError(
                    f"marlvec.mpe.{game}() does not take {keyword}={value!r:.100}, but only its "
                    f"default, {defaults[keyword]!r}. For other values, use mpe2: pass its own "
                    "parallel_env(...) to marlvec instead."
                )
        if self.render_mode not in (None, "rgb_array"):
            raise ArgumentError(
                f'render_mode must be "rgb_array" or None, but it is {self.render_mode!r}. '
                "For a window, use mpe2's own game."
            )
