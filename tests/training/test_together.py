"""`team_envs` and `learn_together`: what each model is given, and how a run ends."""

import contextlib
import copy
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest
import torch
from games import Comings, Game, Masked, Nim, at
from gymnasium import spaces
from mpe2 import simple_tag_v4
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecMonitor, VecNormalize

import marlvec
from marlvec.sb3 import AgentStatistics, GameEvalCallback, RolloutThreads, learn_together, team_envs

pytestmark = pytest.mark.timeout(120)


def small(**kwargs):
    return {"policy_kwargs": {"net_arch": [4]}, "device": "cpu", "seed": 0, **kwargs}


def policy(env):
    return "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"


def ppo(env, kind=PPO, n_steps=4, **kwargs):
    size = n_steps * env.num_envs
    return kind(policy(env), env, n_steps=n_steps, batch_size=size, n_epochs=1, **small(**kwargs))


def dqn(env, **kwargs):
    settings = {"buffer_size": 2000, "learning_starts": 8, "batch_size": 4}
    return DQN(policy(env), env, **small(**settings | kwargs))


def weights(model):
    return model.policy.parameters_to_vector().tolist()


class Watch(BaseCallback):
    """Keeps each step as its model sees it. `act(watch)` runs at step `when`; False stops."""

    def __init__(self, when=None, act=None):
        super().__init__()
        self.when, self.act, self.steps, self.ends = when, act, [], 0

    def _on_step(self):
        step = {
            key: self.locals[key] for key in ("actions", "rewards", "new_obs", "dones", "infos")
        }
        self.steps.append(copy.deepcopy({**step, "obs": self.model._last_obs}))
        return self.n_calls != self.when or self.act(self) is not False

    def _on_training_end(self):
        self.ends += 1

    def __getitem__(self, key):
        return np.array([step[key] for step in self.steps])


@pytest.fixture
def teams():
    """`team_envs`, with every result closed after the test, and no thread left."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(team_envs(*args, **kwargs))
    assert not [thread for thread in threading.enumerate() if "marlvec team" in thread.name]


@pytest.fixture
def pair(teams):
    """A PPO for p0 and a DQN for p1, on two copies of games of five steps."""

    def make(**kwargs):
        envs = teams(Game(length=5, **kwargs), 2)
        return envs, {"p0": ppo(envs["p0"]), "p1": dqn(envs["p1"])}

    return make


def test_each_team_gets_its_own_rows_of_the_same_games(teams, layout):
    envs = teams(Game(agents=3, render_mode="rgb_array"), 3, teams={"a": ["p0", "p2"]}, **layout)
    assert [(team, env.num_envs) for team, env in envs.items()] == [("a", 6), ("p1", 3)]
    assert envs["a"].row_agents == ["p0", "p2"] * 3
    models = {"p1": dqn(VecMonitor(envs["p1"]), seed=5), "a": ppo(envs["a"], n_steps=3, seed=5)}
    watches = {team: Watch() for team in envs}
    learn_together(models, 19, watches)  # seven steps of each copy
    learn_together(models, 12, watches)  # which goes on in mid-game

    for team, watch in watches.items():
        env = envs[team]
        assert (models[team].num_timesteps, watch.ends) == (11 * env.num_envs, 2)
        seeds, times = watch["obs"][..., 0], watch["obs"][..., 1]
        assert (seeds == 5 + env.row_copies).all() and (np.arange(11) % 3 == times.T).all()
        assert (watch["rewards"] == watch["actions"] + 1).all()
        assert (watch["dones"] == (times == 2)).all()
        for info, action in zip(watch["infos"][2], watch["actions"][2]):
            assert info["TimeLimit.truncated"]
            assert info["terminal_observation"][1:3].tolist() == [3, action]
    a, b = watches["a"]["actions"][-1], watches["p1"]["actions"][-1]
    played = [{"p0": a[2 * i], "p1": b[i], "p2": a[2 * i + 1]} for i in range(3)]
    assert envs["p1"].get_attr("last_actions") == played
    assert models["p1"].replay_buffer.pos == 11 and models["a"]._n_updates == 2 + 1
    assert [info["l"] for info in models["p1"].ep_info_buffer] == [3] * 9

    envs["a"].set_attr("length", 9, indices=2)
    assert envs["p1"].get_attr("length") == [3, 9, 3]
    assert envs["p1"].env_method("run", lambda game: game.seed, indices=[2]) == [7]
    assert len(envs["a"].get_images()) == 6 and envs["a"].render().ndim == 3
    with pytest.raises(IndexError, match="rows of team 'p1', from 0 to 2"):
        envs["p1"].get_attr("length", 3)


def test_ppo_predators_and_dqn_prey_repeat_in_any_layout_and_play_alone(teams, vec, tmp_path):
    def train(num_cpus, seed):
        envs = teams(simple_tag_v4.parallel_env(max_cycles=5), 2, num_cpus)
        models = {
            "adversary": ppo(VecNormalize(VecFrameStack(envs["adversary"], 2)), seed=seed),
            "agent": dqn(VecMonitor(envs["agent"]), seed=seed),
        }
        before = [weights(model) for model in models.values()]
        threads = torch.get_num_threads()
        learn_together(models, 32, {t: [RolloutThreads(), AgentStatistics()] for t in envs})
        assert torch.get_num_threads() == threads
        after = [weights(model) for model in models.values()]
        assert before[0] != after[0] and before[1] != after[1]
        return models, after

    models, first = train(0, seed=0)
    assert train(2, seed=0)[1] == first != train(0, seed=1)[1]
    assert [model.observation_space.shape for model in models.values()] == [(32,), (14,)]
    assert models["agent"].logger.name_to_value["game/count"] == 6

    models["agent"].save(tmp_path / "prey")
    models["adversary"].get_vec_normalize_env().save(tmp_path / "statistics")
    game = simple_tag_v4.parallel_env()
    alone = vec(game, 2, 0, "stable_baselines3", learners=["agent"], opponent="random")
    loaded = DQN.load(tmp_path / "prey", env=alone)
    assert weights(loaded) == first[1]
    assert loaded.learn(8).num_timesteps == 8


@pytest.mark.filterwarnings("ignore:all 2 episodes were identical")
def test_each_model_learns_what_pays_its_own_team(teams):
    class Opposed(Game):
        def observe(self, agent, action=0):
            return np.ones(4)

        def step(self, actions):
            observations, _, *rest = super().step(actions)
            return observations, {"p0": actions["p0"] - 1, "p1": 1 - actions["p1"]}, *rest

    envs = teams(Opposed(length=1), 8)
    models = {
        "p0": ppo(envs["p0"], learning_rate=0.05),
        "p1": dqn(envs["p1"], learning_rate=0.05, train_freq=1, gamma=0, exploration_fraction=1),
    }
    learn_together(models, 480)
    returns = marlvec.evaluate(Opposed(length=4), models, games=2).returns
    assert returns["p0"].tolist() == returns["p1"].tolist() == [4, 4]


@pytest.mark.parametrize("source", ["observation", "info", "method"])
def test_masks_and_deaths(teams, source):
    envs = teams(Masked(source, deaths=True), 2, black_death=True)
    watch = Watch()
    learn_together({t: ppo(env, MaskablePPO) for t, env in envs.items()}, 16, {"p0": watch})
    assert (watch["rewards"][:, 0] > 0).tolist() == [True, True, False, False] * 2  # none illegal
    assert watch["dones"][:, 0].tolist() == [False, False, False, True] * 2


def test_a_team_that_joins_late_and_an_opponent(teams):
    envs = teams(Comings(), 1, black_death=True, learners=["p0", "p2"], opponent="random")
    watches = {team: Watch() for team in envs}
    learn_together({team: dqn(env) for team, env in envs.items()}, 5, watches)
    assert watches["p0"]["rewards"].ravel().tolist() == [1, 1, 0, 0, 0]
    assert watches["p2"]["rewards"].ravel().tolist() == [0, 0, 1, 1, 1]
    assert [watch["infos"][4][0]["TimeLimit.truncated"] for watch in watches.values()] == [0, 1]


def test_teams_with_unlike_actions(teams):
    class Mixed(Game):
        def action_space(self, agent):
            return spaces.Box(-1, 1, (2,)) if agent == "p0" else spaces.Discrete(3)

        def observe(self, agent, action=0):
            return super().observe(agent, np.sum(action))

        def reward(self, action):
            return float(np.sum(action))

        def info(self, agent):
            return {"action_mask": np.int8([0, 0, 1])} if agent == "p1" else {}

    envs = teams(Mixed(), 2)
    assert [env.has_attr("action_masks") for env in envs.values()] == [False, True]
    sac = SAC("MlpPolicy", envs["p0"], buffer_size=99, learning_starts=4, batch_size=4, **small())
    watches = {team: Watch() for team in envs}
    learn_together({"p0": sac, "p1": ppo(envs["p1"], MaskablePPO)}, 8, watches)
    assert np.allclose(watches["p0"]["rewards"], watches["p0"]["actions"].sum(axis=2))
    assert (watches["p1"]["rewards"] == 2).all()
    with pytest.raises(ValueError, match=r"team 'all' gets one model.*'p1' has.*Part them"):
        teams(Mixed(), 2, teams={"all": ["p0", "p1"]})


def test_in_a_turn_based_game_each_side_learns_from_its_own_moves(teams, layout):
    envs = teams(Nim(6), 4, **layout)
    assert [env.row_copies.tolist() for env in envs.values()] == [[0, 2], [1, 3]]
    models = {team: ppo(env, MaskablePPO, learning_rate=0) for team, env in envs.items()}
    watches = {team: Watch() for team in envs}
    learn_together(models, 160, watches)
    for team, watch in watches.items():
        outcomes = set()
        for step, row in ((step, row) for step in watch.steps for row in range(2)):
            left = step["obs"]["observation"][row, 0] - step["actions"][row] - 1
            following = step["new_obs"]["observation"][row, 0]
            opening = 0.25 * (team == "second" and step["obs"]["observation"][row, 0] >= 4)
            outcomes.add(reward := step["rewards"][row] - opening)  # earned before its first move
            if step["dones"][row]:
                assert left <= 2 and reward == (1 if left == 0 else 0.25 - 1)
                assert step["infos"][row]["terminal_observation"]["observation"] == [0]
                assert not step["infos"][row]["TimeLimit.truncated"]
                assert following in ((6,) if team == "first" else (4, 5))
            else:
                assert left - following in (1, 2) and reward == 0.25
        assert outcomes == {1, 0.25, 0.25 - 1} and models[team].num_timesteps == 80

    def always_takes(stones):
        def act(watch):
            bias = models["first"].policy.action_net.bias
            bias.data[:] = 99 * (torch.arange(2) == stones - 1)

        return act

    for stones in (2, 1):  # "second" plays against the other model as it is now
        watch = Watch()
        learn_together(models, 64, {"first": Watch(1, always_takes(stones)), "second": watch})
        ends = [(step, row) for step in watch.steps[1:] for row in np.flatnonzero(step["dones"])]
        assert {step["new_obs"]["observation"][row, 0] for step, row in ends} == {6 - stones}


def test_who_learns_in_a_turn_based_game(teams):
    assert teams(Nim(6), 4, teams={"both": ["first", "second"]})["both"].row_agents == [
        *("first", "second") * 2
    ]
    envs = teams(Nim(6), 2, learners=["second"], opponent=lambda agent, seen: [0] * 2)
    assert list(envs) == ["second"] and (envs["second"].reset()["observation"] == 5).all()
    with pytest.raises(ValueError, match=r"none is left for \['second'\]. Pass num_vec_envs=2"):
        teams(Nim(6), 1)
    with pytest.raises(ValueError, match=r"opponent would play \['first'\]"):
        teams(Nim(6), 2, learners=["first", "second"], opponent={"first": "random"})


@pytest.mark.parametrize("order", ["first", "last"])
def test_a_model_moves_in_the_others_copies_through_its_wrappers(teams, order):
    envs = teams(Nim(9), 2)
    normalized = VecNormalize(
        VecFrameStack(VecMonitor(envs["first"]), 3, order), False, norm_obs_keys=["observation"]
    )
    normalized.obs_rms["observation"].mean[:] = 4
    models = {"first": ppo(normalized, MaskablePPO), "second": ppo(envs["second"], MaskablePPO)}
    for model in models.values():  # each always takes one stone, so every game is the same
        model.policy.action_net.bias.data[0] = 99
    seen, predict = [], models["first"].predict

    def record(observations, action_masks):
        seen.append(observations)
        return predict(observations, action_masks=action_masks)

    models["first"].predict = record
    watch = Watch()
    learn_together(models, 8, {"first": watch})
    learn_together(models, 16, {"first": watch})  # its frames last from call to call
    assert len(seen) > len(watch.steps) == 12
    assert np.allclose(seen[1]["observation"], [[0 - 4, 9 - 4, 7 - 4]])
    np.testing.assert_equal(seen[:12], [step["obs"] for step in watch.steps])

    class Mine(VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            return self.venv.step_wait()

    models["second"].set_env(Mine(envs["second"]))
    with pytest.warns(UserWarning, match="this model plays without Mine"):
        learn_together(models, 8)


def test_callbacks_that_know_games(pair):
    _, models = pair()
    statistics = AgentStatistics()
    scoring = GameEvalCallback(Game(), opponent={"p0": models["p0"]}, games=2, eval_freq=2)
    learn_together(models, 16, {"p1": [statistics, scoring, Watch(3, lambda _: False)]})
    assert scoring.evaluations_timesteps == [4] and 3 <= scoring.last_mean_reward <= 9
    learn_together(models, 16, {"p1": statistics})  # the three steps of the cut game do not count
    assert models["p1"].logger.name_to_value["game/ep_len_mean"] == 5


def goes_on_with_new_games(models):
    watches = {team: Watch() for team in models}
    learn_together(models, 8, watches)
    for watch in watches.values():
        assert watch["obs"][:, 0, 1].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("when", [3, 8])
@pytest.mark.parametrize("team", ["p0", "p1"])
def test_a_callback_stops_all(pair, team, when):
    _, models = pair()
    watches = {"p0": Watch(), "p1": Watch(), team: Watch(when, lambda watch: False)}
    learn_together(models, 16, watches)
    assert [(len(watch.steps), watch.ends) for watch in watches.values()] == [(when, 1)] * 2
    goes_on_with_new_games(models)


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_an_error_in_one_model_stops_all(pair, kind):
    def fail(watch):
        raise kind("mine")

    _, models = pair()
    other = Watch()
    with pytest.raises(kind, match="mine") as caught:
        learn_together(models, 99, {"p0": other, "p1": Watch(3, fail)})
    assert caught.value.__notes__ == ["Raised while team 'p1' was learning."]
    assert (len(other.steps), other.ends) == (3, 1)
    goes_on_with_new_games(models)


def test_an_error_in_the_game_stops_all(pair):
    envs, models = pair(hook=at(3, lambda: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        learn_together(models, 99)
    envs["p0"].set_attr("hook", None)
    goes_on_with_new_games(models)


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill would end the process")
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_waits_for_the_busy_model_and_a_second_does_not(pair, presses, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    returned, finished = threading.Event(), threading.Event()

    def press(watch):
        for _ in range(presses):
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGINT)
        returned.wait(0.1 if presses == 1 else 60)
        finished.set()

    _, models = pair()
    with pytest.raises(KeyboardInterrupt):
        learn_together(models, 9999, {"p1": Watch(3, press)})
    assert finished.is_set() == (presses == 1)
    returned.set()
    goes_on_with_new_games(models)


def test_a_reset_or_another_model_between_calls_starts_new_games(pair):
    envs, models = pair()
    learn_together(models, 8)
    assert envs["p0"].reset().shape == (2, 4)
    goes_on_with_new_games(models)
    models["p0"] = A2C("MlpPolicy", envs["p0"], n_steps=2, **small())
    goes_on_with_new_games(models)


def test_stepping_alone_is_an_error(pair):
    envs, models = pair()
    alone = r"team 'p0' cannot step alone.*learn_together"
    with pytest.raises(RuntimeError, match=alone):
        models["p0"].learn(8)
    for act, message in [
        (lambda watch: envs["p0"].step([0, 0]), alone),
        (lambda watch: envs["p1"].reset(), r"\['p1'\] was reset during training"),
        (lambda watch: learn_together(models, 8), "already running"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            learn_together(models, 8, {"p1": Watch(2, act)})
    with pytest.raises(RuntimeError, match=alone):
        envs["p0"].step([0, 0])
    envs["p1"].close()
    with pytest.raises(marlvec.ClosedError):
        learn_together(models, 8)


def test_bad_input_is_refused_before_any_game(pair, teams):
    envs, models = pair()
    p0, p1 = models.values()
    shared = Watch()
    for arguments, message in [
        (([p0, p1], 8), "must be a dict with an SB3 model for each team"),
        (({"p0": p0}, 8), r"no model for \['p1'\].*learners=\['p0'\]"),
        (({"p0": p0, "p1": "random"}, 8), "needs an SB3 model.*opponent="),
        (({"p0": p0, "p1": p0}, 8), "made with the env of team 'p0'"),
        (({**models, "p9": p1}, 8), r"models\['p9'\] was made with"),
        (({**models, "p1": pair()[1]["p1"]}, 8), "different calls to team_envs"),
        (({**models, "p1": DQN("MlpPolicy", "CartPole-v1", buffer_size=9)}, 8), "another env"),
        ((models, 0), "steps must be at least 1"),
        ((models, 8.5), "steps must be a whole number"),
        ((models, 8, [shared]), "callbacks must be a dict by team"),
        ((models, 8, {"p9": shared}), r"callbacks for \['p9'\]"),
        ((models, 8, {"p0": Watch}), "instances of SB3's BaseCallback"),
        ((models, 8, {"p0": shared, "p1": [shared]}), "serves one model"),
    ]:
        with pytest.raises(ValueError, match=message):
            learn_together(*arguments)
    assert envs["p0"].get_attr("seeds") == [[], []]
    with pytest.warns(UserWarning, match="'p0' will learn nothing.*takes 8 steps"):
        learn_together(models, 6)
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(envs["p0"])
    with pytest.raises(ValueError, match="each team has a model of its own"):
        teams(Game(), 2, learners=["p0"], opponent="random", shuffle_seats=True)
    with pytest.raises(TypeError, match="no option 'base_class'"):
        teams(Game(), 2, base_class="pettingzoo")
