"""Changing what one layer of a policy returns, for the length of one call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def call_with_hook(
    layer: Any, change: Callable[[Any], Any], call: Callable[[], T], unused: Callable[[], Exception]
) -> T:
    """Runs ``call``, during which ``layer`` returns ``change(output)`` in place of its output.

    It raises ``unused()`` if the call never ran the layer.

    Ctrl-C can strike while torch adds or removes a hook, and so leave it on the layer. Such a hook
    must do nothing, so a flag switches it on. For the same reason this is no context manager:
    Ctrl-C can strike inside ``__exit__`` too.
    """
    is_on = was_used = False

    def hook(module: Any, inputs: Any, output: Any) -> Any:
        nonlocal was_used
        if not is_on:
            return output
        was_used = True
        return change(output)

    handle = layer.register_forward_hook(hook)
    try:
        is_on = True
        result = call()
        is_on = False  # here too, as Ctrl-C can strike at the first line of the finally
    finally:
        is_on = False
        handle.remove()
    if not was_used:
        raise unused()
    return result
