"""SuperSuit's shape: unbatched spaces, a list of infos, and same-step resets."""

from __future__ import annotations

import abc
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium.vector
from gymnasium.utils import seeding
from gymnasium.vector.utils import batch_space, iterate

from ..._base.needs import AutoresetMode, Needs
from ..._batch.field import Field
from ..._batch.snapshot import Info, snapshot
from ..._batch.spaces import Array, Space, alike, own_copy, zero
from ..._errors import (
    AbsentAgentError,
    ArgumentError,
    ArgumentTypeError,
    OrderError,
    UnlikeSpacesError,
)
from ..._games.arrays.game import ArrayGame
from ..._pickling.env_fn import Uncopied
from ..._runtime.engine.engine import Engine, Resets
from ..._runtime.engine.phase import Phase
from ..._runtime.engine.start import start_engine
from ..._runtime.recipe import as_given, make_recipe
from ..base import BaseVecEnv, Seed
from ..exclusive import exclusive
from . import insides

StepResult = tuple[Any, Array, Array, Array, list[Info]]


class GameSpec:
    """A descriptor for `env.spec`: the first game's, or None, as Gymnasium's wrappers expect.

    It has no `__set__`, so a value that the user assigns takes its place.
    """

    def __get__(self, env: BaseVecEnv | None, owner: type) -> Any:
        if env is None:
            return None
        try:
            return env.__getattr__("spec")
        except AttributeError:
            return None


class GymnasiumBase(BaseVecEnv, gymnasium.vector.VectorEnv):  # type: ignore[type-arg,unused-ignore]
    """What the two interfaces that derive from Gymnasium's `VectorEnv` have in common."""

    spec: Any = GameSpec()

    def _reset(self, resets: Resets) -> tuple[Any, Any]:
        results = super()._reset(resets)
        if 0 in resets and resets[0].seed is not None:
            self._np_random, self._np_random_seed = seeding.np_random(resets[0].seed)
        return results


class _FlagsStep(abc.ABCMeta):
    """Makes a `step` that is assigned to a class set `_in_users_step` while it runs.

    It derives from `ABCMeta` so that a user's subclass may also have an abstract base.
    """

    def __setattr__(cls, name: str, value: Any) -> None:
        if name == "step" and inspect.isfunction(value) and value is not SuperSuitShape.step:
            value = _flagged(value)
        super().__setattr__(name, value)


def _flagged(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def run(self: SuperSuitShape, *args: Any, **kwargs: Any) -> Any:
        return self._run_users_step(step, self, *args, **kwargs)

    return run


class SuperSuitShape(GymnasiumBase, metaclass=_FlagsStep):
    """The base of `ConcatVecEnv`, `ProcConcatVec` and `MarkovVectorEnv`.

    On SuperSuit, `step_wait` calls `step`, so users' subclasses override only that. Here the work
    begins in `step_async`. So where `step` is the user's, `step_async` only keeps the actions, and
    `step_wait` gives them to it. But the user's `step` may itself call those two, and must not then
    be run a second time. The flag `_in_users_step` tells the two cases apart.
    """

    _needs = Needs("gymnasium")
    _in_users_step = False
    is_vector_env = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.step is not SuperSuitShape.step:
            type.__setattr__(cls, "step", _flagged(cls.step))

    @classmethod
    def _around(cls, engine: Engine) -> SuperSuitShape:
        env = _blank(engine)
        env._open(engine)
        return env

    @classmethod
    def _beneath(cls, outer: BaseVecEnv) -> SuperSuitShape:
        """The running copies of an SB3 env, in this shape. The two share all their state."""
        env = _blank(outer._engine)
        shared = {
            name: value
            for name, value in vars(outer).items()
            if name != "_ours" and not callable(value)
        }
        vars(env).update(shared, _outer=outer, close=functools.partial(BaseVecEnv.close, outer))
        env._describe_shape()
        env._ours = outer._ours | vars(env).keys()
        return env

    def _describe(self) -> None:
        super()._describe()
        # Copies, since wrappers such as VecNormalize edit spaces in place.
        self.observation_space = own_copy(self._group.observations.space)
        self.action_space = own_copy(self._group.actions.space)
        self._describe_shape()

    def _describe_shape(self) -> None:
        self.single_observation_space = self.observation_space
        self.single_action_space = self.action_space
        self.metadata = {**self.metadata, "autoreset_mode": AutoresetMode.SAME_STEP}
        self._kept_actions: tuple[Any, ...] = ()  # one entry, between step_async and step_wait
        self._vec_envs: dict[int, list[Any]] = {}  # one entry, under the number of restarts

    def reset(  # type: ignore[override]
        self, seed: Seed = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, list[Info]]:
        """Starts a new episode in every copy.

        Args:
            seed: Copy `i` gets `seed + i`. A list has a seed for each copy, or for each row.
            options: Passed to each game's `reset`, this once.

        Returns:
            The observations, with a leading axis of rows, and a list with each row's info.
        """
        resets = self._requests(seed, options)
        self._kept_actions = ()
        return self._reset(resets)

    @exclusive
    def step(self, actions: Any) -> StepResult:  # type: ignore[override]
        """Steps every copy. One whose episode ends is reset at once.

        Args:
            actions: One action for each row.

        Returns:
            Observations, rewards, terminations and truncations, each with a leading axis of rows,
                and a list with each row's info. Where an episode has ended, the observation is the
                next episode's first, and the info has the last under `"terminal_observation"`.

        Raises:
            ArgumentError: The actions have the wrong number or shape.
            OrderError: `reset` has not been called, or a step is under way.
        """
        self._send(actions)
        return self._receive()

    @exclusive
    def step_async(self, actions: Any) -> None:
        """Starts a step, whose results `step_wait` returns.

        If you have overridden `step` and neither of these two, `step_wait` runs your `step`.

        Args:
            actions: One action for each row.

        Raises:
            OrderError: `reset` has not been called, or a step is under way.
        """
        if self._kept_actions:
            raise OrderError(Phase.STEPPING.value)
        if self._must_run_users_step():
            self._kept_actions = (snapshot(actions),)
        else:
            self._send(actions)

    @exclusive
    def step_wait(self) -> StepResult:
        """Finishes the step that `step_async` started.

        Returns:
            What `step` returns.

        Raises:
            OrderError: No step is under way.
        """
        kept, self._kept_actions = self._kept_actions, ()
        if kept:
            results: StepResult = self._run_users_step(self.step, *kept)
            return results
        return self._receive()

    def _must_run_users_step(self) -> bool:
        kind, ours = type(self), SuperSuitShape
        if self._in_users_step or getattr(self.step, "__func__", None) is ours.step:
            return False
        # If the user's `step` called overridden halves, they would run twice.
        return (kind.step_async, kind.step_wait) == (ours.step_async, ours.step_wait)

    def _run_users_step(self, step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        was_inside = self._in_users_step
        self._in_users_step = True
        try:
            return step(*args, **kwargs)
        finally:
            self._in_users_step = was_inside

    def concat_obs(self, observations: Any) -> Any:
        """Joins observations into one batch. Unlike on SuperSuit, `step` and `reset` do not use it.

        Args:
            observations: A batch for each copy, or one game's observations in a dict by agent.

        Returns:
            The observations, with a leading axis of rows.

        Raises:
            AbsentAgentError: The dict lacks an agent, and `black_death` is off.
        """
        space = self._group.observations.space
        if isinstance(observations, Mapping):
            missing = [agent for agent in self.row_agents if agent not in observations]
            if missing and not self._engine.options.black_death:
                raise AbsentAgentError(f"{missing} have no observation. Pass black_death=True.")
            rows = [observations[a] if a in observations else zero(space) for a in self.row_agents]
        else:
            batched = batch_space(space, 1)
            rows = [row for part in observations for row in iterate(batched, part)]
        field = Field.alone("observation", space, self.num_envs, lambda row: f"row {row}")
        field.put(rows)
        return field.take(copy=False)

    def render(self) -> Any:
        """Draws the first copy.

        Returns:
            What its game's `render` returns.
        """
        return self._frames([0])[0]

    def __getattr__(self, name: str) -> Any:
        if name == "vec_envs" and not isinstance(self, MarkovVectorEnv):
            if self.restarts not in self._vec_envs:  # a restart brings new games
                self._vec_envs = {self.restarts: insides.vec_envs(self)}
            return self._vec_envs[self.restarts]
        if "_outer" in vars(self) and not name.startswith("_") and name != "venv":
            return getattr(self._outer, name)  # SB3's own methods, such as `seed`
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "step":
            value = functools.partial(self._run_users_step, value)
        super().__setattr__(name, value)

    def _check_claims(
        self, observation_space: Space | None, action_space: Space | None, rows: int | None
    ) -> None:
        """Checks the spaces and the row count that SuperSuit's constructors are given."""
        try:
            for name, claimed in (("observation", observation_space), ("action", action_space)):
                actual = getattr(self, f"{name}_space")
                if isinstance(claimed, gymnasium.Space) and not alike(claimed, actual):
                    raise UnlikeSpacesError(
                        f"the {name} space was given as {claimed}, but the games have {actual}."
                    )
            if rows not in (None, self.num_envs):
                raise ArgumentError(f"tot_num_envs is {rows}, but there are {self.num_envs} rows.")
        except BaseException:
            self._engine.close(hastily=True)
            raise


def _blank(engine: Engine) -> SuperSuitShape:
    """An empty instance of the class that SuperSuit has for this layout."""
    if engine.dispatcher.workers:
        return object.__new__(ProcConcatVec)
    return object.__new__(ConcatVecEnv)


class ConcatVecEnv(SuperSuitShape):
    """Copies that step in your own process, in SuperSuit's shape.

    `concat_vec_envs` returns one by default. Its spaces are those of one row, its infos are a
    list, and an episode that ends is reset in the same step.

    As on SuperSuit, `vec_envs[i]` is copy `i` as a vector env of its own, with spaces, `num_envs`,
    `reset` and `step`, and `vec_envs[i].par_env` is its game. Read `vec_envs` again after a
    restart. An array game has no `vec_envs`, as its copies cannot be taken apart.

    Args:
        vec_env_fns: For each copy, a function that returns its game or vector env.
        obs_space: If given, it is checked against the games' observation space.
        act_space: If given, it is checked against the games' action space.

    Raises:
        UnlikeSpacesError: The games' spaces differ from each other, or from those given.

    Example:
        >>> from mpe2 import simple_spread_v4
        >>> env = marlvec.ConcatVecEnv([simple_spread_v4.parallel_env] * 2)
        >>> observations, infos = env.reset(seed=0)
        >>> len(observations), env.vec_envs[1].par_env.agents
        (6, ['agent_0', 'agent_1', 'agent_2'])
        >>> env.close()
    """

    def __init__(
        self,
        vec_env_fns: Sequence[Callable[[], Any]],
        obs_space: Space | None = None,
        act_space: Space | None = None,
    ) -> None:
        sources = [as_given(env_fn) for env_fn in vec_env_fns]
        self._open(start_engine(make_recipe(sources, len(sources), 0, self._needs, {})))
        self._check_claims(obs_space, act_space, None)


class ProcConcatVec(SuperSuitShape):
    """Copies that step in worker processes, in SuperSuit's shape.

    `concat_vec_envs` returns one by default when it starts workers. It is used like
    [`ConcatVecEnv`][marlvec.ConcatVecEnv], but has no `vec_envs`: reach the games with `get_attr`,
    `set_attr` and `env_method`. Built directly, it starts one worker for each function.

    Args:
        vec_env_constrs: For each copy, a function that returns its game or vector env.
        observation_space: If given, it is checked against the games' observation space.
        action_space: If given, it is checked against the games' action space.
        tot_num_envs: If given, it is checked against the number of rows.
        metadata: Entries to add to the first game's `metadata`.

    Raises:
        UnlikeSpacesError: The games' spaces differ from each other, or from those given.
        ArgumentError: `tot_num_envs` is not the number of rows.
    """

    def __init__(
        self,
        vec_env_constrs: Sequence[Callable[[], Any]],
        observation_space: Space | None = None,
        action_space: Space | None = None,
        tot_num_envs: int | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        sources = list(vec_env_constrs)
        recipe = make_recipe(sources, len(sources), max(2, len(sources)), self._needs, {})
        self._open(start_engine(recipe))
        self._check_claims(observation_space, action_space, tot_num_envs)
        self.metadata.update(metadata or {})


class MarkovVectorEnv(SuperSuitShape):
    """One PettingZoo game as a vector env with a row for each agent, in SuperSuit's shape.

    It plays the object that you pass, not a copy of it, and keeps it as `par_env`.

    Args:
        par_env: A parallel game, or an AEC game that is parallelizable.
        black_death: Lets agents leave and join during an episode. You may also assign the
            attribute afterwards, and must then call `reset`.

    Raises:
        UnlikeSpacesError: The agents have different spaces.
        ArgumentTypeError: The game is turn-based, or is an array game.

    Example:
        >>> from mpe2 import simple_spread_v4
        >>> env = marlvec.MarkovVectorEnv(simple_spread_v4.parallel_env())
        >>> env.row_agents
        ['agent_0', 'agent_1', 'agent_2']
        >>> env.close()
    """

    def __init__(self, par_env: Any, black_death: bool = False) -> None:
        if isinstance(par_env, ArrayGame):  # it would be allocated here, and again in each shard
            raise ArgumentTypeError(
                "an array game needs no conversion. Pass it to marlvec.concat_vec_envs as it is."
            )
        self.par_env = par_env
        self.black_death = black_death
        self._open(self._start_stored({}))

    def _start_stored(self, stored: dict[str, Any]) -> Engine:
        options = {"black_death": self.black_death}
        recipe = make_recipe([Uncopied(self.par_env)], 1, 0, self._needs, options)
        return Engine(recipe, workers=0)

    def _store(self) -> dict[str, Any]:
        return {}  # par_env and black_death are stored as attributes

    def __setattr__(self, name: str, value: Any) -> None:
        # SuperSuit's function takes no black_death, so its users assign that afterwards.
        changed = name == "black_death" and "_ours" in vars(self) and value != self.black_death
        if name in ("render_mode", "metadata", "observation_space", "action_space"):
            vars(self).get("_ours", set()).discard(name)  # so that a pickle keeps the user's value
        super().__setattr__(name, value)
        if changed:
            for attribute in vars(self).pop("_ours"):
                vars(self).pop(attribute, None)
            self._open(self._start_stored({}))
