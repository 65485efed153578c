"""Warning of changes to an `EzPickle` game, whose copies are built from its arguments alone.

The instance is compared with copies that have been built anyway. Most differences are innocent:
the instance may have been played, and a constructor may draw a number or count its calls. So a
difference counts only if the copies agree with each other, and the game's own code does not
account for it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...._errors import log, warn
from ... import attributes
from .reading import Path, Settings, agreed, contrast, differences, read, walk
from .writes import Writes, methods, reachable, writes

_PLAY = (  # the methods that playing a game calls
    *("reset", "step", "observe", "state", "render", "close", "seed", "np_random"),
    *("observation_space", "action_space", "action_masks"),
)
_BOOKKEEPING = ("spec",)  # set by gymnasium.make
_CONTAINERS = (list, dict, set, np.ndarray)
_LARGEST_KEPT = 512  # bytes of arrays in one value. With 20,000 values at most, that is 10 MB.


def warn_of_lost_changes(
    sources: Sequence[Any], ask: Callable[[list[int]], Mapping[int, Settings]]
) -> None:
    """Warns once for each instance in `sources`, which has an entry for each copy.

    `ask(copies)` gives `read_rebuilt` of each of those copies, none yet reset.
    """
    copies_of: dict[int, list[int]] = {}
    for index, source in enumerate(sources):
        copies_of.setdefault(id(source), []).append(index)
    for copies in copies_of.values():
        source = sources[copies[0]]
        if not (original := read_rebuilt(source)):
            continue
        first, *others = ask(sorted({*copies[:2], copies[-1]})).values()  # across workers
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


def read_rebuilt(env: Any) -> Settings:
    """The attributes of a game that uses `EzPickle`. For any other game, an empty dict."""
    try:
        return read(_roots(env), _LARGEST_KEPT)
    except Exception as error:  # any object may be in there, and no warning is worth the start
        log.debug("could not compare the game with its copies: %r", error)
        return {}


def _roots(env: Any) -> dict[str, Any]:
    """The game or wrapper that uses `EzPickle`, if any. Wrappers around it are pickled whole."""
    for layer in attributes.layers(env):
        if "_ezpickle_args" in getattr(layer, "__dict__", ()):
            return {type(layer).__name__: layer}
    return {}


def _unexplained(env: Any, paths: list[Path]) -> list[Path]:
    """Those of the differences that neither playing the game nor its constructor could cause."""
    paths = [path for path in paths if not any(key in _BOOKKEEPING for _, key in path)]
    if not paths:
        return []
    values = dict(walk(_roots(env), _LARGEST_KEPT))
    names = {key for path in paths for kind, key in path if kind == "."}
    code = methods([*attributes.layers(env), *values.values()])

    def is_written(path: Path, by: Writes) -> bool:
        steps = [path[: i + 1] for i, (kind, _) in enumerate(path) if kind == "."]
        if not steps:
            return False
        if any(by.assigns(values[step[:-1]], step[-1][1]) for step in steps):
            return True
        innermost = steps[-1]
        return innermost[-1][1] in by.mutated and isinstance(values[innermost], _CONTAINERS)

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
    # The copies may agree by chance on a single number that each constructor has drawn or counted,
    # so such a number proves nothing. They would hardly agree on a whole array.
    computed = writes([each for each in code if each.name == "__init__"], names).computed
    return [path for path in paths if path[-1][1] not in computed or not np.isscalar(values[path])]
