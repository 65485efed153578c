"""Quicker attribute look-ups through PettingZoo's turn-based wrappers.

Most of its games, the "parallel" ones too, are an ``AECEnv`` in two or three wrappers. Each
``env.agents`` or ``env.rewards`` fails on every wrapper before ``__getattr__`` passes it on, and
there are dozens in a step: a fifth of simple_spread's time.

For the length of one call such a wrapper becomes an instance of a subclass, whose properties pass
those names on directly. Every method and every check of the wrapper still runs, and between calls
the game is exactly what the user made.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from pettingzoo.utils.wrappers import BaseWrapper, OrderEnforcingWrapper

from .attributes import layers

_Result = TypeVar("_Result")

_NAMES = frozenset(
    {"agents", "agent_selection", "rewards", "_cumulative_rewards"}
    | {"terminations", "truncations", "infos"}
)
_LIBRARIES = ("pettingzoo.utils.wrappers.", "supersuit.")  # a user's class may ask for its own type
_FORWARDERS = [getattr(kind, "__getattr__", ...) for kind in (BaseWrapper, OrderEnforcingWrapper)]


def can_quicken(env: Any) -> bool:
    return any(_quick_subclass(type(layer)) for layer in layers(env))


def quickly(env: Any, call: Callable[[Any], _Result], argument: Any) -> _Result:
    """Returns ``call(argument)``, with the wrappers of ``env`` made quick meanwhile."""
    changed = []
    try:
        for layer in layers(env):
            if quick := _quick_subclass(type(layer)):
                fields = vars(layer)
                # Before its first reset, a wrapper refuses these names.
                if _NAMES.isdisjoint(fields) and fields.get("_has_reset", True):
                    changed.append((layer, quick))
                    layer.__class__ = quick
        result = call(argument)
        _restore(changed)
    except BaseException:  # not `finally`, in which Ctrl-C could cut the restoring short
        _restore(changed)
        raise
    return result


def _restore(changed: list[tuple[Any, Any]]) -> None:
    for layer, quick in changed:
        if type(layer) is quick:
            layer.__class__ = quick.__base__


def _quick_subclass(kind: type) -> Any:
    return _make_subclass(kind) if kind.__module__.startswith(_LIBRARIES) else None


@functools.lru_cache(maxsize=256)  # SuperSuit makes classes as it goes
def _make_subclass(kind: type) -> type | None:
    """None unless the class leaves all the names to PettingZoo's own forwarding."""
    forwards = getattr(kind, "__getattr__", None) in _FORWARDERS
    if not forwards or any(hasattr(kind, name) for name in _NAMES):
        return None

    # Whatever the subclass would get wrong turns the wrapper back first.
    def turning_back(method: str) -> Callable[..., Any]:
        def run(wrapper: Any, *args: Any) -> Any:
            wrapper.__class__ = kind
            return getattr(wrapper, method)(*args)

        return run

    def assign(name: str, wrapper: Any, value: Any) -> None:
        wrapper.__class__ = kind
        setattr(wrapper, name, value)

    members: dict[str, Any] = {
        name: property(operator.attrgetter(f"env.{name}"), functools.partial(assign, name))
        for name in _NAMES
    }
    members |= {method: turning_back(method) for method in ("__reduce_ex__", "__str__", "__repr__")}
    return type(kind.__name__, (kind,), {**members, "__slots__": ()})
