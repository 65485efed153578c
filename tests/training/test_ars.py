"""sb3-contrib's ARS has no collect_rollouts, shows callbacks no step, and resets in mid-rollout."""

import pytest
import torch
from games import Game, at
from sb3_contrib import ARS

import marlvec
from marlvec.sb3 import AgentStatistics, GameEvalCallback, RolloutThreads, SelfPlayCallback

SB3 = {"base_class": "stable_baselines3"}


class Paying(Game):
    def reward(self, action):
        return self.t


@pytest.mark.parametrize("episodes", [1, 4])  # it calls back once a step for each, up to the rows
def test_statistics_count_each_step_once_and_drop_the_games_that_were_cut_short(vec, episodes):
    env = vec([Paying(length=4), Paying(length=3)], 2, **SB3)
    model = ARS("LinearPolicy", env, n_delta=2, n_eval_episodes=episodes)
    model.learn(1, AgentStatistics(), log_interval=None)
    logged = model.logger.name_to_value
    games, length, earned = {1: (4, 3, 6), 4: (8, 3.5, 8)}[episodes]
    assert (logged["game/count"], logged["game/ep_len_mean"]) == (games, length)
    assert logged["agents/p0/ep_rew_mean"] == earned
    with pytest.raises(marlvec.ArgumentError, match="async_eval"):
        model.learn(1, AgentStatistics(), async_eval=object())


def test_rollout_threads(vec, tmp_path):
    own = torch.get_num_threads()
    env = vec(Game(hook=lambda game: setattr(game, "threads", torch.get_num_threads())), 1, **SB3)
    model = ARS("LinearPolicy", env, n_delta=1).learn(1, RolloutThreads(own + 1))
    assert (env.threads, torch.get_num_threads()) == (own + 1, own)
    env.set_attr("hook", at(2, lambda: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        model.learn(1, RolloutThreads(own + 1))
    assert torch.get_num_threads() == own
    model.save(tmp_path / "model")
    assert "evaluate_candidates" not in vars(ARS.load(tmp_path / "model"))


def test_self_play_and_evaluation(vec, tmp_path):
    pool = marlvec.OpponentPool({"random": "random"})
    env = vec(Game(), 2, learners=["p0"], opponent=pool, **SB3)
    scorer = GameEvalCallback(
        Game(), games=2, eval_freq=6, best_model_save_path=tmp_path, verbose=0
    )
    callbacks = [scorer, SelfPlayCallback(pool, every=12), AgentStatistics(), RolloutThreads()]
    ARS("LinearPolicy", env, n_delta=1).learn(24, callbacks)
    assert list(pool.members) == ["random", "step_12", "step_24"]
    assert scorer.evaluations_timesteps == [12, 24] and 3 <= scorer.last_mean_reward <= 9
    assert ARS.load(tmp_path / "best_model").num_timesteps in (12, 24)


def test_statistics_of_a_team():
    envs = marlvec.sb3.team_envs(Paying(), 2)
    models = {team: ARS("LinearPolicy", env, n_delta=1) for team, env in envs.items()}
    statistics = AgentStatistics()
    marlvec.sb3.learn_together(models, 12, {"p1": statistics})
    envs["p0"].close()
    statistics.on_rollout_end()
    logged = models["p1"].logger.name_to_value
    assert (logged["game/count"], logged["agents/p1/ep_rew_mean"]) == (4, 6)
