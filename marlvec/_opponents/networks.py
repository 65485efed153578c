"""Copying a model's policy without touching it, and cutting the copy down to what acts.

The functions here import SB3 only when they are called, as importing marlvec must not.
"""

from __future__ import annotations

import copy
import functools
from typing import Any

from .. import _pickling
from .preprocessing import STORED_AS, preprocessing_of

# The modules of SB3's and sb3-contrib's policies that only learning calls.
_FOR_LEARNING = (
    *("value_net", "vf_features_extractor", "lstm_critic", "critic"),
    *("critic_target", "actor_target", "q_net_target", "quantile_net_target"),
)
# What their action distributions keep of the last batch, and gSDE's noise, which we draw afresh.
_FROM_LAST_BATCH = (
    *("distribution", "distributions", "gaussian_actions", "_latent_sde"),
    *("weights_dist", "exploration_mat", "exploration_matrices"),
)


def is_policy(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("predict", "set_training_mode", "state_dict"))


def copy_policy(model: Any) -> Any:
    """A model's policy, or a bare one, that shares nothing with the original and cannot learn.

    It carries the model's preprocessing. The copy is made by pickling, as ``deepcopy`` refuses the
    tensors that a policy keeps from its last update.
    """
    policy = _without_optimizers(getattr(model, "policy", model))
    setattr(policy, STORED_AS, preprocessing_of(model))
    policy = _pickling.loads(_pickling.dumps_to_send(policy, "model's policy"))
    for weights in policy.parameters():
        weights.data = weights.data.clone()  # ARS's are views, each pickled with the whole vector
    policy.set_training_mode(False)
    return policy.requires_grad_(False)


def drop_critics(policy: Any) -> None:
    """Takes the critics and target networks out of a copied policy.

    A class of the user's own stays whole, since it may call any of them to act.
    """
    from stable_baselines3.common.policies import BaseModel

    if not type(policy).__module__.startswith(("stable_baselines3.", "sb3_contrib.")):
        return
    empty = BaseModel(policy.observation_space, policy.action_space)  # None has no training mode
    for owner in filter(None, (policy, getattr(policy, "mlp_extractor", None))):
        owner._modules.update({name: empty for name in _FOR_LEARNING if name in owner._modules})
    if distribution := getattr(getattr(policy, "actor", policy), "action_dist", None):
        vars(distribution).update(dict.fromkeys(_FROM_LAST_BATCH))


def _without_optimizers(policy: Any) -> Any:
    """New module objects around the same weights, with no optimisers and no ``torch.compile``.

    ``torch.compile`` wraps a module in one that passes every assignment on to it, and so does a
    copy of that wrapper. Only a copy of the module inside is safe to change.
    """

    @functools.cache  # a module that two parents share stays one module
    def rebuilt(module: Any) -> Any:
        if hasattr(module, "_orig_mod"):
            return rebuilt(module._orig_mod)
        is_parametrized = _is_parametrized(module)
        if is_parametrized:
            original_class: Any = type(module).__base__
            clone: Any = object.__new__(original_class)
            vars(clone).update(vars(module))
        else:
            clone = copy.copy(module)
        clone._modules = {k: v if v is None else rebuilt(v) for k, v in module._modules.items()}
        if is_parametrized:
            _keep_computed_weights(clone)
        for name, value in list(vars(clone).items()):
            if name == "optimizer":
                clone.optimizer = None
            elif hasattr(type(module), name) and hasattr(value, "_torchdynamo_orig_callable"):
                delattr(clone, name)  # a compiled method, which is bound to the live module
        return clone

    return rebuilt(policy)


def _is_parametrized(module: Any) -> bool:
    """Whether torch has given the module a class of its own, which computes weights on demand.

    That is how ``torch.nn.utils.parametrize`` works, and the class refuses to be pickled.
    """
    names = module._modules.get("parametrizations") or ()
    return any(isinstance(getattr(type(module), name, None), property) for name in names)


def _keep_computed_weights(clone: Any) -> None:
    """Makes a copy of a parametrized module work under its original class.

    The weights are computed once, and kept outside the ``state_dict``. What they are computed from
    stays in it, so that the ``state_dict`` still fits the model.
    """
    for name in ("_buffers", "_non_persistent_buffers_set", "_load_state_dict_post_hooks"):
        setattr(clone, name, getattr(clone, name).copy())  # the live module has these too
    compute_weights(clone)
    clone.register_load_state_dict_post_hook(compute_weights)


def compute_weights(module: Any, incompatible_keys: Any = None) -> None:
    """Stored policies call this hook by name, so its name and its module must not change."""
    import torch

    module.parametrizations.eval()  # in training mode, spectral_norm would refine its estimate
    with torch.no_grad():
        for name, compute in module.parametrizations.items():
            module.register_buffer(name, compute().clone(), persistent=False)
