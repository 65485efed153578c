"""Learners against opponents, in simultaneous and in turn-based games."""

import re
from ast import literal_eval

import numpy as np
import pytest
from games import Comings, Game, Masked, Nim, Sides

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
        (Sides(), {"learners": ["green"]}, r"\['green'\].*teams \['red', 'blue'\]"),
        (Sides(40), {"learners": ["red", "x"]}, r"\['x'\].*'red_2', \.\.\., 'blue_38'"),
        (Sides(), {"learners": ["red"]}, r"nobody plays \['blue'\]"),
        (Sides(), {"learners": ["red"], "opponent": {"bleu": "random"}}, r"names \['bleu'\]"),
        (Sides(), {"learners": ["red"], "opponent": {"blue_0": "random"}}, r"plays \['blue_1'\]"),
        (Sides(), {"teams": {"a": ["red"], "b": ["red_1"]}}, "'red_1' in both 'a' and 'b'"),
        (Sides(), {"teams": {"a": ["red_7"]}}, r"team 'a' names \['red_7'\]"),
        (Sides(), {"teams": {"a": []}}, "team 'a' must list at least one agent"),
        (Sides(), {"teams": {"red_0": ["blue"]}}, "that is an agent's name"),
        (Sides(), {"teams": [["red_0"], ["blue_0"]]}, "teams must map names"),
        (Sides(), {"learners": [["red_0"]]}, "must list names"),
        (Sides(), {"shuffle_seats": True}, "pass learners"),
        (
            Sides(),
            {"learners": ["red"], "opponent": {"blue": "random"}, "shuffle_seats": True},
            r"nobody plays \['red'\], whose seats shuffle_seats",
        ),
        (
            Sides(1, unlike=True),
            {"learners": ["red"], "opponent": "random", "shuffle_seats": True},
            "no other seat",
        ),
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


def always(action):
    return lambda agent, observations, masks: np.full(len(masks), action)


def test_a_teams_name_stands_for_its_agents(make):
    env = make(Sides(3), 2, learners=["red"], opponent={"blue": always(1), "blue_2": always(2)})
    assert env.row_agents == ["red_0", "red_1", "red_2"] * 2 and env.row_teams == ["red"] * 6
    env.reset()
    env.step([0] * 6)
    assert list(env.last_actions.values()) == [0, 0, 0, 1, 1, 2]


@pytest.mark.parametrize(
    ("game", "options", "expected"),
    [
        (Game(), {}, ["p0", "p1"]),
        (Sides(), {"teams": {"front": ["red_0", "blue"]}}, ["front", "red", "front", "front"]),
        (Sides(), {"teams": {"red": ["red_0"]}}, ["red", "red_1", "blue", "blue"]),
        (Game(3), {"teams": {"a": ["p2", "p0"]}, "learners": "a", "opponent": "random"}, ["a"] * 2),
    ],
)
def test_the_agents_that_teams_leaves_out_keep_their_default(vec, game, options, expected):
    assert vec(game, 2, **options).row_teams == expected * 2


def test_in_a_turn_based_game_each_agent_is_its_own_team(vec):
    class Numbered(Nim):
        possible_agents = ["player_0", "player_1"]

    assert vec(Numbered(3), 1, learners=Numbered.possible_agents).row_teams[1] == "player_1"


@pytest.mark.parametrize("teams", [None, {"a": ["red_0", "blue"]}])
def test_the_learners_that_unlike_spaces_suggest_work(vec, teams):
    with pytest.raises(marlvec.UnlikeSpacesError) as caught:
        vec(Sides(unlike=True), 2, teams=teams)
    advice = re.search(r"learners=(\[.*\]) and opponent=\"random\"", str(caught.value))[1]
    assert advice == ("['red_0', 'red']" if teams else "['red']")
    env = vec(Sides(unlike=True), 2, teams=teams, learners=literal_eval(advice), opponent="random")
    assert env.reset()[0][:, 2].tolist() == [0, 1] * 2


@pytest.mark.parametrize("base_class", ["gymnasium", "gymnasium_v1"])
def test_a_function_gets_the_keywords_that_it_names(make, base_class):
    calls = []

    def opponent(agent, observations, new_game, *, copies, masks):
        assert (masks == observations["action_mask"]).all()
        calls.extend(zip(copies, observations["observation"][:, 0], new_game))
        return np.zeros(len(copies), int)

    env = make([Nim(3), Nim(4)], 2, learners=["second"], opponent=opponent, base_class=base_class)
    env.reset(seed=0)
    env.reset(seed=0)
    for _ in range(4):
        env.step([0, 0])
    assert calls[:4] == [(0, 3, True), (1, 4, True)] * 2
    assert set(calls) == {(0, 3, True), (0, 1, False), (1, 4, True), (1, 2, False)}
    assert len(calls) > 8


def test_a_late_arrival_starts_its_own_new_game(vec):
    calls = []

    def opponent(agent, observations, new_game=None):
        calls.append((agent, *new_game))
        return [0]

    env = vec(Comings(), 1, learners=["p1"], opponent=opponent)
    env.reset()
    for _ in range(6):
        env.step([0])
    assert calls == [("p0", True), ("p0", False), ("p2", True), ("p2", False), ("p0", True)]


def test_shuffled_teams_change_sides_whole_and_the_same_in_any_layout(make, vec):
    def opponent(agent, observations):
        assert (observations[:, 2] == Sides().possible_agents.index(agent)).all()
        return np.full(len(observations), 2)

    def deals(env, seed):
        observations, infos = env.reset(seed=seed)
        dealt = []
        for _ in range(12):
            seats = [info["seat"] for info in infos]
            assert [Sides().possible_agents[int(i)] for i in observations[:, 2]] == seats
            observations, rewards, _, _, infos = env.step([0, 1] * 2)
            assert [info["seat"] for info in infos] == seats and rewards.tolist() == [1, 2] * 2
            for own, moves in zip((seats[:2], seats[2:]), env.get_attr("last_actions", [0, 2])):
                assert moves == {**dict.fromkeys(Sides().possible_agents, 2), own[0]: 0, own[1]: 1}
                dealt.append(tuple(own))
            infos = env.reset_infos
        return dealt

    options = {"learners": ["red"], "opponent": opponent, "shuffle_seats": True}
    ours, local = (f(Sides(length=1), 2, **options) for f in (make, vec))
    dealt = deals(ours, 1)
    assert dealt == deals(local, 1) != deals(local, 2)
    assert set(dealt) == {(f"{t}_{i}", f"{t}_{1 - i}") for t in ("red", "blue") for i in (0, 1)}


def test_one_learner_plays_both_seats_of_a_turn_based_game(make):
    env = make(Nim(3), 8, learners=["first"], opponent=take_one, shuffle_seats=True)
    observations, infos = env.reset(seed=0)
    second = np.array([info["seat"] == "second" for info in infos])
    assert 0 < second.sum() < 8 and env.row_agents == ["first"] * 8
    assert observations["observation"][:, 0].tolist() == (3 - second).tolist()
    _, rewards, terminations, *_ = env.step([1] * 8)  # this wins from two stones, and else loses
    assert terminations.all() and rewards.tolist() == np.where(second, 1.25, -0.75).tolist()


def test_shuffled_seats_keep_their_masks_and_deaths(vec):
    options = {"shuffle_seats": True, "black_death": True}
    env = vec(Masked("method", deaths=True), 6, learners=["p0"], opponent="random", **options)
    infos = env.reset(seed=0)[1]
    for _ in range(3):
        env.step(env.action_masks().argmax(axis=1))  # the game checks both moves
    assert env.alive.tolist() == [info["seat"] == "p1" for info in infos] != [False] * 6
