"""Generated games of teams give the same data in every layout, whoever plays the opponents.

Set MARLVEC_ODD_GAMES to try more games.
"""

import functools
import os
import pickle

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from team_games import (
    DOOMED_SEED,
    PLAIN,
    TEAMS,
    Crash,
    Follower,
    draw_habits,
    play,
    team_game,
    teams_of,
)

import marlvec

GAMES = int(os.environ.get("MARLVEC_ODD_GAMES", "10"))
OPPONENTS = {
    "random": lambda habits: "random",
    "function": Follower,
    "pool of random": lambda habits: marlvec.OpponentPool({"random": "random"}),
    "pool": lambda habits: marlvec.OpponentPool({"random": "random", "follower": Follower(habits)}),
    "by team": lambda habits: dict(
        zip(TEAMS[1 : len(habits["sizes"])], [marlvec.OpponentPool({"r": "random"}), "random"])
    ),
}


@pytest.fixture
def numbers(layout):
    """The games to try: fewer where workers are slow to start."""
    if not layout["num_cpus"]:
        pytest.skip("this is the layout that the others are compared with")
    if layout.get("start_method") == "fork":
        return range(GAMES)
    return range(GAMES, GAMES + 1)


def start(make, number, fault=None, copies=3, **options):
    habits = draw_habits(number)
    opponent = list(OPPONENTS.values())[number % len(OPPONENTS)](habits)
    game = functools.partial(team_game, habits, fault)
    options = {"base_class": "pettingzoo", "teams": teams_of(habits), **options}
    return make(game, copies, learners=["red"], opponent=opponent, **options)


def assert_same(found, expected, number):
    for step, pair in enumerate(zip(found, expected, strict=True)):
        assert data_equivalence(*pair, exact=True), f"game {number}, step {step}: {pair}"


def test_training_gives_the_same_data_also_after_pickling(make, vec, numbers):
    for number in numbers:
        habits = draw_habits(number)
        with start(vec, number) as here, start(make, number) as there:
            expected = play(here, habits, 5)
            assert_same(play(there, habits, 5), expected, number)
            for env in (here, there):
                with pickle.loads(pickle.dumps(env)) as loaded:
                    assert_same(play(loaded, habits, 5), expected, number)


@pytest.mark.parametrize("habits", [PLAIN, {**PLAIN, "actions": "dict", "turns": True}])
def test_a_pools_random_member_plays_teams_with_equal_action_spaces_alike(
    make, vec, numbers, habits
):
    """Pickling would make one object of these spaces, on their way from a worker."""
    pool = marlvec.OpponentPool({"random": "random"})
    options = {"base_class": "pettingzoo", "learners": ["red_0"], "opponent": pool}
    game = functools.partial(team_game, habits)
    found, expected = (play(maker(game, 2, **options), habits, 5) for maker in (make, vec))
    assert_same(found, expected, 0)


def test_a_restart_gives_the_same_data(make, vec, numbers):
    """With one copy in each worker, a lost worker costs as much as a game that raises."""
    for number in numbers:
        habits, options = draw_habits(number), {"copies": 2, "max_restarts": 1}
        histories = []
        for maker, fault in ((vec, "raise"), (make, "raise"), (make, "exit")):
            with start(maker, number, fault, restart_on=Crash, **options) as env:
                histories.append(play(env, habits, DOOMED_SEED - 1))
                assert env.restarts == 1
        assert_same(histories[1], histories[0], number)
        assert_same(histories[2], histories[0], number)


def returns_of(evaluation):
    return {agent: np.asarray(values).tolist() for agent, values in evaluation.returns.items()}


def test_evaluation_gives_the_same_returns(layout, numbers):
    for number in numbers:
        habits = draw_habits(number)
        game = functools.partial(team_game, habits)
        policy = ["random", OPPONENTS["pool"](habits)][number % 2]
        found = marlvec.evaluate(game, policy, games=4, **layout)
        assert returns_of(found) == returns_of(marlvec.evaluate(game, policy, games=4)), number


def test_random_play_on_an_array_game_is_as_it_was_in_process(layout):
    """Its agents have equal action spaces, which are not one object."""
    found = marlvec.evaluate(marlvec.mpe.simple_adversary(), "random", games=3, **layout)
    assert returns_of(found)["adversary"] == pytest.approx([-41.1672085, -47.528373, -22.8056761])


@pytest.mark.parametrize(
    ("shared_by", "returns"), [("all", [420.25, 338.375]), ("agent", [371.5, 324.5])]
)
def test_agents_draw_from_one_stream_if_they_have_one_action_space_object(
    layout, shared_by, returns
):
    habits = {**PLAIN, "shared_by": shared_by}
    found = marlvec.evaluate(functools.partial(team_game, habits), "random", games=2, **layout)
    assert returns_of(found)["red"] == returns


def test_a_model_as_opponent_gives_the_same_data(make, vec, numbers, one_torch_thread):
    from stable_baselines3 import PPO

    habits = {**PLAIN, "actions": "unlike", "sizes": (2, 2)}
    game = functools.partial(team_game, habits)
    options = {"learners": ["blue"], "opponent": "random", "base_class": "stable_baselines3"}
    model = PPO("MlpPolicy", vec(game, 1, **options), n_steps=32, seed=0)
    pool = marlvec.OpponentPool({"random": "random", "frozen": marlvec.sb3.FrozenPolicy(model)})
    for opponent in (model, pool):
        options = {"learners": ["red"], "opponent": opponent, "base_class": "pettingzoo"}
        found, expected = (play(maker(game, 3, **options), habits, 5) for maker in (make, vec))
        assert_same(found, expected, 0)
