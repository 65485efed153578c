"""Learners against opponents, in simultaneous and in turn-based games."""

import numpy as np
import pytest
from games import Comings, Game, Masked, Nim

import marlvec


def test_a_function_plays_the_others_batched_over_copies(make):
    calls = []

    def opponent(agent, observations):
        calls.append((agent, observations[:, 0].tolist()))
        return observations[:, 0] % 3

    env = make(Game(agents=3), 3, learners=["p1"], opponent={"p0": opponent, "p2": "random"})
    assert env.row_agents == ["p1"] * 3
    env.reset(seed=4)
    assert env.step([0, 1, 2])[1].tolist() == [1, 2, 3]
    assert calls == [("p0", [4, 5, 6])]
    assert [actions["p0"] for actions in env.get_attr("last_actions")] == [1, 2, 0]
    env.set_opponent(lambda agent, observations: [2] * len(observations))
    env.step([0, 0, 0])
    assert env.last_actions == {"p0": 2, "p1": 0, "p2": 2}


def test_the_random_opponent_is_legal_and_seeded(make, vec):
    env = make(Masked("info"), 2, learners=["p0"], opponent="random")
    env.reset()
    for _ in range(9):
        env.step(env.action_masks().argmax(axis=1))  # the game checks both moves

    def moves(env, seed):
        env.reset(seed=seed)
        return [env.step([0, 0]) and env.get_attr("last_actions") for _ in range(9)]

    ours, local = (f(Game(), 2, learners=["p0"], opponent="random") for f in (make, vec))
    assert moves(ours, 1) == moves(local, 1) != moves(local, 2)


def test_opponents_may_come_and_go_without_black_death(vec):
    env = vec(Comings(), 2, learners=["p1"], opponent=lambda agent, seen: [0] * len(seen))
    env.reset()
    assert [env.step([0, 0])[3][0] for _ in range(5)] == [False] * 4 + [True]


def take_one(agent, observations):
    return np.zeros(len(observations["observation"]), int)


def test_a_step_runs_to_the_learners_next_turn_and_credits_a_loss(make):
    env = make([Nim(4), Nim(3)], 2, learners=["first"], opponent=take_one)
    assert env.reset(seed=0)[0]["observation"].tolist() == [[4], [3]]
    observations, rewards, terminations, *_ = env.step([0, 0])
    assert observations["observation"].tolist() == [[2], [1]] and not terminations.any()
    assert rewards.tolist() == [0.25, 0.25] and env.action_masks().tolist() == [[1, 1], [1, 0]]
    observations, rewards, terminations, _, infos = env.step([0, 0])
    assert rewards.tolist() == [-0.75, 1] and terminations.all()
    assert observations["observation"].tolist() == [[4], [3]]
    assert infos[0]["terminal_observation"]["observation"] == [0]
    assert not env.step([0, 0])[2].any()


@pytest.mark.parametrize("base_class", ["gymnasium", "gymnasium_v1"])
def test_the_second_seat_sees_the_opponents_first_move(make, base_class):
    env = make(Nim(3), 2, learners=["second"], opponent=take_one, base_class=base_class)
    assert env.reset(seed=0)[0]["observation"].tolist() == [[2], [2]]
    result = env.step([1, 0])
    assert result[1].tolist() == [1.25, -0.5] and result[2].all()
    if base_class == "gymnasium_v1":
        result = env.step([0, 0])
    assert result[0]["observation"].tolist() == [[2], [2]]


def test_a_game_that_ends_before_the_learners_turn_is_dealt_again(vec):
    env = vec(Nim(2), 4, learners=["second"], opponent="random")
    assert env.reset(seed=0)[0]["observation"].tolist() == [[1]] * 4
    for _ in range(5):
        assert env.step([0] * 4)[1].tolist() == [1.25] * 4
    with pytest.raises(marlvec.MarlvecError, match=r"none of \['second'\] got a turn"):
        vec(Nim(1), 1, learners=["second"], opponent="random").reset()


def test_with_several_learners_alive_says_whose_turn_it_is(make):
    env = make(Nim(3), 2, learners=["first", "second"])
    env.reset()
    assert env.alive.tolist() == [True, False] * 2
    assert env.step([0, 1, 1, 0])[0]["observation"].ravel().tolist() == [2, 2, 1, 1]
    assert env.alive.tolist() == [False, True] * 2


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        (Nim(3), {}, r"(?s)turn-based.*learners=\['first'\]"),
        (Game(), {"learners": ["p0", "p7"], "opponent": "random"}, r"\['p7'\].*\['p0', 'p1'\]"),
        (Game(), {"learners": ["p7"], "opponent": "random"}, r"\['p7'\].*\['p0', 'p1'\]"),
        (Game(), {"learners": ["p0"]}, r"nobody plays \['p1'\].*opponent="),
        (Game(), {"learners": ["p0"], "opponent": {"p0": "random"}}, r"entries for \['p0'\]"),
        (Game(), {"learners": ["p0"], "opponent": "best"}, "an opponent must be"),
        (Game(), {"learners": ["p0", "p1"], "opponent": "random"}, "nobody for the opponent"),
        (Game(), {"opponent": "random"}, "pass learners"),
    ],
)
def test_a_wrong_team_names_the_agents_and_the_cure(vec, game, options, message):
    with pytest.raises(marlvec.MarlvecError, match=message):
        vec(game, 2, **options)


def test_an_opponents_wrong_answer_is_named_and_loses_nothing(vec):
    env = vec(Game(), 2, learners=["p0"], opponent=lambda agent, observations: [0])
    env.reset()
    with pytest.raises(ValueError, match=r"too few.*'p1' in copy 1"):
        env.step([0, 0])
    env.set_opponent("random")
    assert env.step([0, 0])[0][:, 1].tolist() == [1, 1]
