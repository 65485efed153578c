"""SuperSuit's shape: unbatched spaces, a list of infos, and a reset in the same step."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium.vector

from .._data.snapshot import Info
from .._data.spaces import Array, Space, alike
from .._engine.engine import Engine
from .._engine.layout import IN_PROCESS, start_engine
from .._env_fn import Uncopied
from .._errors import ArgumentError, UnlikeSpacesError
from .._options import SUPERSUIT, AutoresetMode
from .._recipe import as_given, make_recipe
from .base import BaseVecEnv, Seed

Step = tuple[Any, Array, Array, Array, list[Info]]


class GameSpec:
    """``env.spec``: the first copy's, or None as Gymnasium's wrappers expect. Can be assigned."""

    def __get__(self, env: BaseVecEnv | None, owner: type) -> Any:
        try:
            return None if env is None else env.__getattr__("spec")
        except AttributeError:
            return None


class SuperSuitShape(BaseVecEnv, gymnasium.vector.VectorEnv):  # type: ignore[type-arg,unused-ignore]
    spec: Any = GameSpec()
    is_vector_env = True

    def _describe(self) -> None:
        super()._describe()
        # Copies, since wrappers such as VecNormalize edit spaces in place.
        self.observation_space = copy.deepcopy(self._group.observations.space)
        self.action_space = copy.deepcopy(self._group.actions.space)
        self.single_observation_space = self.observation_space
        self.single_action_space = self.action_space
        self.metadata["autoreset_mode"] = AutoresetMode.SAME_STEP

    def reset(  # type: ignore[override]
        self, seed: Seed = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, list[Info]]:
        """Starts new games. Copy i gets ``seed + i``."""
        results = self._results(self._engine.reset(self._requests(seed, options)))
        return results[0], results[4]

    def step(self, actions: Any) -> Step:  # type: ignore[override]
        """Takes one action for each row. A game that ends is reset at once."""
        return self._results(self._step(actions))

    def step_wait(self) -> Step:
        return self._results(self._engine.step_wait())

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

    __module__ = "marlvec"  # stored pickles name the public path

    def __init__(
        self,
        vec_env_fns: Sequence[Callable[[], Any]],
        obs_space: Space | None = None,
        act_space: Space | None = None,
    ) -> None:
        sources = [as_given(env_fn) for env_fn in vec_env_fns]
        self._open(start_engine(make_recipe(sources, len(sources), 0, SUPERSUIT, {})))
        self._check_claims(obs_space, act_space, None)


class ProcConcatVec(SuperSuitShape):
    """Copies that step in workers. Built directly, it starts one worker for each function."""

    __module__ = "marlvec"

    def __init__(
        self,
        vec_env_constrs: Sequence[Callable[[], Any]],
        observation_space: Space | None = None,
        action_space: Space | None = None,
        tot_num_envs: int | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        sources = list(vec_env_constrs)
        recipe = make_recipe(sources, len(sources), max(2, len(sources)), SUPERSUIT, {})
        self._open(start_engine(recipe))
        self._check_claims(observation_space, action_space, tot_num_envs)
        self.metadata.update(metadata or {})


class MarkovVectorEnv(SuperSuitShape):
    """One PettingZoo game as a vector env with a row for each agent. It uses ``par_env`` as is."""

    __module__ = "marlvec"

    def __init__(self, par_env: Any, black_death: bool = False) -> None:
        self.par_env = par_env
        self.black_death = black_death
        self._open(self._start_stored({}))

    def _start_stored(self, stored: dict[str, Any]) -> Engine:
        options = {"black_death": self.black_death}
        recipe = make_recipe([Uncopied(self.par_env)], 1, 0, SUPERSUIT, options)
        return Engine(recipe, IN_PROCESS)

    def _store(self) -> dict[str, Any]:
        return {}  # par_env and black_death are stored as attributes

    def __setattr__(self, name: str, value: Any) -> None:
        # SuperSuit's function has no such argument, so its users assign it afterwards.
        changed = name == "black_death" and "_ours" in vars(self) and value != self.black_death
        super().__setattr__(name, value)
        if changed:
            for ours in vars(self).pop("_ours"):
                vars(self).pop(ours, None)
            self._open(self._start_stored({}))


def wrap(engine: Engine) -> SuperSuitShape:
    kind = ProcConcatVec if engine.crew.has_workers else ConcatVecEnv
    env = kind.__new__(kind)
    env._open(engine)
    return env
