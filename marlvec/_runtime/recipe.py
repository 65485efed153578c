"""What the user asked for: enough to build a vector env, now or after unpickling."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .. import _pickling
from .._base.machine import usable_memory
from .._base.needs import AutoresetMode, Needs
from .._base.options import Options, read_count, read_options
from .._batch.limits import check_counts, check_room
from .._errors import ArgumentError, UnpicklableEnvError, warn
from .._games.adapters.base import Rules
from .._games.commands import Build
from .._opponents.snapshots import storable
from .._pickling.env_fn import (
    EnvFn,
    Uncopied,
    check_source,
    is_factory,
    plain_cloudpickle_refuses,
)
from .._pickling.sharing import SharedParts
from .backends.table import BackendKind, choose_backend

Cpus = int | Literal["auto"]


@dataclass(frozen=True)
class Recipe:
    """The checked arguments of a vector env, with its games already pickled."""

    env_fns: tuple[Callable[[], Any], ...]  # one for each copy
    num_cpus: Cpus
    needs: Needs
    backend: BackendKind
    given: Mapping[str, Any]  # the options as the user wrote them
    options: Options
    room: tuple[int, ...]  # the most bytes that each copy's observations may take

    def build(self, copies: range) -> Build:
        """The command that makes these copies."""
        options, span = self.options, slice(copies.start, copies.stop)
        rules = Rules(
            black_death=options.black_death,
            learners=options.learners,
            same_step_reset=options.same_step_reset,
            next_step_reset=options.autoreset_mode is AutoresetMode.NEXT_STEP,
            wants_last_infos=options.winner is not None,
            separate_generators=options.separate_generators,
            pure_observe=options.pure_observe,
            restart_on=options.restart_on,
            teams=options.teams,
            shuffle_seats=options.shuffle_seats,
            every_seat=self.needs.every_seat,
            deals_learners=self.needs.deals_learners,
            holds_flags=self.needs.holds_flags,
        )
        return Build(self.env_fns[span], rules, self.room[span])

    def arguments(self) -> dict[str, Any]:
        """The arguments of `concat_vec_envs`, in a form that plain `pickle` can store."""
        uncopied = (env_fn for env_fn in set(self.env_fns) if isinstance(env_fn, Uncopied))
        pickled: dict[Any, EnvFn] = {env_fn: EnvFn(env_fn.source) for env_fn in uncopied}
        return {
            "vec_env": [pickled.get(env_fn, env_fn) for env_fn in self.env_fns],
            "num_vec_envs": len(self.env_fns),
            "num_cpus": self.num_cpus,
            "base_class": self.needs.base_class,
        }

    def pickled_options(self) -> bytes:
        options = dict(self.given)
        if "opponent" in options:
            options["opponent"] = storable(options["opponent"])
        return _pickling.dumps_to_send(options, "options")


def make_recipe(
    vec_env: Any, num_vec_envs: Any, num_cpus: Any, needs: Needs, given: Mapping[str, Any]
) -> Recipe:
    options = read_options(given, needs)
    backend = choose_backend(options)
    count = read_count("num_vec_envs", num_vec_envs, 1, " (it is the number of copies)")
    if not (isinstance(num_cpus, str) and num_cpus == "auto"):
        num_cpus = read_count("num_cpus", num_cpus, 0, ', or "auto"')
    in_process = _stays_in_process(count, num_cpus, backend, options)
    workers = 0 if num_cpus == "auto" else min(num_cpus, count)
    check_counts(count, workers, on_this_machine=backend.on_this_machine)
    sources = for_each_copy(vec_env, count)
    if len(sources) != count:
        raise ArgumentError(
            f"a list needs one entry for each copy, but it has {len(sources)} and num_vec_envs "
            f"is {count}."
        )
    if options.learners is not None:
        given = {**given, "learners": list(options.learners)}
    if options.teams is not None:
        given = {**given, "teams": options.teams}
    uses = Counter(map(id, sources))
    free = usable_memory() // options.batches_held
    forks = options.start_method == "fork" and backend.on_this_machine
    made, shared_parts = {}, SharedParts()
    for key, source in {id(source): source for source in sources}.items():
        if not is_factory(source):
            check_room(source, free // uses[key])
        # Without a pickle, an instance can serve as one copy, which could not be built again.
        alone = in_process and uses[key] == 1 and (is_factory(source) or not options.restart_on)
        within_reach = is_factory(source) and (in_process or forks)
        made[key] = _env_fn(source, shared_parts, alone=alone, within_reach=within_reach)
    env_fns = tuple(made[id(source)] for source in sources)
    room = tuple(free // uses[id(source)] for source in sources)
    return Recipe(env_fns, num_cpus, needs, backend, given, options, room)


def for_each_copy(vec_env: Any, count: int) -> list[Any]:
    if isinstance(vec_env, list | tuple):
        return list(vec_env)
    return [vec_env] * count


def _stays_in_process(count: int, num_cpus: Cpus, backend: BackendKind, options: Options) -> bool:
    """Whether it is certain that no worker will start. Warns of options that then do nothing."""
    if not backend.on_this_machine:
        if num_cpus in (0, "auto"):
            raise ArgumentError(
                f'with backend="{options.backend}", num_cpus is the number of actors, but it is '
                f"{num_cpus!r}. Pass a number of 1 or more."
            )
        return False
    idle = options.for_workers()
    if num_cpus == "auto":
        return count == 1 and not idle
    if options.restart_on:
        idle.remove("max_restarts")
    if num_cpus <= 1 and idle:
        warn(
            f"{', '.join(idle)}: no effect with num_cpus={num_cpus}, which steps in this process. "
            "Pass num_cpus=2 or more to start workers."
        )
    return num_cpus <= 1


def _env_fn(
    source: Any, shared_parts: SharedParts, *, alone: bool, within_reach: bool
) -> Callable[[], Any]:
    """A function that builds a copy: from a pickle if there can be one, or else from the source.

    Args:
        source: A game or a factory.
        shared_parts: Those of the other sources, to which this one's is added.
        alone: It makes just one copy, in this process. If it holds a lock, say, that copy gets the
            real lock, and with it everything else as it is.
        within_reach: It is a factory, and the processes that build the copies all have it.
    """
    if isinstance(source, Uncopied):
        return source
    check_source(source)
    if alone and plain_cloudpickle_refuses(source):
        return Uncopied(source)
    try:
        return EnvFn._among(source, shared_parts)
    except UnpicklableEnvError:
        if not (alone or within_reach):
            raise
        return Uncopied(source)


def as_given(source: Any) -> Any:
    """Marks a factory to be called without pickling, as SuperSuit's `ConcatVecEnv` calls it."""
    if is_factory(source) and not isinstance(source, EnvFn):
        return Uncopied(source)
    return source
