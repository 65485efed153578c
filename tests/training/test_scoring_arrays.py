"""Evaluations, pools and statistics give on an array game what they give on its plain twin."""

import numpy as np
import pytest
from array_games import ArrayBurn, Burn
from gymnasium import spaces
from mpe2 import simple_tag_v4
from PIL import Image
from sb3_contrib import MaskablePPO

import marlvec
from marlvec.sb3 import AgentStatistics, GameEvalCallback, learn_together, team_envs

SMALL = {"n_steps": 8, "batch_size": 16, "n_epochs": 1, "seed": 0, "device": "cpu"}
pytestmark = pytest.mark.usefixtures("one_torch_thread")


def most_fuel(returns, infos):
    return max(infos, key=lambda agent: infos[agent]["fuel"])


def greedy(agent, observations, masks):
    return masks.sum(axis=1)


def least(agent, observations):
    return np.zeros(len(observations), int)


def test_an_evaluation(layout):
    def figures(game, **options):
        pool = marlvec.OpponentPool({"random": "random", "greedy": greedy})
        starts = [{"extra": k % 3} for k in range(37)]
        options |= {"winner": most_fuel, "reset_options": starts}
        result = marlvec.evaluate(game, {"red": "random", "blue": pool}, 37, **options)
        assert min(result.wins.values()) > 3 and len(set(result.lengths)) > 1
        return result.agent_returns, result.lengths, result.wins, result.final_infos

    np.testing.assert_equal(figures(ArrayBurn(), **layout), figures(Burn()))


def test_simple_tag_is_won_by_catching_and_filmed(tmp_path):
    def caught(returns, infos):
        return "adversary" if returns["adversary_0"] > 0 else "agent"

    game, path = marlvec.mpe.simple_tag(render_mode="rgb_array"), tmp_path / "tag.gif"
    ours = marlvec.evaluate(game, "random", 12, winner=caught, video=path)
    theirs = marlvec.evaluate(simple_tag_v4.parallel_env(), "random", 12, winner=caught)
    np.testing.assert_equal(ours.agent_returns, theirs.agent_returns)
    assert 0 < ours.wins["adversary"] == sum(ours.returns["adversary"] > 0) < ours.wins["agent"]
    with Image.open(path) as gif:
        assert gif.n_frames == 26


def for_sb3(kind):
    """The game with actions from 0, as SB3 needs them."""

    class FromZero(kind):
        def step(self, actions):
            return super().step({agent: action + 1 for agent, action in actions.items()})

    game = FromZero()
    game._moves = spaces.Discrete(3)
    return game


def without_training(model):
    return {k: v for k, v in model.logger.name_to_value.items() if not k.startswith("train/")}


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("winner", [None, most_fuel])
def test_a_pool_and_both_callbacks(vec, winner, shuffle):
    def figures(game):
        pool = marlvec.OpponentPool({"random": "random", "least": least})
        options = {"learners": ["red"], "opponent": pool, "shuffle_seats": shuffle}
        env = vec(game, 4, 0, "stable_baselines3", black_death=True, winner=winner, **options)
        scoring = GameEvalCallback(game, games=5, eval_freq=8, verbose=0)
        model = MaskablePPO("MlpPolicy", env, **SMALL)
        model.learn(128, [scoring, AgentStatistics()], log_interval=None)
        assert "learners/win_rate" in without_training(model)
        return pool.results, scoring.evaluations_results, without_training(model)

    np.testing.assert_equal(figures(for_sb3(ArrayBurn)), figures(for_sb3(Burn)))


def test_statistics_of_a_team():
    def figures(game):
        with team_envs(game, 4, black_death=True, winner=most_fuel) as envs:
            models = {team: MaskablePPO("MlpPolicy", env, **SMALL) for team, env in envs.items()}
            learn_together(models, 192, {"blue": (statistics := AgentStatistics())})
        statistics.on_rollout_end()
        assert 0 < without_training(models["blue"])["teams/red/win_rate"] < 1
        return without_training(models["blue"])

    assert figures(for_sb3(ArrayBurn)) == figures(for_sb3(Burn))
