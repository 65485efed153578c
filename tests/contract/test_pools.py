"""An OpponentPool: the draw for each game, its results, and storing it."""

import os
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from games import Game, Masked, Nim, Sides, at

import marlvec
from marlvec import OpponentPool


def always(action):
    return lambda agent, observations, masks: np.full(len(masks), action)


def three(weights=None):
    """A reward is the action plus 1, so a learner that plays 1 wins, draws and loses."""
    return OpponentPool({"weak": always(0), "level": always(1), "strong": always(2)}, weights)


def play(env, games, seed=None):
    """The member of each game of two steps, checked against the moves that the game got."""
    env.reset(seed=seed)
    met = []
    for _ in range(games):
        assert not any(env.step([1] * env.num_envs)[4])
        first = env.get_attr("last_actions")
        infos = env.step([1] * env.num_envs)[4]
        assert env.get_attr("last_actions") == first
        for info, moves in zip(infos, first):
            assert moves["blue_0"] == moves["blue_1"]
            assert info.keys() == {"opponent", "terminal_observation"}
            assert info["opponent"] == ["weak", "level", "strong"][moves["blue_0"]]
        met += [info["opponent"] for info in infos[::2]]
    return met


def test_each_game_draws_one_member_from_the_copys_seed(make, vec):
    pool = three()
    ours = make(Sides(length=2), 3, learners=["red"], opponent=pool)
    met = play(ours, 8, seed=5)
    count = Counter(met)
    assert pool.results == {
        "weak": {"wins": count["weak"], "draws": 0, "losses": 0},
        "level": {"wins": 0, "draws": count["level"], "losses": 0},
        "strong": {"wins": 0, "draws": 0, "losses": count["strong"]},
    }
    assert pool.results["weak"].wins and pool.results["level"].draws
    alone = vec(Sides(length=2), 1, learners=["red"], opponent=three())
    assert play(ours, 8, seed=5) == met and play(alone, 8, seed=6) == met[1::3] != met[::3]


def test_weights_and_members_change_for_the_games_to_come(vec):
    pool = three([3, 1, 0])
    env = vec(Sides(length=2), 20, learners=["red"], opponent=pool)
    count = Counter(play(env, 20, seed=0))
    assert count.keys() == {"weak", "level"} and 270 < count["weak"] < 330
    pool.weights["weak"] = 0
    env.step([1] * 40)
    pool.remove("level")
    pool.add("strong", always(2))
    assert {info["opponent"] for info in env.step([1] * 40)[4]} == {"level"}
    assert pool.results["level"].draws == count["level"] + 20
    assert set(play(env, 1)) == {"strong"} and list(pool.members) == ["weak", "strong"]


@pytest.mark.parametrize("base_class", ["gymnasium", "gymnasium_v1"])
def test_a_turn_based_game_is_credited_to_its_own_member_first_ready(make, base_class):
    # Of three stones, the opponent takes one or two, and the learner then one.
    pool = OpponentPool({"one": always(0), "two": always(1)})
    env = make(Nim(3), 3, learners=["second"], opponent=pool, base_class=base_class)
    env.async_reset(seed=0)
    met = Counter()
    while met.total() < 30:
        _, rewards, terminations, _, infos, copies = env.recv()
        for row in np.flatnonzero(terminations):
            name = infos[row]["opponent"] if base_class == "gymnasium" else infos["opponent"][row]
            assert (rewards[row] > 0) == (name == "two")
            met[name] += 1
        env.send([0] * len(copies), copies)
    assert (pool.results["one"].losses, pool.results["two"].wins) == (met["one"], met["two"])
    assert min(met["one"], met["two"]) > 0 == pool.results["one"].wins


def test_a_random_member_is_legal_and_each_team_may_have_a_pool(vec):
    pool = OpponentPool({"chance": "random"})
    env = vec(Masked("info"), 2, learners=["p0"], opponent=pool)
    env.reset()
    for _ in range(8):
        env.step(env.action_masks().argmax(axis=1))  # the game checks both moves
    assert sum(pool.results["chance"].values()) == 4
    env = vec(Game(3, length=1), 40, learners=["p0"], opponent={"p1": three(), "p2": three()})
    env.reset(seed=0)
    assert len({tuple(info["opponent"].items()) for info in env.step([0] * 40)[4]}) == 9


def test_a_teammate_is_not_the_side_to_beat(vec):
    pool = OpponentPool({"weak": always(0)})
    env = vec(Sides(length=1), 1, learners=["red_0"], opponent={"red": always(2), "blue": pool})
    env.reset()
    env.step([1])
    assert pool.results["weak"].wins == 1


def test_a_game_that_the_pool_only_finished_does_not_count(vec):
    env, pool = vec(Game(length=2), 1, learners=["p0"], opponent="random"), three([1, 0, 0])
    env.reset()
    env.step([1])
    env.set_opponent(pool)
    assert [env.step([1])[4][0].get("opponent") for _ in range(3)] == ["weak", None, "weak"]
    assert pool.results["weak"].wins == 1


@pytest.mark.filterwarnings("ignore")
def test_a_lost_game_names_its_member_but_has_no_result(make, layout):
    def crash():
        os._exit(1) if layout["num_cpus"] else 1 / 0

    pool, game = three([1, 0, 0]), Game(length=2, hook=at(2, crash, seed=1))
    options = {"max_restarts": 1, "restart_on": ZeroDivisionError, "shuffle_seats": True}
    env = make(game, 2, learners=["p0"], opponent=pool, **options)
    env.reset(seed=0)
    infos = [env.step([1, 1])[4] for _ in range(4)]
    assert infos[1][1]["worker_restarted"] and infos[1][1]["opponent"] == "weak"
    assert pool.results["weak"] == {"wins": 3, "draws": 0, "losses": 0}


def test_a_pool_is_stored_with_its_results_alone_or_in_its_env(vec):
    pool = three({"strong": 1, "weak": 2, "level": 1})
    env = vec(Sides(length=2), 2, teams={"us": "red"}, learners=["us"], opponent=pool)
    met = play(env, 6, seed=0)
    loaded = pickle.loads(pickle.dumps(pool))
    assert (loaded.results, loaded.weights) == (pool.results, pool.weights)
    env.set_opponent(loaded)
    assert play(env, 6, seed=0) == met and loaded.results["weak"].wins == 2 * met.count("weak")
    with pickle.loads(pickle.dumps(env)) as again:
        assert play(again, 6, seed=0) == met and again.row_teams == ["us"] * 4


@pytest.mark.parametrize("mode", ["SameStep", "NextStep", "Disabled"])
def test_every_way_of_resetting_counts_each_game_once(vec, mode):
    pool = three()
    options = {"opponent": pool, "shuffle_seats": True, "autoreset_mode": mode}
    env = vec(Sides(1, length=2), 2, base_class="pettingzoo", learners=["red"], **options)
    env.reset(seed=0)
    met = Counter()
    for _ in range(12):
        _, _, _, truncations, infos = env.step({"red_0": [1, 1]})
        met.update(info["opponent"] for info in infos["red_0"] if "opponent" in info)
        if mode == "Disabled" and truncations["red_0"].any():
            env.reset(options={"reset_mask": truncations["red_0"]})
    assert met.total() == (8 if mode == "NextStep" else 12)
    assert met == Counter({name: sum(results.values()) for name, results in pool.results.items()})


def test_evaluate_draws_from_a_pool_and_leaves_its_results(vec):
    pool = three([1, 0, 1])
    result = marlvec.evaluate(Sides(length=2), {"red": always(1), "blue": pool}, games=20)
    assert set(result.returns["blue"]) == {2, 6} and not any(pool.results["weak"].values())


@pytest.mark.timeout(30)
def test_a_member_that_holds_its_pool_is_refused_by_pickle():
    pool = OpponentPool({"a": lambda agent, observations: [len(pool.members)]})
    with pytest.raises(marlvec.UnsendableError, match="captured variable pool"):
        pickle.dumps(pool)
    pool.add("a", "random")
    assert pickle.loads(pickle.dumps(pool)).members["a"] == "random"


def test_a_pool_from_an_earlier_release_opens():
    pool = pickle.loads((Path(__file__).parents[1] / "stored/format2_pool.pickle").read_bytes())
    assert dict(pool.members) == {"a": "random", "b": "random"} and pool.weights == {"a": 1, "b": 3}
    assert pool.results["b"].losses == 7


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: OpponentPool({}), "empty pool.*Start with"),
        (lambda: OpponentPool(["random"]), "must map names"),
        (lambda: OpponentPool({"a": "best"}), "an opponent must be"),
        (lambda: OpponentPool({"a": {"p1": "random"}}), "give each a pool"),
        (lambda: three([1, 2]), "a number for each"),
        (lambda: three({"weak": 1}), "a number for each"),
        (lambda: three([1, -1, 1]), "'level' must be a number from 0 up"),
        (lambda: three([0, 0, 0]), "every weight is 0"),
        (lambda: three().add("a", "random", float("nan")), "from 0 up"),
        (lambda: three().remove("a"), "has no 'a'"),
        (lambda: OpponentPool({"a": "random"}).remove("a"), "last member"),
    ],
)
def test_a_wrong_pool_names_the_cause(mistake, message):
    with pytest.raises(marlvec.MarlvecError, match=message):
        mistake()
