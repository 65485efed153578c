"""`evaluate` with real models, and `GameEvalCallback` in real training."""

import numpy as np
import pytest
from games import Game, Masked, Nim
from gymnasium import spaces

import marlvec

torch = pytest.importorskip("torch")
contrib = pytest.importorskip("sb3_contrib")

from stable_baselines3 import PPO  # noqa: E402
from stable_baselines3.common.callbacks import StopTrainingOnRewardThreshold  # noqa: E402
from stable_baselines3.common.logger import configure  # noqa: E402
from stable_baselines3.common.vec_env import VecNormalize  # noqa: E402

SB3 = {"base_class": "stable_baselines3"}
SMALL = {"n_steps": 4, "batch_size": 8, "n_epochs": 1, "seed": 0, "device": "cpu"}


def always(action):
    return lambda agent, observations: np.full(len(observations), action)


def plain_loop(model, seed, normalize=lambda seen: seen):
    """p0's return, with the model's memory kept by hand."""
    game, state, total = Game(agents=1, length=8), None, 0
    observations = game.reset(seed)[0]
    while game.agents:
        action, state = model.predict(normalize(observations["p0"]), state, deterministic=True)
        observations, rewards, *_ = game.step({"p0": int(action)})
        total += rewards["p0"]
    return total


def test_normalised_and_recurrent_models_play_as_in_a_plain_loop(vec):
    game = Game(agents=1, length=8)
    normalizer = VecNormalize(vec(game, 2, **SB3))
    normalized = PPO("MlpPolicy", normalizer, **SMALL).learn(16)
    small = {"lstm_hidden_size": 8}
    recurrent = contrib.RecurrentPPO(
        "MlpLstmPolicy", vec(game, 2, **SB3), policy_kwargs=small, **SMALL
    )
    count = normalizer.obs_rms.count
    for model, extra in [(normalized, [normalizer.normalize_obs]), (recurrent, [])]:
        found = marlvec.evaluate(game, model, 12).returns["p0"].tolist()
        assert found == [plain_loop(model, seed, *extra) for seed in range(12)]
        assert len(set(found)) > 1
    assert normalizer.obs_rms.count == count


def test_a_sampling_model_repeats_in_workers_and_disturbs_nothing(vec):
    model = PPO("MlpPolicy", vec(Game, 1, **SB3), **SMALL)
    model.policy.set_training_mode(True)
    before = torch.get_rng_state()
    here, there, greedy = (
        marlvec.evaluate(Game, model, 40, **options).returns["p0"].tolist()
        for options in ({"deterministic": False}, {"deterministic": False, "num_cpus": 2}, {})
    )
    assert here == there != greedy
    assert model.policy.training and torch.equal(before, torch.get_rng_state())


def test_a_masked_model_plays_legally_and_a_misfit_is_refused(vec):
    model = contrib.MaskablePPO("MlpPolicy", vec(Masked("info"), 1, **SB3), **SMALL)
    assert marlvec.evaluate(Masked("info", deaths=True), model, 5).lengths.tolist() == [4] * 5
    with pytest.raises(marlvec.ArgumentError, match="'first' has the observation space"):
        marlvec.evaluate(Nim(5), {"first": model, "second": "random"})


def test_the_callback_logs_whole_games_keeps_the_best_and_leaves_training_alone(vec, tmp_path):
    def train(callback):
        env = VecNormalize(vec(Game, 2, learners=["p0"], opponent="random", **SB3))
        env.set_opponent(always(0))
        model = PPO("MlpPolicy", env, learning_rate=0.05, **SMALL)
        model.set_logger(configure(str(tmp_path), ["csv"]))
        model.learn(32, callback).logger.close()
        return model.policy.parameters_to_vector()

    folders = {"best_model_save_path": tmp_path / "best", "log_path": tmp_path / "log"}
    callback = marlvec.sb3.GameEvalCallback(Game(), games=7, eval_freq=4, verbose=0, **folders)
    np.testing.assert_array_equal(train(None), train(callback))
    with np.load(tmp_path / "log" / "evaluations.npz") as stored:
        assert stored["timesteps"].tolist() == [8, 16, 24, 32]
        results = stored["results"]
    assert results.shape == (4, 7) and callback.best_mean_reward == results.mean(axis=1).max()
    log = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True)
    log = log[~np.isnan(log["evalmean_reward"])]
    np.testing.assert_allclose(log["evalmean_reward"], results.mean(axis=1))
    np.testing.assert_allclose(log["evalwin_rate"], (results > 3).mean(axis=1))
    np.testing.assert_allclose(log["evaldraw_rate"], (results == 3).mean(axis=1))
    assert log["evalmean_ep_length"].tolist() == [3] * 4

    env = VecNormalize.load(tmp_path / "best" / "best_vecnormalize.pkl", vec(Game(1), 2, **SB3))
    best = PPO.load(tmp_path / "best" / "best_model.zip", env)
    again = marlvec.evaluate(Game(), {"p0": best, "p1": always(0)}, 7, seed=1_000_000)
    assert again.returns["p0"].mean() == callback.best_mean_reward


def test_a_shared_model_takes_each_side_in_turn_and_a_threshold_stops_training(vec):
    met = []

    def opponent(agent, observations):
        met.extend((agent, seed) for seed in observations[:, 0].tolist())
        return np.zeros(len(observations), int)

    stop = {"callback_on_new_best": StopTrainingOnRewardThreshold(0), "seed": 0, "verbose": 0}
    for given, expected in [(opponent, "p1 p0 p1"), ({"p0": opponent}, "p0 p0 p0"), (None, "")]:
        met.clear()
        game = Game(length=1)
        callback = marlvec.sb3.GameEvalCallback(game, opponent=given, games=3, eval_freq=1, **stop)
        model = PPO("MlpPolicy", vec(game, 1, **SB3), **SMALL).learn(100, callback)
        assert model.num_timesteps == 2
        assert sorted(met) == sorted(zip(expected.split(), range(3)))


def test_the_callback_refuses_before_training(vec):
    other = Game()
    other._action_space = spaces.Discrete(4)
    for game, options, message in [
        (other, {}, "action space"),
        (Game(agents=3), {}, r"nobody plays \['p2'\]"),
        (Game(agents=1), {}, r"training env names \['p1'\]"),
        (Game(), {"opponent": {"blue": "random"}}, "'blue'"),
        (Game(), {"opponent": "random", "teams": {"all": ["p0", "p1"]}}, "Name the opponent's"),
    ]:
        model = PPO("MlpPolicy", vec(Game, 1, **SB3), **SMALL)
        with pytest.raises(marlvec.ArgumentError, match=message):
            model.learn(8, marlvec.sb3.GameEvalCallback(game, games=2, **options))
        assert model.num_timesteps == 0
    with pytest.raises(marlvec.ArgumentError, match="eval_freq"):
        marlvec.sb3.GameEvalCallback(Game, eval_freq=0)


def test_the_callback_scores_one_team_of_several_that_learn():
    with marlvec.sb3.team_envs(Game, 2) as envs:
        models = {team: PPO("MlpPolicy", env, **SMALL) for team, env in envs.items()}
        scoring = marlvec.sb3.GameEvalCallback(Game, opponent=models["p0"], games=3, eval_freq=4)
        marlvec.sb3.learn_together(models, 16, {"p1": scoring})
    assert scoring.evaluations_timesteps == [8, 16] and 3 <= scoring.best_mean_reward <= 9


@pytest.mark.filterwarnings("ignore:all 2 episodes were identical")
def test_with_shuffled_seats_the_callback_scores_both(vec):
    env = vec(Nim(5), 1, learners=["first"], opponent="random", shuffle_seats=True, **SB3)
    scoring = marlvec.sb3.GameEvalCallback(Nim(1), games=4, eval_freq=4, verbose=0)
    contrib.MaskablePPO("MultiInputPolicy", env, **SMALL).learn(4, scoring)
    assert sorted(scoring.evaluations_results[0]) == [-0.75, -0.75, 1, 1]


def test_the_callback_steps_no_copy_that_has_no_episode(vec):
    game = Masked("info")  # which raises for a move that nobody chose
    env = vec(game, 1, learners=["p0"], opponent="random", shuffle_seats=True, **SB3)
    scoring = marlvec.sb3.GameEvalCallback(game, games=7, eval_freq=8, verbose=0)
    contrib.MaskablePPO("MlpPolicy", env, **{**SMALL, "n_steps": 8}).learn(8, scoring)
    assert scoring.evaluations_length[0].tolist() == [4] * 7
