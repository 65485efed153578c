"""Each test meets an error or a warning of evaluation, policies or callbacks, and does as it says.

The cures for a model that plays on other inputs are in `tests/training/test_other_inputs.py`.
"""

import threading

import numpy as np
import pytest
import torch
from games import Game, Sides
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize

import marlvec
from marlvec.sb3 import MAPPO, FrozenPolicy, GameEvalCallback, SelfPlayCallback

pytestmark = pytest.mark.usefixtures("one_torch_thread")

SB3 = {"base_class": "stable_baselines3"}
SMALL = {"n_steps": 4, "batch_size": 4, "n_epochs": 1, "seed": 0, "device": "cpu"}


def refused(advice):
    return pytest.raises(marlvec.MarlvecError, match=advice)


def warned(advice):
    return pytest.warns(marlvec.MarlvecWarning, match=advice)


def always(action):
    return lambda agent, observations: [action] * len(observations)


def best_moves(player, observations):
    return player.predict(observations, deterministic=True)[0].tolist()


# evaluate


def test_the_game_in_place_of_a_vector_env_and_no_option_of_training(vec):
    with refused("Pass the game itself, or a function"):
        marlvec.evaluate(vec(Game, 1), "random")
    with refused("Pass a game, or a list of some"):
        marlvec.evaluate([], "random")
    with refused("Leave it out"):
        marlvec.evaluate(Game(), "random", learners=["p0"])
    for game in Game(), Game, [Game()]:
        assert marlvec.evaluate(game, always(1), 2).returns["p0"].tolist() == [6, 6]


def test_a_list_of_one_game_that_cannot_be_copied():
    game = Game()
    game.lock = threading.Lock()
    with refused(r"For one, pass \[game\]"):
        marlvec.evaluate(game, always(1), 2)
    assert marlvec.evaluate([game], always(1), 2).returns["p0"].tolist() == [6, 6]


def test_an_entry_for_each_agent_and_none_too_many():
    agents = {"red_0": always(0), "red_1": always(1)}
    with refused("nobody plays .*blue.*Give policies an entry"):
        marlvec.evaluate(Sides(), agents, 2)
    with refused("Remove it, or theirs"):
        marlvec.evaluate(Sides(), {**agents, "red": always(0), "blue": always(2)}, 2)
    for red in agents, {"red": always(0)}:
        assert marlvec.evaluate(Sides(), {**red, "blue": always(2)}, 2).wins["blue"] == 2


def test_rewards_that_are_weighed():
    from gymnasium import spaces
    from pettingzoo.utils import BaseParallelWrapper

    class TwoAims(Game):
        def reward_space(self, agent):
            return spaces.Box(0, 9, (2,))

        def reward(self, action):
            return np.float32([action, 4])

    class Weighed(BaseParallelWrapper):
        def reward_space(self, agent):
            return spaces.Box(0, 9, (1,))

        def step(self, actions):
            observations, rewards, *rest = self.env.step(actions)
            return observations, {agent: float(r @ [1, 0.5]) for agent, r in rewards.items()}, *rest

    with refused("Wrap the game to weigh them"):
        marlvec.evaluate(TwoAims(), always(1), 2)
    assert marlvec.evaluate(Weighed(TwoAims()), always(1), 2).returns["p0"].tolist() == [9, 9]


def test_sampling_or_other_starts_for_identical_episodes(vec):
    class Blind(Game):
        def observe(self, agent, action=0):
            return np.full(4, (self.options or {}).get("start", 0.0))

    model = PPO("MlpPolicy", vec(Blind, 1, **SB3), **SMALL)
    with warned("Pass deterministic=False.*reset_options"):
        marlvec.evaluate(Blind, model, 4)
    assert marlvec.evaluate(Blind, model, 4, deterministic=False).returns["p0"].std() > 0
    marlvec.evaluate(Blind, model, 2, reset_options=[{"start": 0.0}, {"start": 1.0}])


def test_a_game_that_draws_at_a_usable_rate_and_a_path_that_can_be_written(tmp_path):
    from PIL import Image

    game = Game(render_mode="rgb_array")
    game.metadata = {"render_fps": -1}
    with refused('Make the game with render_mode="rgb_array"'):
        marlvec.evaluate(Game(), "random", 1, video=tmp_path / "a.gif")
    with warned("to a number from 0.01 to 1000"):
        marlvec.evaluate(game, "random", 1, video=tmp_path / "a.gif")
    game.metadata["render_fps"] = 5
    with refused("Choose another path"):
        marlvec.evaluate(game, "random", 1, video=tmp_path / "a.gif" / "b.gif")
    with Image.open(marlvec.evaluate(game, "random", 1, video=tmp_path / "b.gif").video) as gif:
        assert gif.info["duration"] == 200


# Models as players.


def test_a_function_or_a_wrapped_game_for_a_model_that_does_not_fit(vec):
    import supersuit

    def stacked_game():
        return supersuit.frame_stack_v1(Game(), 2)

    model = PPO("MlpPolicy", vec(stacked_game, 1, **SB3), **SMALL)
    with refused("wrap the game likewise, or pass a function"):
        marlvec.evaluate(Game, model, 2)
    assert marlvec.evaluate(stacked_game, model, 2).lengths.tolist() == [3, 3]
    result = marlvec.evaluate(Game, lambda agent, seen: best_moves(model, np.tile(seen, 2)), 2)
    assert result.lengths.tolist() == [3, 3]


def test_a_wrapper_of_the_game_in_place_of_one_of_the_vector_env(vec):
    import supersuit

    class Negating(VecEnvWrapper):
        def reset(self):
            return -self.venv.reset()

        def step_wait(self):
            observations, *rest = self.venv.step_wait()
            return -observations, *rest

    def negated_game():
        return supersuit.observation_lambda_v0(Game(), lambda seen, space: -seen, lambda s: s)

    model = PPO("MlpPolicy", env := Negating(vec(Game, 1, **SB3)), **SMALL)
    with warned("make it a wrapper of the game"):
        FrozenPolicy(model)
    model.set_env(vec(negated_game, 1, **SB3))
    env.seed(5)
    actions = FrozenPolicy(model).act(negated_game().reset(seed=5)[0], deterministic=True)
    assert list(actions.values()) == best_moves(model, env.reset())


def test_the_bare_policy_of_a_model_whose_rewards_alone_were_normalised(vec, tmp_path):
    model = PPO("MlpPolicy", VecNormalize(vec(Game, 1, **SB3), norm_obs=False), **SMALL).learn(8)
    model.save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model")
    with warned("pass model.policy"):
        marlvec.evaluate(Game, loaded, 3)
    expected = marlvec.evaluate(Game, model, 3).summary()
    assert marlvec.evaluate(Game, loaded.policy, 3).summary() == expected


# FrozenPolicy


def test_each_kind_of_file_is_opened_as_the_errors_say(vec, tmp_path):
    raw = vec(Game, 1, **SB3)
    model = PPO("MlpPolicy", env := VecFrameStack(raw, 2), **SMALL)
    torch.nn.init.normal_(model.policy.action_net.weight)
    model.save(tmp_path / "model.zip")
    FrozenPolicy(model).save(tmp_path / "policy.pt")
    with refused(r"use FrozenPolicy.load\(path\)"):
        FrozenPolicy(tmp_path / "policy.pt")
    with refused(r"FrozenPolicy\(PPO.load\(path, env=env\)\)"):
        FrozenPolicy.load(tmp_path / "model.zip")
    stacked = env.reset()
    with refused("freeze it with its env attached"):
        FrozenPolicy(PPO.load(tmp_path / "model.zip")).predict(stacked[:, 4:])
    attached = FrozenPolicy(PPO.load(tmp_path / "model.zip", env=env))
    for policy in attached, FrozenPolicy.load(tmp_path / "policy.pt"):
        assert best_moves(policy, stacked[:, 4:]) == best_moves(model, stacked)


def test_the_arguments_of_act_reset_and_predict(vec):
    policy = FrozenPolicy(PPO("MlpPolicy", VecFrameStack(vec(Game, 1, **SB3), 2), **SMALL))
    seen = np.ones((2, 4))
    with refused(r"Pass \{agent: observation\}, or call predict"):
        policy.act(seen[0])
    assert policy.act({"a": seen[0]}, deterministic=True) == {"a": best_moves(policy, seen[0])}
    with refused(r"Pass \['a'\]"):
        policy.reset("a")
    policy.reset(["a"])
    with refused("what its last predict returned for the same rows, or None"):
        policy.predict(seen, policy.predict(seen[0])[1])
    assert policy.predict(seen, policy.predict(seen, None)[1])[1][0].all()


def test_a_policy_that_learned_with_masks_and_is_given_them(vec):
    class OneWay(Game):
        def info(self, agent):
            return {"action_mask": np.int8([0, 0, 1])}

    env = vec(OneWay, 1, **SB3)
    observations, infos = OneWay().reset()
    plain = PPO("MlpPolicy", env, **SMALL)
    with warned("MaskablePPO"):
        FrozenPolicy(plain).act(observations, infos)
    with warned("illegal move.*MaskablePPO"):
        marlvec.evaluate(OneWay, plain, 4, deterministic=False)

    model = MaskablePPO("MlpPolicy", env, **SMALL).learn(8)
    assert marlvec.evaluate(OneWay, model, 4, deterministic=False).returns["p0"].tolist() == [9] * 4
    policy = FrozenPolicy(model)
    with warned("Pass the game's infos"):
        policy.act(observations)
    with refused("one entry for each choice"):
        policy.act(observations, {"p0": {"action_mask": [1]}})
    assert policy.act(observations, infos) == {"p0": 2, "p1": 2}
    with refused("one mask for each"):
        policy.predict(np.ones((2, 4)), action_masks=[0, 0, 1])
    assert policy.predict(np.ones((2, 4)), action_masks=[[0, 0, 1]] * 2)[0].tolist() == [2, 2]


# Callbacks.


def scoring(**options):
    return GameEvalCallback(Sides(), games=2, eval_freq=4, verbose=0, **options)


def test_an_opponent_for_the_other_team():
    with marlvec.sb3.team_envs(Sides(), 1) as envs:
        models = {team: PPO("MlpPolicy", env, **SMALL) for team, env in envs.items()}
        with refused('Pass opponent="random", a function, another model, or a dict'):
            marlvec.sb3.learn_together(models, 4, {"red": scoring()})
        for opponent in "random", always(0), models["blue"], {"blue": "random"}:
            marlvec.sb3.learn_together(models, 4, {"red": (callback := scoring(opponent=opponent))})
            assert len(callback.evaluations_results) == 1


def test_naming_only_the_opponents_agents(vec):
    model = PPO("MlpPolicy", vec(Sides(), 1, **SB3), **SMALL)
    with refused(r"as in opponent=\{'blue_1': ...\}"):
        model.learn(16, scoring(opponent={"red": "random", "blue": "random"}))
    model.learn(16, callback := scoring(opponent={"blue_1": "random"}))
    assert len(callback.evaluations_results) == 1


def test_a_pool_that_is_the_envs_opponent(vec):
    with refused(r'Pass marlvec.OpponentPool\(\{"random": "random"\}\) both here'):
        SelfPlayCallback({"random": "random"})
    pool = marlvec.OpponentPool({"random": "random"})
    env = vec(Game, 4, learners=["p0"], opponent="random", **SB3)
    model = PPO("MlpPolicy", env, **SMALL)
    with warned(r"env.set_opponent\(pool\)"):
        model.learn(16, SelfPlayCallback(pool, every=16))
    env.set_opponent(pool)
    model.learn(64, SelfPlayCallback(pool, every=1000))
    assert sum(pool.results["step_16"].values()) > 0


def test_the_statistics_are_attached_with_the_load_of_the_models_own_class(vec, tmp_path):
    """PPO.load cannot open a model that has a central critic."""
    path, statistics_path = tmp_path / "model", tmp_path / "statistics"
    env = VecNormalize(vec(Game, 1, **SB3))
    MAPPO("MlpPolicy", env, **SMALL).learn(8).save(path)
    env.save(statistics_path)
    with warned(r"MAPPO\.load\(path, env=VecNormalize"):
        FrozenPolicy(MAPPO.load(path))
    FrozenPolicy(MAPPO.load(path, env=VecNormalize.load(statistics_path, vec(Game, 1, **SB3))))
