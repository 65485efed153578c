"""SuperSuit's objects, as scripts use them."""

import numpy as np
import pytest
import supersuit
import supersuit.vector.sb3_vector_wrapper
from games import Game
from stable_baselines3.common.vec_env import VecMonitor

import marlvec


@pytest.mark.parametrize("in_halves", [False, True])
def test_an_overridden_step_runs_once_however_it_is_reached(in_halves):
    class Doubling(marlvec.MarkovVectorEnv):
        def step(self, actions):
            if in_halves:
                self.step_async(actions)
            observations, rewards, *rest = self.step_wait() if in_halves else super().step(actions)
            return observations, rewards * 2, *rest

    env = Doubling(Game())
    env.reset()
    assert env.step([0, 1])[1].tolist() == [2, 4]
    env.step_async([1, 2])
    assert env.step_wait()[1].tolist() == [4, 6]


def test_concat_obs_gives_what_supersuits_gives(vec):
    by_agent = Game().reset(seed=1)[0]
    ours, theirs = (m.pettingzoo_env_to_vec_env_v1(Game()) for m in (marlvec, supersuit))
    batch = ours.concat_obs(by_agent)
    np.testing.assert_array_equal(batch, theirs.concat_obs(by_agent))
    joined = supersuit.concat_vec_envs_v1(theirs, 2).concat_obs([batch, batch + 1])
    np.testing.assert_array_equal(vec(Game(), 2).concat_obs([batch, batch + 1]), joined)
    with pytest.raises(marlvec.AbsentAgentError, match="p1"):
        ours.concat_obs({"p0": by_agent["p0"]})


def test_scripts_reach_the_game_by_supersuits_path(vec):
    plain = vec(marlvec.pettingzoo_env_to_vec_env_v1(Game()), 2)
    sb3 = vec(Game(), 2, base_class="stable_baselines3")
    for env, copies in [
        (plain, plain.unwrapped.vec_envs),
        (sb3, sb3.venv.vec_envs),
        (sb3, VecMonitor(sb3).venv.venv.vec_envs),
    ]:
        copies[1].par_env.length += 1
        assert env.get_attr("length")[1:3] == [3, copies[1].par_env.length] != [3, 3]
    assert not hasattr(sb3.venv, "venv")
    for base_class in ("gymnasium", "stable_baselines3"):
        env = vec(Game(), 2, 2, base_class)
        with pytest.raises(AttributeError, match="get_attr"):
            _ = getattr(env, "venv", env).vec_envs


class Drawing(Game):
    def __init__(self, render_mode, frame):
        super().__init__(render_mode=render_mode)
        self.frame = frame

    def render(self):
        return self.frame


@pytest.mark.parametrize(
    ("render_mode", "mode", "frame", "expected"),
    [
        (None, None, np.ones((2, 3, 3)), np.ones((2, 3, 3))),
        (None, "rgb_array", np.ones((2, 3, 3)), np.ones((2, 3, 3))),
        ("array", "array", np.ones((2, 3, 3)), np.ones((2, 3, 3))),
        ("ansi", None, "X O", "X O"),
        ("rgb_array", "array", np.ones((2, 3, 3)), np.ones((4, 3, 3))),
        ("rgb_array", None, np.ones((2, 3)), np.ones((4, 3))),
    ],
)
def test_sb3s_render_loses_no_frame(vec, render_mode, mode, frame, expected):
    env = vec(Drawing(render_mode, frame), 2, base_class="stable_baselines3")
    env.reset()
    assert np.array_equal(env.render(mode), expected)


def test_each_row_has_a_terminal_state_of_its_own(vec):
    env = vec(Game(length=1), 1)
    env.reset(seed=0)
    env.state()
    first, second = (info["terminal_state"] for info in env.step([0, 0])[4])
    assert first.tolist() == second.tolist() == [0, 1] and not np.shares_memory(first, second)


def test_an_overridden_half_runs_once_and_a_step_that_was_put_off_keeps_its_turn():
    class Whole(marlvec.MarkovVectorEnv):
        def step(self, actions):
            self.step_async(actions)
            return self.step_wait()

    class Scaled(Whole):
        def step_wait(self):
            observations, rewards, *rest = super().step_wait()
            return observations, 10 * rewards, *rest

    scaled, whole = Scaled(Game()), Whole(Game())
    for env in (scaled, whole):
        env.reset()
        env.step_async([0, 1])
    assert scaled.step_wait()[1].tolist() == scaled.step([0, 1])[1].tolist() == [10, 20]
    with pytest.raises(marlvec.OrderError, match="under way"):
        whole.step_async([2, 2])
    whole.reset()
    with pytest.raises(marlvec.OrderError, match="no step to wait for"):
        whole.step_wait()


def test_a_subclass_plays_the_first_game_of_a_seeded_game(vec):
    class Subclass(marlvec.MarkovVectorEnv):
        pass

    env = vec(Subclass(Game()), 2)
    np.testing.assert_array_equal(env.reset()[0][:2], vec(Game(), 1).reset()[0])
    assert not env.has_attr("action_masks") and not vec(Subclass(Game()), 1).has_attr(
        "action_masks"
    )


def test_a_copys_game_cannot_be_swapped_in_silence(vec):
    with pytest.raises(AttributeError, match="Wrap the game before"):
        vec(Game(), 2).vec_envs[0].par_env = Game(length=9)
