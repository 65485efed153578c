"""Stable-Baselines3's VecEnv contract, and its algorithms and wrappers on a marlvec env."""

import copy
import inspect
import logging
import os
import sys
import threading
import time

import gymnasium
import imageio.v2 as imageio
import numpy as np
import psutil
import pytest
import threadpoolctl
import torch
import tqdm
from games import Comings, Echo, Game, Masked, Nim, Reusing, at
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common import vec_env as sb3
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.monitor import Monitor

import marlvec

SB3 = "stable_baselines3"
SMALL = {"n_steps": 8, "batch_size": 16, "n_epochs": 1, "device": "cpu"}


pytestmark = pytest.mark.usefixtures("one_torch_thread")


def test_it_is_a_vec_env_with_one_shot_seeds_and_options(make):
    env = make(Game(render_mode="rgb_array"), 2, base_class=SB3)
    assert isinstance(env, sb3.VecEnv) and not isinstance(env, sb3.VecEnvWrapper)
    assert type(env) is marlvec.sb3.SB3VecEnv and env.unwrapped is env
    assert env.metadata["render_fps"] == 7
    assert env.seed(10) == [10, 10, 11, 11]
    env.set_options([{"a": 1}, {"a": 1}, {}, {}])
    assert env.reset()[:, 0].tolist() == [10, 10, 11, 11]
    assert env.get_attr("options", [0, 2]) == [{"a": 1}, None]
    assert [image[0, 0, 0] for image in env.get_images()] == [10, 10, 11, 11]
    assert env.render().shape == (32, 16, 3)
    env.reset()
    assert env.get_attr("seeds", 0) == [[10, None]] and env.options is None
    with pytest.raises(ValueError, match="share one game"):
        env.set_options([{"a": 1}, {"a": 2}, {}, {}])


def test_endings_have_sb3s_keys(make):
    env = make(Reusing(), 2, base_class=SB3)
    env.reset()
    _, _, dones, infos = [env.step(np.zeros(4, int)) for _ in range(3)][-1]
    assert dones.dtype == bool and dones.all()
    assert infos[0]["TimeLimit.truncated"] is True and infos[0]["t"] == 3
    assert infos[0]["terminal_observation"][1] == 3 and env.reset_infos[0]["t"] == 0


def test_a_terminated_row_is_not_marked_as_truncated(vec):
    env = vec(Comings(), 1, base_class=SB3, black_death=True)
    env.reset()
    infos = [env.step(np.zeros(3, int)) for _ in range(5)][-1][3]
    assert [info["TimeLimit.truncated"] for info in infos] == [False, True, True]


def test_attributes_reach_through_sb3s_wrappers(vec):
    env = sb3.VecNormalize(sb3.VecMonitor(vec(gymnasium.make("CartPole-v1"), 2, 2, SB3)))
    assert env.spec.reward_threshold == 475
    game = Game()
    game.returns = "also an attribute of VecNormalize"
    del game.render_mode
    env = sb3.VecMonitor(sb3.VecNormalize(vec(game, 2, 2, SB3)))
    assert env.returns.shape == (4,) and env.length == 3
    with pytest.raises(AttributeError, match="spec") as caught:
        _ = env.spec.reward_threshold
    assert type(caught.value) is AttributeError
    assert env.env_is_wrapped(Monitor) == [False] * 4
    torch_loaded = env.env_method("run", lambda game: "torch" in sys.modules)
    assert not any(torch_loaded)
    assert vec(Monitor(gymnasium.make("CartPole-v1")), 1, 0, SB3).env_is_wrapped(Monitor) == [True]


def test_vec_normalize_clears_each_finished_rows_return_and_reloads(vec, tmp_path):
    env = sb3.VecNormalize(vec([Game(length=3), Game(length=4)], 2, base_class=SB3))
    env.reset()
    for _ in range(3):
        env.step(np.ones(4, int))
    assert (env.returns != 0).tolist() == [False, False, True, True]
    env.save(tmp_path / "statistics")
    loaded = sb3.VecNormalize.load(tmp_path / "statistics", vec(Game(), 2, 2, SB3))
    np.testing.assert_array_equal(loaded.obs_rms.mean, env.obs_rms.mean)
    assert loaded.reset().shape == (4, 4)


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters())


def test_ppo_trains_to_the_same_weights_in_any_layout(vec):
    trained = []
    for num_cpus in (0, 2, 3, "auto"):
        model = PPO("MlpPolicy", vec(Game(), 4, num_cpus, SB3), seed=1, **SMALL)
        untrained = weights(model).clone()
        trained.append(weights(model.learn(256)))
    assert all(torch.equal(trained[0], other) for other in trained[1:])
    assert not torch.equal(trained[0], untrained)


def test_off_policy_algorithms_store_the_true_last_observation(vec):
    options = {"learning_starts": 8, "buffer_size": 400, "batch_size": 8, "device": "cpu"}
    dqn = DQN("MlpPolicy", vec(Game(), 2, 2, SB3), **options).learn(64)
    assert dqn.replay_buffer.next_observations[:4, 0, 1].tolist() == [1, 2, 3, 1]
    assert dqn.replay_buffer.timeouts[2].all() and dqn._n_updates
    sac = SAC("MlpPolicy", vec(Echo(spaces.Box(-1, 1, (2,))), 2, 2, SB3), **options).learn(32)
    assert sac._n_updates


def test_recurrent_ppo(vec):
    contrib = pytest.importorskip("sb3_contrib")
    model = contrib.RecurrentPPO("MlpLstmPolicy", vec(Game(), 2, 2, SB3), **SMALL).learn(64)
    assert model.num_timesteps == 64 and model._n_updates


def test_image_wrappers_evaluation_and_a_saved_model(vec, tmp_path):
    game = Game()
    game._observation_space = spaces.Box(0, 255, (36, 36, 1), np.uint8)
    game.observe = lambda agent, action=0: np.full((36, 36, 1), game.t, np.uint8)

    def build(num_cpus):
        env = sb3.VecFrameStack(sb3.VecMonitor(vec(game, 2, num_cpus, SB3)), 2)
        return sb3.VecTransposeImage(env)

    env = build(2)
    evaluation = EvalCallback(build(0), eval_freq=8, n_eval_episodes=4, verbose=0)
    model = PPO("CnnPolicy", env, **SMALL).learn(64, evaluation)
    assert 3 <= evaluation.last_mean_reward <= 9
    assert {episode["l"] for episode in model.ep_info_buffer} == {3}
    model.captured = env.unwrapped
    model.save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model", env, device="cpu")
    assert torch.equal(weights(loaded), weights(model)) and "not started" in repr(loaded.captured)
    assert loaded.learn(32).num_timesteps == 32
    with loaded.captured as captured:
        assert captured.reset().shape == (4, 36, 36, 1) and len(captured.worker_pids) == 2


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_vec_video_recorder_writes_a_playable_file(vec, tmp_path):
    tqdm.tqdm.set_lock(threading.RLock())  # on Python 3.14, its own would leave a tracker running
    env = vec(Game(render_mode="rgb_array"), 2, 2, SB3)
    env = sb3.VecVideoRecorder(env, str(tmp_path), lambda step: step == 0, video_length=4)
    env.seed(0)
    env.reset()
    for _ in range(5):
        env.step(np.zeros(4, int))
    env.close()
    frames = imageio.mimread(next(tmp_path.glob("*.mp4")))
    assert [round(frame.mean() / 40) for frame in frames[:4]] == [0, 1, 2, 0]


def test_a_cleanrl_style_loop_learns(vec):
    envs = vec(marlvec.pettingzoo_env_to_vec_env_v1(Game()), 4, num_cpus=2, base_class="gym")
    envs.single_observation_space = envs.observation_space
    envs.single_action_space = envs.action_space
    envs.is_vector_env = True
    torch.manual_seed(0)
    policy = torch.nn.Linear(*envs.single_observation_space.shape, envs.single_action_space.n)
    optimizer = torch.optim.Adam(policy.parameters(), 0.05)
    observations, _ = envs.reset(seed=0)
    for _ in range(150):
        choices = torch.distributions.Categorical(logits=policy(torch.Tensor(observations)))
        actions = choices.sample()
        observations, rewards, *_ = envs.step(actions.cpu().numpy())
        optimizer.zero_grad()
        (-choices.log_prob(actions) * torch.tensor(rewards - 2)).mean().backward()
        optimizer.step()
    assert rewards.mean() > 2.7


@pytest.mark.parametrize("source", ["observation", "info", "method"])
def test_maskable_ppo_never_plays_an_illegal_move(vec, source):
    contrib = pytest.importorskip("sb3_contrib")
    from sb3_contrib.common.maskable.evaluation import evaluate_policy

    def build(num_cpus):
        return sb3.VecMonitor(vec(Masked(source, True), 2, num_cpus, SB3, black_death=True))

    policy = "MultiInputPolicy" if source == "observation" else "MlpPolicy"
    model = contrib.MaskablePPO(policy, build(2), **SMALL).learn(96)  # the game checks each move
    assert evaluate_policy(model, build(0), 4)[0] > 0


def test_masks_cost_no_round_trip(vec):
    env = vec(Masked("info"), 2, 2, SB3)
    env.reset()
    env.step(env.action_masks().argmax(axis=1))
    workers = [psutil.Process(pid) for pid in env.worker_pids]
    for worker in workers:
        worker.suspend()
    try:
        assert env.has_attr("action_masks")
        assert np.stack(env.env_method("action_masks")).sum(axis=1).tolist() == [1] * 4
    finally:
        for worker in workers:
            worker.resume()


def test_a_model_is_a_legal_and_repeatable_opponent(vec, tmp_path):
    contrib = pytest.importorskip("sb3_contrib")
    env = vec(Nim(9), 4, 2, SB3, learners=["second"], opponent="random")
    model = contrib.MaskablePPO("MultiInputPolicy", env, **SMALL)
    env.set_opponent(model)
    model.learn(64)  # the game checks each move

    def play(env):
        env.seed(3)
        env.reset()
        return [env.step(np.zeros(4, int))[0]["observation"].tolist() for _ in range(12)]

    local = vec(Nim(9), 4, 0, SB3, learners=["second"], opponent=model)
    generator = torch.get_rng_state()
    assert play(env) == play(local) and torch.equal(generator, torch.get_rng_state())
    assert play(copy.deepcopy(local)) == play(local)


def test_what_sb3_cannot_use_is_refused(vec):
    with pytest.raises(ValueError, match="copy=False"):
        vec(Game(), 2, base_class=SB3, copy=False)
    with pytest.raises(ValueError, match="Name one learner"):
        vec(Nim(3), 2, base_class=SB3, learners=["first", "second"])


class Spy(BaseCallback):
    def __init__(self, on_step):
        super().__init__()
        self.look = on_step

    def _on_step(self):
        return self.look(self.model) is not False


def interrupt():
    raise KeyboardInterrupt


def test_rollout_threads_holds_one_thread_for_rollouts_only(vec, tmp_path):
    torch.set_num_threads(3)
    seen = {"rollout": set(), "update": set()}

    class Watched(PPO):
        def train(self):
            seen["update"].add(torch.get_num_threads())

    def watch(model):
        seen["rollout"].add(torch.get_num_threads())
        model.save(tmp_path / "model")

    model = Watched("MlpPolicy", vec(Game(), 2, base_class=SB3), **SMALL)
    model.learn(64, [marlvec.sb3.RolloutThreads(), Spy(watch)])
    assert seen == {"rollout": {1}, "update": {3}}
    for each in (model, PPO.load(tmp_path / "model", device="cpu")):
        assert inspect.ismethod(each.collect_rollouts)
    model.learn(64, [marlvec.sb3.RolloutThreads(), Spy(lambda model: False)])
    assert torch.get_num_threads() == 3
    model.set_env(vec(Game(hook=at(2, interrupt)), 2, base_class=SB3))
    with pytest.raises(KeyboardInterrupt):
        model.learn(64, marlvec.sb3.RolloutThreads())
    assert torch.get_num_threads() == 3


def test_threads_that_cannot_be_released_get_one_hint_and_are_left_alone(vec, caplog, monkeypatch):
    monkeypatch.setattr("marlvec._interfaces.torch_threads._find_pause", lambda: None)
    caplog.set_level(logging.INFO, "marlvec")
    torch.set_num_threads(many := os.cpu_count() + 1)
    PPO("MlpPolicy", vec(Game(), 2, 2, SB3), **SMALL).learn(32, marlvec.sb3.RolloutThreads())
    assert "RolloutThreads" not in caplog.text
    PPO("MlpPolicy", vec(Game(), 2, 2, SB3), **SMALL).learn(64)
    assert caplog.text.count("RolloutThreads") == 1 and torch.get_num_threads() == many


@pytest.mark.skipif(
    "libgomp" not in [pool["prefix"] for pool in threadpoolctl.threadpool_info()],
    reason="needs a torch that uses GNU OpenMP",
)
def test_torchs_idle_threads_leave_for_a_long_step_and_come_back(vec, caplog):
    many = os.cpu_count() + 1
    env = vec(Game(hook=lambda game: time.sleep(0.005 * many)), 2, 2, SB3)
    torch.set_num_threads(many)
    env.reset()
    for _ in range(3):
        assert torch.ones(1 << 20).sum() == 1 << 20
        awake = psutil.Process().num_threads()
        env.step(np.zeros(4, int))
    assert psutil.Process().num_threads() == awake - (many - 1) and torch.get_num_threads() == many
    assert "RolloutThreads" not in caplog.text


def test_statistics_tell_the_sides_of_a_zero_sum_game_apart(vec):
    class ZeroSum(Game):
        def step(self, actions):
            result = super().step(actions)
            result[1].update(p0=2, p1=-2)
            return result

    env = sb3.VecNormalize(vec(ZeroSum(), 2, base_class=SB3))
    model = PPO("MlpPolicy", env, **SMALL).learn(32, marlvec.sb3.AgentStatistics(), log_interval=9)
    logged = model.logger.name_to_value
    assert {key: value for key, value in logged.items() if not key.startswith("train/")} == {
        "agents/p0/ep_rew_mean": 6,
        "agents/p1/ep_rew_mean": -6,
        "teams/p0/ep_rew_mean": 6,
        "teams/p1/ep_rew_mean": -6,
        "teams/p0/win_rate": 1,
        "teams/p1/win_rate": 0,
        "game/ep_rew_mean": 0,
        "game/best_rew_mean": 6,
        "game/worst_rew_mean": -6,
        "game/ep_len_mean": 3,
        "game/count": 4,
    }
