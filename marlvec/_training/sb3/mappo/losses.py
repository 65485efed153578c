"""PPO's losses for one minibatch. The actor's count only the rows that acted."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from ...._batch.spaces import Array


class ActorLosses(NamedTuple):
    """Means over the rows that acted, under the names that PPO logs."""

    policy_gradient_loss: Any
    entropy_loss: Any
    approx_kl: Any
    clip_fraction: Any


def actor_losses(
    samples: Any, log_prob: Any, entropy: Any, acted: Array, clip_range: float, *, normalize: bool
) -> ActorLosses:
    """At least one row must have acted. ``entropy`` is None where it has no closed form."""
    if entropy is None:
        entropy = -log_prob
    advantages, log_ratio = samples.advantages, log_prob - samples.old_log_prob
    if not acted.all():
        rows = torch.as_tensor(acted.nonzero()[0], device=log_prob.device)
        advantages, log_ratio, entropy = advantages[rows], log_ratio[rows], entropy[rows]
    if normalize and len(advantages) > 1:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    ratio = log_ratio.exp()
    gain = torch.min(advantages * ratio, advantages * ratio.clamp(1 - clip_range, 1 + clip_range))
    with torch.no_grad():
        approx_kl = (ratio - 1 - log_ratio).mean()
        clip_fraction = ((ratio - 1).abs() > clip_range).float().mean()
    return ActorLosses(-gain.mean(), -entropy.mean(), approx_kl, clip_fraction)


def value_loss(samples: Any, values: Any, clip_range: float | None) -> Any:
    """Over all rows: the value of an absent row carries later rewards back to the agent's moves."""
    values = values.flatten()
    if clip_range is not None:
        values = samples.old_values + (values - samples.old_values).clamp(-clip_range, clip_range)
    return torch.nn.functional.mse_loss(samples.returns, values)
