"""A trained policy that acts on raw observations, without its model or its env."""

from __future__ import annotations

import copy
import os
import pickle
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces

from .. import _pickling
from .._base.names import Agent
from .._batch.spaces import Array, Space, assemble, leaves
from .._errors import ArgumentError, ArgumentTypeError, warn
from .._games.adapters.masks import KEY, flat_mask
from .lost_inputs import (
    warn_of_missing_statistics,
    warn_of_statistics_left_in_game,
    warn_of_unknown_wrappers,
)
from .networks import copy_policy, drop_critics, is_policy
from .predictor import Memory, Predictor, join, shape_fits, split, swap_batch_axis
from .preprocessing import preprocessing_of

_FORMAT_KEY = "marlvec_policy_format"
_FORMAT = 1  # of the saved file and of the pickle, which hold the same dict


class FrozenPolicy:
    """A model's acting network, with what its env's wrappers did to observations.

    It takes the game's raw observations, and repeats the work of `VecNormalize`, `VecFrameStack`,
    `VecTransposeImage` and `VecExtractDictObs` as they were when it was made. It serves as an
    opponent, as a pool's member, as a policy in [`evaluate`][marlvec.evaluate], and in a plain
    PettingZoo loop. It can be pickled.

    It is a copy, so the model may go on learning. Optimisers, critics and target networks are left
    out, except that a policy class of your own keeps all its weights. A DQN always plays greedily.
    Under gSDE, each sampled move has fresh noise.

    Args:
        model: A model of Stable-Baselines3 or sb3-contrib, or a pool's snapshot, or a bare policy,
            which knows no wrappers. The wrappers are read from the model's env, so load a saved
            model with them: `PPO.load(path, env=VecNormalize.load(statistics, env))`. If you leave
            out `VecNormalize`, an on-policy model gets a warning, but an off-policy one cannot.

    Raises:
        ArgumentTypeError: If `model` is none of these.
        UnsendableError: If the policy holds something that cannot be pickled.

    Warns:
        MarlvecWarning: The policy will see other inputs than the model learned on. It leaves out a
            `VecEnvWrapper` of your own, what a subclass of SB3's wrappers overrides, and running
            statistics inside the game. A new `VecNormalize` has no statistics to give it.

    Example:
        >>> from stable_baselines3 import PPO
        >>> from stable_baselines3.common.vec_env import VecNormalize
        >>> from mpe2 import simple_spread_v4
        >>> game = simple_spread_v4.parallel_env(max_cycles=5)
        >>> with marlvec.concat_vec_envs(game, 2, base_class="stable_baselines3") as env:
        ...     model = PPO("MlpPolicy", VecNormalize(env), n_steps=32, n_epochs=1).learn(192)
        >>> marlvec.sb3.FrozenPolicy(model).save("policy.pt")
        >>> policy = marlvec.sb3.FrozenPolicy.load("policy.pt")
        >>> observations, infos = game.reset(seed=0)
        >>> policy.reset()
        >>> while game.agents:
        ...     actions = policy.act({agent: observations[agent] for agent in game.agents}, infos)
        ...     observations, rewards, terminations, truncations, infos = game.step(actions)
        >>> sorted(actions)
        ['agent_0', 'agent_1', 'agent_2']
    """

    def __init__(self, model: Any) -> None:
        if isinstance(model, FrozenPolicy):
            model = model._predictor.model
        if isinstance(model, type) or not is_policy(getattr(model, "policy", model)):
            raise ArgumentTypeError(
                f"FrozenPolicy needs an SB3 model or policy, but found {model!r:.100}. To open a "
                "file, use FrozenPolicy.load(path), or FrozenPolicy(PPO.load(path, env=env))."
            )
        warn_of_missing_statistics(model)
        warn_of_unknown_wrappers(model)
        warn_of_statistics_left_in_game(model)
        self._hold(copy_policy(model))
        drop_critics(self._predictor.model)

    def predict(
        self,
        observation: Any,
        state: tuple[Array, ...] | None = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
        action_masks: Array | None = None,
    ) -> tuple[Array, tuple[Array, ...] | None]:
        """Chooses actions as an SB3 model's `predict` does, but from raw observations.

        It neither reads nor changes the memory that `act` keeps.

        Args:
            observation: One observation as the game gives it, or a batch of them. An empty batch
                gets an empty batch of actions.
            state: What the last call returned for the same rows, or `None` to start afresh. A
                policy with stacked frames needs it, just as a recurrent one does.
            episode_start: For each row, whether this observation is an episode's first. The state
                of those rows is cleared.
            deterministic: Whether to take the best action. Otherwise it is sampled, with torch's
                global generator.
            action_masks: The legal actions, in sb3-contrib's layout. A policy that learned without
                masks ignores them, with a warning.

        Returns:
            The action or the batch of actions, and the `state` for the next call. That is `None`
                if the policy has neither stacked frames nor an LSTM.

        Raises:
            ArgumentError: If the observation, the state or the masks do not fit the policy.
        """
        predictor = self._predictor
        space = preprocessing_of(predictor.model)[0]
        one_row = read_leaves(space, observation, batched=False)
        parts = join([one_row]) or read_leaves(space, observation, batched=True)
        if not parts:
            raise _misfit("the observation", observation, space)
        size, action_space = len(parts[0]), predictor.model.action_space
        memory = _recall(predictor.blank_memory(), size, state, episode_start)
        if size:
            masks = self._read_masks(action_masks, size)
            batch = assemble(space, iter(parts))
            actions, memory = predictor.predict(batch, memory, masks, deterministic)
        else:  # torch's layers cannot all take an empty batch
            actions = np.zeros((0, *action_space.shape), action_space.dtype)
        if one_row:
            actions = actions.squeeze(0)
        return actions, swap_batch_axis(memory) or None

    def act(
        self,
        observations: Mapping[Agent, Any],
        infos: Mapping[Agent, Any] | None = None,
        deterministic: bool = False,
    ) -> dict[Agent, Any]:
        """Chooses an action for each agent that is to move in one PettingZoo game.

        It keeps each agent's stacked frames and recurrent state, so call it once for each of the
        agent's moves, and call `reset` between episodes. In a turn-based game, pass the one agent
        whose turn it is: `policy.act({agent: observation}, {agent: info})[agent]`.

        Args:
            observations: The raw observation of each agent that is to move.
            infos: The game's infos by agent. An agent's mask is the `"action_mask"` of its
                observation, or else of its info. If the game keeps masks elsewhere, pass them as
                `{agent: {"action_mask": mask}}`.
            deterministic: Whether to take the best actions, and not sample them.

        Returns:
            The action of each of those agents.

        Raises:
            ArgumentTypeError: If `observations` is not a dict.
            ArgumentError: If an observation or a mask does not fit the policy.
        """
        if not isinstance(observations, Mapping):
            raise ArgumentTypeError(
                f"act needs a dict of observations by agent, but found {observations!r:.100}. "
                "Pass {agent: observation}, or call predict."
            )
        if not observations:
            return {}
        predictor, agents = self._predictor, list(observations)
        space, action_space = preprocessing_of(predictor.model)[0], predictor.model.action_space
        rows = [read_leaves(space, observations[agent], batched=False) for agent in agents]
        for agent, row in zip(agents, rows):
            if not row:
                raise _misfit(f"the observation of {agent!r}", observations[agent], space)
        masks = [_find_mask(observations[agent], (infos or {}).get(agent)) for agent in agents]
        if predictor.uses_masks and all(mask is None for mask in masks):
            warn(
                'this policy learned with masks, but act found no "action_mask" in observations '
                'or infos. Pass the game\'s infos, or {agent: {"action_mask": mask}}.'
            )
        try:
            flat_masks = np.array([flat_mask(action_space, mask) for mask in masks])
        except ValueError as problem:
            raise ArgumentError(
                f"an action mask {problem}, which does not fit the policy's action space "
                f"{action_space}. Give each agent's mask one entry for each choice."
            ) from None
        blank = predictor.blank_memory()
        actions, state = self.predict(
            assemble(space, iter(join(rows))),
            swap_batch_axis(join([self._memories.get(agent, blank) for agent in agents])),
            deterministic=deterministic,
            action_masks=flat_masks,
        )
        self._memories.update(zip(agents, split(swap_batch_axis(state or ()))))
        actions = actions.astype(action_space.dtype)
        if isinstance(action_space, spaces.Discrete):
            return dict(zip(agents, actions.tolist()))
        return dict(zip(agents, actions))

    def reset(self, agents: Iterable[Agent] | None = None) -> None:
        """Clears the stacked frames and recurrent state that `act` keeps, for a new episode.

        Args:
            agents: A list of the agents that start afresh. By default all do.

        Raises:
            ArgumentTypeError: If `agents` is one name, and not a list.
        """
        if isinstance(agents, str):
            raise ArgumentTypeError(f"reset needs a list of agents. Pass [{agents!r}].")
        if agents is None:
            agents = self._memories
        for agent in list(agents):
            self._memories.pop(agent, None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the policy to one file, without the memory that `act` keeps.

        A network class that your script or notebook defines goes into the file, and then needs the
        same version of Python to load. One from a module needs that module.

        Args:
            path: The file's name, to which nothing is added. Missing folders are made.
        """
        import torch

        on_cpu = copy.deepcopy(self)
        on_cpu._predictor.model.cpu()
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        torch.save(on_cpu._file_contents(), path, cloudpickle, pickle_protocol=5)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: Any = "auto") -> FrozenPolicy:
        """Opens what `save` wrote, on any machine and without an env.

        It needs marlvec and Stable-Baselines3, and sb3-contrib for one of its policies. The file
        holds a pickle, as SB3's own files do, so open only files that you trust.

        Args:
            path: The file's name.
            device: A torch device or its name. `"auto"` is CUDA if there is any, and else the CPU.

        Returns:
            The policy, with no memory of earlier moves.

        Raises:
            ArgumentError: If the file holds something else, or needs a later marlvec.
        """
        import torch
        from stable_baselines3.common.utils import get_device

        problem = ArgumentError(
            f"{path} is not a whole file from FrozenPolicy.save. If it holds an SB3 model, use "
            "FrozenPolicy(PPO.load(path, env=env)), with the wrappers that it learned behind."
        )
        with open(path, "rb") as file:
            try:
                contents = torch.load(file, "cpu", weights_only=False)
            except (RuntimeError, EOFError, OSError, LookupError, pickle.UnpicklingError) as error:
                raise problem from error
        if not (isinstance(contents, dict) and _FORMAT_KEY in contents):
            raise problem
        policy = cls.__new__(cls)
        policy.__setstate__(contents)
        policy._predictor.model.to(get_device(device))
        return policy

    def __getstate__(self) -> dict[str, Any]:
        """The network is pickled apart, so that plain ``pickle`` can store a script's classes."""
        network = _pickling.dumps_to_send(self._predictor.model, "policy")
        return {_FORMAT_KEY: _FORMAT, "network": network}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state[_FORMAT_KEY] > _FORMAT:
            raise ArgumentError(
                f"this FrozenPolicy was stored in format {state[_FORMAT_KEY]}, and this marlvec "
                f"reads formats up to {_FORMAT}. Upgrade marlvec."
            )
        self._hold(_pickling.loads(state["network"]))

    def _file_contents(self) -> dict[str, Any]:
        """What ``save`` writes, to which a snapshot adds."""
        return self.__getstate__()

    def _read_masks(self, action_masks: Array | None, size: int) -> Array:
        """A row for each observation. Without masks, the rows are empty."""
        if action_masks is None:
            return np.ones((size, 0))
        masks = np.asarray(action_masks)
        if masks.size % size:
            raise ArgumentError(
                f"action_masks has shape {masks.shape}, but there are {size} observations. Pass "
                "one mask for each."
            )
        if not (self._predictor.uses_masks or masks.all()):
            warn(
                "this policy learned without action masks, so it ignores them and may choose "
                "illegal actions. Train marlvec.sb3.MAPPO or sb3-contrib's MaskablePPO on a game "
                "that has masks."
            )
        return masks.reshape(size, -1)

    def _hold(self, network: Any) -> None:
        self._predictor = Predictor(network)
        self._memories: dict[Agent, Memory] = {}


def read_leaves(space: Space, observation: Any, *, batched: bool) -> Sequence[Array]:
    """An array for each leaf of ``space``, or an empty list if the observation does not fit."""
    try:
        parts = [np.asarray(leaf.pick(observation)) for leaf in leaves(space)]
    except (LookupError, TypeError, ValueError):
        return []
    shapes = [part.shape[1:] if batched else part.shape for part in parts]
    numeric = not any(part.dtype.hasobject for part in parts)
    if numeric and all(map(shape_fits, leaves(space), shapes)):
        return parts
    return []


def _misfit(what: str, observation: Any, space: Space) -> ArgumentError:
    if hasattr(observation, "shape"):
        found = f"has shape {observation.shape}"
    else:
        found = f"is {observation!r:.100}"
    return ArgumentError(
        f"{what} {found}, but the policy takes {space}. Pass what "
        "the game gives, wrapped as it was in training. If the model learned behind SB3's "
        "wrappers, freeze it with its env attached."
    )


def _find_mask(observation: Any, info: Any) -> Any:
    for holder in (observation, info):
        if isinstance(holder, Mapping) and KEY in holder:
            return holder[KEY]
    return None


def _recall(blank: Memory, size: int, state: Memory | None, episode_start: Array | None) -> Memory:
    """The memory of a batch of rows, from the arguments of ``predict``."""
    fresh = [np.zeros((size, *part.shape), part.dtype) for part in blank]
    if state is None or not blank:
        return fresh
    memory = swap_batch_axis(state)
    if [part.shape for part in memory] != [part.shape for part in fresh]:
        raise ArgumentError(
            f"the state is not this policy's for a batch of {size}. Pass what its last predict "
            "returned for the same rows, or None to start afresh."
        )
    if episode_start is not None:
        for part in memory:
            part[np.reshape(episode_start, size).astype(bool)] = 0
    return memory
