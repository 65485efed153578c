"""What the user asked for: enough to build a vector env, now or after unpickling."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from . import _pickling
from ._env_fn import EnvFn, Uncopied, check_source, is_factory
from ._errors import ArgumentError, UnpicklableEnvError, warn
from ._options import Options, read_base_class, read_count, read_options

Cpus = int | Literal["auto"]


@dataclass(frozen=True)
class Recipe:
    env_fns: tuple[Callable[[], Any], ...]  # one for each copy
    num_cpus: Cpus
    base_class: str
    given: Mapping[str, Any]  # the options as the user wrote them
    options: Options

    def arguments(self) -> dict[str, Any]:
        """Arguments for :func:`make_recipe` that plain ``pickle`` can store."""
        return {
            "vec_env": [
                EnvFn(env_fn.source) if isinstance(env_fn, Uncopied) else env_fn
                for env_fn in self.env_fns
            ],
            "num_vec_envs": len(self.env_fns),
            "num_cpus": self.num_cpus,
            "base_class": self.base_class,
        }

    def pickled_options(self) -> bytes:
        options = dict(self.given)
        if "opponent" in options:
            options["opponent"] = _storable(options["opponent"])
        return _pickling.dumps_to_send(options, "options")


def make_recipe(
    vec_env: Any, num_vec_envs: Any, num_cpus: Any, base_class: Any, given: Mapping[str, Any]
) -> Recipe:
    base_class = read_base_class(base_class)
    options = read_options(given, base_class)
    count = read_count("num_vec_envs", num_vec_envs, 1, " (it is the number of copies)")
    if not (isinstance(num_cpus, str) and num_cpus == "auto"):
        num_cpus = read_count("num_cpus", num_cpus, 0, ', or "auto"')
    if options.backend == "ray":
        if num_cpus in (0, "auto"):
            raise ArgumentError(
                f'with backend="ray", num_cpus is the number of actors, but it is {num_cpus!r}. '
                "Pass a number of 1 or more."
            )
        in_process = False
    elif num_cpus == "auto":
        in_process = count == 1 and not options.for_workers()
    else:
        in_process = num_cpus <= 1
    if in_process and options.for_workers():
        warn(
            f"{', '.join(options.for_workers())}: no effect with num_cpus={num_cpus}, which steps "
            "in this process. Pass num_cpus=2 or more to start workers."
        )
    sources = list(vec_env) if isinstance(vec_env, list | tuple) else [vec_env] * count
    if len(sources) != count:
        raise ArgumentError(
            f"a list needs one entry for each copy, but it has {len(sources)} and num_vec_envs "
            f"is {count}."
        )
    if options.learners is not None:
        given = {**given, "learners": list(options.learners)}
    return Recipe(_env_fns(sources, in_process), num_cpus, base_class, given, options)


def _env_fns(sources: list[Any], in_process: bool) -> tuple[Callable[[], Any], ...]:
    made: dict[int, Callable[[], Any]] = {}
    for source in sources:
        if id(source) in made:
            continue
        if isinstance(source, Uncopied):
            made[id(source)] = source
            continue
        check_source(source)
        try:
            made[id(source)] = EnvFn(source)
        except UnpicklableEnvError:
            if not in_process or sum(other is source for other in sources) > 1:
                raise
            made[id(source)] = Uncopied(source)
    return tuple(made[id(source)] for source in sources)


def as_given(source: Any) -> Any:
    """For ``ConcatVecEnv``, whose functions SuperSuit calls without pickling them."""
    return Uncopied(source) if is_factory(source) and not isinstance(source, EnvFn) else source


def _storable(opponent: Any) -> Any:
    """An SB3 model holds its env and its log files. Its policy alone can play."""
    if isinstance(opponent, Mapping):
        return {agent: _storable(player) for agent, player in opponent.items()}
    policy = getattr(opponent, "policy", None)
    return policy if hasattr(opponent, "learn") and hasattr(policy, "predict") else opponent
