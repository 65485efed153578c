"""VMAS, a simulator that others wrote, as an array game."""

import numpy as np
import pytest
import torch
import vmas
from gymnasium.vector.utils import batch_space
from stable_baselines3 import PPO

import marlvec

pytestmark = [
    pytest.mark.filterwarnings("ignore"),  # VMAS's own
    pytest.mark.filterwarnings("error::marlvec.MarlvecWarning"),
]


def balance(num_envs=1, **options):
    return vmas.make_env("balance", num_envs=num_envs, max_steps=12, n_agents=4, **options)


def actions_for(env, seed):
    spaces = {a: batch_space(env.action_space(a), env.num_copies) for a in env.possible_agents}
    return {agent: (space.seed(seed), space.sample())[1] for agent, space in spaces.items()}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"continuous_actions": False},
        {"continuous_actions": False, "multidiscrete_actions": True},
    ],
)
def test_the_data_is_what_vmas_itself_gives(vec, options):
    env = vec(lambda: balance(**options), 6, base_class="pettingzoo")
    observations = env.reset(seed=3)[0]
    bare = balance(6, dict_spaces=True, terminated_truncated=True, **options)
    expected = bare.reset(seed=int(np.random.default_rng(3).integers(2**32)))
    assert env.possible_agents == [f"agent_{i}" for i in range(4)]  # the scenario's keyword holds
    for step in range(12):
        np.testing.assert_equal(observations, {a: x.numpy() for a, x in expected.items()})
        actions = actions_for(env, step)
        observations, rewards, terminations, truncations, infos = env.step(actions)
        expected, earned, terminated, truncated, told = bare.step(actions)
        for agent in env.possible_agents:
            np.testing.assert_equal(rewards[agent], earned[agent].numpy())
            np.testing.assert_equal(terminations[agent], terminated.numpy())
            np.testing.assert_equal(truncations[agent], truncated.numpy())
            assert [own["pos_rew"] for own in infos[agent]] == told[agent]["pos_rew"].tolist()
    last = [own["terminal_observation"] for own in infos["agent_0"]]
    np.testing.assert_equal(last, expected["agent_0"].numpy())


def play(env, steps=30):
    history = [env.reset(seed=0)[0]["agent_0"]]
    history += [env.step(actions_for(env, step))[0]["agent_0"] for step in range(steps)]
    return np.array(history)


def test_a_run_repeats_in_one_layout_and_its_copies_differ(vec):
    before = torch.get_rng_state()
    here = vec(balance, 4, base_class="pettingzoo")
    np.testing.assert_equal(play(here), play(here))
    assert torch.equal(before, torch.get_rng_state())
    env = vec(balance, 4, num_cpus=2, base_class="pettingzoo")
    np.testing.assert_equal(history := play(env), play(env))
    assert len(np.unique(history[0], axis=0)) == len(np.unique(history[12], axis=0)) == 4


def test_some_copies_are_reset_alone(vec):
    env = vec(balance, 3, base_class="pettingzoo")
    env.reset(seed=0)
    last = env.step(actions_for(env, 0))[0]["agent_0"]
    fresh = env.reset(options={"reset_mask": np.array([False, True, False])})[0]["agent_0"]
    assert (fresh == last).all(axis=1).tolist() == [True, False, True]
    assert env.steps.tolist() == [1, 0, 1]


def test_ppo_trains_and_is_evaluated(vec):
    env = vec(balance, 16, num_cpus=2, base_class="stable_baselines3", episode_statistics=True)
    model = PPO("MlpPolicy", env, n_steps=16, batch_size=256, n_epochs=1, seed=0).learn(1024)
    assert len(model.ep_info_buffer) >= 64
    assert marlvec.evaluate(balance, model, 40).lengths.max() == 12


def test_an_instance_of_another_size_is_refused(vec):
    with pytest.raises(marlvec.ArgumentError, match="Pass a function that makes it"):
        vec(balance(2), 3)
