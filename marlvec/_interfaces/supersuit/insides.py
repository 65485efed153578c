"""``env.vec_envs[0].par_env``: the path by which SuperSuit's users reach a game."""

from __future__ import annotations

from typing import Any

from ..._games.shard import Use
from ..._runtime.backends.base import LocalLink
from ..._runtime.engine.engine import Engine


class Beneath:
    """Stands for an object in SuperSuit's chain. Names that it lacks are read from ``rest``."""

    def __init__(self, rest: Any, **names: Any) -> None:
        vars(self).update(names, _rest=rest)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "venv":  # scripts follow venv until there is none
            raise AttributeError(name)
        return getattr(self._rest, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "par_env":
            raise AttributeError(
                "a running copy's game cannot be replaced. Wrap the game before you pass it to "
                "concat_vec_envs, or pass a list with one for each copy."
            )
        setattr(self._rest, name, value)


def vec_envs(engine: Engine) -> list[Any]:
    """One object for each copy, whose ``par_env`` is its game."""
    link = engine.dispatcher.links[0] if engine.dispatcher.links else None
    if engine.dispatcher.layout.workers or not isinstance(link, LocalLink):
        raise AttributeError(
            "vec_envs cannot reach games that are in workers, or closed. Use "
            'env.get_attr("name"), set_attr and env_method, which work in every layout.'
        )
    every_game = link.host.shard.use(engine.copies, Use(lambda game: game, "vec_envs"))
    games = [(game, spec) for game, spec in zip(every_game, engine.specs)]
    return [
        game if spec.resets_itself else Beneath(game, par_env=game, num_envs=len(spec.agents))
        for game, spec in games
    ]
