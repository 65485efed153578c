"""Finding what an instance has that its pickled copy has lost.

Playing both and comparing would disturb the user's instance, and comparing attributes alone would
blame the running state of any game that has been played. So the instance is only read. An
attribute counts as lost if copies agree on another value, play leaves that value alone, and the
instance's value, written into a copy, outlasts a reset.
"""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Mapping
from typing import Any

from .._batch.snapshot import snapshot
from .._errors import UnpicklableEnvError
from .._games import attributes
from .._games.quirks.ezpickle.reading import Path, Settings, agreed, contrast, differences, read
from .._pickling.env_fn import EnvFn
from . import findings
from .episodes import alone
from .findings import Finding, describe
from .needs import Source, close
from .player import Limit, RandomPlay


def read_game(env: Any) -> Settings:
    return read(_roots(env))


def of_instance(
    original: Settings, source: Source, options: Mapping[str, Any], limit: Limit
) -> list[Finding]:
    """``original`` describes the instance that ``source`` returns copies of."""
    if not (lost := _lost(original, source, options, limit)):
        return []
    evidence = (
        f"{lost}. EzPickle copies a game by running its constructor again, so later changes and a "
        "subclass's own arguments vanish, as does whatever a __getstate__ leaves out."
    )
    return [Finding(findings.LOST_SETTINGS, evidence)]


def of_product(factory: Source, options: Mapping[str, Any], limit: Limit) -> list[Finding]:
    """What would go wrong if the user passed ``factory()``, as SuperSuit asks for."""
    game = factory()
    try:
        try:
            original, copies = read_game(game), EnvFn(game)
        finally:
            close(game)
        return of_instance(original, copies, options, limit)
    except UnpicklableEnvError as error:
        return [Finding(findings.UNPICKLABLE_PRODUCT, describe(error))]


def _lost(original: Settings, source: Source, options: Mapping[str, Any], limit: Limit) -> str:
    with alone(first := source(), options) as env:
        before = read_game(first)
        if not (suspects := differences(original, before)):
            return ""
        steps = 0
        for steps, _ in enumerate(RandomPlay(env).play(limit), 1):
            if steps == 1:  # a counter that wraps round may be back where it began by the end
                suspects = agreed(suspects, before, read_game(first))
        suspects = agreed(suspects, before, read_game(first))
    if not suspects:
        return ""
    limit = Limit(steps, math.inf)  # as before, so that resets fall on the same steps
    with contextlib.suppress(Exception), alone(game := source(), options) as env:
        suspects = agreed(suspects, before, read_game(game))
        for path in suspects:
            _write(game, first, path, snapshot(original[path]))
        list(RandomPlay(env).play(limit))  # if the values break it, they matter all the more
        suspects = agreed(suspects, original, read_game(game))
    return contrast(suspects, original, before)


def _roots(env: Any) -> dict[str, Any]:
    game = attributes.layers(env)[-1]
    if game is env:
        return {"env": env}
    return {"env.unwrapped": game, "env": env}


def _write(env: Any, sibling: Any, path: Path, value: Any) -> None:
    """Writes into ``env`` alone: what it shares with ``sibling``, such as a constant, is copied."""
    holder, other = (_roots(each)[path[0][1]] for each in (env, sibling))
    with contextlib.suppress(LookupError, TypeError):  # an earlier write replaced its holder
        for kind, key in path[1:-1]:
            fields = _fields(holder, kind)
            holder, other = fields[key], _fields(other, kind)[key]
            if holder is other:
                holder = fields[key] = copy.copy(holder)
            if holder is other:
                return
        _fields(holder, path[-1][0])[path[-1][1]] = value


def _fields(holder: Any, kind: str) -> Any:
    return vars(holder) if kind == "." else holder
