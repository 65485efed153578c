"""Where a vector env stands in the order of calls."""

import enum


class Phase(enum.Enum):
    """Each value says why ``step`` cannot run in that phase."""

    NEW = "step() came before reset(). Call reset() first."
    READY = ""
    STEPPING = "a step is under way. Call step_wait() first."
    BROKEN = "the last call was interrupted or failed, so the games are out of step. Call reset()."
    FIRST_READY = "async_reset() began first-ready stepping: use recv() and send(), or reset()."
    CLOSED = "the vector env is closed. Make a new one."
    INHERITED = (
        "this vector env belongs to the process that made it, and this is a forked child. "
        "Make a new one here."
    )


SHUT = (Phase.CLOSED, Phase.INHERITED)
