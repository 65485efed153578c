"""SB3's models as opponents, their snapshots, and statistics by team."""

import pickle

import numpy as np
import pytest
import torch
from games import Echo, Game, Nim, Sides
from gymnasium import spaces
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize

import marlvec
from marlvec.sb3 import AgentStatistics, SelfPlayCallback

SB3 = "stable_baselines3"
SMALL = {"n_steps": 8, "batch_size": 16, "n_epochs": 1, "device": "cpu", "seed": 0}
RED = {"base_class": SB3, "learners": ["red"]}


pytestmark = pytest.mark.usefixtures("one_torch_thread")


def inputs_of(module):
    """The list that gets the input of each of the module's forward passes."""
    seen = []
    module.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0].numpy()))
    return seen


def test_a_model_makes_one_forward_pass_for_all_its_agents_and_copies(make):
    env = make(Sides(9), 3, opponent="random", **RED)
    model = PPO("MlpPolicy", env, n_steps=64, device="cpu")
    seen = inputs_of(model.policy.mlp_extractor.policy_net)
    for opponent in model, marlvec.OpponentPool({"only": model}):
        env.set_opponent(opponent)
        env.reset(seed=0)
        env.step([0] * 27)
        assert seen.pop().tolist() == [[c, 0, i] for c in range(3) for i in range(9, 18)]
        assert not seen and model.policy.training


def test_a_recurrent_model_remembers_each_agents_game_and_no_other(vec):
    env = vec([Sides(length=2), Sides(length=3)], 2, opponent="random", **RED)
    model = RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 4}, **SMALL)
    seen = inputs_of(model.policy.mlp_extractor.policy_net)
    env.set_opponent(model)
    env.reset(seed=0)
    for _ in range(6):
        env.step([0] * 4)
    ours, state = np.stack(seen), None
    for step in range(6):
        times = np.repeat([step % 2, step % 3], 2)
        observations = np.stack([[0, 0, 1, 1], times, [2, 3, 2, 3]], axis=1)
        state = model.predict(observations, state, episode_start=times == 0)[1]
    assert np.allclose(ours, seen[6:]) and not np.allclose(ours[0], ours[1])


@pytest.mark.parametrize("in_a_dict", [False, True])
def test_a_model_plays_through_its_own_statistics(vec, tmp_path, in_a_dict):
    if in_a_dict:
        env = vec(Nim(9), 4, base_class=SB3, learners=["first"], opponent="random")
    else:
        env = vec(Sides(1), 4, opponent="random", **RED)
    normalizer = VecNormalize(env, norm_obs_keys=["observation"] if in_a_dict else None)
    model = MaskablePPO("MultiInputPolicy", normalizer, **SMALL) if in_a_dict else None
    model = model or PPO("MlpPolicy", normalizer, **SMALL)
    pool = marlvec.OpponentPool({"random": "random"})
    with pytest.warns(UserWarning, match="not the opponent of any env"):
        model.learn(32, SelfPlayCallback(pool, every=32))
    model.save(tmp_path / "model.zip")
    normalizer.save(tmp_path / "statistics.pkl")

    def sight(opponent):
        seen = inputs_of(getattr(opponent, "policy", opponent).mlp_extractor.policy_net)
        env.set_opponent(opponent)
        env.reset(seed=0)
        env.step([0] * 4)
        return seen[0]

    stored = pickle.loads(pickle.dumps(marlvec.OpponentPool({"model": model}))).members["model"]
    statistics = VecNormalize.load(tmp_path / "statistics.pkl", env)
    loaded = type(model).load(tmp_path / "model.zip", env=statistics)
    with pytest.warns(UserWarning, match="(?s)loaded without it.*VecNormalize.load"):
        raw = sight(type(model).load(tmp_path / "model.zip"))
    right = sight(model)
    moments = normalizer.obs_rms["observation"] if in_a_dict else normalizer.obs_rms
    assert np.allclose(right[:, 0], (raw[:, 0] - moments.mean[0]) / np.sqrt(moments.var[0]))
    moments.mean += 1  # as later learning would
    for opponent in stored, loaded, pool.members["step_32"]:
        assert np.allclose(sight(opponent), right)


def test_a_model_that_does_not_fit_is_refused_before_any_game(vec):
    env = vec(Sides(unlike=True), 2, opponent="random", **RED)
    model = DQN("MlpPolicy", env, buffer_size=8, device="cpu")
    misfit = r"(?s)'blue_0' has the observation space Box.*\(3,\).*\(4,\).*Pass a model"
    with pytest.raises(marlvec.ArgumentError, match=misfit):
        vec(Sides(unlike=True), 2, opponent=model, **RED)
    with pytest.raises(marlvec.ArgumentError, match=misfit):
        env.set_opponent(marlvec.OpponentPool({"mine": model}))
    env.set_opponent(pool := marlvec.OpponentPool({"random": "random"}))
    with pytest.raises(marlvec.ArgumentError, match=misfit):
        pool.add("mine", model.policy)
    assert list(pool.members) == ["random"]
    with pytest.raises(marlvec.ArgumentError, match=r"action space Discrete\(3\)"):
        vec(Echo(spaces.Box(0, 1, (3,))), 1, learners=["p0"], opponent=model)


def test_a_model_fits_a_cube_of_observations_that_is_no_image(vec):
    cube = spaces.Box(0, 1, (3, 3, 3))
    env = vec(Echo(cube), 2, base_class=SB3, learners=["p0"], opponent="random")
    env.set_opponent(PPO("MlpPolicy", env, **SMALL))
    env.reset()
    assert env.step(np.zeros((2, 3, 3, 3), np.float32))[0].shape == (2, 3, 3, 3)


def test_a_wrapper_that_a_model_must_play_without_is_named(vec):
    class Doubled(VecEnvWrapper):
        def reset(self):
            return 2 * self.venv.reset()

        def step_wait(self):
            observations, *rest = self.venv.step_wait()
            return 2 * observations, *rest

    pool = marlvec.OpponentPool({"random": "random"})
    model = PPO("MlpPolicy", Doubled(vec(Sides(), 2, opponent=pool, **RED)), **SMALL)
    with pytest.warns(UserWarning, match="without Doubled"):
        marlvec.evaluate(Sides(), model, 1)
    with pytest.warns(UserWarning, match="without Doubled"):
        model.learn(1, SelfPlayCallback(pool, every=1))


class Pictures(Game):
    def observation_space(self, agent):
        return spaces.Box(0, 255, (7, 8, 3), np.uint8)

    def observe(self, agent, action=0):
        return np.arange(self.t, self.t + 168, dtype=np.uint8).reshape(7, 8, 3)


@pytest.mark.parametrize("frames", [1, 2])
def test_a_stored_snapshot_sees_what_the_model_did_through_its_wrappers(vec, frames):
    pool = marlvec.OpponentPool({"random": "random"})
    env = vec(Pictures(), 2, base_class=SB3, learners=["p0"], opponent=pool)
    model = PPO("MlpPolicy", VecFrameStack(env, frames), **SMALL)
    model.learn(16, SelfPlayCallback(pool, every=16))
    snapshot = pickle.loads(pickle.dumps(pool)).members["step_16"]
    seen = inputs_of(snapshot.features_extractor)
    env.set_opponent(snapshot)
    own = [model.env.reset(), *(model.env.step([0, 0])[0] for _ in range(5))]  # both see the same
    assert np.allclose(np.stack(seen) * 255, own[:5], atol=1e-3)
    assert own[0].shape == (2, 3 * frames, 7, 8)
    if frames == 1:  # a bare policy puts the channels first itself
        env.set_opponent(model.policy)
        env.step([0, 0])


def test_self_play_keeps_the_newest_frozen_snapshots_and_resumes(vec):
    def train(pool, steps, model=None):
        options = {"learners": ["first"], "opponent": pool, "shuffle_seats": True}
        env = vec(Nim(7), 2, base_class=SB3, **options)
        model = model or MaskablePPO("MultiInputPolicy", env, **SMALL)
        model.set_env(env)
        callback = SelfPlayCallback(pool, every=32, keep=2)
        return model.learn(steps, callback, reset_num_timesteps=False)

    def weights(policy):
        return torch.nn.utils.parameters_to_vector(policy.parameters()).tolist()

    pool, twin = (marlvec.OpponentPool({"random": "random"}) for _ in range(2))
    train(twin, 96)
    model = train(pool, 96)
    assert list(pool.members) == ["random", "step_64", "step_96"]
    assert pool.results == twin.results and sum(pool.results["step_32"].values())
    then = weights(model.policy)
    assert weights(pool.members["step_96"]) == then != weights(pool.members["step_64"])
    loaded = pickle.loads(pickle.dumps(pool))
    train(loaded, 32, model)
    assert list(loaded.members) == ["random", "step_96", "step_128"]
    assert weights(pool.members["step_96"]) == weights(loaded.members["step_96"]) == then
    assert weights(model.policy) != then
    with pytest.raises(marlvec.ArgumentTypeError, match="needs an OpponentPool"):
        SelfPlayCallback(model)


def logged(env):
    model = PPO("MlpPolicy", env, **SMALL).learn(1, AgentStatistics(), log_interval=9)
    return {k: v for k, v in model.logger.name_to_value.items() if not k.startswith("train/")}


class RedWins(Sides):
    def step(self, actions):
        result = super().step(actions)
        result[1].update({agent: 1 + ("red" in agent) for agent in actions})
        return result


def test_statistics_have_a_line_for_each_team_and_not_for_each_of_many_agents(vec):
    assert logged(vec(RedWins(9), 2, opponent="random", **RED)) == {
        "teams/red/ep_rew_mean": 6,
        "teams/blue/ep_rew_mean": 3,
        "teams/red/win_rate": 1,
        "teams/blue/win_rate": 0,
        "learners/win_rate": 1,
        "learners/draw_rate": 0,
        "learners/loss_rate": 0,
        "game/ep_rew_mean": 54,
        "game/best_rew_mean": 6,
        "game/worst_rew_mean": 6,
        "game/ep_len_mean": 3,
        "game/count": 4,
    }


def test_statistics_follow_shuffled_seats(vec):
    log = logged(vec(RedWins(1, length=1), 2, opponent="random", shuffle_seats=True, **RED))
    assert (log["agents/red_0/ep_rew_mean"], log["agents/blue_0/ep_rew_mean"]) == (2, 1)
    assert log["teams/red/win_rate"] == 1 and 0 < log["learners/win_rate"] < 1
    assert log["game/ep_rew_mean"] == 1 + log["learners/win_rate"]


def test_statistics_of_one_teams_env_see_the_other_team():
    with marlvec.sb3.team_envs(RedWins(length=2), 2) as envs:
        models = {team: PPO("MlpPolicy", env, **SMALL) for team, env in envs.items()}
        marlvec.sb3.learn_together(models, 16, {"blue": (statistics := AgentStatistics())})
    log = statistics._means
    assert (log["teams/red/ep_rew_mean"], log["teams/blue/ep_rew_mean"]) == (4, 2)
    assert (log["teams/red/win_rate"], log["game/ep_rew_mean"]) == (1, 4)


def test_a_flag_on_an_agent_that_stays_ends_no_game(vec):
    class Staying(RedWins):
        def step(self, actions):
            result = super().step(actions)
            result[2]["red_0"] = True
            return result

    log = logged(vec(Staying(1, length=4), 2, base_class=SB3))
    assert (log["game/count"], log["game/ep_len_mean"], log["teams/red/ep_rew_mean"]) == (4, 4, 8)
