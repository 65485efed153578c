"""What functions are given when they play, and how models that sample are seeded."""

import numpy as np
import pytest
import torch
from deployment import Drifting
from games import Game
from stable_baselines3 import PPO, SAC

import marlvec
from marlvec.sb3 import FrozenPolicy

pytestmark = pytest.mark.usefixtures("one_torch_thread")

SDE = {"use_sde": True, "seed": 0, "device": "cpu"}
SETTINGS = {
    PPO: {"n_steps": 8, "batch_size": 8, "n_epochs": 1, **SDE},
    SAC: {"buffer_size": 64, "learning_starts": 4, "batch_size": 4, "train_freq": 4, **SDE},
}


def test_a_parameter_with_a_default_of_its_own_is_left_alone(vec):
    given = []

    def opponent(agent, observations, copies=2, *, new_game=False, masks=None):
        given.append((copies, new_game, masks.shape))
        return np.zeros(len(observations), int)

    env = vec(Game(), 3, learners=["p0"], opponent=opponent)
    env.reset()
    env.step([0] * 3)
    assert given == [(2, False, (3, 3))]


@pytest.mark.parametrize("algorithm", SETTINGS)
def test_gsde_noise_follows_the_seed(vec, tmp_path, algorithm):
    class Still(Drifting):
        def observe(self, agent, action=0):
            return np.float32([5, 6, 7, 8])

    env = vec(Still, 1, base_class="stable_baselines3")
    algorithm("MlpPolicy", env, **SETTINGS[algorithm]).save(tmp_path / "model")
    first, second = (algorithm.load(tmp_path / "model", seed=seed) for seed in (1, 2))

    def returns(player, seed=0):
        result = marlvec.evaluate(Still, player, 4, seed=seed, deterministic=False)
        return result.returns["p0"].tolist()

    assert returns(first) == returns(second) == returns(FrozenPolicy(second))
    assert len({*returns(first), *returns(first, seed=9)}) == 8


@pytest.mark.parametrize("algorithm", SETTINGS)
def test_playing_leaves_a_live_models_own_noise_and_learning_as_they_were(vec, algorithm):
    def weights(play):
        def opponent(agent, observations):
            if play:
                marlvec.evaluate(Drifting, model, 1, deterministic=False)
                FrozenPolicy(model)
            return np.zeros((len(observations), 2), np.float32)

        env = vec(Drifting, 2, base_class="stable_baselines3", learners=["p0"], opponent=opponent)
        model = algorithm("MlpPolicy", env, **SETTINGS[algorithm])
        return model.learn(16).policy.parameters_to_vector()

    np.testing.assert_array_equal(weights(play=True), weights(play=False))


def test_the_generator_of_an_mps_device_is_seeded_and_put_back(monkeypatch):
    """torch's own `mps` functions run here, on a CPU generator in the place of the device's."""
    generator = torch.Generator()
    monkeypatch.setattr(torch.mps, "_get_default_mps_generator", lambda: generator)
    monkeypatch.setattr(torch._C, "_has_mps", True)

    class OnMps:
        device = torch.device("mps")

        def predict(self, observations):
            return torch.randint(3, (len(observations),), generator=generator).numpy(), None

    def returns(own_seed):
        before = generator.manual_seed(own_seed).get_state()
        result = marlvec.evaluate(Game, OnMps(), 8)
        assert torch.equal(generator.get_state(), before)
        return result.returns["p0"].tolist()

    assert returns(1) == returns(2) and len(set(returns(1))) > 1
