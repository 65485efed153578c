"""TorchRL's layout of a multi-agent batch, in NumPy: groups of agents, stacked copy by copy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ..._base.names import Agent
from ..._base.needs import Needs
from ..._batch.snapshot import Info, snapshot
from ..._batch.spaces import Array, Leaf, Space, assemble, leaves
from ..._errors import (
    ArgumentError,
    GameDataWarning,
    OrderError,
    UnsupportedError,
    name_copies,
    warn,
)
from ..._games.adapters.masks import KEY
from ..._games.report import Report
from ..._games.shard import ResetArguments
from ..._runtime.engine.phase import Phase
from ..by_copy import ByCopy
from ..exclusive import exclusive
from ..game_access import Indices
from ..pettingzoo import ByAgent

Tree = dict[str, Any]  # arrays, and more such dicts
Reader = Callable[[tuple[str, ...]], Array | None]  # the array under a nested key, if any

FLAGS = ("done", "terminated", "truncated")
_TAKEN = (*FLAGS, "state", "next", "collector")  # keys beside the groups
_NOT_INFOS = (KEY, "worker_restarted", "seat", "opponent", "episode")  # marlvec's own


class AgentGroup:
    """Agents with like spaces. Its arrays have the shape ``(copies, agents, ...)``."""

    def __init__(self, games: GroupedGames, name: str, agents: Sequence[Agent]) -> None:
        places = [games._places[agent] for agent in agents]
        self.name, self.agents = name, agents
        self.observation_space = games.observation_spaces[agents[0]]
        self.action_space = games.action_spaces[agents[0]]
        self.arrays = arrays = places[0].group
        self.seats = np.stack([place.seats for place in places], axis=1)
        self.rows = np.stack([place.rows for place in places], axis=1)
        self.present = self.rows >= 0  # a copy may lack an agent
        self._complete = bool(self.present.all())
        self.masks = arrays.masks if games._masked and arrays.masks.shape[1] else None
        columns = {
            leaf.path: column
            for leaf, column in zip(arrays.observations.leaves, arrays.observations.columns)
        }
        self._seen = [(leaf, columns[leaf.path]) for leaf in _fixed(self.observation_space, name)]
        self._action_leaves = _fixed(self.action_space, name)
        self.info_shapes: dict[str, tuple[int, ...]] = {}

    def pick(self, array: Array, index: Array, lacking: Any = 0) -> Array:
        picked = array.take(index, axis=0)
        if not self._complete:
            picked[~self.present] = lacking
        return picked

    def observe(self) -> Tree:
        tree: Tree = {}
        for leaf, column in self._seen:
            _plant(tree, ("observation", *leaf.path), self.pick(column.array, self.seats))
        if self.masks is not None:
            tree[KEY] = self.pick(self.masks.array, self.seats, True)
        return tree

    def act(self, read: Reader) -> None:
        parts = []
        for leaf in self._action_leaves:
            key = (self.name, "action", *map(str, leaf.path))
            array, shape = read(key), (*self.seats.shape, *leaf.shape)
            if array is None or array.shape not in (shape, (*shape, 1)):
                found = "none" if array is None else f"the shape {array.shape}"
                raise ArgumentError(
                    f"the tensordict needs actions of shape {shape} under {key}, but has {found}. "
                    "Build the policy from env.full_action_spec. A choice is an index, not one-hot."
                )
            parts.append(array.reshape(shape)[self.present])
        self.arrays.actions.put(assemble(self.action_space, iter(parts)), self.seats[self.present])

    def learn_infos(self, infos: Sequence[Info]) -> None:
        """A spec is fixed, so an info has a place only if it is numeric at the first reset."""
        for row in self.rows[self.present].tolist():
            for key, value in infos[row].items():
                if isinstance(key, str) and key not in _NOT_INFOS and _is_numeric(value):
                    self.info_shapes.setdefault(key, np.shape(value))

    def stack_infos(self, infos: Sequence[Info], strays: set[Any]) -> Tree:
        """Adds the keys that have no place to ``strays``."""
        shapes, rows = self.info_shapes, self.rows.ravel().tolist()
        stacked = {key: np.zeros((len(rows), *shape), np.float32) for key, shape in shapes.items()}
        for place, row in enumerate(rows):
            if row < 0:  # the copy lacks this agent
                continue
            for key, value in infos[row].items():
                shape = shapes.get(key)
                plain = shape == () and type(value) in (float, int, bool)  # quicker to tell
                if plain or (_is_numeric(value) and np.shape(value) == shape):
                    stacked[key][place] = value
                elif key not in _NOT_INFOS:
                    strays.add(key)
        return {key: stacked[key].reshape(*self.rows.shape, *shapes[key]) for key in shapes}


class GroupedGames(ByCopy):
    """TorchRL resets each copy itself, once it has stored the episode's last observation."""

    _needs = Needs(
        "torchrl",
        ("Disabled",),
        black_death=True,
        by_agent=True,
        holds_flags=False,
        resets_in_part=True,
        keeps_observations=True,
    )
    _shown_state: Space | None = None  # a pickle keeps it

    def _describe(self) -> None:
        super()._describe()
        engine = self._engine
        self.objectives = (*engine.batch.plan.reward_shape, 1)[0]
        self.groups = {
            name: AgentGroup(self, name, agents) for name, agents in self._grouping().items()
        }
        self._seeds: list[int | None] = [None] * self.num_copies
        self._reset_options: list[Any] = [None] * self.num_copies
        self._warned: set[Any] = set()
        self._row_infos: list[Info] = [{} for _ in self.row_agents]
        # Only a reset shows the infos.
        engine.send_reset(dict.fromkeys(engine.copies, ResetArguments()))
        self._note_infos(engine.recv()[1], engine.copies)
        if self._masked:
            self._access.masks()  # from now on, each step writes them
        for group in self.groups.values():
            group.learn_infos(self._row_infos)

    def _grouping(self) -> dict[str, list[Agent]]:
        """A group for each team. Unlike spaces cannot be stacked, so such a team is split up."""
        teams: dict[Any, list[Agent]] = {}
        for agent, team in dict(zip(self.row_agents, self.row_teams)).items():
            teams.setdefault(team, []).append(agent)
        groups: dict[str, list[Agent]] = {}
        for team, agents in teams.items():
            if len({self._places[agent].group for agent in agents}) == 1:
                parts = {team: agents}
            else:
                parts = {agent: [agent] for agent in agents}
            for name, members in parts.items():
                if str(name) in (*groups, *_TAKEN):
                    raise ArgumentError(
                        f"the agents {members} would be stored under {str(name)!r}, which has "
                        "another meaning there. Name their team otherwise, with teams={...}."
                    )
                groups[str(name)] = members
        return groups

    @property
    def infos(self) -> ByAgent:
        """The games' latest infos, whole: for each agent, a list over copies."""
        self._wake()
        return {
            agent: [self._row_infos[row] if row >= 0 else {} for row in places.rows.tolist()]
            for agent, places in self._places.items()
        }

    def seed(self, seed: Any) -> None:
        self._seeds = self._running().seeds.spread(seed)

    def set_reset_options(self, options: dict[str, Any] | None, indices: Indices = None) -> None:
        """Sets the options for every later reset of these copies that brings none."""
        super().set_reset_options(options, indices)  # checks them, but no reset is automatic here
        for copy in self._copies_at(indices):
            self._reset_options[copy] = snapshot(options)

    def add_state(self) -> Space:
        """From now on results hold the state. Returns its space."""
        state = self.state()
        space = self._engine.batch.plan.state_space
        if space is None and isinstance(state, np.ndarray) and state.dtype.kind == "f":
            space = spaces.Box(-np.inf, np.inf, state.shape[1:], state.dtype.type)
        if space is None:
            raise UnsupportedError("the state needs a spec. Give the game a state_space.")
        _fixed(space, "state")
        self._shown_state = space
        return space

    @exclusive
    def reset_copies(self, chosen: Array | None, options: Any) -> Tree:
        engine = self._engine
        copies = engine.copies if chosen is None else np.flatnonzero(chosen).tolist()
        by_copy = self._reset_options
        if options is not None:
            by_copy = [options] * self.num_copies
        engine.send_reset({c: ResetArguments(self._seeds[c], by_copy[c]) for c in copies})
        self._note_infos(engine.recv()[1], copies)
        for copy in copies:
            self._seeds[copy] = None
        return self._tree(None)

    @exclusive
    def step_copies(self, read: Reader, chosen: Array | None) -> Tree:
        """The copies that are not chosen show what they did, and earn nothing."""
        engine = self._engine
        engine.require(Phase.READY)
        if chosen is None:
            chosen = np.ones(self.num_copies, bool)
        if not chosen.all():
            engine.require_separate_copies('a "_step" mask')
        if ended := sorted(copy for copy in engine.episodes.ended if chosen[copy]):
            raise OrderError(
                f"the game has ended in {name_copies(ended)}. Reset it first, or "
                "step with env.step_and_maybe_reset(tensordict)."
            )
        for group in self.groups.values():
            group.act(read)
        copies = np.flatnonzero(chosen).tolist()
        if chosen.all():
            rounds, round_count = None, 1
        else:
            rounds, round_count = [range(copy, copy + 1) for copy in copies], max(len(copies), 1)
        self._torch_threads.begin_step(engine.send, rounds)
        self._note_infos(engine.recv(round_count)[1], copies)
        self._torch_threads.step_ended()
        rewards = engine.batch.rewards.array.reshape(-1, self.objectives).astype(np.float32)
        if rounds:
            rewards[~chosen[self._rows.copies]] = 0
        return self._tree(rewards)

    def _note_infos(self, report: Report, copies: Sequence[int]) -> None:
        infos, starts = self._rows.infos(report), self._engine.batch.starts
        if len(copies) == self.num_copies:
            self._row_infos = infos
            return
        for copy in copies:
            span = slice(starts[copy], starts[copy + 1])
            self._row_infos[span] = infos[span]

    def _tree(self, rewards: Array | None) -> Tree:
        batch = self._engine.batch
        terminated, truncated = batch.terminations.array, batch.truncations.array
        ended, firsts = np.zeros(self.num_copies, bool), batch.starts[:-1]
        ended[list(self._engine.episodes.ended)] = True
        tree = _flags(
            ended & np.logical_and.reduceat(terminated, firsts),
            ended & np.logical_or.reduceat(truncated, firsts),
        )
        strays: set[Any] = set()
        for name, group in self.groups.items():
            rows = group.rows
            # An agent that a copy does not have ends with that copy's episode.
            dead = group.pick(terminated, rows) | (ended[:, None] & ~group.present)
            branch = tree[name] = _flags(dead, group.pick(truncated, rows)) | group.observe()
            branch["mask"] = group.pick(batch.alive.array, rows)
            if rewards is not None:
                branch["reward"] = group.pick(rewards, rows)
            if group.info_shapes or any(self._row_infos):
                infos = group.stack_infos(self._row_infos, strays)
                if infos:
                    branch["info"] = infos
        if self._shown_state is not None:
            state = self._access.state()
            for leaf in leaves(self._shown_state):
                _plant(tree, ("state", *leaf.path), leaf.pick(state))
        if strays := strays - self._warned:
            self._warned |= strays
            warn(
                f"the tensordicts have no place for the infos {sorted(map(str, strays))}: they "
                "hold only numbers and arrays of the shapes that the first reset showed. Add them "
                "to the infos of reset(), or read env.infos.",
                GameDataWarning,
            )
        return tree


def _flags(terminated: Array, truncated: Array) -> Tree:
    flags = terminated | truncated, terminated, truncated
    return {key: array[..., None] for key, array in zip(FLAGS, flags)}


def _plant(tree: Tree, path: tuple[Any, ...], array: Array) -> None:
    for key in path[:-1]:
        tree = tree.setdefault(str(key), {})
    tree[str(path[-1])] = array


def _fixed(space: Space, owner: str) -> list[Leaf]:
    for leaf in leaves(space):
        if not leaf.fixed:
            raise UnsupportedError(
                f"{leaf.space}, a space of {owner!r}, has no fixed size, so its values make no "
                'tensor. Wrap the game to pad them, or use base_class="pettingzoo".'
            )
    return leaves(space)


def _is_numeric(value: Any) -> bool:
    try:
        return np.asarray(value).dtype.kind in "biuf"
    except (ValueError, TypeError, RuntimeError):
        return False
