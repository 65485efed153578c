"""Finding attributes through a chain of wrappers.

PettingZoo's conversion wrappers forward nothing, and Gymnasium's stopped forwarding in 1.0, so
`getattr` on the outermost layer misses most of what a game has.
"""

from __future__ import annotations

import inspect
import operator
from typing import Any

import gymnasium

from .._base.names import Agent
from .._batch.snapshot import snapshot
from .._batch.spaces import Space

MISSING: Any = object()

_LINKS = ("env", "aec_env", "par_env")  # where wrappers keep what they wrap
# Wrappers that only repeat some attributes of the game, so that a new value must reach both.
_CONVERSIONS = ("aec_to_parallel_wrapper", "parallel_to_aec_wrapper", "MarkovVectorEnv")
_MIRRORS = (*_CONVERSIONS, "AECLabel", "ParallelLabel")


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, then the game."""
    chain = [env]
    while True:
        fields = getattr(chain[-1], "__dict__", {})
        for link in _LINKS:
            if link in fields and hasattr(fields[link], "step"):
                break
        else:
            return chain
        if id(fields[link]) in map(id, chain):  # a game may point back at its wrapper
            return chain
        chain.append(fields[link])


def find(env: Any, name: str, default: Any = MISSING) -> Any:
    """The attribute of the outermost layer that has it."""
    for layer in layers(env):
        value = getattr(layer, name, MISSING)
        if value is not MISSING:
            return value
    return default


def owns(layer: Any, name: str) -> bool:
    """Whether the attribute is this layer's own, and not forwarded."""
    return inspect.getattr_static(layer, name, MISSING) is not MISSING


def space_of(layer: Any, name: str, agent: Agent) -> Space | None:
    """An agent's space in one layer, or None: a wrapper may have renamed the agents, say."""
    try:
        space = getattr(layer, name)
        if callable(space):
            space = space(agent)
    except Exception:
        return None
    return space if isinstance(space, gymnasium.Space) else None


def pickle_as(original: Any) -> tuple[Any, ...]:
    """A `__reduce__` for a stand-in that marlvec puts into a game: it loads as `original`."""
    return operator.getitem, ((original,), 0)


def require(env: Any, name: str) -> Any:
    """Like `find`, but it follows dots in the name, and raises if the attribute is missing."""
    path, *rest = name.split(".")
    value = find(env, path)
    if value is MISSING:
        game = type(layers(env)[-1]).__name__
        raise AttributeError(f"neither the game {game} nor its wrappers have {path!r}")
    for part in rest:
        try:
            value, path = getattr(value, part), f"{path}.{part}"
        except AttributeError as error:
            found = f"the game's {path!r} is a {type(value).__name__}"
            raise AttributeError(f"{found}, which has no {part!r}") from error
    return value


def has(env: Any, name: str) -> bool:
    try:
        require(env, name)
    except AttributeError:
        return False
    return True


def is_known(env: Any, name: str) -> bool:
    """Like `has`, without running a property's getter: that may fail, or may not exist."""
    path, _, last = name.rpartition(".")
    holders = [require(env, path)] if path else layers(env)
    return any(owns(holder, last) for holder in holders) or has(env, name)


def get(env: Any, name: str) -> Any:
    """The value for `get_attr`. Arrays and containers are copied, as the game may reuse them.

    Other objects are not, so in-process `env.world.dt = 1` reaches the game, as in plain Python.
    """
    value = require(env, name)
    if inspect.ismethod(value):  # sent from a worker, it would run on a throwaway copy
        raise AttributeError(f"{name!r} is a method of the game: run it with env_method({name!r})")
    return snapshot(value, objects=False)


def put(env: Any, name: str, value: Any) -> None:
    """Sets the attribute on the outermost layer that owns it, or on the game if none does."""
    chain = layers(env)
    value = snapshot(value)
    if _is_inside_vector_env(chain, name, "set_attr"):
        chain[-1].set_attr(name, value)
        return
    if "." in name:
        path, _, last = name.rpartition(".")
        setattr(require(_owner(chain, name), path), last, value)
        return
    written = False
    for layer in chain:
        holder = inspect.getattr_static(layer, name, MISSING)
        if holder is MISSING or (isinstance(holder, property) and holder.fset is None):
            continue
        setattr(layer, name, value)
        written = True
        if type(layer).__name__ not in _MIRRORS:
            return
    if not written:
        setattr(chain[-1], name, value)


def call(env: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs a method. As in Gymnasium's `call`, a plain value is returned as it is."""
    chain = layers(env)
    if _is_inside_vector_env(chain, name, "env_method"):
        return chain[-1].env_method(name, *args, **kwargs)[0]
    method = require(_owner(chain, name), name)
    if callable(method) or args or kwargs:
        method = method(*snapshot(args), **snapshot(kwargs))
    return snapshot(method, objects=False)


def _owner(chain: list[Any], name: str) -> Any:
    """The layer that owns a dotted name's first part. A vector env around it would give a copy."""
    first, dot, _ = name.partition(".")
    return next((layer for layer in chain if dot and owns(layer, first)), chain[0])


def _is_inside_vector_env(chain: list[Any], name: str, method: str) -> bool:
    """Whether the chain ends in a vector env whose `method` must pass the name on to its games."""
    nested = hasattr(chain[-1], "num_envs") and hasattr(type(chain[-1]), method)
    return nested and not any(owns(layer, name.partition(".")[0]) for layer in chain)


def is_wrapped(env: Any, wrapper_class: tuple[str, str]) -> bool:
    """Whether a layer is of this class, which is given as (module name, class name)."""
    kinds = (kind for layer in layers(env) for kind in type(layer).__mro__)
    return any((kind.__module__, kind.__name__) == wrapper_class for kind in kinds)
