"""What a clean worker must be told, since it has none of the script's side effects."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import pickle
import sys
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import pettingzoo

from .. import _pickling
from .._errors import add_note
from .._options import Options

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)


def worker_variables(options: Options) -> dict[str, str]:
    """The environment variables that a worker has and the caller has not."""
    variables = {}
    given = {*os.environ, *(options.worker_env or ())}
    # Most libraries fall back on OMP_NUM_THREADS, so setting their own would overrule the user.
    if options.worker_threads is not None and "OMP_NUM_THREADS" not in given:
        unset = (name for name in _THREAD_VARIABLES if name not in given)
        variables = dict.fromkeys(unset, str(options.worker_threads))
    if options.allow_duplicate_omp:
        variables["KMP_DUPLICATE_LIB_OK"] = "TRUE"
    return {**variables, **(options.worker_env or {})}


class Inheritance:
    """The caller's registered environments and ``worker_init``. Made there, applied in a worker."""

    def __init__(self, options: Options) -> None:
        self._init = _pickling.dumps_to_send(options.worker_init, "worker_init")
        forked = options.start_method == "fork"
        self._registered = [] if forked else [_pack(registry) for registry in _registries()]

    def apply(self) -> None:
        for registry, packed in zip(_registries(), self._registered):
            for name, pickled in packed.items():
                with contextlib.suppress(Exception):  # it matters only if a factory asks for it
                    registry[name] = _pickling.loads(pickled)
        # A module that the game imports may now register the same names a second time.
        warnings.filterwarnings("ignore", message=".*Overriding environment")
        try:
            if (init := _pickling.loads(self._init)) is not None:
                init()
        except Exception as error:
            add_note(error, "Raised by worker_init.")
            raise


def _registries() -> list[dict[str, Any]]:
    names = ("aec_registry", "parallel_registry")  # older PettingZoo has none
    return [gymnasium.registry, *(getattr(pettingzoo, name, {}) for name in names)]


def _pack(registry: dict[str, Any]) -> dict[str, bytes]:
    packed = {}
    for name, original in list(registry.items()):
        with contextlib.suppress(Exception):  # an unrelated registration must not stop the start
            spec = copy.copy(original)
            for field in ("entry_point", "vector_entry_point"):
                maker = getattr(spec, field, None)
                if isinstance(maker, str) and maker.startswith("__main__:"):
                    maker = getattr(sys.modules["__main__"], maker.partition(":")[2])
                if callable(maker):
                    object.__setattr__(spec, field, _LazyMaker(_pickling.dumps(maker)))
            if spec.kwargs:  # may name classes in __main__; the rest is plain, and pickle is quick
                packed[name] = _pickling.dumps(spec)
            else:
                packed[name] = pickle.dumps(spec)
    return packed


class _LazyMaker:
    """An entry point that is loaded when used, so that a worker imports only its own game."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    @functools.cached_property
    def _maker(self) -> Callable[..., Any]:
        maker: Callable[..., Any] = _pickling.loads(self._pickled)
        return maker

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._maker(*args, **kwargs)

    @property
    def metadata(self) -> Any:  # gymnasium.make reads the render modes from it
        return self._maker.metadata  # type: ignore[attr-defined]

    def __reduce__(self) -> tuple[Any, ...]:
        return _LazyMaker, (self._pickled,)
