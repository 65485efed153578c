"""What a clean worker must be told, since it has none of the script's side effects."""

from __future__ import annotations

import contextlib
import copy
import functools
import pickle
import sys
import warnings
from collections.abc import Callable
from typing import Any

from ... import _pickling
from ..._base.options import Options
from ..._errors import add_note, log, name_copies
from ..._pickling import sources
from ..._pickling.env_fn import registries
from ..._pickling.script import Script


class Inheritance:
    """The caller's registered environments and ``worker_init``.

    It is made in the caller. Each worker gets a copy, and calls :meth:`apply` before it builds its
    games and :meth:`stamps` after. The caller passes what that returns to :meth:`compare`.
    """

    def __init__(self, options: Options) -> None:
        self._init = _pickling.dumps_to_send(options.worker_init, "worker_init")
        self._forked = options.start_method == "fork"
        self._stamps: dict[range, dict[str, int]] = {}  # from the latest worker for these copies
        self._registered = [] if self._forked else [_pack(registry) for registry in registries()]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_stamps": {}}

    def apply(self) -> None:
        self._script = Script(forked=self._forked)
        self._inherited = set(sys.modules) if self._forked else set()
        for registry, packed in zip(registries(), self._registered):
            for name, pickled in packed.items():
                with contextlib.suppress(Exception):  # it matters only if a factory asks for it
                    registry[name] = _pickling.load_into_main(pickled)
        # A module that the game imports may now register the same names a second time.
        warnings.filterwarnings("ignore", message=".*Overriding environment")
        try:
            if (init := _pickling.load_into_main(self._init)) is not None:
                with self._script.noting_changes():
                    init()
        except Exception as error:
            add_note(error, "Raised by worker_init.")
            raise

    def stamps(self) -> dict[str, int]:
        """A number for each thing that a later worker might find changed."""
        return {**sources.stamps(skip=self._inherited), **self._script.stamps()}

    def compare(self, copies: range, stamps: dict[str, int]) -> None:
        """Says so if the new worker for ``copies`` was built from other code than the last."""
        before, self._stamps[copies] = self._stamps.get(copies, {}), stamps
        changed = [name for name, stamp in stamps.items() if before.get(name, stamp) != stamp]
        if changed:
            log.warning(
                "The new worker for %s may play another game than the one it replaces, since "
                "%s changed in between. To run one version throughout, make a new vector env.",
                name_copies(copies),
                ", ".join(changed[:5]) + " and more" * (len(changed) > 5),
            )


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
            # Only kwargs may name classes in __main__. The rest is plain, and pickle is quick.
            packed[name] = _pickling.dumps(spec) if spec.kwargs else pickle.dumps(spec)
    return packed


class _LazyMaker:
    """An entry point that is loaded when used, so that a worker imports only its own game."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    @functools.cached_property
    def _maker(self) -> Callable[..., Any]:
        maker: Callable[..., Any] = _pickling.load_into_main(self._pickled)
        return maker

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._maker(*args, **kwargs)

    @property
    def metadata(self) -> Any:  # gymnasium.make reads the render modes from it
        return self._maker.metadata  # type: ignore[attr-defined]

    def __reduce__(self) -> tuple[Any, ...]:
        return _LazyMaker, (self._pickled,)
