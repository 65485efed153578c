"""VMAS, a simulator that others wrote, as an array game."""

import numpy as np
import pytest
import torch
import vmas
from gymnasium.vector.utils import batch_space
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecFrameStack
from vmas.scenarios.balance import Scenario

import marlvec
from marlvec._games.quirks import vmas as quirk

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
    assert vec(lambda: balance(2), 3).reset()[0].shape == (12, 16)


def test_rewards_in_a_column_are_one_number_for_each_copy(vec):
    env = vec(lambda: vmas.make_env("wheel", num_envs=1), 3, base_class="pettingzoo")
    env.reset(seed=3)
    bare = vmas.make_env("wheel", num_envs=3, dict_spaces=True)
    bare.reset(seed=int(np.random.default_rng(3).integers(2**32)))
    for step in range(5):
        actions = actions_for(env, step)
        expected = bare.step(actions)[1]["agent_0"].numpy()
        assert expected.shape == (3, 1)
        np.testing.assert_equal(env.step(actions)[1]["agent_0"], expected[:, 0])


def test_a_reset_does_not_seed_the_gpus(vec, monkeypatch):
    """No GPU is needed to see whether torch is asked to seed one."""
    seeded = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: seeded.append("cuda"))
    monkeypatch.setattr(torch.mps, "manual_seed", lambda seed: seeded.append("mps"))
    play(vec(balance, 4, base_class="pettingzoo"))
    assert seeded == []
    balance().seed(0)
    assert sorted(seeded) == ["cuda", "mps"]


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_on_a_simulated_gpu_the_game_and_the_trainer_do_not_disturb_each_other(
    vec, monkeypatch, kind
):
    """A generator on the CPU stands in for the GPU's, and the game's observations draw from it."""
    gpu, on_cpu, draws = torch.Generator(), torch.Generator, quirk.Draws
    module = getattr(torch, kind)
    monkeypatch.setattr(module, "get_rng_state", lambda device: gpu.get_state())
    monkeypatch.setattr(module, "set_rng_state", lambda state, device: gpu.set_state(state))
    monkeypatch.setattr(quirk, "Draws", lambda device: draws(torch.device(kind)))
    monkeypatch.setattr(
        Scenario, "observation", lambda self, _: torch.rand(self.world.batch_dim, 2, generator=gpu)
    )
    env = vec(lambda: vmas.make_env(Scenario(), num_envs=1), 4, base_class="pettingzoo")
    monkeypatch.setattr(torch, "Generator", lambda device: on_cpu())
    runs = []
    for trainers_seed in (1, 2):
        before = gpu.manual_seed(trainers_seed).get_state()
        runs.append(play(env, steps=5))
        assert torch.equal(gpu.get_state(), before)
    np.testing.assert_equal(*runs)
    assert len(np.unique(runs[0], axis=0)) == 6


@pytest.mark.parametrize(
    "name",
    [
        "ArrayWrapper",
        "agent_indicator_v0",
        "array_game_to_parallel",
        "frame_stack_v1",
        "pad_action_space_v0",
        "pad_observations_v0",
    ],
)
def test_it_cannot_be_wrapped(name):
    with pytest.raises(
        marlvec.ArgumentTypeError, match=f"{name} cannot take a VMAS.*VecFrameStack"
    ):
        getattr(marlvec, name)(balance())


def test_its_vector_env_can_be_wrapped(vec):
    env = VecFrameStack(vec(balance, 2, base_class="stable_baselines3"), 3)
    assert env.reset().shape == env.step(np.zeros((8, 2)))[0].shape == (8, 48)
