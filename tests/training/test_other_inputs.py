"""A model that is to play on other inputs than it learned on gets a warning, whose cure works."""

import warnings

import gymnasium
import numpy as np
import pytest
import torch
from deployment import Drifting, picture
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from pettingzoo.utils import BaseParallelWrapper
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import (
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
    sync_envs_normalization,
)

import marlvec
from marlvec.sb3 import FrozenPolicy, GameEvalCallback, SelfPlayCallback

pytestmark = pytest.mark.usefixtures("one_torch_thread")

SB3 = {"base_class": "stable_baselines3"}


def trained(env, **network):
    settings = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "seed": 0, "device": "cpu"}
    model = PPO("MlpPolicy", env, policy_kwargs={"net_arch": [8], **network}, **settings).learn(16)
    torch.nn.init.normal_(model.policy.action_net.weight)  # its first weights act alike everywhere
    return model


def in_evaluate(model, game):
    marlvec.evaluate(game, model, 2)


def in_the_callback(model, game):
    model.learn(1, GameEvalCallback(game, games=2, eval_freq=8, verbose=0))


def as_an_opponent(model, game):
    marlvec.concat_vec_envs(game, 1, learners=["p0"], opponent=model).close()


def in_a_pool(model, game):
    as_an_opponent(marlvec.OpponentPool({"random": "random", "model": model}), game)


def frozen(model, game):
    FrozenPolicy(model)


USES = in_evaluate, in_the_callback, as_an_opponent, in_a_pool, frozen
every_use = pytest.mark.parametrize("use", USES)


def use_in_silence(model, game):
    with warnings.catch_warnings(action="error"):
        for use in USES:
            use(model, game)


def return_in_its_own_env(model, seed=0):
    """What the first row earns behind the model's real wrappers."""
    env, total = model.get_env(), 0.0
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = normalizer.norm_reward = False
    env.seed(seed)
    observations, dones = env.reset(), [False]
    while not dones[0]:
        observations, rewards, dones, _ = env.step(model.predict(observations, None, None, True)[0])
        total += rewards[0]
    return pytest.approx(total, abs=1e-3)


def score(game, policy):
    return marlvec.evaluate(game, policy, 1).agent_returns["p0"][0]


# Subclasses of SB3's wrappers.


class Squashing(VecNormalize):
    def _normalize_obs(self, obs, obs_rms):
        return np.tanh(super()._normalize_obs(obs, obs_rms))


class Prefilled(VecFrameStack):
    def reset(self):
        return np.tile(super().reset()[:, -4:], 2)


class Mirroring(VecTransposeImage):
    @staticmethod
    def transpose_image(image):
        return VecTransposeImage.transpose_image(image)[..., ::-1].copy()


class Halving(VecMonitor):
    def reset(self):
        return super().reset() / 2

    def step_wait(self):
        observations, *rest = super().step_wait()
        return observations / 2, *rest


def patched(env):
    env = VecNormalize(env)
    env._normalize_obs = lambda obs, obs_rms: obs - obs_rms.mean
    return env


@every_use
def test_an_overridden_normalisation_is_named(vec, use):
    model = trained(Squashing(vec(Drifting, 1, **SB3)))
    with pytest.warns(marlvec.MarlvecWarning, match="Squashing changes in _normalize_obs"):
        use(model, Drifting)


@pytest.mark.parametrize(
    ("wrap", "space", "named"),
    [
        (lambda env: Prefilled(env, 2), None, "Prefilled changes in reset"),
        (Mirroring, picture(), "Mirroring changes in transpose_image"),
        (Halving, None, "Halving changes in reset, step_wait"),
        (patched, None, "VecNormalize changes in _normalize_obs"),
    ],
)
def test_other_overrides_are_named(vec, wrap, space, named):
    model = trained(wrap(vec(Drifting(space), 1, **SB3)))
    with pytest.warns(marlvec.MarlvecWarning, match=named):
        FrozenPolicy(model)


def test_self_play_names_an_override(vec):
    pool = marlvec.OpponentPool({"random": "random"})
    model = trained(Squashing(vec(Drifting, 1, learners=["p0"], opponent=pool, **SB3)))
    with pytest.warns(marlvec.MarlvecWarning, match="Squashing"):
        model.learn(8, SelfPlayCallback(pool, every=8))


def test_subclasses_that_leave_observations_alone_cause_no_warning(vec):
    class ClippedRewards(VecNormalize):
        def normalize_reward(self, reward):
            return np.sign(reward)

    class Logging(VecMonitor):
        def step_wait(self):
            self.last = super().step_wait()
            return self.last

    env = VecFrameStack(ClippedRewards(Logging(vec(Drifting, 1, **SB3))), 2)
    use_in_silence(trained(env), Drifting)


def test_a_function_that_does_the_wrappers_work_cures_an_override(vec):
    model = trained(Squashing(vec(Drifting, 1, **SB3)))

    def play(agent, observations):
        return model.predict(model.env.normalize_obs(observations), deterministic=True)[0]

    expected = return_in_its_own_env(model)
    assert score(Drifting, play) == expected
    with pytest.warns(marlvec.MarlvecWarning):
        assert score(Drifting, model) != expected


def test_moving_the_change_into_the_network_or_the_game_cures_an_override(vec):
    class Extractor(FlattenExtractor):
        def forward(self, observations):
            return super().forward(observations).tanh()

    class Rooted(Drifting):
        def observe(self, agent, action=0):
            return np.sqrt(super().observe(agent)) + 5

    for game, network in (Drifting, {"features_extractor_class": Extractor}), (Rooted, {}):
        model = trained(VecNormalize(vec(game, 1, **SB3)), **network)
        assert score(game, FrozenPolicy(model)) == return_in_its_own_env(model)
        use_in_silence(model, game)


# A new VecNormalize.


@pytest.fixture
def saved(vec, tmp_path):
    """A model whose files lie in `tmp_path`."""
    model = trained(VecNormalize(vec(Drifting, 1, **SB3)))
    model.save(tmp_path / "model")
    model.env.save(tmp_path / "statistics")
    return model


@every_use
@pytest.mark.parametrize("was_reset", [False, True])
def test_a_new_vecnormalize_is_named(vec, saved, tmp_path, use, was_reset):
    env = VecNormalize(vec(Drifting, 1, **SB3))
    if was_reset:
        env.reset()
    with pytest.warns(marlvec.MarlvecWarning, match="(?s)VecNormalize is new.*VecNormalize.load"):
        use(PPO.load(tmp_path / "model", env), Drifting)


def test_a_new_vecnormalize_is_named_after_set_parameters(vec, saved, tmp_path):
    env = VecNormalize(vec(Drifting, 1, **SB3))
    model = PPO("MlpPolicy", env, policy_kwargs={"net_arch": [8]}, device="cpu")
    FrozenPolicy(model)  # it has not learned yet
    model.set_parameters(tmp_path / "model")
    with pytest.warns(marlvec.MarlvecWarning, match="VecNormalize is new"):
        FrozenPolicy(model)


def test_a_new_vecnormalize_is_named_for_an_off_policy_model_and_when_it_is_frozen(vec, tmp_path):
    settings = {"buffer_size": 32, "learning_starts": 4, "policy_kwargs": {"net_arch": [8]}}
    model = SAC("MlpPolicy", VecNormalize(vec(Drifting, 1, **SB3)), batch_size=4, **settings)
    FrozenPolicy(model.learn(8))
    model.set_env(env := VecNormalize(vec(Drifting, 1, **SB3), training=False))
    env.step(model.predict(env.reset())[0])
    with pytest.warns(marlvec.MarlvecWarning, match="VecNormalize is new"):
        FrozenPolicy(model)


def test_statistics_that_were_loaded_copied_or_set_cure_it(vec, saved, tmp_path):
    loaded = VecNormalize.load(tmp_path / "statistics", vec(Drifting, 1, **SB3))
    copied, by_hand = (VecNormalize(vec(Drifting, 1, **SB3), training=False) for _ in range(2))
    sync_envs_normalization(saved.env, copied)
    by_hand.obs_rms.mean, by_hand.obs_rms.var = loaded.obs_rms.mean, loaded.obs_rms.var
    expected = return_in_its_own_env(saved)
    for env in loaded, copied, by_hand:
        model = PPO.load(tmp_path / "model", env)
        assert score(Drifting, model) == expected
    use_in_silence(model, Drifting)


def test_norm_obs_false_cures_it_for_a_model_that_learned_on_raw_observations(vec):
    model = trained(vec(Drifting, 1, **SB3))
    expected = return_in_its_own_env(model)
    model.set_env(VecNormalize(vec(Drifting, 1, **SB3), norm_obs=False))
    assert score(Drifting, model) == expected
    use_in_silence(model, Drifting)


def test_a_model_that_has_not_learned_needs_no_statistics(vec):
    env = VecNormalize(vec(Drifting, 1, **SB3))
    use_in_silence(PPO("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1), Drifting)


# Statistics inside the game.


class Standardised(BaseParallelWrapper):
    def __init__(self):
        super().__init__(Drifting())
        self.moments = {agent: RunningMeanStd(shape=(4,)) for agent in self.possible_agents}

    def reset(self, seed=None, options=None):
        observations, infos = self.env.reset(seed, options)
        return self.scale(observations), infos

    def step(self, actions):
        observations, *rest = self.env.step(actions)
        return self.scale(observations), *rest

    def scale(self, observations):
        for agent, seen in observations.items():
            self.moments[agent].update(seen[None])
        return {agent: seen - self.moments[agent].mean for agent, seen in observations.items()}


def pendulum():
    return gymnasium.make("Pendulum-v1", max_episode_steps=6)


def normalised_pendulum():
    return NormalizeObservation(pendulum())


@every_use
def test_statistics_in_a_wrapper_of_the_game_are_named(vec, use):
    model = trained(vec(Standardised, 1, **SB3))
    with pytest.warns(marlvec.MarlvecWarning, match="statistics, in Standardised.*VecNormalize"):
        use(model, Standardised)


def test_gymnasiums_wrapper_is_named_in_any_layout_and_after_the_env_is_closed(make, layout):
    with make(normalised_pendulum, 2, **SB3) as env:
        model = trained(env)
    with pytest.warns(marlvec.MarlvecWarning, match="in NormalizeObservation.*does not keep"):
        policy = FrozenPolicy(model)
    with pytest.warns(marlvec.MarlvecWarning, match="in NormalizeObservation.*afresh"):
        marlvec.evaluate(normalised_pendulum, policy, 2, **layout)


def test_a_game_that_lacks_the_wrapper_is_named_also_for_sb3s_own_vector_env():
    model = trained(normalised_pendulum())
    with pytest.warns(marlvec.MarlvecWarning, match="NormalizeObservation.*game without them"):
        marlvec.evaluate(pendulum, model, 2)


def test_the_statistics_of_a_training_copy_cure_it(vec):
    model = trained(env := vec(normalised_pendulum, 1, **SB3))
    env.set_attr("update_running_mean", False)
    game = normalised_pendulum()
    game.update_running_mean = False
    with pytest.warns(marlvec.MarlvecWarning, match="afresh"):
        marlvec.evaluate(game, model, 1)
    game.obs_rms = env.get_attr("obs_rms")[0]
    assert marlvec.evaluate(game, model, 1).agent_returns["agent_0"] == return_in_its_own_env(model)


def test_vecnormalize_around_the_vector_env_cures_it(vec):
    model = trained(VecNormalize(vec(pendulum, 1, **SB3)))
    result = marlvec.evaluate(pendulum, FrozenPolicy(model), 1)
    assert result.agent_returns["agent_0"] == return_in_its_own_env(model)


def test_no_warning_for_random_play_scaled_rewards_or_play_in_the_training_copies(vec):
    with warnings.catch_warnings(action="error"):
        marlvec.evaluate(Standardised, "random", 2)
        model = trained(vec(lambda: NormalizeReward(pendulum()), 1, **SB3))
        marlvec.evaluate(lambda: NormalizeReward(pendulum()), FrozenPolicy(model), 2)
        pool = marlvec.OpponentPool({"random": "random"})
        model = trained(env := vec(Standardised, 1, learners=["p0"], opponent=pool, **SB3))
        model.learn(16, SelfPlayCallback(pool, every=8))
        env.set_opponent(model)
