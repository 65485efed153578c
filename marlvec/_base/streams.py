"""Finding the random generators that a game holds, and moving one to a stream of its own.

Copies of one pickled game, or of one factory with a fixed seed, start with their generators in the
same state, and would play the same episodes. Passing each a made-up seed is no cure: some games
ignore it, some keep it for every later episode, and it overrules a seed that the user did give. So
the generators themselves are found, and those that would repeat another copy's are moved on.
"""

from __future__ import annotations

import copy
import gc
import hashlib
import logging
import pickle
import random
import threading
import types
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from . import generators

_MOST_OBJECTS = 250_000  # that one search looks into
_MANY_PARTS = 300  # the contents of a larger container are searched last
_LOOK_AHEAD = 1 << 18  # numbers. To a watch, more draws than this pass for a new seed.
_MOST_LOOKS = 16  # of one watch
_PLAIN = frozenset({int, float, bool, complex, str, bytes, type(None)})
_METHODS = (types.MethodType, types.BuiltinMethodType)
# The search stops at these, as they lead to the whole interpreter.
_NOT_THE_GAMES = (type, types.ModuleType, types.FrameType, logging.Logger, threading.Thread)


class Stream:
    """A generator, and a fingerprint of the state in which it was found.

    Two fingerprints are equal only if their ``scope`` is too.
    """

    def __init__(self, generator: Any, scope: bytes) -> None:
        self.owner, self.generator = generator, _core(generator)
        self.fingerprint = hashlib.sha256(scope + _state_bytes(self.generator)).digest()

    def derive(self, *salt: int) -> None:
        """Gives the generator a state that follows from the one that it had, and from the salt."""
        generator, owner = self.generator, self.owner
        entropy = int.from_bytes(self.fingerprint, "little")
        sequence = np.random.SeedSequence(entropy, spawn_key=salt)
        if hasattr(generator, "random_raw"):  # NumPy's
            generator.__init__(sequence)  # spawn() needs the sequence, which no state holds in 1.26
            if owner is not generator:  # a RandomState may hold its next normal number
                owner.set_state({**owner.get_state(legacy=False), "has_gauss": 0})
            return
        seed = int(sequence.generate_state(1, np.uint64)[0])
        if isinstance(generator, random.Random):
            generator.seed(seed)
        else:  # torch's
            generator.manual_seed(seed)


class Watch:
    """Tells whether a generator that was just moved is drawn from.

    A changed state does not show that, as many games seed their generator in place. So the numbers
    that it would give next are looked up in the stream to which it was moved.
    """

    def __init__(self, generator: Any) -> None:
        self._generator = generator
        self._is_torch = hasattr(generator, "initial_seed")  # which remembers its last seed
        self._origin = generator.initial_seed() if self._is_torch else _clone(generator)
        self._state = b""
        self._looks_left = 0

    def begin(self) -> None:
        """Only draws after the first call count."""
        if not self._state:
            self._state, self._looks_left = _state_bytes(self._generator), _MOST_LOOKS

    def has_seen_draws(self) -> bool:
        self._looks_left -= 1
        if self._looks_left < 0 or _state_bytes(self._generator) == self._state:
            return False
        self._looks_left = 0
        if self._is_torch:
            return bool(self._generator.initial_seed() == self._origin)
        return _draw(_clone(self._generator), 4) in _draw(self._origin, _LOOK_AHEAD)


class Finder:
    """Finds the generators of one shard's copies.

    A copy owns the generators that it holds, unless they belong to the process (the global ones,
    class attributes, and the globals of its classes' modules) or an earlier copy holds them too.
    Copies that draw from one generator in turn do not repeat each other.
    """

    def __init__(self) -> None:
        self._seen: dict[int, object] = {}  # held, or their ids could be used again
        self._classes: set[type] = set()  # those whose attributes and globals have been searched
        self._ordinary: set[type] = set()  # classes that are known to need no special care
        self._held: dict[int, list[Any]] = {}  # by copy
        self._old: dict[int, Any] = {}  # what copies held before the present round of building

    def find(
        self, index: int, root: object, classes: Iterable[type], with_process: bool
    ) -> list[Stream]:
        """The generators that the copy owns and, if asked, the process's that are new to it."""
        # First, so that the copy does not own them.
        of_process = self._walk(self._named_by(classes))
        found = [(held, b"copy") for held in self._walk([root])]
        if with_process:
            found += [(held, b"process") for held in of_process]
        self._held[index] = [held for held, _ in found]
        return [Stream(held, scope) for held, scope in found if id(_core(held)) not in self._old]

    def end_round(self) -> None:
        """Ends a round of building, and stops holding the games' objects."""
        if self._seen:
            self._seen, self._ordinary, self._classes = {}, set(), set()
            all_held = (held for of_copy in self._held.values() for held in of_copy)
            self._old = {id(_core(held)): held for held in all_held}

    def _walk(self, roots: list[Any]) -> list[Any]:
        """The generators that the roots lead to, and that no search of this round has met.

        It takes objects in groups, as a call of ``gc.get_referents`` for each would be slow.
        """
        found: list[Any] = []
        seen, ordinary, groups = self._seen, self._ordinary, deque([roots])
        limit = len(seen) + _MOST_OBJECTS
        while groups and len(seen) < limit:
            usual, contents = [], []
            for value in groups.pop():
                if (kind := type(value)) in _PLAIN or id(value) in seen or len(seen) >= limit:
                    continue
                seen[id(value)] = value
                if kind in ordinary:
                    usual.append(value)
                elif kind is not np.ndarray or value.dtype.kind == "O":
                    contents.append(self._look_into(value, found))
            inside = gc.get_referents(*usual)
            if len(inside) <= _MANY_PARTS:
                contents.append(inside)
            else:  # one of them may be a large container, so take them apart
                contents += map(gc.get_referents, usual)
            parts: list[Any] = []
            for content in contents:
                if len(content) > _MANY_PARTS:
                    groups.appendleft(content)
                else:
                    parts.extend(content)
            if parts:
                groups.append(parts)
        return found

    def _look_into(self, value: Any, found: list[Any]) -> list[Any]:
        """What a value of a new or a special class holds. A generator is added to ``found``."""
        kind = type(value)
        if kind is types.FunctionType:  # not its globals
            return [value.__closure__, value.__defaults__, value.__kwdefaults__]
        if kind is np.ndarray:
            return list(value.flat)
        if issubclass(kind, np.random.Generator):
            return [value.bit_generator]
        if issubclass(kind, (*_NOT_THE_GAMES, random.SystemRandom)):  # which has no state
            return []
        if not issubclass(kind, generators.kinds()):
            self._ordinary.add(kind)
            return gc.get_referents(value)
        if (core := _core(value)) is value or id(core) not in self._seen:
            self._seen[id(core)] = core
            found.append(value)
        return []

    def _named_by(self, classes: Iterable[type]) -> list[Any]:
        """The global generators, and those in class attributes and the methods' globals."""
        named, namespaces = [], {}
        bases = {base for kind in classes for base in kind.__mro__} - self._classes
        if not bases:  # as for most copies
            return []
        self._classes |= bases
        for value in [value for base in bases for value in list(vars(base).values())]:
            named.append(value)
            if not callable(value):
                continue
            for held in [value, *gc.get_referents(value)]:
                if type(held) is types.FunctionType:  # a method, or one beneath a decorator
                    namespaces[id(held.__globals__)] = held.__globals__
        named += [value for namespace in namespaces.values() for value in list(namespace.values())]
        named = [value.__self__ if type(value) in _METHODS else value for value in named]
        kinds = np.random.Generator, *generators.kinds()
        named = [value for value in named if issubclass(type(value), kinds)]
        return [*generators.process_wide().values(), *named]


def _core(generator: Any) -> Any:
    """What holds the state. Several ``RandomState`` objects may share one."""
    return getattr(generator, "_bit_generator", generator)


def _state_bytes(generator: Any) -> bytes:
    """Fingerprints, and so the streams that seeded runs get, depend on these very bytes."""
    if isinstance(generator, random.Random):
        return pickle.dumps(generator.getstate())
    state = generators.get_state(generator)
    if isinstance(state, dict):  # NumPy's
        return repr(_listed(state)).encode()
    return bytes(state)


def _listed(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _listed(value) for key, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def _clone(generator: Any) -> Any:
    if isinstance(generator, random.Random):  # a subclass's constructor may need arguments
        (plain := random.Random()).setstate(random.Random.getstate(generator))
        return plain
    return copy.deepcopy(generator)


def _draw(generator: Any, count: int) -> bytes:
    if isinstance(generator, random.Random):
        return generator.randbytes(4 * count)
    return bytes(generator.random_raw(count))
