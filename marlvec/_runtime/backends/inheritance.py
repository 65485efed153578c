"""What a worker is told before it builds its games, since it has not run the script."""

from __future__ import annotations

import contextlib
import copy
import multiprocessing.util
import pickle
import sys
import warnings
from typing import Any

import gymnasium
import pettingzoo

from ... import _pickling
from ..._base.options import Options
from ..._errors import add_note, log, name_copies, warn
from ..._pickling import namespaces, patches, sources
from ..._pickling.script import Script
from ..._pickling.sharing import SharedPart


class Inheritance:
    """The caller's registered environments, its `multiprocessing` key, and `worker_init`.

    It is made in the caller. Each worker gets a copy, and calls `apply` before it builds its games
    and `stamps` after. The caller passes what that returns to `compare`.
    """

    def __init__(self, options: Options) -> None:
        _pickling.dumps_to_send(options.worker_init, "worker_init")  # for its clear error
        self._init = SharedPart([options.worker_init])
        # Under a profiler, or in a vector env that was stored, its globals are not `__main__`'s.
        candidates = [*self._init.namespaces.values(), vars(sys.modules["__main__"])]
        script = next((x for x in candidates if x.get("__name__") == "__main__"), candidates[-1])
        self._script_id = namespaces.token_of(script), namespaces.header(script)
        self._authkey = bytes(multiprocessing.current_process().authkey)
        self._forked = options.start_method == "fork"
        self._stamps: dict[range, dict[str, int]] = {}  # from the latest worker for these copies
        self._reported_patches: set[str] = set()
        self._registered = []
        if not self._forked:
            self._registered = [_pack(registry) for registry in _registries()]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_stamps": {}}

    def apply(self) -> None:
        # As in a child of `multiprocessing`: a manager's proxy needs the key, and a queue or a
        # proxy that was inherited must let go of the parent's thread or connection.
        multiprocessing.current_process().authkey = self._authkey
        if self._forked:
            multiprocessing.util._run_after_forkers()  # type: ignore[attr-defined]
        self._script = Script(*self._script_id, forked=self._forked)
        self._inherited = set(sys.modules) if self._forked else set()
        for registry, packed in zip(_registries(), self._registered):
            for name, spec in packed.items():
                with contextlib.suppress(Exception):  # it matters only if a factory asks for it
                    if type(spec) is bytes:
                        registry[name] = pickle.loads(spec)
                    else:
                        registry[name] = spec.objects[0]
        # A module that the game imports may now register the same names a second time.
        warnings.filterwarnings("ignore", message=".*Overriding environment")
        try:
            if (init := self._init.objects[0]) is not None:
                with self._script.running_init():
                    init()
        except Exception as error:
            add_note(error, "Raised by worker_init.")
            raise

    def stamps(self) -> dict[str, int]:
        """A checksum of each module and global that a replacement worker might find changed."""
        return {**sources.checksums(skip=self._inherited), **self._script.checksums()}

    def compare(self, copies: range, stamps: dict[str, int]) -> None:
        """Says so if the new worker for `copies` was built from other code than the last."""
        before, self._stamps[copies] = self._stamps.get(copies, {}), stamps
        changed = [name for name, stamp in stamps.items() if before.get(name, stamp) != stamp]
        if changed:
            log.warning(
                "The new worker for %s may play another game than the one it replaces, since "
                "%s changed in between. To run one version throughout, make a new vector env.",
                name_copies(copies),
                _first_few(changed),
            )

    def warn_of_patches(self, classes: dict[patches.ClassName, patches.Patches]) -> None:
        """Warns, once for each method, if a worker's `classes` lack the caller's monkey patches."""
        missing = patches.missing_from(classes)
        unreported = [method for method in missing if method not in self._reported_patches]
        if unreported:
            self._reported_patches.update(unreported)
            warn(
                f"your script has patched {_first_few(unreported)}, but the workers do not run "
                "your script, so they use the class without that patch. Make the patch in a "
                "function, and pass that function as worker_init."
            )


def _first_few(names: list[str]) -> str:
    text = ", ".join(names[:5])
    if len(names) > 5:
        text += " and more"
    return text


def _registries() -> list[dict[str, Any]]:
    names = ("aec_registry", "parallel_registry")  # older PettingZoo has none
    return [gymnasium.registry, *(getattr(pettingzoo, name, {}) for name in names)]


def _pack(registry: dict[str, Any]) -> dict[str, Any]:
    """Pickles each registration apart, so that one that fails does not take the others along."""
    packed = {}
    for name, original in list(registry.items()):
        with contextlib.suppress(Exception):  # an unrelated registration must not stop the start
            spec = copy.copy(original)
            for field in ("entry_point", "vector_entry_point"):
                maker = getattr(spec, field, None)
                if isinstance(maker, str) and maker.startswith("__main__:"):
                    maker = getattr(sys.modules["__main__"], maker.partition(":")[2])
                if callable(maker):
                    object.__setattr__(spec, field, _LazyEntryPoint(maker))
            # Only kwargs may name classes in __main__. The rest is plain, and pickle is quick.
            packed[name] = SharedPart([spec]) if spec.kwargs else pickle.dumps(spec)
    return packed


class _LazyEntryPoint:
    """An entry point that is loaded when used, so that a worker imports only its own game."""

    def __init__(self, maker: Any) -> None:
        self._part = SharedPart([maker])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._part.objects[0](*args, **kwargs)

    @property
    def metadata(self) -> Any:  # gymnasium.make reads the render modes from it
        return self._part.objects[0].metadata
