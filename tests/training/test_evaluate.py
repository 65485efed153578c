"""`evaluate` against known answers and a plain loop, its video, and what it refuses."""

import base64
import functools
import pickle
import random
import re
import sys
import threading

import numpy as np
import pettingzoo
import pytest
from games import Comings, Game, Masked, Nim, Single
from gymnasium import spaces

import marlvec
from marlvec._training.evaluation import progress


def always(action):
    return lambda agent, observations: np.full(len(observations), action)


def first_legal(agent, observations, masks):
    return masks.argmax(axis=1)


class Paid(Game):
    """The reward is the action."""

    def reward(self, action):
        return action


class Uneven(Game):
    """Every fourth seed gives a long game."""

    def reset(self, seed=None, options=None):
        self.length = 1 if seed % 4 else 20
        return super().reset(seed, options)


def test_a_known_result_and_its_table():
    result = marlvec.evaluate(Paid(), {"p0": always(1), "p1": always(0)}, games=5)
    for found in (result, pickle.loads(pickle.dumps(result))):
        assert isinstance(found, marlvec.Evaluation)
        assert {k: v.tolist() for k, v in found.returns.items()} == {"p0": [3] * 5, "p1": [0] * 5}
        assert found.agent_returns["p0"].tolist() == found.lengths.tolist() == [3] * 5
        assert (found.wins, found.draws) == ({"p0": 5, "p1": 0}, 0)
    assert str(result).splitlines() == [
        "side  mean return  wins       win rate",
        "p0    3.00 ± 0.00     5  100.0 ± 0.0 %",
        "p1    0.00 ± 0.00     0    0.0 ± 0.0 %",
        "5 games of 3.0 ± 0.0 steps, 0 drawn. ± is the standard error.",
        "A win means the higher return. Pass winner= for the game's own rule.",
    ]
    assert str(marlvec.evaluate(Single(), "random", 1)).splitlines() == [
        "side   mean return",
        "agent         2.00",
        "1 game of 2.0 steps.",
    ]


def test_exactly_those_games_are_played_long_and_short():
    seen = []

    def watch(agent, observations):
        seen.extend(map(tuple, observations[:, :2].tolist()))
        return np.zeros(len(observations), int)

    result = marlvec.evaluate(Uneven, {"p0": watch, "p1": "random"}, 70, seed=2)
    lengths = [1 if seed % 4 else 20 for seed in range(2, 72)]
    assert result.lengths.tolist() == result.returns["p0"].tolist() == lengths
    assert sorted(seen) == [(2 + k, t) for k, length in enumerate(lengths) for t in range(length)]
    assert f"{np.mean(lengths):.2f} ± {np.std(lengths, ddof=1) / 70**0.5:.2f}" in str(result)
    # A game can be played again alone, random moves included.
    alone = marlvec.evaluate(Uneven, {"p0": watch, "p1": "random"}, 1, seed=40)
    assert alone.returns["p1"][0] == result.returns["p1"][38]
    assert len(set(result.returns["p1"][2::4])) > 3


def test_sides_are_teams_or_keys_and_equal_returns_draw():
    class Tenths(Game):
        def reward(self, action):
            return 0.1 * (action + 1)

    game, teams = Tenths(agents=4, length=1), {"many": ["p0", "p1", "p2"], "one": ["p3"]}
    tied = marlvec.evaluate(game, always(0), 2, teams=teams)
    assert (tied.wins, tied.draws) == ({"many": 0, "one": 0}, 2)
    policies = {"many": always(0), "p2": always(2), "one": always(1)}
    split = marlvec.evaluate(game, policies, 2, teams=teams)
    assert split.wins == {"many": 0, "p2": 2, "one": 0}
    mixed = marlvec.evaluate(game, lambda agent, seen: [2 * (agent == "p0")], 1, teams=teams)
    assert mixed.returns["many"] == pytest.approx([0.5 / 3])


def test_the_entries_of_a_list_take_the_games_in_turn():
    games = [Game(agents=1, length=2), Game(agents=2, length=5)]
    result = marlvec.evaluate(games, always(0), 5, teams={"all": ["p0", "p1"]})
    assert result.lengths.tolist() == result.returns["all"].tolist() == [2, 5, 2, 5, 2]
    np.testing.assert_array_equal(result.agent_returns["p1"], [np.nan, 5, np.nan, 5, np.nan])


def test_deaths_arrivals_and_masks():
    result = marlvec.evaluate(Comings(), "random", 2, black_death=None)
    assert {a: r[1] for a, r in result.agent_returns.items()} == {"p0": 2, "p1": 5, "p2": 3}
    for source in ("observation", "info", "method"):  # an illegal move raises
        result = marlvec.evaluate(
            Masked(source, deaths=True), {"p0": "random", "p1": first_legal}, 3
        )
        assert result.lengths.tolist() == [4] * 3


@pytest.mark.filterwarnings("ignore:all 3 episodes were identical")
def test_a_game_may_end_before_a_seat_has_moved():
    result = marlvec.evaluate(Nim(1), {"first": "random", "second": lambda *_: 1 / 0}, 3)
    assert result.returns["second"].tolist() == [-0.75] * 3
    assert (result.lengths.tolist(), result.wins) == ([1] * 3, {"first": 3, "second": 0})


@pytest.mark.filterwarnings("ignore:all 6 episodes were identical")
@pytest.mark.parametrize("name", ["tictactoe-v3", "leduc_holdem-v4"])
def test_turn_based_games_agree_with_a_plain_loop(name):
    def choose(observation, mask):
        legal = np.flatnonzero(mask)
        return legal[int(np.ravel(observation) @ np.arange(np.size(observation))) % len(legal)]

    def policy(agent, seen):
        return list(map(choose, seen["observation"], seen["action_mask"]))

    game = pettingzoo.make("aec", f"classic/{name}")
    result = marlvec.evaluate(game, policy, 6, seed=5)
    for k in range(6):
        game.reset(seed=5 + k)
        returns, moves = dict.fromkeys(game.agents, 0), 0
        for agent in game.agent_iter():
            seen, reward, *flags, _ = game.last()
            returns[agent] += reward
            moves += not any(flags)
            game.step(None if any(flags) else choose(seen["observation"], seen["action_mask"]))
        assert {agent: result.returns[agent][k] for agent in returns} == returns
        assert result.lengths[k] == moves


def test_the_callers_generators_are_left_alone_and_functions_that_use_them_repeat():
    def draw(agent, observations):
        return (np.random.randint(3, size=len(observations)) + random.randrange(3)) % 3

    results = []
    for seed in (1, 2):
        random.seed(seed), np.random.seed(seed)
        results.append(marlvec.evaluate(Game(), draw, 9).returns["p0"].tolist())
        assert random.random() == random.Random(seed).random()
        assert np.random.rand() == np.random.RandomState(seed).rand()
    assert results[0] == results[1] and len(set(results[0])) > 1


def test_a_long_run_shows_progress(capsys, monkeypatch):
    marlvec.evaluate(Game(), "random", 2)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "FIRST", 0)
    marlvec.evaluate(Game(length=1), "random", 2)
    assert re.fullmatch(r".*: 2 of 2 games and 2 steps in \d+ s\n", capsys.readouterr().err)


def test_a_gif_shows_the_first_game_and_a_notebook_shows_the_gif(tmp_path):
    image = pytest.importorskip("PIL.Image")
    path = tmp_path / "new" / "game.gif"
    result = marlvec.evaluate(Uneven(render_mode="rgb_array"), "random", 40, seed=3, video=path)
    with image.open(path) as gif:
        assert (gif.n_frames, gif.info["duration"], gif.info["loop"]) == (2, 140, 0)
        gif.seek(1)
        assert gif.convert("RGB").getpixel((0, 0)) == (43, 43, 43)
    assert base64.b64encode(path.read_bytes()).decode() in result._repr_html_()


def test_an_mp4(tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    marlvec.evaluate(Game(render_mode="rgb_array"), "random", 1, video=str(tmp_path / "a.mp4"))
    assert ffmpeg.count_frames_and_secs(tmp_path / "a.mp4")[0] == 4


class Unplayed(Game):
    def reset(self, seed=None, options=None):
        pytest.fail("a game was played")


def changed(**attributes):
    game = Unplayed()
    vars(game).update(attributes)
    return game


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policies": {"p0": "random", "red": "random"}}, r"\['red'\].*'p0', 'p1'"),
        ({"policies": {"p0": "random"}}, r"nobody plays \['p1'\]"),
        ({"policies": {}}, "nobody plays"),
        ({"policies": "best"}, "found 'best'"),
        ({"policies": None}, "found None"),
        ({"teams": {"a": ["p0"], "b": ["p0", "p1"]}}, "'p0' in both 'a' and 'b'"),
        ({"teams": {"a": ["p0"]}, "policies": dict.fromkeys(["a", "p0", "p1"], "random")}, "'a'"),
        ({"games": 0}, "games must be at least 1"),
        ({"seed": None}, "seed must be a whole number"),
        ({"deterministic": "no"}, "True or False"),
        ({"learners": ["p0"]}, "no option 'learners'"),
        ({"timout": 3}, "Did you mean 'timeout'"),
        ({"video": "a.gif"}, 'render_mode="rgb_array"'),
        ({"video": "a.txt"}, r"\.gif or \.mp4"),
        ({"video": True}, "must be a path"),
        ({"video": f"{__file__}/a.gif"}, "cannot be written"),
        ({"game": []}, "empty"),
        ({"game": changed(lock=threading.Lock())}, r"(?s)lock.*\[game\]"),
        ({"game": changed(reward_space=lambda agent: spaces.Box(0, 1, (2,)))}, "2 objectives"),
    ],
)
def test_bad_input_is_refused_before_any_game(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(marlvec.MarlvecError, match=message):
        marlvec.evaluate(**{"game": Unplayed(), "policies": "random", "games": 2, **arguments})
    assert not list(tmp_path.iterdir())


def test_a_vector_env_and_a_missing_package_are_named(vec, monkeypatch):
    for game in (vec(Game, 2), lambda: marlvec.concat_vec_envs(Game, 2)):
        with pytest.raises(marlvec.MarlvecError, match="Pass the game itself"):
            marlvec.evaluate(game, "random", 2)
    monkeypatch.setitem(sys.modules, "imageio", None)
    with pytest.raises(marlvec.MissingPackageError, match="pip install"):
        marlvec.evaluate(Unplayed(render_mode="rgb_array"), "random", video="a.gif")


def test_a_pool_keeps_one_member_for_a_game_and_its_results_are_left_alone():
    pool = marlvec.OpponentPool({"idle": always(0), "busy": always(2)})
    result = marlvec.evaluate(Paid(), {"p0": always(1), "p1": pool}, 40)
    assert set(result.returns["p1"]) == {0, 6}
    assert not any(any(results.values()) for results in pool.results.values())
    later = marlvec.evaluate(Paid(), {"p0": always(1), "p1": pool}, 10, seed=30)
    assert later.returns["p1"].tolist() == result.returns["p1"][30:].tolist()


def test_a_pools_draw_is_not_the_games_first_draw():
    class Toss(Paid):
        def reset(self, seed=None, options=None):
            self.length = 1 + (np.random.default_rng(seed).random() < 0.5)
            return super().reset(seed, options)

    pool = marlvec.OpponentPool({"low": always(0), "high": always(1)})
    result = marlvec.evaluate(Toss(), {"p0": "random", "p1": pool}, 32)
    assert len(set(zip(result.lengths, result.returns["p1"] > 0))) == 4


def test_a_keyword_that_a_partial_binds_keeps_its_value():
    def play(agent, observations, copies, masks):
        return np.full(len(masks), copies)

    result = marlvec.evaluate(Paid(), functools.partial(play, copies=2), 2)
    assert result.returns["p0"].tolist() == [6, 6]


def test_a_function_is_told_of_each_new_game():
    firsts = []

    def remember(agent, observations, new_game):
        firsts.extend(zip(new_game.tolist(), observations[:, 1] == 0))
        return np.zeros(len(observations), int)

    marlvec.evaluate(Uneven(), remember, 35)
    assert set(firsts) == {(True, True), (False, False)}


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_return_that_is_no_number_is_not_averaged_away(value):
    class Broken(Game):
        def reward(self, action):
            return value if self.seed == 2 else 0

    with pytest.raises(marlvec.GameDataError, match=f"'p0' is {value} in the game with the seed 2"):
        marlvec.evaluate(Broken(), "random", 4)


def test_an_algorithm_in_place_of_a_model_is_refused():
    from stable_baselines3 import PPO

    with pytest.raises(marlvec.ArgumentTypeError, match=r"PPO is a class.*PPO.load"):
        marlvec.evaluate(Game(), PPO)
