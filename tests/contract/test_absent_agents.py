"""Agents that leave and join, action masks and global state."""

import numpy as np
import pytest
from games import Comings, Echo, Game, Masked, Single
from gymnasium import spaces
from gymnasium.vector import VectorWrapper
from pettingzoo import ParallelEnv

import marlvec


def test_agents_leave_and_join(make):
    env = make(Comings(), 2, black_death=True)
    assert env.reset(seed=0)[0][:3, 0].tolist() == [1, 1, 0]
    for _ in range(2):
        alive, steps = [], []
        for _ in range(5):
            alive.append(env.alive[3:].tolist())
            steps.append(env.step([0] * 6))
        assert sum(step[1] for step in steps).tolist() == [2, 5, 3] * 2
        assert alive == [[1, 1, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [0, 1, 1]]
        assert [step[0][3, 0] for step in steps] == [2, 3, 0, 0, 1]
        assert not any(step[2].any() or step[3].any() for step in steps[:4])
        assert steps[4][2].tolist() == [True, False, False] * 2
        assert steps[4][3].tolist() == [False, True, True] * 2
        assert [info["terminal_observation"][0] for info in steps[4][4]] == [0, 6, 6] * 2


def test_without_black_death_the_error_names_the_agent_and_the_option(make):
    env = make([Game(agents=3), Comings(joins=False)], 2)
    env.reset()
    env.step([0] * 6)
    with pytest.raises(AssertionError, match=r"'p0' in copy 1.*black_death=True") as caught:
        env.step([0] * 6)
    assert isinstance(caught.value, marlvec.MarlvecError)


def test_an_agent_missing_at_reset_is_refused_too(vec):
    with pytest.raises(AssertionError, match=r"'p2'.*black_death=True"):
        vec(Comings(), 1).reset()


def test_black_death_is_kept_from_pettingzoo_env_to_vec_env(make):
    assigned = marlvec.pettingzoo_env_to_vec_env_v1(Comings())
    assigned.black_death = True
    assert assigned.reset()[0][:, 0].tolist() == [1, 1, 0]
    env = make([marlvec.pettingzoo_env_to_vec_env_v1(Comings(), black_death=True), assigned], 2)
    env.reset()
    assert env.alive.tolist() == [True, True, False] * 2


def test_masks_are_right_from_every_source_after_deaths_and_resets(make):
    for sources in (["observation"] * 2, ["info", "method", "method_by_agent"]):
        env = make(
            [Masked(source, deaths=True) for source in sources], len(sources), black_death=True
        )
        assert env.has_attr("action_masks")
        observations, infos = env.reset(seed=0)
        for _ in range(9):
            masks = env.action_masks()
            assert masks.dtype == bool
            assert masks.sum(axis=1).tolist() == np.where(env.alive, 1, 3).tolist()
            if sources[0] == "info":
                assert (infos[1]["action_mask"] == masks[1]).all() and infos[0]["action_mask"].any()
            else:
                assert observations["action_mask"].any(axis=1).all()
            observations, *_, infos = env.step(masks.argmax(axis=1))  # the game checks each move


def test_masks_in_the_info_are_found_before_the_first_reset(make):
    env = make(Masked("info"), 2)
    assert env.has_attr("action_masks")
    with pytest.raises(marlvec.MarlvecError, match="before reset"):
        env.action_masks()
    env.reset()
    assert env.get_attr("seeds")[::2] == [[None, None], [None]]


def test_editing_an_info_changes_no_mask(vec):
    env = vec(Masked("info"), 1)
    env.reset()[1][0]["action_mask"][:] = 1
    infos = env.step(env.action_masks().argmax(axis=1))[4]
    expected = [info.pop("action_mask").tolist() for info in infos]
    env.render()
    assert env.action_masks().tolist() == expected


def test_a_wrapped_vector_env_keeps_alive_and_state(vec):
    wrapped = VectorWrapper(marlvec.pettingzoo_env_to_vec_env_v1(Comings(), black_death=True))
    with pytest.raises(ValueError, match="black_death cannot reach"):
        vec(wrapped, 2, black_death=True)
    env = vec(wrapped, 2)
    env.reset(seed=1)
    assert env.alive.tolist() == [True, True, False] * 2 and not env.has_attr("action_masks")
    assert env.state().tolist() == [[1, 0], [2, 0]]


def test_masks_follow_a_change_made_through_a_method(make):
    env = make(Masked("method"), 2)
    env.reset()
    env.action_masks()
    env.set_attr("legal", {"p0": 2, "p1": 0})
    assert env.action_masks().argmax(axis=1).tolist() == [2, 0, 2, 0]


def test_multi_discrete_and_single_agent_masks(vec):
    game = Echo(spaces.MultiDiscrete([2, 3]))
    game.info = lambda agent: {"action_mask": (np.int8([0, 1]), np.int8([1, 0, 1]))}
    single = Single()
    single.action_masks = lambda: [False, True]
    for source, expected in ((game, [0, 1, 1, 0, 1]), (single, [0, 1])):
        env = vec(source, 2)
        env.reset()
        assert env.action_masks().tolist() == [expected] * env.num_envs


def test_a_missing_or_misshapen_mask_is_named(make):
    game = Game()
    game.info = lambda agent: {"action_mask": np.ones(2)}
    for source, message in ((game, r"'p0' in copy 0.*\(2,\).*\(3,\)"), (Game(), "'p0'.*no action")):
        env = make(source, 2)
        env.reset()
        with pytest.raises(marlvec.MarlvecError, match=message):
            env.action_masks()
        assert env.step([1] * 4)[1].tolist() == [2] * 4


def test_state_is_free_until_asked_for_and_keeps_the_ending(make):
    env = make(Game(), 3)
    assert env.state_space == Game().state_space
    env.reset(seed=10)
    for _ in range(4):
        env.step([0] * 6)
    assert env.get_attr("state_calls") == [0] * 6
    first = env.state()
    env.step([0] * 6)
    infos = env.step([0] * 6)[4]
    assert first.tolist() == [[10, 1], [11, 1], [12, 1]]
    assert env.state().tolist() == [[10, 0], [11, 0], [12, 0]]
    assert infos[5]["terminal_state"].tolist() == [12, 3]


def test_state_without_a_space_works_and_no_state_is_named(make):
    spaceless, stateless = Game(), Game()
    del spaceless.state_space, stateless.state_space
    stateless.state = lambda: ParallelEnv.state(stateless)
    env = make(spaceless, 2)
    env.reset(seed=1)
    assert env.state().tolist() == [[1, 0], [2, 0]] and not hasattr(env, "state_space")
    env = make([spaceless, stateless], 2)
    env.reset()
    with pytest.raises(NotImplementedError, match=r"copy 1.*'p0'.*state\(\) method"):
        env.state()
    assert env.step([1] * 4)[1].tolist() == [2] * 4
