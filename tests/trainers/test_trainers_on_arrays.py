"""AgileRL and TorchRL get from an array game what they get from the same PettingZoo game."""

import numpy as np
import pytest
import torch
from array_games import ArrayBurn, Burn
from tensordict import assert_allclose_td
from torchrl.envs.utils import check_env_specs

import marlvec


def test_agilerl(make, vec):
    envs = make(ArrayBurn(), 5, base_class="agilerl"), vec(Burn(), 5, base_class="agilerl")
    np.testing.assert_equal(*(env.reset(seed=0) for env in envs))
    moves = dict.fromkeys(envs[0].agents, np.ones(5, int))
    for _ in range(14):
        ours, theirs = (env.step(moves) for env in envs)
        for infos in (ours[4], theirs[4]):
            for info in infos.values():
                info["final_obs"] = list(info.get("final_obs", ()))
        np.testing.assert_equal(ours, theirs)


def burn_one(tensordict):
    for team in ("red", "blue"):
        tensordict[team, "action"] = torch.ones(5, 2, dtype=torch.int64)
    return tensordict


def test_torchrl(make, vec):
    rollouts = []
    for env in (make(ArrayBurn(), 5, base_class="torchrl"), vec(Burn(), 5, base_class="torchrl")):
        env.add_state_key().set_seed(0)
        rollouts.append(env.rollout(14, burn_one, break_when_any_done=False))
    assert rollouts[0]["next", "done"].sum() >= 10
    assert_allclose_td(*rollouts, rtol=0, atol=0)


def test_torchrl_checks_the_specs_and_cannot_step_some_copies(vec):
    env = vec(marlvec.mpe.simple_tag(), 3, base_class="torchrl")
    check_env_specs(env)
    tensordict = env.rand_action(env.reset())
    tensordict["_step"] = torch.tensor([True, False, True])
    with pytest.raises(marlvec.UnsupportedError, match="steps all at once"):
        env.step(tensordict)
