"""The trials that ``check`` puts a game through. Each returns findings, and runs in any process."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .. import _generators
from .._env_fn import EnvFn
from .._errors import UnpicklableEnvError
from . import settings
from .episodes import alone, record
from .needs import Source, Survey, close, play_afresh
from .player import Limit, Player

UNREPEATABLE = "The same seed gives different episodes"
_OWN_GENERATOR = "self.rng = np.random.default_rng(seed)"
_SHOWN_SETTINGS = 5


def bad_values(found: Survey) -> Iterator[str]:
    records = [played for played in (found.record, found.other_seats) if played]
    if where := next((played.not_finite for played in records if played.not_finite), None):
        yield (
            f"A value is NaN or infinite: {where}.\n"
            "Cure: look for a division by zero or an overflow there. One such value makes every "
            "weight of a policy NaN."
        )
    if where := next((played.outside for played in records if played.outside), None):
        yield (
            f"An observation is outside its space: {where}.\n"
            "Cure: widen the space, or clip the observation. Values are passed on as they are, "
            "and wrappers and policies that scale by the bounds will be wrong."
        )


def repeatability(source: Source, found: Survey, limit: Limit) -> list[str]:
    options = found.needs.options
    if where := found.record.difference(play_afresh(source, options, limit)[0]):
        return [
            f"{UNREPEATABLE}: in two copies given the same seed and actions, {where}.\n"
            f"Cure: in reset(), if seed is not None, set {_OWN_GENERATOR}, and draw everything "
            "from it. Seed any space that the game samples, and do not read the clock."
        ]
    # Touching a global generator is harmless unless the episode depends on it.
    if found.generators and (
        where := found.record.difference(play_afresh(source, options, limit, global_seed=1)[0])
    ):
        return [
            f"The game draws from a global generator: with another state of "
            f"{' and '.join(found.generators)}, {where}. Copies in one process share it, so "
            "results change with num_cpus.\n"
            f"Cure: in reset(), if seed is not None, set {_OWN_GENERATOR}, and draw from that."
        ]
    return []


def leftovers(source: Source, found: Survey, limit: Limit) -> list[str]:
    """Whether a seeded reset wipes out the game before it."""
    _generators.seed(0)
    with alone(source(), found.needs.options) as env:
        first, second = (record(Player(env), limit) for _ in range(2))
    if where := first.difference(second):
        return [
            f"An episode depends on the one before: when one copy is reset again with the same "
            f"seed, {where}.\n"
            "Cure: have reset() restore everything that step() changes. Training is not affected, "
            "and a new vector env with the same seed repeats a run exactly."
        ]
    return []


def copying(
    original: settings.Settings, source: Source, options: Mapping[str, Any], limit: Limit
) -> list[str]:
    """``original`` describes the instance that ``source`` returns copies of."""
    lost = settings.lost(original, source, options, limit)
    if not lost:
        return []
    more = f"; and {len(lost) - _SHOWN_SETTINGS} more" * (len(lost) > _SHOWN_SETTINGS)
    return [
        f"A copy differs from the instance: {'; '.join(lost[:_SHOWN_SETTINGS])}{more}. EzPickle "
        "copies a game by running its constructor again, so later changes and a subclass's own "
        "arguments vanish, as does whatever a __getstate__ leaves out.\n"
        "Cure: pass concat_vec_envs a factory that builds and sets up the game. Given an instance, "
        "it runs with the copy's values."
    ]


def copying_product(factory: Source, options: Mapping[str, Any], limit: Limit) -> list[str]:
    """What would go wrong if the user passed ``factory()``, as SuperSuit asks for."""
    game = factory()
    try:
        try:
            original, copies = settings.read(game), EnvFn(game)
        finally:
            close(game)
        return copying(original, copies, options, limit)
    except UnpicklableEnvError as error:
        return [unpicklable(error, "An instance", "pass the factory itself, not what it returns.")]


def unpicklable(error: Exception, subject: str, cure: str) -> str:
    reason = str(error).splitlines()[0].partition(": ")[2]
    return f"{subject} cannot be pickled: {reason}\nCure: {cure}"
