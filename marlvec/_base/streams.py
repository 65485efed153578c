"""Finding the random generators that a game holds, and moving one to a stream of its own.

Copies of one pickled game, or of one factory with a fixed seed, start with their generators in the
same state, and would play the same episodes. Passing each a made-up seed is no cure: some games
ignore it, some keep it for every later episode, and it overrules a seed that the user did give. So
the generators themselves are found, and those that would repeat another copy's are moved on.
"""

from __future__ import annotations

import gc
import hashlib
import logging
import pickle
import random
import sys
import threading
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

_PLAIN = frozenset({int, float, bool, complex, str, bytes, type(None)})
_METHODS = (types.MethodType, types.BuiltinMethodType)
# Past these lies the whole interpreter.
_NOT_THE_GAMES = (type, types.ModuleType, types.FrameType, logging.Logger, threading.Thread)


class Stream:
    """A generator, and its state when it was found."""

    def __init__(self, generator: Any, scope: bytes) -> None:
        self._owner = generator
        if isinstance(generator, np.random.RandomState):
            generator = generator._bit_generator
        self._generator = generator
        if isinstance(generator, random.Random):
            state = pickle.dumps(generator.getstate())
        elif isinstance(generator, np.random.BitGenerator):
            state = repr(_listed(generator.state)).encode()
        else:
            state = generator.get_state().numpy().tobytes()
        self.fingerprint = hashlib.sha256(scope + state).digest()

    def derive(self, *salt: int) -> None:
        """Gives the generator a state that follows from the one that it had, and from the salt."""
        generator = self._generator
        sequence = np.random.SeedSequence(
            int.from_bytes(self.fingerprint, "little"), spawn_key=salt
        )
        if hasattr(generator, "random_raw"):  # NumPy's
            generator.__init__(sequence)  # spawn() needs the sequence, which no state holds in 1.26
            if self._owner is not generator:  # a RandomState may hold its next normal number
                self._owner.set_state({**self._owner.get_state(legacy=False), "has_gauss": 0})
        else:
            seed = int(sequence.generate_state(1, np.uint64)[0])
            (generator.seed if isinstance(generator, random.Random) else generator.manual_seed)(
                seed
            )


class Finder:
    """Credits each generator of a process to the first copy that has it.

    Copies that draw from one generator in turn do not repeat each other, so it is left alone here.
    Its twin in the next worker is not.
    """

    def __init__(self) -> None:
        self._seen: dict[int, object] = {}  # held, or their ids could be used again
        self._found: dict[int, object] = {}

    def find(self, root: object, classes: Iterable[type]) -> list[Stream]:
        """The generators that ``root`` holds, and those that the code of these classes names."""
        kinds = _generator_classes()
        named = (x.__self__ if type(x) in _METHODS else x for x in self._named_by(classes))
        shared = [value for value in named if issubclass(type(value), kinds)]
        streams = [Stream(found, b"process") for found in self._walk(_globals() + shared, kinds)]
        return streams + [Stream(found, b"copy") for found in self._walk([root], kinds)]

    def let_go(self) -> None:
        """Stops holding the games' objects."""
        self._seen = dict(self._found)

    def _walk(self, pending: list[Any], kinds: tuple[type, ...]) -> Iterator[Any]:
        seen = self._seen
        while pending:
            value = pending.pop()
            kind = type(value)
            if kind in _PLAIN or id(value) in seen:
                continue
            seen[id(value)] = value
            if issubclass(kind, kinds):
                if issubclass(kind, np.random.Generator):
                    pending.append(value.bit_generator)
                elif not issubclass(kind, random.SystemRandom):
                    core = getattr(value, "_bit_generator", value)
                    if id(core) not in self._found:
                        seen[id(core)] = self._found[id(core)] = core
                        yield value
            elif kind is types.FunctionType:  # not its globals
                pending += (value.__closure__, value.__defaults__, value.__kwdefaults__)
            elif kind is np.ndarray:
                pending += value.flat if value.dtype == object else ()
            elif not issubclass(kind, _NOT_THE_GAMES):
                pending += [part for part in gc.get_referents(value) if type(part) not in _PLAIN]

    def _named_by(self, classes: Iterable[type]) -> Iterator[Any]:
        """Class attributes, and the globals of the methods' modules."""
        namespaces = {}
        for base in {base for kind in classes for base in kind.__mro__}:
            for value in list(vars(base).values()) if id(base) not in self._seen else ():
                yield value
                for held in [value, *gc.get_referents(value)] if callable(value) else ():
                    if type(held) is types.FunctionType:  # a method, or one beneath a decorator
                        namespaces[id(held.__globals__)] = held.__globals__
            self._seen[id(base)] = base
        for namespace in namespaces.values():
            yield from list(namespace.values())


def _generator_classes() -> tuple[type, ...]:
    torch = sys.modules.get("torch")
    own = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
    return (*own, torch.Generator) if torch else own


def _globals() -> list[Any]:
    torch = sys.modules.get("torch")
    methods: list[Any] = [random.getstate, np.random.get_state]
    return [method.__self__ for method in methods] + ([torch.default_generator] if torch else [])


def _listed(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _listed(value) for key, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state
