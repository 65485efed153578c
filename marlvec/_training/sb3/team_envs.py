"""One set of running copies, and an SB3 ``VecEnv`` for each team's rows in them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from typing_extensions import Unpack

from ..._api.concat import Keywords
from ..._base.names import Agent
from ..._batch.batch import GroupArrays
from ..._batch.field import ALL, Index
from ..._batch.spaces import Array, own_copy
from ..._errors import (
    ArgumentError,
    ArgumentTypeError,
    OrderError,
    UnlikeSpacesError,
    UnsendableError,
)
from ..._games.report import Report
from ..._interfaces.game_access import Indices
from ..._interfaces.rows import read_indices
from ..._interfaces.sb3 import SB3VecEnv, StepResult
from ..._runtime.engine.dealing import with_stand_ins
from ..._runtime.engine.start import start_engine
from ..._runtime.recipe import Cpus, for_each_copy, make_recipe
from .turn_lock import TurnLock

RESET, STEP = "reset", "step"  # what a team's model asks of the copies


class SharedCopies(SB3VecEnv):
    """The rows of all teams. Each team's env writes its own actions, and reads its observations."""

    _needs = replace(SB3VecEnv._needs, by_agent=True, every_seat=True, deals_learners=True)

    def _describe(self) -> None:
        super()._describe()
        self.locks: dict[Agent, TurnLock] = {}  # of the last learn_together
        self.last_observations: list[Any] = []  # each model's, unless the copies have moved on
        self.views = {team: TeamEnv(self, team) for team in dict.fromkeys(self.row_teams)}

    def set_stand_ins(self, models: Mapping[Any, Any]) -> None:
        """Has each model play its team's moves in the copies where another learns."""
        engine = self._engine

        def stand_in(agent: Agent) -> Any:
            return models[engine.teams.of[agent]]

        if any(spec.takes_turns for spec in engine.specs):
            self.set_opponent(with_stand_ins(engine.specs, engine.teams, engine.recipe, stand_in))

    def _put(self, actions: Any, rows: Index) -> None:
        """Each team's env has written its own."""

    def _results(self, report: Report, rows: Index = ALL) -> tuple[Any, Any, Any, Any, Any]:
        outcome = self._rows.outcome(rows, self._reward_dtype, copy=False)
        return None, *outcome, self._rows.infos(report, rows)


class TeamEnv(VecEnv):
    """One team's rows. It steps only under `learn_together`. Indices count its own rows."""

    def __init__(self, shared: SharedCopies, team: Agent) -> None:
        self._shared, self._engine, self.team = shared, shared._engine, team
        self._rows = [row for row, name in enumerate(shared.row_teams) if name == team]
        self.num_envs, self.num_copies = len(self._rows), shared.num_copies
        self.row_agents = self._at_rows(shared.row_agents)
        self.row_teams = self._at_rows(shared.row_teams)
        self.row_copies = shared.row_copies[self._rows]
        self._group, self._seats = self._find_seats()
        super().__init__(self.num_envs, *map(own_copy, _spaces(self._group)))
        self.metadata = dict(shared.metadata)
        if (state_space := self._engine.batch.plan.state_space) is not None:
            self.state_space = own_copy(state_space)

    def _find_seats(self) -> tuple[GroupArrays, Array]:
        """The one group of the batch that holds this team's rows, and their seats in it."""
        found = []
        for group in self._engine.batch.row_groups:
            seats = np.flatnonzero(np.isin(group.rows, self._rows))
            if len(seats):
                found.append((group, seats))
        if len(found) > 1:
            agents = self._shared.row_agents
            first, second = (
                f"{agents[group.rows[seats[0]]]!r} has {_spaces(group)}"
                for group, seats in found[:2]
            )
            raise UnlikeSpacesError(
                f"team {self.team!r} gets one model, but its agents have different spaces: "
                f"{first}, and {second}. Part them with teams={{name: [agents], ...}}."
            )
        return found[0]

    # Stepping.

    def reset(self) -> Any:
        """Starts new episodes, for every team."""
        if any(lock.is_alive for lock in self._shared.locks.values()):
            self._lock().pause(RESET)
        else:
            self._shared.last_observations = []
            self._shared.reset()
        return self._observe()

    def step_async(self, actions: Array) -> None:
        self._lock()
        self._group.actions.put(actions, self._seats)

    def step_wait(self) -> StepResult:
        _, rewards, dones, infos = self._lock().pause(STEP)
        rows = self._rows
        return self._observe(), rewards[rows], dones[rows], [infos[row] for row in rows]

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seeds the next reset, for every team. So of several models' seeds, the last counts."""
        return self._at_rows(self._shared.seed(seed))

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        """Sets the options of the next reset, for every team: one dict, or one for each copy."""
        self._shared.set_options(options)

    def close(self) -> None:
        """Closes the copies, for every team."""
        self._shared.close()

    def _lock(self) -> TurnLock:
        self._engine.require()
        lock = self._shared.locks.get(self.team)
        if lock is None or not lock.is_current_thread:
            raise OrderError(
                f"the env of team {self.team!r} cannot step alone, since its games are shared by "
                f"{list(self._shared.views)}. Train with marlvec.sb3.learn_together(models, steps) "
                "in place of model.learn, and score with marlvec.evaluate(game, models)."
            )
        return lock

    def _observe(self) -> Any:
        self.reset_infos = self._at_rows(self._shared.reset_infos)
        return self._group.observations.take(self._seats)

    # The copies' attributes.

    @property
    def alive(self) -> Array:
        """For each of the team's rows, whether its agent acts in the next step."""
        return self._shared.alive[self._rows]

    def state(self) -> Any:
        """The global state of each copy. `row_copies` says which copy each row is in."""
        return self._shared.state()

    def action_masks(self) -> Array:
        """A bool array with each row's legal actions."""
        return np.array(self._at_rows(self._shared.action_masks()))

    def has_attr(self, attr_name: str) -> bool:
        if attr_name == "action_masks" and not self._group.masks.shape[1]:
            return False
        return self._shared.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        if attr_name == "action_masks" and self.has_attr(attr_name):
            return [self.action_masks] * len(self._shared_rows(indices))
        return self._shared.get_attr(attr_name, self._shared_rows(indices))

    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        self._shared.set_attr(attr_name, value, self._shared_rows(indices))

    def set_reset_options(self, options: dict[str, Any] | None, indices: Indices = None) -> None:
        self._shared.set_reset_options(options, self._shared_rows(indices))

    def env_method(
        self, method_name: str, *method_args: Any, indices: Indices = None, **method_kwargs: Any
    ) -> list[Any]:
        rows = self._shared_rows(indices)
        return self._shared.env_method(method_name, *method_args, indices=rows, **method_kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        return self._shared.env_is_wrapped(wrapper_class, self._shared_rows(indices))

    def get_images(self) -> Sequence[Array | None]:
        return self._at_rows(self._shared.get_images())

    def render(self, mode: str | None = None) -> Array | None:
        return self._shared.render(mode)

    def _at_rows(self, values: Any) -> list[Any]:
        """Picks this team's values from those of all teams' rows."""
        return [values[row] for row in self._rows]

    def _shared_rows(self, indices: Any) -> list[int]:
        """Turns indices of this team's rows into those among all teams' rows."""
        chosen = read_indices(indices, self.num_envs, f"rows of team {self.team!r}")
        return [self._rows[index] for index in chosen]

    def __reduce__(self) -> NoReturn:
        raise UnsendableError(
            f"the env of team {self.team!r} is a view of running games, and cannot be copied or "
            "pickled. Save the model with model.save(), and call team_envs again for new games."
        )

    def __repr__(self) -> str:
        return f"<env of team {self.team!r}: {self.num_envs} rows>"


class TeamEnvs(dict[Any, TeamEnv]):
    """What `team_envs` returns: a dict by team. It has `close()`, and works in a `with`."""

    def __init__(self, shared: SharedCopies) -> None:
        super().__init__(shared.views)
        self._shared = shared

    def close(self) -> None:
        """Closes the copies, for every team."""
        self._shared.close()

    def __enter__(self) -> TeamEnvs:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._shared.__exit__(kind, *details)


def team_envs(
    vec_env: Any, num_vec_envs: int, num_cpus: Cpus = 0, **options: Unpack[Keywords]
) -> TeamEnvs:
    """Runs copies of a game, and returns an SB3 `VecEnv` for each team's rows in them.

    Make a model on each env, and train them with [`learn_together`][marlvec.sb3.learn_together].
    In a turn-based game the copies are dealt out among the agents: each learns in its own, against
    the other teams' models as they are at that move.

    | subject | behaviour |
    |---|---|
    | Rows | One for each of the team's agents in each copy: see `row_agents` and `row_copies`. |
    | `indices` | Those of `get_attr`, `set_attr` and `env_method` count the team's rows. |
    | Teams that do not learn | With `learners`, only those get an env. `opponent` plays the rest. |
    | Deaths and masks | As for one model: pass `black_death=True`, and use `MAPPO`. |
    | `state()`, `state_space`, `alive` | A state for each copy, and a flag for each row. |
    | `seed`, `set_options`, `reset`, `close` | Act on every team. The last model's seed counts. |
    | `step`, `model.learn`, `evaluate_policy` | An error outside `learn_together`. |

    Args:
        vec_env: As for [`concat_vec_envs`][marlvec.concat_vec_envs].
        num_vec_envs: The number of copies. In a turn-based game, at least one for each learner.
        num_cpus: As for `concat_vec_envs`.
        **options: Those of `concat_vec_envs`, but not `base_class` or `shuffle_seats`.

    Returns:
        A dict of envs by team, which also has `close()` and works in a `with`.

    Raises:
        UnlikeSpacesError: The agents of one team have different spaces. Part them with `teams`.
        ArgumentError: An option cannot be used, or there are too few copies.

    Example:
        >>> with marlvec.sb3.team_envs(marlvec.mpe.simple_tag(), 2) as envs:
        ...     {team: env.num_envs for team, env in envs.items()}
        {'adversary': 6, 'agent': 2}
    """
    if options.get("shuffle_seats"):
        raise ArgumentError(
            "shuffle_seats lets one model learn several seats, but here each team has a model of "
            "its own. Leave it out, or use concat_vec_envs with one model."
        )
    recipe = make_recipe(vec_env, num_vec_envs, num_cpus, SharedCopies._needs, dict(options))
    engine = start_engine(recipe, for_each_copy(vec_env, len(recipe.env_fns)))
    shared = SharedCopies._around(engine)
    assert isinstance(shared, SharedCopies)
    return TeamEnvs(shared)


def find_rows(env: VecEnv, asker: str) -> tuple[SB3VecEnv, Array]:
    """For a callback: the env with all teams' rows, and which of them this model's env has."""
    inner = env.unwrapped
    if isinstance(inner, TeamEnv):
        return inner._shared, np.array(inner._rows)
    if isinstance(inner, SB3VecEnv):
        return inner, np.arange(inner.num_envs)
    raise ArgumentTypeError(
        f"{asker} needs a marlvec env, but the model has a {type(inner).__name__}. "
        'Use marlvec.concat_vec_envs(..., base_class="stable_baselines3").'
    )


def _spaces(group: GroupArrays) -> tuple[Any, Any]:
    return group.observations.space, group.actions.space
