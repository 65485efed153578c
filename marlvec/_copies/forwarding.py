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
import weakref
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


class Wrappers:
    """Those layers of an env that can be made quick. Weakly held: a game may replace its layers."""

    def __init__(self, env: Any) -> None:
        self._layers = [
            (weakref.ref(layer), type(layer), quick)
            for layer in layers(env)
            if type(layer).__module__.startswith(_LIBRARIES)
            if (quick := _make_subclass(type(layer)))  # type: ignore[arg-type]
        ]

    @classmethod
    def of(cls, env: Any) -> Wrappers | None:
        wrappers = cls(env)
        return wrappers if wrappers._layers else None

    def quickly(self, call: Callable[[Any], _Result], argument: Any) -> _Result:
        """Returns ``call(argument)``, with the wrappers made quick meanwhile."""
        try:
            for reference, kind, quick in self._layers:
                layer: Any = reference()
                if type(layer) is kind:
                    fields = layer.__dict__
                    # Before its first reset, a wrapper refuses these names.
                    if _NAMES.isdisjoint(fields) and fields.get("_has_reset", True):
                        layer.__class__ = quick
            result = call(argument)
            self._restore()
        except BaseException:  # not `finally`, in which Ctrl-C could cut the restoring short
            self._restore()
            raise
        return result

    def _restore(self) -> None:
        for reference, kind, quick in self._layers:
            layer: Any = reference()
            if type(layer) is quick:
                layer.__class__ = kind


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
