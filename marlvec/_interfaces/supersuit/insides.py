"""`env.vec_envs[0].par_env`: the path by which SuperSuit's users reach a game.

SuperSuit's `ConcatVecEnv` holds a list of vector envs, one for each copy. marlvec steps the games
without such a layer, so it makes one for the scripts that ask.
"""

from __future__ import annotations

from typing import Any

from ..._errors import warn
from ..._games import attributes
from ..._games.quirks.markov import unlabelled
from ..._games.shard import ResetArguments, Use
from ..._runtime.backends.base import LocalLink
from ..._runtime.engine.phase import Phase
from ..._runtime.engine.seeds import read_seed
from ..base import BaseVecEnv


def vec_envs(env: BaseVecEnv) -> list[Any]:
    """A vector env for each copy. A copy that is already a vector env is given as it is."""
    engine = env._engine
    link = next(iter(engine.dispatcher.links), None)
    if not isinstance(link, LocalLink) or engine.steps_as_one:
        raise AttributeError(
            "vec_envs cannot reach games that are in workers, or closed, nor the copies of an "
            'array game. Use env.get_attr("name"), set_attr and env_method instead.'
        )
    copies = []
    for copy, game in enumerate(link.host.shard.use(engine.copies, Use(unlabelled, "vec_envs"))):
        if engine.specs[copy].resets_itself:
            copies.append(game)
        else:
            copies.append(OneCopy(env, copy, game))
    return copies


class OneCopy:
    """One running copy in the shape of `MarkovVectorEnv`. Other names are read from its game."""

    def __init__(self, env: BaseVecEnv, copy: int, game: Any) -> None:
        fields, spec, rows = vars(self), env._engine.specs[copy], env._rows.of([copy])
        fields.update(_env=env, _copy=copy, _rows=rows, num_envs=len(rows), unwrapped=self)
        fields.update(par_env=game, gym_env=game, black_death=env._engine.options.black_death)
        fields.update(observation_space=env.observation_space, action_space=env.action_space)
        fields.update(metadata=spec.metadata, render_mode=spec.render_mode)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        """Resets this copy. If the others have no episode under way, they are reset too."""
        engine = self._env._engine
        others = {}
        if engine.phase is not Phase.READY:
            others = self._env._requests(None, None)
        if seed is not None:
            seed = read_seed(seed)
        engine.send_reset(others | {self._copy: ResetArguments(seed, options)})
        observations, *_, infos = self._env._results(engine.recv()[1], self._rows)
        return observations, infos

    def step(self, actions: Any) -> Any:
        """Steps this copy alone."""
        engine = self._env._engine
        engine.require(Phase.READY)
        self._env._put(actions, self._rows)
        engine.send([range(self._copy, self._copy + 1)])
        return self._env._results(engine.recv()[1], self._rows)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "venv":  # scripts follow venv until there is none
            raise AttributeError(name)
        return attributes.require(self.par_env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "par_env":
            raise AttributeError(
                "a running copy's game cannot be replaced. Wrap the game before you pass it to "
                "concat_vec_envs, or pass a list with one for each copy."
            )
        if name not in vars(self) and attributes.is_known(self.par_env, name):
            warn(
                f"this sets {name} on vec_envs[{self._copy}] only, and its game keeps its own. To "
                f"change the game, set it on vec_envs[{self._copy}].par_env, or call set_attr."
            )
        vars(self)[name] = value
