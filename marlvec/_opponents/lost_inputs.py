"""Warning that a model will play on other inputs than it learned on.

Outside its own env, a model gets what :mod:`.preprocessing` repeats of SB3's wrappers, and nothing
more. Each function here names something that this leaves out.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._base.running_statistics import RunningStatistics, find_running_statistics
from .._batch.plan import CopySpec
from .._errors import warn
from .._games.attributes import layers
from .preprocessing import KNOWN, TRANSFORMING, by_key, is_a, sb3_class, wrappers_of

# The methods through which observations pass in SB3's wrappers.
_OBSERVING = (
    *("reset", "step", "step_wait"),
    *("normalize_obs", "_normalize_obs", "transpose_observations", "transpose_image"),
)
_RESETS_BEFORE_PLAY = 2  # the script's own, and that of ``learn``

_USE_VECNORMALIZE = (
    "Take that wrapper off the game, and train under SB3's VecNormalize, around the vector env."
)


# Wrappers.


def warn_of_unknown_wrappers(model: Any) -> None:
    """Warns of the wrappers, and the overridden methods, that the model will play without.

    A wrapper around something that is no ``VecEnv``, such as SuperSuit's, only adapts that to SB3,
    and is not named.
    """
    wrappers = [wrapper for wrapper in wrappers_of(model) if is_a(wrapper.venv, "VecEnv")]
    if unknown := [type(wrapper).__name__ for wrapper in wrappers if not is_a(wrapper, *KNOWN)]:
        warn(
            f"outside its own env, this model plays without {', '.join(unknown)}. "
            "If that changes observations or actions, make it a wrapper of the game."
        )
    for wrapper in wrappers:
        for kind in KNOWN:
            if is_a(wrapper, kind) and (overridden := _overridden(wrapper, kind)):
                warn(
                    f"outside its own env, this model plays behind SB3's plain {kind}, without "
                    f"what {type(wrapper).__name__} changes in {', '.join(overridden)}. If that "
                    f"changes observations, train with the plain {kind}, and move the change into "
                    "a wrapper of the game or into the policy's features extractor. Or pass a "
                    "function (agent, observations) -> actions that does the wrapper's work and "
                    "calls model.predict."
                )


def _overridden(wrapper: Any, kind: str) -> list[str]:
    """The parts of one of SB3's wrappers that handle observations, and are no longer SB3's."""
    plain = sb3_class(kind)
    names = [
        name
        for name in _OBSERVING
        if hasattr(plain, name)
        and inspect.getattr_static(wrapper, name) is not inspect.getattr_static(plain, name)
    ]
    if kind == "VecFrameStack" and type(wrapper.stacked_obs) is not sb3_class(
        "StackedObservations"
    ):
        names.append("stacked_obs")
    if kind in TRANSFORMING:
        return names
    # A monitor is often subclassed to log more. To change observations, it would have to change an
    # episode's first as well as the later ones.
    if "reset" in names and len(names) > 1:
        return names
    return []


# The statistics of VecNormalize.


def warn_of_missing_statistics(model: Any) -> None:
    """Warns if a model was loaded without its ``VecNormalize``, or under a new one.

    An on-policy model holds a raw observation only if it learned under ``VecNormalize``. An
    off-policy model always holds one, so it cannot be told whether that has gone missing.
    """
    cure = f"{type(model).__name__}.load(path, env=VecNormalize.load(statistics_path, env))"
    was_normalized = getattr(model, "_last_original_obs", None) is not None
    if (
        was_normalized
        and hasattr(model, "rollout_buffer")
        and model.get_vec_normalize_env() is None
    ):
        warn(
            "this model learned under VecNormalize but was loaded without it, so it will be "
            "given raw observations. Attach the statistics:\n"
            f"    {cure}\n"
            "or, if only rewards were normalised, pass model.policy."
        )
    if _has_learned(model) and any(map(_is_new_normalizer, wrappers_of(model))):
        warn(
            "this model has learned, but its VecNormalize is new and has no statistics yet, so "
            "observations will not be scaled as they were in training. Load the statistics that "
            "were saved with the model:\n"
            f"    {cure}\n"
            "or, if it learned on raw observations, pass norm_obs=False to VecNormalize."
        )


def _has_learned(model: Any) -> bool:
    """``learn`` may set ``num_timesteps`` back to 0, and ``set_parameters`` loads no counter."""
    optimizer = getattr(getattr(model, "policy", None), "optimizer", None)
    return bool(getattr(model, "_n_updates", 0) or getattr(optimizer, "state", None))


def _is_new_normalizer(wrapper: Any) -> bool:
    if not (is_a(wrapper, "VecNormalize") and wrapper.norm_obs):
        return False
    has_stepped = np.size(wrapper.old_reward) > 0  # ``save`` keeps it
    for moments in by_key(wrapper.obs_rms).values():
        count = int(getattr(moments, "count", 0))  # SB3 starts it just above 0
        if count:
            is_new = not has_stepped and count <= _RESETS_BEFORE_PLAY * wrapper.num_envs
        else:  # they may have been set by hand
            is_new = not np.any(moments.mean) and bool(np.all(moments.var == 1))
        if is_new:
            return True
    return False


# Statistics inside the game.


def warn_of_statistics_left_in_game(model: Any) -> None:
    """Warns, as a model is frozen, if the game that it learned in gathers statistics."""
    statistics = _statistics_in_training(model)
    if statistics is not None and not statistics.are_frozen:
        warn(
            f"this model's game scales observations by running statistics, in {statistics.holder}. "
            "A FrozenPolicy does not keep those, so in a new game it will see other inputs than it "
            f"learned on. {_USE_VECNORMALIZE}"
        )


def warn_of_statistics_in_game(policies: Iterable[Any], specs: Sequence[CopySpec]) -> None:
    """Warns if models are to play in copies that lack the statistics which they learned with.

    ``policies`` holds whatever ``opponent`` takes, other than dicts.
    """
    in_play = _statistics_of(specs)
    for model in _models_among(policies):
        if _specs_of(model) is specs:  # it learns in these very copies
            continue
        if in_play is not None and in_play.are_new:
            warn(
                f"the game scales observations by running statistics, in {in_play.holder}, and "
                "these copies start them afresh. So a model sees other inputs than it learned on, "
                f"and its score may be far too low. {_USE_VECNORMALIZE} For a model that has "
                "learned already, give the game the statistics of a training copy, which "
                "env.get_attr can read."
            )
            return
        in_training = _statistics_in_training(model)
        if in_play is None and in_training is not None and not in_training.are_frozen:
            warn(
                "this model learned in a game that scales observations by running statistics, in "
                f"{in_training.holder}, and is to play in a game without them. {_USE_VECNORMALIZE}"
            )
            return


def _models_among(policies: Iterable[Any]) -> list[Any]:
    """The models and frozen policies, each once, with those that are members of pools."""
    models = {}
    for policy in policies:
        members = [policy]
        if hasattr(type(policy), "members") and not hasattr(policy, "predict"):
            members = list(policy.members.values())
        models.update({id(member): member for member in members if hasattr(member, "predict")})
    return list(models.values())


def _statistics_in_training(model: Any) -> RunningStatistics | None:
    env = _innermost_env(model)
    if is_a(env, "DummyVecEnv"):
        return find_running_statistics(layers(env.envs[0]))
    return _statistics_of(_specs_of(model))


def _statistics_of(specs: Sequence[CopySpec]) -> RunningStatistics | None:
    return next(filter(None, (spec.running_statistics for spec in specs)), None)


def _specs_of(model: Any) -> Sequence[CopySpec]:
    """What the copies of a model's env said when they were built. The env may be closed by now."""
    engine = inspect.getattr_static(_innermost_env(model), "_engine", None)  # asks no game
    return getattr(engine, "specs", ())


def _innermost_env(model: Any) -> Any:
    env: Any = getattr(model, "env", None)
    while is_a(env, "VecEnvWrapper"):
        env = env.venv
    return env
