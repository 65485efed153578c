"""SB3's models and policies as players. Neither SB3 nor torch is imported here."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from .._base.names import Agent
from .._batch.spaces import Leaf, Space, leaves
from .._errors import ArgumentError, add_note, warn
from .snapshots import lacks_statistics
from .turn import Player, Turn
from .wrappers import as_seen, sight_of, warn_of_unknown_wrappers


class ModelPlayer(Player):
    """One forward pass for a whole turn, whichever agents and copies are in it."""

    def __init__(self, model: Any, deterministic: bool | None) -> None:
        if lacks_statistics(model):
            warn(
                "this model learned under VecNormalize but was loaded without it, so it will be "
                "given raw observations. Attach the statistics:\n"
                "    PPO.load(path, env=VecNormalize.load(statistics_path, env))\n"
                "or, if only rewards were normalised, pass model.policy."
            )
        self._model = model
        takes = inspect.signature(model.predict).parameters
        self._takes_masks = "action_masks" in takes
        self._lstm = getattr(getattr(model, "policy", model), "lstm_actor", None)
        if hasattr(model, "exploration_rate"):
            deterministic = True  # a DQN would explore, drawing from the caller's NumPy generator
        has_choice = "deterministic" in takes or any(
            p.kind is p.VAR_KEYWORD for p in takes.values()
        )
        chosen = has_choice and deterministic is not None
        self._fixed = {"deterministic": deterministic} if chosen else {}

    def check(self, agent: Agent, observation_space: Space, action_space: Space) -> None:
        warn_of_unknown_wrappers(self._model)
        pairs = {
            "observation": (sight_of(self._model)[0], observation_space),
            "action": (getattr(self._model, "action_space", None), action_space),
        }
        for kind, (own, space) in pairs.items():
            if isinstance(own, spaces.Space) and not _fits(own, space):
                raise ArgumentError(
                    f"the model that is to play {agent!r} has the {kind} space {own}, but that "
                    f"agent has {space}. Pass a model that learned in such a seat. If it learned "
                    "behind wrappers that change the space, wrap the game likewise, or pass a "
                    "function (agent, observations) -> actions that does their work."
                )

    def play(self, turn: Turn) -> Any:
        model = self._model
        observations = as_seen(model, turn, self)
        keywords: dict[str, Any] = dict(self._fixed)
        if self._takes_masks and turn.masks.size:
            keywords["action_masks"] = turn.masks
        if self._lstm is not None:
            keywords["state"] = self._recall(turn)
        try:
            with _seeded(model, turn.rng), _same_mode(model):
                result = model.predict(observations, **keywords)
        except Exception as error:
            add_note(error, f"Raised while its policy chose moves for {turn.agents[0]!r}.")
            raise
        if self._lstm is not None:
            for row, (game, agent) in enumerate(turn.seats()):
                game.notes[self, agent] = [part[:, row].copy() for part in result[1]]
        return result[0]

    def _recall(self, turn: Turn) -> tuple[Any, ...]:
        """Each agent's hidden and cell state, which are zeros as its game begins."""
        lstm: Any = self._lstm
        blank = np.zeros((2, lstm.num_layers, lstm.hidden_size), np.float32)
        states = [game.notes.get((self, agent), blank) for game, agent in turn.seats()]
        return tuple(np.stack(part, axis=1) for part in zip(*states))


def _fits(own: Space, space: Space) -> bool:
    """Bounds and dtypes may differ, as ``VecNormalize`` changes both."""
    ours, theirs = ({leaf.path: leaf for leaf in leaves(each)} for each in (own, space))
    return ours.keys() == theirs.keys() and all(_leaf_fits(ours[k], theirs[k]) for k in ours)


def _leaf_fits(own: Leaf, leaf: Leaf) -> bool:
    is_image = len(leaf.shape) == 3 and own.dtype == np.uint8
    if is_image and own.shape == (leaf.shape[2], *leaf.shape[:2]):
        return True  # SB3 puts the channels first
    return own.shape == leaf.shape and all(
        np.array_equal(getattr(own.space, size, ()), getattr(leaf.space, size, ()))
        for size in ("n", "nvec")
    )


@contextlib.contextmanager
def _seeded(model: Any, rng: np.random.Generator) -> Iterator[None]:
    """The model's draws follow our seed, and leave the caller's stream as it was."""
    torch = sys.modules.get("torch")
    device = getattr(model, "device", None)
    if torch is None or not isinstance(device, torch.device):
        yield
        return
    generator = torch.default_generator
    if device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        generator = torch.cuda.default_generators[index]
    saved = generator.get_state()
    generator.manual_seed(int(rng.integers(2**63)))
    try:
        yield
    finally:
        generator.set_state(saved)


@contextlib.contextmanager
def _same_mode(model: Any) -> Iterator[None]:
    """``predict`` leaves a policy in evaluation mode, though it may be in the midst of learning."""
    policy = getattr(model, "policy", model)
    training = hasattr(policy, "set_training_mode") and policy.training
    try:
        yield
    finally:
        if training:
            policy.set_training_mode(True)
