"""What a game gives only on request: its state and its pictures.

Training needs neither, so a fault here is a finding that leaves the call as it is.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._errors import UnsupportedError
from .._games import attributes
from . import findings
from .episodes import alone
from .findings import Kind, describe
from .needs import Source, Survey
from .player import Limit, RandomPlay

_FRAMES = 10


def state_fault(source: Source, found: Survey, limit: Limit) -> str | None:
    with alone(source(), found.options) as env:
        if env._engine.batch.plan.state_space is None:
            return None
        player = RandomPlay(env)
        try:
            env.state()  # from now on, every step reads the state too
            for _ in player.play(limit):
                pass
        except UnsupportedError:  # a state_space alone promises nothing
            return None
        except Exception as error:
            return describe(error)
    return None


def render_fault(source: Source, found: Survey, limit: Limit) -> str | None:
    game = source()
    with alone(game, found.options) as env:
        mode = attributes.find(game, "render_mode", None)
        if mode in (None, "human"):  # "human" draws in step(), which has been tried
            return None
        player = RandomPlay(env)
        for actions in player.each_action(Limit(_FRAMES, limit.seconds)):
            try:
                (frame,) = env._frames([0])
            except Exception as error:
                return f"with render_mode={mode!r}, it raises {describe(error)}"
            if mode == "rgb_array" and np.ndim(frame) not in (2, 3):
                return f"with render_mode={mode!r}, it returns {frame!r:.60}, which is no picture."
            env.step(actions)
    return None


TRIALS_ON_REQUEST: dict[Kind, Callable[[Source, Survey, Limit], str | None]] = {
    findings.BAD_STATE: state_fault,
    findings.BAD_RENDER: render_fault,
}
