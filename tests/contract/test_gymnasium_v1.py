"""The conformant Gymnasium interface, against Gymnasium's own vector env."""

import gymnasium
import numpy as np
import pytest
from games import Game, Single
from gymnasium.utils.env_checker import data_equivalence

import marlvec

needs_modes = pytest.mark.skipif(
    not hasattr(gymnasium.vector, "AutoresetMode"), reason="Gymnasium 1.0 has one autoreset mode"
)


@needs_modes
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_results_equal_sync_vector_envs(make, mode):
    def cartpole():
        return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda r: r / 3)

    for factory in (cartpole, Single):
        env = make(factory, 3, base_class="gymnasium_v1", autoreset_mode=mode)
        reference = gymnasium.vector.SyncVectorEnv([factory] * 3, autoreset_mode=mode)
        assert env.metadata["autoreset_mode"] is reference.metadata["autoreset_mode"]
        assert env.observation_space == reference.observation_space
        assert env.action_space == reference.action_space
        assert data_equivalence(env.reset(seed=[4, 2, 9]), reference.reset(seed=[4, 2, 9]), True)
        env.action_space.seed(0)
        endings = 0
        for _ in range(60):
            actions = env.action_space.sample()
            result = env.step(actions)
            assert data_equivalence(result, reference.step(actions), exact=True)
            ended = result[2] | result[3]
            endings += ended.sum()
            if mode == "Disabled" and ended.any():
                ours, theirs = (e.reset(options={"reset_mask": ended}) for e in (env, reference))
                assert data_equivalence(ours, theirs, exact=True)
        assert endings >= 3


def test_a_game_resets_whole(make):
    env = make([Game(length=1), Game()], 2, base_class="gymnasium_v1", autoreset_mode="disabled")
    env.reset(seed=[7, 8, 20, 21])
    _, _, _, truncations, _ = env.step([0] * 4)
    with pytest.raises(marlvec.MarlvecError, match="ended in copy 0"):
        env.step([0] * 4)
    with pytest.raises(ValueError, match="copy 1 share one game"):
        env.reset(options={"reset_mask": np.array([True, True, True, False])})
    options = {"reset_mask": truncations}
    assert env.reset(options=options)[0][:, :2].tolist() == [[7, 0]] * 2 + [[20, 1]] * 2
    assert "reset_mask" in options


def test_next_step_is_the_default(make):
    env = make(Game(length=1), 2, base_class="gymnasium_v1")
    env.reset(seed=0)
    observations, rewards, _, truncations, _ = env.step([2] * 4)
    assert observations[:, 1].all() and truncations.all() and not env.alive.any()
    assert rewards.dtype == np.float64 and env.state()[:, 1].tolist() == [1, 1]
    observations, rewards, _, truncations, _ = env.step([2] * 4)
    assert not (observations[:, 1].any() or rewards.any() or truncations.any()) and env.alive.all()


def test_infos_are_batched_without_loss(vec):
    game = Game()
    game.info = lambda agent: {"x": 0, "n": {"a": "s"}} if agent == "p0" else {"x": 0.5, "y": True}
    infos = vec(game, 1, base_class="gymnasium_v1").reset()[1]
    assert infos["x"].tolist() == [0, 0.5] and infos["_y"].tolist() == [False, True]
    assert infos["n"]["a"].tolist() == ["s", None] and infos["_n"].tolist() == [True, False]


def test_attributes_follow_gymnasiums_forms(vec):
    env = vec(Game(render_mode="rgb_array"), 2, base_class="gymnasium_v1")
    env.set_attr("length", [5, 5, 6, 6])
    assert env.get_attr("length") == env.call("length") == (5, 5, 6, 6)
    with pytest.raises(ValueError, match="share one game"):
        env.set_attr("length", [1, 2, 3, 4])
    env.reset(seed=1)
    assert [frame[0, 0, 0] for frame in env.render()] == [1, 1, 2, 2]


@needs_modes
def test_gymnasiums_wrappers_work_on_it(make):
    wrappers = gymnasium.wrappers.vector
    env = wrappers.RecordEpisodeStatistics(make(Game(), 2, base_class="gymnasium_v1"))
    env = wrappers.NormalizeReward(wrappers.NormalizeObservation(env))
    env.reset(seed=0)
    for _ in range(7):
        observations, *_, infos = env.step(np.array([0, 1, 2, 0]))
    assert infos["episode"]["r"].tolist() == [3, 6, 9, 3] and infos["episode"]["l"][0] == 3
    assert np.isfinite(observations).all()


def test_reset_seeds_the_vector_envs_own_generator(vec):
    env = vec(Game(), 2, base_class="gymnasium_v1")
    env.reset(seed=3)
    assert env.np_random.random() == np.random.default_rng(3).random()
