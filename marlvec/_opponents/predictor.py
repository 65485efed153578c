"""The one way from raw observations to a model's actions.

Live models, snapshots and frozen policies all act through a :class:`Predictor`. Neither SB3 nor
torch is imported here.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._batch.spaces import Array, Leaf
from .masking import LEARNED_WITH_MASKS, predict_with_masks
from .preprocessing import blank_frames, preprocess, preprocessing_of

# What one agent carries from move to move: an LSTM's hidden and cell state, if there is an LSTM,
# and then each stack of frames. Most policies have neither, so their memory is empty.
Memory = Sequence[Array]


class Predictor:
    """Calls ``predict`` of an SB3 model or policy, behind the preprocessing that it learned with.

    It remembers nothing itself. Whoever knows where episodes begin keeps each agent's memory.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        takes = inspect.signature(model.predict).parameters
        self._takes_masks = "action_masks" in takes
        self._takes_deterministic = "deterministic" in takes or any(
            p.kind is p.VAR_KEYWORD for p in takes.values()
        )
        self._lstm = getattr(getattr(model, "policy", model), "lstm_actor", None)

    @property
    def uses_masks(self) -> bool:
        """MAPPO's policies record whether they learned with masks, which ``learn`` finds out."""
        policy = getattr(self.model, "policy", self.model)
        return bool(getattr(policy, LEARNED_WITH_MASKS, self._takes_masks))

    def blank_memory(self) -> Memory:
        """One agent's memory as its episode begins, which is all zeros."""
        frames = blank_frames(preprocessing_of(self.model)[1])
        if self._lstm is None:
            return frames
        state = np.zeros((self._lstm.num_layers, self._lstm.hidden_size), np.float32)
        return [state, state, *frames]

    def predict(
        self, observations: Any, memory: Memory, masks: Array, deterministic: bool | None
    ) -> tuple[Any, Memory]:
        """Returns the actions for a batch of observations, and the memory after them.

        Each array of ``memory`` is a batch too, and so is ``masks``, whose rows may be empty. With
        ``deterministic=None`` the model plays as its ``predict`` does by default.
        """
        model, recurrent = self.model, self._lstm is not None
        frames = list(memory[2:] if recurrent else memory)
        observations, frames = preprocess(preprocessing_of(model)[1], observations, frames)
        keywords: dict[str, Any] = {}
        if hasattr(model, "exploration_rate"):
            deterministic = True  # a DQN would explore, drawing from the caller's NumPy generator
        if self._takes_deterministic and deterministic is not None:
            keywords["deterministic"] = deterministic
        if self.uses_masks and masks.size:
            keywords["action_masks"] = masks
        if recurrent:
            keywords["state"] = swap_batch_axis(memory[:2])
        samples = 0 if deterministic else len(masks)
        with _as_found(getattr(model, "policy", model), samples):
            if "action_masks" in keywords and not self._takes_masks:  # MAPPO's bare policy
                result = predict_with_masks(model, observations, **keywords)
            else:
                result = model.predict(observations, **keywords)
        if recurrent:
            return result[0], [*swap_batch_axis(result[1]), *frames]
        return result[0], frames


def swap_batch_axis(state: Memory) -> tuple[Array, ...]:
    """Turns a memory into SB3's state, or a state into a memory, by copying it.

    A memory has its batch along the first axis, and a state has it along the second.
    """
    return tuple(np.swapaxes(part, 0, 1).copy() for part in state)


def join(memories: Sequence[Memory]) -> Memory:
    """Makes one batch of several agents' memories."""
    return [np.array(parts) for parts in zip(*memories)]


def split(memory: Memory) -> Iterator[Memory]:
    """Each agent's memory. These are copies, as a view would keep the whole batch alive."""
    return zip(*([row.copy() for row in part] for part in memory))


def shape_fits(leaf: Leaf, shape: tuple[int, ...]) -> bool:
    """Whether a model takes this shape for a part of its space.

    SB3's policies move the channels of an image to the front themselves.
    """
    is_image = len(shape) == 3 and leaf.dtype == np.uint8
    return leaf.shape == shape or (is_image and leaf.shape == (shape[2], *shape[:2]))


@contextlib.contextmanager
def _as_found(policy: Any, samples: int) -> Iterator[None]:
    """Readies a policy for one batch, and afterwards puts back what its learning depends on.

    ``predict`` leaves a policy in evaluation mode. And under gSDE it draws nothing, but uses the
    noise that was last drawn for training or at loading, which no seed of ours governs. So each
    of the ``samples`` actions that are to be sampled gets fresh noise.
    """
    with contextlib.ExitStack() as restore:
        if hasattr(policy, "set_training_mode") and policy.training:
            restore.callback(policy.set_training_mode, True)
        actor = policy
        if not hasattr(policy, "action_dist"):  # an off-policy model's actor has it
            actor = getattr(policy, "actor", None)
        if samples and actor is not None and getattr(actor, "use_sde", False):
            noise = vars(actor.action_dist)
            restore.callback(noise.update, dict(noise))
            actor.reset_noise(samples)
        yield
