"""SuperSuit's shape: unbatched spaces, a list of infos, and a reset in the same step."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium.vector
from gymnasium.utils import seeding
from gymnasium.vector.utils import batch_space, iterate

from ..._base.needs import AutoresetMode, Needs
from ..._batch.field import Field
from ..._batch.snapshot import Info, snapshot
from ..._batch.spaces import Array, Space, alike, own_copy, zero
from ..._errors import AbsentAgentError, ArgumentError, OrderError, UnlikeSpacesError
from ..._pickling.env_fn import Uncopied
from ..._runtime.engine.engine import Engine, Resets
from ..._runtime.engine.layout import IN_PROCESS
from ..._runtime.engine.phase import Phase
from ..._runtime.engine.start import start_engine
from ..._runtime.recipe import as_given, make_recipe
from ..base import BaseVecEnv, Seed
from ..exclusive import exclusive
from ..game_access import Indices
from . import insides, misfits

StepResult = tuple[Any, Array, Array, Array, list[Info]]


class GameSpec:
    """``env.spec``: the first copy's, or None as Gymnasium's wrappers expect. Can be assigned."""

    def __get__(self, env: BaseVecEnv | None, owner: type) -> Any:
        try:
            return None if env is None else env.__getattr__("spec")
        except AttributeError:
            return None


class GymnasiumBase(BaseVecEnv, gymnasium.vector.VectorEnv):  # type: ignore[type-arg,unused-ignore]
    """What the two interfaces that derive from Gymnasium's ``VectorEnv`` have in common."""

    spec: Any = GameSpec()

    def _reset(self, requests: Resets) -> tuple[Any, Any]:
        results = super()._reset(requests)
        if 0 in requests and requests[0].seed is not None:
            self._np_random, self._np_random_seed = seeding.np_random(requests[0].seed)
        return results


class SuperSuitShape(GymnasiumBase, metaclass=misfits.NamesItsCure):
    _needs = Needs("gymnasium")
    is_vector_env = True

    @classmethod
    def _around(cls, engine: Engine) -> SuperSuitShape:
        kind = ProcConcatVec if engine.dispatcher.layout.workers else ConcatVecEnv
        env = kind.__new__(kind)
        env._open(engine)
        return env

    def _describe(self) -> None:
        super()._describe()
        # Copies, since wrappers such as VecNormalize edit spaces in place.
        self.observation_space = own_copy(self._group.observations.space)
        self.action_space = own_copy(self._group.actions.space)
        self.single_observation_space = self.observation_space
        self.single_action_space = self.action_space
        self.metadata["autoreset_mode"] = AutoresetMode.SAME_STEP
        self._put_off: list[Any] = []

    @property
    def metadata(self) -> Any:
        misfits.refuse_gymnasium_wrappers()
        self._wake()
        return vars(self).get("metadata", {})

    @metadata.setter
    def metadata(self, value: Any) -> None:
        vars(self)["metadata"] = value

    def reset(  # type: ignore[override]
        self, seed: Seed = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, list[Info]]:
        """Starts new games. Copy i gets ``seed + i``."""
        requests = self._requests(seed, options)
        self._put_off = []
        return self._reset(requests)

    @exclusive
    def step(self, actions: Any) -> StepResult:  # type: ignore[override]
        """Takes one action for each row. A game that ends is reset at once."""
        self._send(actions)
        return self._receive()

    @exclusive
    def step_async(self, actions: Any) -> None:
        """Starts a step. Where only ``step`` is overridden, :meth:`step_wait` runs that."""
        if self._put_off:
            raise OrderError(Phase.STEPPING.value)
        if self._has_another_step():
            self._put_off = [snapshot(actions)]
        else:
            self._send(actions)

    @exclusive
    def step_wait(self) -> StepResult:
        return self.step(self._put_off.pop()) if self._put_off else self._receive()

    def _has_another_step(self) -> bool:
        """An override may itself be built on the two halves, and must then not run twice."""
        step = self.step
        if getattr(step, "__func__", None) is SuperSuitShape.step:
            return False
        kind, ours = type(self), SuperSuitShape
        if (kind.step_async, kind.step_wait) != (ours.step_async, ours.step_wait):
            return False  # what those add would be added again
        code = getattr(step, "__code__", None)
        return not any(frame.f_code is code for frame, _ in traceback.walk_stack(None))

    def get_attr(self, attr_name: str, indices: Indices = None) -> Any:
        """The attribute of each row's copy."""
        if attr_name == "render_mode":
            misfits.refuse_sb3_wrappers()
        return super().get_attr(attr_name, indices)

    def concat_obs(self, observations: Any) -> Any:
        """One batch, from a batch for each copy or from one game's observations by agent."""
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

    def __getattr__(self, name: str) -> Any:
        if name == "vec_envs" and not isinstance(self, MarkovVectorEnv):
            return insides.vec_envs(self._engine)
        return super().__getattr__(name)

    def render(self) -> Any:
        """The first copy's frame."""
        return self._frames([0])[0]

    def _check_claims(
        self, observation_space: Space | None, action_space: Space | None, rows: int | None
    ) -> None:
        """SuperSuit's constructors are told what the games are like. Those claims must be true."""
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


class ConcatVecEnv(SuperSuitShape):
    """Copies that step in the caller's process, one from each function."""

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
    """Copies that step in workers. Built directly, it starts one worker for each function."""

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
    """One PettingZoo game as a vector env with a row for each agent. It uses ``par_env`` as is."""

    def __init__(self, par_env: Any, black_death: bool = False) -> None:
        self.par_env = par_env
        self.black_death = black_death
        self._open(self._start_stored({}))

    def _start_stored(self, stored: dict[str, Any]) -> Engine:
        options = {"black_death": self.black_death}
        recipe = make_recipe([Uncopied(self.par_env)], 1, 0, self._needs, options)
        return Engine(recipe, IN_PROCESS)

    def _store(self) -> dict[str, Any]:
        return {}  # par_env and black_death are stored as attributes

    def __setattr__(self, name: str, value: Any) -> None:
        # SuperSuit's function has no such argument, so its users assign it afterwards.
        changed = name == "black_death" and "_ours" in vars(self) and value != self.black_death
        if name in ("render_mode", "metadata", "observation_space", "action_space"):
            vars(self).get("_ours", set()).discard(name)  # the user's from now on, so it is stored
        super().__setattr__(name, value)
        if changed:
            for ours in vars(self).pop("_ours"):
                vars(self).pop(ours, None)
            self._open(self._start_stored({}))
