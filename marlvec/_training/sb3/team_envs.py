"""One set of running games, and an SB3 ``VecEnv`` for each team's rows in them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ..._base.names import Agent
from ..._batch.batch import GroupArrays
from ..._batch.field import ALL, Index
from ..._batch.spaces import Array, own_copy
from ..._errors import (
    ArgumentError,
    OrderError,
    RowIndexError,
    UnlikeSpacesError,
    UnsendableError,
)
from ..._games.report import Report
from ..._interfaces.game_access import Indices
from ..._interfaces.sb3 import SB3VecEnv, StepResult
from ..._runtime.engine.dealing import with_stand_ins
from ..._runtime.engine.start import start_engine
from ..._runtime.recipe import Cpus, for_each_copy, make_recipe
from .baton import Runner

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ..._api.concat import Keywords

RESET, STEP = "reset", "step"  # what a team's model asks of the games


class SharedGames(SB3VecEnv):
    """The rows of all teams. Each team's env moves its own actions and observations."""

    _needs = replace(SB3VecEnv._needs, by_agent=True, every_seat=True, deals_learners=True)

    def _describe(self) -> None:
        super()._describe()
        self.runners: dict[Agent, Runner] = {}  # of the last learn_together
        self.in_step: list[Any] = []  # what the models last saw, if that is how the games stand
        seats: dict[Agent, list[tuple[int, GroupArrays, int]]] = {}
        batch = self._engine.batch
        for copy in self._engine.copies:
            for row, (_, group, seat) in zip(batch.rows(copy), batch.seats(copy)):
                seats.setdefault(self.row_teams[row], []).append((row, group, seat))
        self.views = {team: TeamEnv(self, team, own) for team, own in seats.items()}

    def seat(self, models: Mapping[Any, Any]) -> None:
        """Has each model play its team's moves in the copies where another learns."""
        engine = self._engine

        def stand_in(agent: Agent) -> Any:
            return models[engine.teams.of[agent]]

        if any(spec.takes_turns for spec in engine.specs):
            self.set_opponent(with_stand_ins(engine.specs, engine.teams, engine.recipe, stand_in))

    def _put(self, actions: Any, rows: Index) -> None:
        pass

    def _results(self, report: Report, rows: Index = ALL) -> tuple[Any, Any, Any, Any, Any]:
        outcome = self._rows.outcome(rows, self._reward_dtype, copy=False)
        return None, *outcome, self._rows.infos(report, rows)


class TeamEnv(VecEnv):
    """One team's rows. It steps only under ``learn_together``. Indices are its own rows."""

    def __init__(
        self, games: SharedGames, team: Agent, seats: list[tuple[int, GroupArrays, int]]
    ) -> None:
        self._games, self._engine, self.team = games, games._engine, team
        self._rows = [row for row, _, _ in seats]
        self._group = group = seats[0][1]
        self._seats = np.array([seat for _, _, seat in seats])
        self.num_copies = games.num_copies
        self.row_agents = [games.row_agents[row] for row in self._rows]
        self.row_teams = [team] * len(seats)
        self.row_copies = games.row_copies[self._rows]
        for agent, (_, other, _) in zip(self.row_agents, seats):
            if other is not group:
                raise UnlikeSpacesError(
                    f"team {team!r} gets one model, but its agents have different spaces: "
                    f"{self.row_agents[0]!r} has {_spaces(group)}, and {agent!r} has "
                    f"{_spaces(other)}. Part them with teams={{name: [agents], ...}}."
                )
        self.num_envs = len(seats)
        super().__init__(self.num_envs, *map(own_copy, _spaces(group)))
        self.metadata = dict(games.metadata)

    # Stepping.

    def reset(self) -> Any:
        """Starts new games, for every team."""
        if any(runner.is_alive for runner in self._games.runners.values()):
            self._runner().pause(RESET)
        else:
            self._games.in_step = []
            self._games.reset()
        return self._observe()

    def step_async(self, actions: Array) -> None:
        self._runner()
        self._group.actions.put(actions, self._seats)

    def step_wait(self) -> StepResult:
        _, rewards, dones, infos = self._runner().pause(STEP)
        rows = self._rows
        return self._observe(), rewards[rows], dones[rows], [infos[row] for row in rows]

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seeds the next reset, for every team. So of several models' seeds, the last counts."""
        return self._own(self._games.seed(seed))

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        """Sets the options of the next reset, for every team: one dict, or one for each copy."""
        self._games.set_options(options)

    def close(self) -> None:
        """Closes the games, for every team."""
        self._games.close()

    def _runner(self) -> Runner:
        self._engine.require()
        runner = self._games.runners.get(self.team)
        if runner is None or not runner.is_calling:
            raise OrderError(
                f"the env of team {self.team!r} cannot step alone, since its games are shared by "
                f"{list(self._games.views)}. Train with marlvec.sb3.learn_together(models, steps) "
                "in place of model.learn, and score with marlvec.evaluate(game, models)."
            )
        return runner

    def _observe(self) -> Any:
        self.reset_infos = self._own(self._games.reset_infos)
        return self._group.observations.take(self._seats)

    # The games' attributes.

    def action_masks(self) -> Array:
        """A bool array with each row's legal actions."""
        return np.array(self._own(self._games.action_masks()))

    def has_attr(self, attr_name: str) -> bool:
        if attr_name == "action_masks" and not self._group.masks.shape[1]:
            return False
        return self._games.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        if attr_name == "action_masks" and self.has_attr(attr_name):
            return [self.action_masks] * len(self._at(indices))
        return self._games.get_attr(attr_name, self._at(indices))

    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        self._games.set_attr(attr_name, value, self._at(indices))

    def set_reset_options(self, options: dict[str, Any] | None, indices: Indices = None) -> None:
        self._games.set_reset_options(options, self._at(indices))

    def env_method(
        self, method_name: str, *method_args: Any, indices: Indices = None, **method_kwargs: Any
    ) -> list[Any]:
        rows = self._at(indices)
        return self._games.env_method(method_name, *method_args, indices=rows, **method_kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        return self._games.env_is_wrapped(wrapper_class, self._at(indices))

    def get_images(self) -> Sequence[Array | None]:
        return self._own(self._games.get_images())

    def render(self, mode: str | None = None) -> Array | None:
        return self._games.render(mode)

    def _own(self, values: Any) -> list[Any]:
        return [values[row] for row in self._rows]

    def _at(self, indices: Any) -> list[int]:
        if indices is None:
            return self._rows
        try:
            return [self._rows[i] for i in (indices if np.iterable(indices) else [indices])]
        except (IndexError, TypeError):
            raise RowIndexError(
                f"indices must be rows of team {self.team!r}, from 0 to {self.num_envs - 1}, but "
                f"found {indices!r}."
            ) from None

    def __reduce__(self) -> NoReturn:
        raise UnsendableError(
            f"the env of team {self.team!r} is a view of running games, and cannot be copied or "
            "pickled. Save the model with model.save(), and call team_envs again for new games."
        )

    def __repr__(self) -> str:
        return f"<env of team {self.team!r}: {self.num_envs} rows>"


class TeamEnvs(dict[Any, TeamEnv]):
    """What :func:`team_envs` returns: a dict by team, which also closes the games."""

    def __init__(self, games: SharedGames) -> None:
        super().__init__(games.views)
        self._games = games

    def close(self) -> None:
        self._games.close()

    def __enter__(self) -> TeamEnvs:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._games.__exit__(kind, *details)


def team_envs(
    vec_env: Any, num_vec_envs: int, num_cpus: Cpus = 0, **options: Unpack[Keywords]
) -> TeamEnvs:
    """Runs copies of a game, and returns a ``VecEnv`` for each team, for :func:`learn_together`.

    The arguments are those of :func:`marlvec.concat_vec_envs`. With ``learners``, only those teams
    get an env, and ``opponent`` plays the rest. In a turn-based game the copies are dealt out among
    the agents: each learns in its own, against the other teams' models as they are at that move.
    """
    if options.get("shuffle_seats"):
        raise ArgumentError(
            "shuffle_seats lets one model learn several seats, but here each team has a model of "
            "its own. Leave it out, or use concat_vec_envs with one model."
        )
    recipe = make_recipe(vec_env, num_vec_envs, num_cpus, SharedGames._needs, dict(options))
    engine = start_engine(recipe, for_each_copy(vec_env, len(recipe.env_fns)))
    games = SharedGames._around(engine)
    assert isinstance(games, SharedGames)
    return TeamEnvs(games)


def _spaces(group: GroupArrays) -> tuple[Any, Any]:
    return group.observations.space, group.actions.space
