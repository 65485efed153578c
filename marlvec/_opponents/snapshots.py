"""What a pool or a stored env keeps of a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._batch.spaces import Array
from .frozen import FrozenPolicy, read_leaves
from .masking import LEARNED_WITH_MASKS, predict_with_masks
from .networks import copy_policy, is_policy
from .preprocessing import preprocessing_of


class Snapshot(FrozenPolicy):
    """A frozen policy that also stands in for the SB3 policy of which it is a copy.

    Programs treat a pool's snapshots as SB3 policies: they read ``state_dict()`` back into a model,
    for example, or open a saved one with the policy class's ``load``. So a snapshot keeps the
    critics' weights, and passes on to the policy whatever it does not have itself.
    """

    def __init__(self, model: Any) -> None:
        self._hold(copy_policy(model))

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> tuple[Array, Any]:
        """Also takes observations whose shape shows that wrappers have already processed them."""
        policy = self._predictor.model
        fits_game, fits_network = (
            any(read_leaves(space, observation, batched=batched) for batched in (False, True))
            for space in (preprocessing_of(policy)[0], policy.observation_space)
        )
        result: tuple[Array, Any]
        if fits_game or not fits_network:
            result = super().predict(observation, *args, **kwargs)
        elif hasattr(policy, LEARNED_WITH_MASKS):  # MAPPO's, whose own predict takes no masks
            result = predict_with_masks(policy, observation, *args, **kwargs)
        else:
            result = policy.predict(observation, *args, **kwargs)
        return result

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._predictor.model(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_predictor":  # copy and pickle ask before it is set
            raise AttributeError(name)
        return getattr(self._predictor.model, name)

    def _file_contents(self) -> dict[str, Any]:
        """Adds the two entries that an SB3 policy's ``load`` reads."""
        theirs = {"state_dict": self.state_dict(), "data": self._get_constructor_parameters()}
        return {**super()._file_contents(), **theirs}


def storable(opponent: Any) -> Any:
    """Replaces each model by its policy, as a model holds its env and its open log files."""
    if isinstance(opponent, Mapping):
        return {name: storable(player) for name, player in opponent.items()}
    if not (hasattr(opponent, "learn") and hasattr(getattr(opponent, "policy", None), "predict")):
        return opponent
    return Snapshot(opponent) if is_policy(opponent.policy) else opponent.policy
