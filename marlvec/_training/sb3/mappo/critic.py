"""Letting the critic of a plain SB3 policy see more than the actor does.

The obvious way is a policy class whose critic takes two inputs. But then SB3's ``forward`` and
``evaluate_actions`` no longer fit, a user's policy class cannot be used, and every copy of the
policy carries the critic. So the policy stays as SB3 built it. A linear layer on two joined inputs
is the sum of two linear layers, and for the length of one call a hook adds the second to the
critic's first layer. Without the hook, the critic gives its value for an average extra input.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from stable_baselines3.common.running_mean_std import RunningMeanStd

from ...._batch.spaces import Array
from ...._errors import GameDataError, UnsupportedError
from ...._opponents.hooks import call_with_hook

T = TypeVar("T")

_CLIP = 10.0  # standard deviations. This and the next are VecNormalize's defaults.
_EPSILON = 1e-8


class CriticExtension(torch.nn.Module):  # type: ignore[misc]
    """The weights for the critic's extra input, their optimiser, and that input's statistics.

    Saved models hold its ``state_dict``, so the keys of that must not change.
    """

    def __init__(self, policy: Any, entries: int, width: int, learning_rate: float) -> None:
        """Each row sees ``entries`` vectors of length ``width``."""
        super().__init__()
        shape = _first_layer(policy).out_features, entries * width
        # With zeros the critic starts as PPO's does, and takes nothing from torch's generator.
        self.weight = torch.nn.Parameter(torch.zeros(shape, device=policy.device))
        self.statistics = RunningMeanStd(shape=(width,))
        self.optimizer = policy.optimizer_class(
            self.parameters(), lr=learning_rate, **policy.optimizer_kwargs
        )

    def update_statistics(self, table: Array) -> None:
        if not np.isfinite(table).all():
            raise GameDataError(
                "the critic's extra input holds NaN or infinity, which would spoil the model. "
                "Make the game's state and observations finite.",
                kind="state",
            )
        self.statistics.update(table.astype(np.float64))

    def scale(self, table: Array) -> Array:
        scaled = (table - self.statistics.mean) / np.sqrt(self.statistics.var + _EPSILON)
        return np.asarray(scaled.clip(-_CLIP, _CLIP), np.float32)

    def call_with(self, policy: Any, extra: Array, call: Callable[[], T]) -> T:
        """Runs ``call``, during which the policy's critic also sees each row's ``extra``."""
        inputs = torch.as_tensor(extra, device=self.weight.device).flatten(1)

        def add(output: Any) -> Any:
            return output + torch.nn.functional.linear(inputs, self.weight).view_as(output)

        return call_with_hook(_first_layer(policy), add, call, lambda: _no_place_in(policy))

    def get_extra_state(self) -> dict[str, Any]:
        """Plain numbers, which load on any device and with any version of NumPy."""
        moments = self.statistics
        count = float(moments.count)
        return {"mean": moments.mean.tolist(), "var": moments.var.tolist(), "count": count}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.statistics.mean = np.array(state["mean"])
        self.statistics.var = np.array(state["var"])
        self.statistics.count = state["count"]


def _first_layer(policy: Any) -> Any:
    """The first linear layer that belongs to the critic alone."""
    hidden = getattr(policy.mlp_extractor, "value_net", None)
    if isinstance(hidden, torch.nn.Module):
        for module in (*hidden.modules(), *policy.value_net.modules()):
            if isinstance(module, torch.nn.Linear):
                return module
    raise _no_place_in(policy)


def _no_place_in(policy: Any) -> UnsupportedError:
    return UnsupportedError(
        "MAPPO gives the critic its extra input at the first Linear layer of the policy's "
        f"mlp_extractor.value_net, but {type(policy).__name__} does not compute its values there. "
        'Give the critic\'s layers that name, or pass critic_input="own".'
    )
