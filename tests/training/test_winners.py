"""Who wins an episode: `evaluate`, pools and both callbacks must give one answer."""

import pickle

import numpy as np
import pytest
from games import Comings, Game, Nim, Sides, at
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import PPO
from stable_baselines3.common.logger import configure

import marlvec
from marlvec.sb3 import AgentStatistics, GameEvalCallback, learn_together, team_envs

SB3 = {"base_class": "stable_baselines3"}
SMALL = {"n_steps": 6, "batch_size": 6, "n_epochs": 1, "seed": 0, "device": "cpu"}
pytestmark = pytest.mark.usefixtures("one_torch_thread")


class Paying(Game):
    """Pays each agent its list of rewards. A reset's info has a key that no step's has."""

    def __init__(self, **rewards):
        super().__init__(length=len(next(iter(rewards.values()))))
        self.possible_agents, self.rewards = list(rewards), rewards

    def info(self, agent):
        return {"t": self.t, "name": agent} if self.t else {"first": True}

    def step(self, actions):
        result = super().step(actions)
        result[1].update({agent: own[self.t - 1] for agent, own in self.rewards.items()})
        return result


def pool_result(game, learner, **options):
    pool = marlvec.OpponentPool({"only": "random"})
    with marlvec.concat_vec_envs(game, 1, learners=[learner], opponent=pool, **options) as env:
        env.reset(seed=0)
        for _ in range(game.length):
            env.step([0] * env.num_envs)
    [result] = [kind for kind, count in pool.results["only"].items() if count]
    return result


def evaluated_result(game, **options):
    result = marlvec.evaluate(game, "random", 1, **options)
    return "wins" if result.wins["a"] else "draws" if result.draws else "losses"


def logged(env, *callbacks):
    model = PPO("MlpPolicy", env, **SMALL)
    model.learn(1, [AgentStatistics(), *callbacks], log_interval=None)
    return model.logger.name_to_value


def as_result(wins, losses):
    return {(1, 0): "wins", (0, 0): "draws", (0, 1): "losses"}[wins, losses]


def every_result(game, tmp_path, **options):
    """How agent "a" did against "b", by each thing that counts wins."""
    found = [evaluated_result(game, **options), pool_result(game, "a", **options)]
    with marlvec.concat_vec_envs(game, 1, **SB3, **options) as env:
        logs = [logged(env)]
    with team_envs(game, 1, black_death=None, **options) as envs:
        models = {team: PPO("MlpPolicy", env, **SMALL) for team, env in envs.items()}
        learn_together(models, 6, {"b": (statistics := AgentStatistics())})
        statistics.on_rollout_end()
        logs.append(models["b"].logger.name_to_value)
    scoring = GameEvalCallback(game, games=1, eval_freq=6, log_path=tmp_path, verbose=0)
    opposed = {"learners": ["a"], "opponent": "random", **SB3, **options}
    with marlvec.concat_vec_envs(game, 1, **opposed) as env:
        logs.append(logged(env, scoring))
    found += [as_result(log["teams/a/win_rate"], log["teams/b/win_rate"]) for log in logs]
    found.append(as_result(logs[-1]["learners/win_rate"], logs[-1]["learners/loss_rate"]))
    with np.load(tmp_path / "evaluations.npz") as log:
        [wins], [draws] = log["win_rates"], log["draw_rates"]
    return [*found, as_result(wins, 1 - wins - draws)]


TENTHS = np.array([0.1, 0.2, -0.3])


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([1 + 1e-10], [1], "draws"),
        (TENTHS, -TENTHS, "draws"),
        (np.float32(TENTHS), -np.float32(TENTHS), "draws"),
        (TENTHS, [0, 0, 0], "draws"),
        ([1e-12], [0], "wins"),
        ([1.0], [1.00001], "losses"),
        ([10**9 + 1], [10**9], "wins"),
    ],
)
def test_the_default_rule_is_the_same_everywhere(a, b, expected, tmp_path):
    assert every_result(Paying(a=a, b=b), tmp_path) == [expected] * 7


@settings(max_examples=30)
@given(
    st.lists(st.integers(-99, 99), min_size=1, max_size=8).filter(any),
    st.integers(-12, 3),
    st.sampled_from([np.float32, np.float64]),
)
def test_rounding_never_wins_and_a_real_lead_does(parts, exponent, dtype):
    rewards = np.array([*parts, -sum(parts)]) * 10.0**exponent
    ahead = rewards + np.abs(rewards).max() * 1e-4
    for own, expected in [(rewards, "draws"), (ahead, "wins")]:
        game = Paying(a=dtype(own), b=-dtype(rewards))
        assert evaluated_result(game) == pool_result(game, "a") == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("b", "losses"), (["a"], "wins"), (None, "draws"), (("a", "b"), "draws"), (set(), "draws")],
)
def test_everything_obeys_winner_and_shows_it_the_games_own_data(answer, expected, tmp_path):
    calls = []

    def winner(returns, infos):
        calls.append((returns, infos))
        return answer

    game = Paying(a=[0.1, 5], b=[1, 1])
    assert every_result(game, tmp_path, winner=winner) == [expected] * 7
    last = {"a": {"t": 2, "name": "a"}, "b": {"t": 2, "name": "b"}}
    assert calls == [({"a": 5.1, "b": 2}, last)] * (1 + 1 + 3 + 3 + 3 + 1)  # once an episode


def test_a_lambda_judges_the_episodes_of_any_layout(make):
    pool = marlvec.OpponentPool({"only": "random"})
    options = {"winner": lambda returns, infos: infos["b"]["name"], "opponent": pool}
    env = make(Paying(a=[9], b=[0]), 3, learners=["a"], **options)
    env.reset()
    env.step([0] * 3)
    assert pool.results["only"] == {"wins": 0, "draws": 0, "losses": 3}


@pytest.mark.parametrize(
    ("answer", "wins", "learner"),
    [
        ("red", [0, 0, 0], "wins"),
        ("red_1", [0, 1, 0], "wins"),
        (np.array(["blue_0", "blue_1"]), [0, 0, 1], "losses"),
        (["red_0", "blue"], [0, 0, 0], "draws"),
    ],
)
def test_a_side_wins_if_it_alone_holds_a_winner(answer, wins, learner, vec, tmp_path):
    options = {"winner": lambda returns, infos: answer}
    sides = dict.fromkeys(["red_0", "red_1", "blue"], "random")
    result = marlvec.evaluate(Sides(), sides, 1, **options)
    assert list(result.wins.values()) == wins
    assert "higher return" not in str(pickle.loads(pickle.dumps(result))) + result._repr_html_()
    assert pool_result(Sides(), "red_0", **options) == learner
    scoring = GameEvalCallback(Sides(), games=1, eval_freq=6, log_path=tmp_path, verbose=0)
    logged(vec(Sides(), 1, learners=["red_0"], opponent="random", **SB3, **options), scoring)
    with np.load(tmp_path / "evaluations.npz") as log:
        assert log["win_rates"].tolist() == [learner == "wins"]


@pytest.mark.parametrize("name", [0, ("x", 1)])
def test_an_agents_name_may_be_falsy_or_a_tuple(name):
    game = Game()
    game.possible_agents = [name, "other"]
    assert marlvec.evaluate(game, "random", 2, winner=lambda *_: name).wins[name] == 2


def test_a_side_that_is_alone_wins_when_the_game_says_so(vec):
    options = {
        "teams": {"all": ["p0", "p1"]},
        "winner": lambda r, _: "all" if r["p0"] > 6 else None,
    }
    result = marlvec.evaluate(Game(), "random", 20, **options)
    assert 0 < result.wins["all"] == sum(result.agent_returns["p0"] > 6) == 20 - result.draws
    assert "win rate" in str(result) and "win rate" not in str(
        marlvec.evaluate(Sides(), "random", 2, teams={"all": ["red", "blue"]})
    )
    log = logged(vec(Game(), 1, **SB3, **{**options, "winner": lambda *_: "all"}))
    assert log["teams/all/win_rate"] == 1


def test_winner_goes_by_the_games_names_under_shuffled_seats(vec):
    options = {"shuffle_seats": True, "winner": lambda returns, infos: infos["b"]["name"]}
    log = logged(vec(Paying(a=[1], b=[0]), 4, learners=["a"], opponent="random", **SB3, **options))
    assert (log["teams/a/win_rate"], log["teams/b/win_rate"]) == (0, 1)
    assert 0 < log["learners/win_rate"] < 1  # it wins in the seat that earns nothing
    assert log["learners/win_rate"] + log["game/ep_rew_mean"] == pytest.approx(1)


def test_winner_sees_the_last_info_of_the_dead_and_of_who_did_not_move(vec):
    class Told(Comings):
        def info(self, agent):
            return {"t": self.t}

    calls = []
    options = {"winner": lambda returns, infos: calls.append(infos), "black_death": True}
    marlvec.evaluate(Told(), "random", 1, **options)
    logged(vec(Told(), 1, **SB3, **options))
    logged(vec(Told(), 1, learners=["p1"], opponent="random", **SB3, **options))
    assert calls == [{"p0": {"t": 2}, "p1": {"t": 5}, "p2": {"t": 5}}] * 3
    assert marlvec.evaluate(Nim(1), "random", 1, winner=lambda r, _: min(r, key=r.get)).wins[
        "second"
    ]


def test_an_episode_that_a_restart_cuts_short_is_not_judged(vec):
    game = Paying(a=[0, 0, 0], b=[1, 1, 1])
    game.hook = at(2, lambda: 1 / 0, seed=0)
    options = {"restart_on": ZeroDivisionError, "max_restarts": 1}
    log = logged(vec(game, 1, **SB3, winner=lambda r, infos: infos["a"]["name"], **options))
    assert (log["game/count"], log["teams/a/win_rate"], log["teams/b/ep_rew_mean"]) == (2, 1, 3)


@pytest.mark.parametrize("answer", ["p9", ["p0", None], True, 1.5, {"p0": True}, [["p0"]], ""])
def test_an_answer_that_names_nobody_is_refused(answer):
    for count in (evaluated_result, lambda game, **options: pool_result(game, "p0", **options)):
        with pytest.raises(marlvec.ArgumentError, match=r"winner returned .*\['p0', 'p1'\].*None"):
            count(Game(), winner=lambda returns, infos: answer)


def test_an_error_in_winner_keeps_its_type_and_says_where_it_arose():
    with pytest.raises(KeyError, match=r"winner\(returns, infos\)"):
        marlvec.evaluate(Game(), "random", 1, winner=lambda returns, infos: infos["p0"]["won"])


def test_long_names_fit_the_loggers_table(vec, tmp_path):
    names = [f"traffic_light_intersection_north_{number}" for number in range(2)]
    model = PPO("MlpPolicy", vec(Paying(**dict.fromkeys(names, (1,))), 1, **SB3), **SMALL)
    model.set_logger(configure(str(tmp_path), ["log"]))
    model.learn(1, AgentStatistics()).logger.close()
    assert all(f"{name}/ep_rew_mean" in (tmp_path / "log.txt").read_text() for name in names)
