"""Warning of changes to an ``EzPickle`` game, whose copies are built from its arguments alone.

The instance is compared with copies that have been built anyway. Most differences are innocent:
the instance may have been played, and a constructor may draw a number or count its calls. So a
difference counts only if the copies agree with each other, and the game's own code does not
account for it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._copies import attributes
from .._errors import warn
from .reading import Path, Settings, agreed, contrast, differences, read, walk
from .writes import Writes, methods, reachable, writes

Ask = Callable[[Callable[[Any], Settings], list[int]], list[Settings]]

_PLAY = (
    *("reset", "step", "observe", "state", "render", "close", "seed", "np_random"),
    *("observation_space", "action_space", "action_masks"),
)
_BOOKKEEPING = ("spec",)  # set by gymnasium.make
_CONTAINERS = (list, dict, set, np.ndarray)


def warn_of_lost_changes(sources: Sequence[Any], ask: Ask) -> None:
    """Warns once for each instance in ``sources``, which has an entry for each copy.

    ``ask(function, copies)`` gives ``function(env)`` for each of those copies, none yet reset.
    """
    copies_of: dict[int, list[int]] = {}
    for index, source in enumerate(sources):
        copies_of.setdefault(id(source), []).append(index)
    for copies in copies_of.values():
        source = sources[copies[0]]
        if not _roots(source):
            continue
        original = _read(source)
        first, *others = ask(_read, sorted({*copies[:2], copies[-1]}))  # near and far
        suspects = differences(original, first)
        for other in others:
            suspects = agreed(suspects, first, other)
        if lost := _unexplained(source, suspects):
            warn(
                f"changes made to the game after its construction are lost: "
                f"{contrast(lost, original, first)}. It uses EzPickle, which makes a copy by "
                "running the constructor again. Pass a function that builds the game and then "
                "makes the changes:\n"
                "    marlvec.concat_vec_envs(make_env, 8, num_cpus=4)"
            )


def _read(env: Any) -> Settings:
    return read(_roots(env))


def _roots(env: Any) -> dict[str, Any]:
    """The layer that is built afresh, if any. The wrappers around it are pickled whole."""
    for layer in attributes.layers(env):
        if "_ezpickle_args" in getattr(layer, "__dict__", ()):
            return {type(layer).__name__: layer}
    return {}


def _unexplained(env: Any, paths: list[Path]) -> list[Path]:
    paths = [path for path in paths if not any(key in _BOOKKEEPING for _, key in path)]
    if not paths:
        return []
    values = dict(walk(_roots(env)))
    names = {key for path in paths for kind, key in path if kind == "."}
    code = methods([*attributes.layers(env), *values.values()])

    def is_written(path: Path, by: Writes) -> bool:
        return any(
            by.assigns(values[path[:depth]], key)
            or (key in by.mutated and isinstance(values[path[: depth + 1]], _CONTAINERS))
            for depth, (kind, key) in enumerate(path)
            if kind == "."
        )

    playing = reachable(code, _PLAY)
    in_play = writes(playing, names)
    if any(is_written(path, in_play) for path in paths):
        # It has been played. Then a container may have changed under any name, and a simulator may
        # have called back into any method, except the game's own that nothing refers to.
        game, mentioned = values[paths[0][:1]], set().union(*(each.mentions() for each in code))
        callbacks = [
            each
            for each in code
            if each.name != "__init__"
            and (each.name in mentioned or each.owner not in type(game).__mro__)
        ]
        in_play = writes(playing + callbacks, names)
        paths = [
            path
            for path in paths
            if not any(isinstance(values[path[: i + 1]], _CONTAINERS) for i in range(len(path)))
            and not is_written(path, in_play)
        ]
    # Copies may agree by chance on a number that each has drawn or counted. On an array, hardly.
    computed = writes([each for each in code if each.name == "__init__"], names).computed
    return [path for path in paths if path[-1][1] not in computed or not np.isscalar(values[path])]
