"""Whether a copy's episodes follow from its seed and actions alone, and what else they follow.

Each test plays the survey's episode again with one thing changed. An earlier fault would make
every later test fail too, so only the first is reported.
"""

from __future__ import annotations

import contextlib
import inspect
from typing import Any

from .._api.concat import concat_vec_envs
from .._base import generators
from .._games import attributes
from .._games.quirks.ezpickle.reading import Settings, differences, read, spell
from . import findings
from .episodes import Record, alone, record
from .findings import Finding
from .needs import Source, Survey, play_afresh
from .player import Limit, RandomPlay
from .reseeding import after_an_unseeded_reset

_FRAMEWORKS = ("builtins", "abc", "typing", "gymnasium", "pettingzoo", "supersuit", "marlvec")


def repeatability(source: Source, found: Survey, limit: Limit) -> list[Finding]:
    options = found.options
    generators.seed(0)
    with alone(game := source(), options) as env:
        before = _common_state(game)
        again = _play(env, limit)
        written = _changes(before, _common_state(game))
        once_more = _play(env, limit)
        is_array_game = env._engine.steps_as_one
        is_wrapped = len(attributes.layers(game)) > 1
    if not is_array_game and (where := after_an_unseeded_reset(source, found, limit)):
        evidence = f"in two copies given reset(seed=0), then reset() and the same actions, {where}."
        if not is_wrapped:
            return [Finding(findings.UNREPEATABLE, evidence)]
        evidence += (
            " The game or a wrapper reseeds itself at random in each episode that gets no seed, as "
            "SuperSuit's sticky_actions_v0 does."
        )
        return [Finding(findings.RESEEDS_ITSELF, evidence)]
    if where := found.record.difference(again):
        evidence = f"in two copies given the same seed and actions, {where}.{written}"
        if written:
            return [Finding(findings.SHARED_STATE, evidence)]
        return [Finding(findings.UNREPEATABLE, evidence)]
    # Touching a global generator is harmless unless the episode depends on it.
    if found.generators and (
        where := found.record.difference(play_afresh(source, options, limit, global_seed=1)[0])
    ):
        evidence = (
            f"with another state of {' and '.join(found.generators)}, {where}. Copies in one "
            "process share it, so results change with num_cpus."
        )
        return [Finding(findings.GLOBAL_GENERATOR, evidence)]
    if where := _beside_another(source, found, limit):
        evidence = (
            f"with a second copy beside it, {where}, so results change with num_cpus.{written}"
        )
        if is_array_game and not written:
            return [Finding(findings.MIXED_COPIES, evidence)]
        return [Finding(findings.SHARED_STATE, evidence)]
    if not (where := again.difference(once_more)):
        return []
    evidence = f"when one copy is reset again with the same seed, {where}."
    if found.record.difference(play_afresh(source, options, limit, seed=1)[0]):
        return [Finding(findings.LEFTOVERS, evidence)]
    evidence = f"new copies play the same episodes with any seed, and {evidence}"
    return [Finding(findings.IGNORES_SEED, evidence)]


def _play(env: Any, limit: Limit) -> Record:
    """Plays with the seeds and the actions that the survey used."""
    player = RandomPlay(env)
    generators.seed(0)
    return record(player, limit)


def _beside_another(source: Source, found: Survey, limit: Limit) -> str | None:
    generators.seed(0)
    # If two cannot run at once, the search for a call finds that out.
    with contextlib.suppress(Exception), concat_vec_envs(source, 2, **found.options) as env:
        return found.record.difference(_play(env, limit))
    return None


def _common_state(game: Any) -> Settings:
    """The data in the classes of the game and its wrappers, and in the modules of those."""
    roots: dict[str, Any] = {}
    classes = [kind for layer in attributes.layers(game) for kind in type(layer).__mro__]
    for kind in classes:
        if kind.__module__.partition(".")[0] in _FRAMEWORKS:
            continue
        # Not from sys.modules: the globals of a class that was pickled by value may not be there.
        scopes = (each.__globals__ for each in vars(kind).values() if inspect.isfunction(each))
        module = next((scope for scope in scopes if scope.get("__name__") == kind.__module__), {})
        for owner, fields in ((kind.__name__, vars(kind)), (kind.__module__, module)):
            for name, value in fields.items():
                if not name.startswith("__") and not callable(value):
                    roots[f"{owner}.{name}"] = value
    return read(roots)


def _changes(before: Settings, after: Settings) -> str:
    """A sentence that names the shared data that play has changed, or "" if there is none."""
    # An empty path stands above the roots, so that they are compared too.
    roots = dict.fromkeys(spell(path[:1]) for path in differences(after, {(): None, **before}))
    if not roots:
        return ""
    return f" Playing changes {', '.join(roots)}, which copies share."
