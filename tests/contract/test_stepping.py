"""Seeds, rows, endings and ownership of data, in SuperSuit's shape."""

import pickle

import gymnasium
import numpy as np
import pytest
from games import Game, Nim, Reusing, Single, at
from pettingzoo.utils.conversions import parallel_to_aec

import marlvec


def test_copy_i_gets_seed_plus_i_and_automatic_resets_get_none(make):
    env = make(Game(), 4)
    observations, infos = env.reset(seed=np.int64(10))
    assert observations[:, 0].tolist() == [10, 10, 11, 11, 12, 12, 13, 13]
    assert infos == [{}] * 8
    for _ in range(3):
        env.step(np.zeros(8, int))
    seeds = env.get_attr("seeds", [0, 2, 4, 6])
    assert seeds == [[10, None], [11, None], [12, None], [13, None]]
    assert {type(own[0]) for own in seeds} == {int}


def test_unseeded_copies_differ_and_are_seeded_only_once(make):
    env = make(Game(agents=1), 4)
    assert len(set(env.reset()[0][:, 3])) == 4
    env.reset()
    assert [seeds[1] for seeds in env.get_attr("seeds")] == [None] * 4


def test_rows_go_copy_by_copy_even_if_copies_differ(make):
    env = make([Game(agents=1), lambda: Game(agents=3), marlvec.EnvFn(Game())], 3)
    assert (env.num_envs, env.num_copies) == (6, 3)
    assert env.row_agents == ["p0", "p0", "p1", "p2", "p0", "p1"]
    assert env.row_copies.tolist() == [0, 1, 1, 1, 2, 2]
    env.reset(seed=0, options={"level": 2})
    observations, rewards, terminations, truncations, _ = env.step([0, 1, 2, 0, 1, 2])
    assert observations[:, 2].tolist() == [0, 1, 2, 0, 1, 2]
    assert rewards.tolist() == [1, 2, 3, 1, 2, 3]
    assert (rewards.dtype, terminations.dtype, truncations.dtype) == (np.float32, bool, bool)
    assert env.get_attr("options") == [{"level": 2}] * 6


def test_an_ending_survives_a_game_that_reuses_its_array_and_its_info(make):
    env = make(Reusing(), 2)
    env.reset(seed=0)
    steps = [env.step(np.ones(4, int)) for _ in range(4)]
    observations, _, terminations, truncations, infos = steps[2]
    assert truncations.all() and not terminations.any()
    assert observations[:, 1].tolist() == [0] * 4
    assert [info["terminal_observation"][1] for info in infos] == [3] * 4
    assert [step[4][0]["t"] for step in steps] == [1, 2, 3, 1]
    assert [step[4][3]["nested"]["array"][0] for step in steps] == [1, 2, 3, 1]
    assert [info["t"] for info in env.reset_infos] == [0] * 4
    assert not steps[3][3].any() and "terminal_observation" not in steps[3][4][0]
    assert set(env.shared_info) == {"t", "nested"}


def test_returned_data_belongs_to_the_caller(make):
    for game in (Game(length=9), Reusing(length=9)):
        env = make(game, 2)
        env.reset(seed=0)
        first = env.step(np.ones(4, int))
        kept = pickle.loads(pickle.dumps(first))
        second = env.step(np.zeros(4, int))
        for old, new, copy in zip(first[:4], second[:4], kept[:4]):
            assert old.flags.writeable and not np.shares_memory(old, new)
            np.testing.assert_array_equal(old, copy)
        assert len({id(info) for info in first[4] + second[4]}) == 8


def test_without_copies_the_views_hold_until_the_next_step_and_outlive_close(make):
    env = make(Game(length=9), 2, copy=False)
    env.reset(seed=0)
    first = env.step(np.ones(4, int))[0]
    assert first[:, 1].tolist() == [1] * 4
    assert np.shares_memory(first, env.step(np.ones(4, int))[0])
    env.close()
    assert first[:, 1].tolist() == [2] * 4


class Untidy(Game):
    """Has no render_mode, reverses `agents`, adds keys of its own and leaves out an info."""

    def __init__(self):
        super().__init__()
        del self.render_mode

    def step(self, actions):
        self.agents.reverse()
        observations, rewards, terminations, truncations, _ = super().step(actions)
        observations["common"] = "not an agent"
        terminations["__all__"] = False
        return observations, rewards, terminations, truncations, {"p1": {"a": 1}, "x": np.ones(2)}


@pytest.mark.filterwarnings("ignore:the game's observations have the keys .'common'")
def test_an_untidy_game_works(make):
    env = make(Untidy(), 2)
    assert env.render_mode is None
    env.reset(seed=0)
    observations, _, _, _, infos = env.step([0, 1, 2, 0])
    assert observations[:, 2].tolist() == [0, 1, 2, 0]
    assert [info.pop("x").tolist() for info in infos] == [[1, 1]] * 4
    assert infos == [{}, {"a": 1}] * 2
    env.step([0] * 4)
    assert env.step([0] * 4)[3].all()


class Quitting(Game):
    """Ends by emptying `agents` with no flag, or by flagging all and keeping them."""

    def __init__(self, silently):
        super().__init__(length=1)
        self.silently = silently

    def step(self, actions):
        result = super().step(actions)
        if self.silently:
            result[3].update(p0=False, p1=False)
        else:
            self.agents = list(self.possible_agents)
        return result


def test_a_game_ends_when_agents_is_empty_or_all_are_flagged(make):
    env = make([Quitting(True), Quitting(False)], 2)
    env.reset(seed=0)
    observations, _, terminations, truncations, _ = env.step([0] * 4)
    assert terminations.tolist() == [True, True, False, False]
    assert truncations.tolist() == [False, False, True, True]
    assert observations[:, 1].tolist() == [0] * 4


def test_every_kind_of_multi_agent_input_gives_the_same_rows(make):
    sources = [
        Game(),
        parallel_to_aec(Game()),
        marlvec.pettingzoo_env_to_vec_env_v1(Game()),
        gymnasium.vector.VectorWrapper(marlvec.pettingzoo_env_to_vec_env_v1(Game())),
        marlvec.concat_vec_envs(Game(), 1),
        Game,
        lambda: marlvec.pettingzoo_env_to_vec_env_v0(Game()),
    ]
    env = make(sources, len(sources))
    env.reset(seed=[5] * len(sources))
    for step in range(1, 8):
        *arrays, infos = env.step([0, 2] * len(sources))
        assert arrays[3].all() == (step % 3 == 0)
        if arrays[3].all():
            arrays.append(np.array([info["terminal_observation"] for info in infos]))
        for array in arrays:
            np.testing.assert_array_equal(array, np.concatenate([array[:2]] * len(sources)))


def test_nested_vector_envs_get_seeds_that_do_not_overlap(make):
    env = make(marlvec.concat_vec_envs([Game(length=1), Game(length=2)], 2), 2)
    assert env.reset(seed=10)[0][::2, 0].tolist() == [10, 11, 12, 13]
    _, _, _, truncations, infos = env.step([0] * 8)
    assert truncations.tolist() == [True, True, False, False] * 2
    assert ["terminal_observation" in info for info in infos] == truncations.tolist()
    assert env.row_agents == ["p0", "p1"] * 4
    assert not env.has_attr("action_masks")


def test_seeds_do_not_overlap_at_any_depth(vec):
    env = vec(vec(vec(Game(agents=1), 2), 2), 2)
    assert env.reset(seed=0)[0][:, 0].tolist() == list(range(8))


def test_a_single_agent_game_is_one_row(make):
    env = make(Single(), 3)
    assert env.reset(seed=0)[1] == [{"first": True}] * 3
    env.step([0, 1, 0])
    observations, rewards, terminations, _, infos = env.step([0, 1, 0])
    assert not observations.any() and terminations.all() and rewards.tolist() == [1] * 3
    assert infos == [{"first": True, "t": 2, "terminal_observation": [2]}] * 3


def test_cartpole_equals_gymnasiums_own(make):
    env, reference = make(gymnasium.make("CartPole-v1"), 2), gymnasium.make("CartPole-v1")
    np.testing.assert_array_equal(env.reset(seed=3)[0][1], reference.reset(seed=4)[0])
    np.testing.assert_array_equal(env.step([0, 1])[0][1], reference.step(1)[0])
    assert env.spec.reward_threshold == 475


def test_close_runs_once_for_each_copy_and_ends_all_use(make, tmp_path):
    log = tmp_path / "log"
    env = make(Game(closed_log=str(log)), 3)
    env.reset()
    env.step_async([0] * 6)
    env.close()
    env.close()
    assert log.read_text().split() == ["closed"] * 3
    assert env.closed and env.worker_pids == []
    for use in (env.reset, env.render, env.state, env.step_wait, lambda: env.step([0] * 6)):
        with pytest.raises(marlvec.ClosedError):
            use()


def test_copies_are_spread_evenly_over_the_workers(make, layout):
    env = make(Game(agents=1), 5)
    pids = env.env_method("pid")
    shares = [pids.count(pid) for pid in env.worker_pids]
    assert shares == {0: [], 2: [3, 2], 3: [2, 2, 1], "auto": [2]}[layout["num_cpus"]]
    assert type(env) is (marlvec.ProcConcatVec if shares else marlvec.ConcatVecEnv)


def test_render_gives_the_first_copys_frame(make):
    env = make(Game(render_mode="rgb_array"), 2)
    env.reset(seed=5)
    assert env.render_mode == "rgb_array" and env.metadata["render_fps"] == 7
    assert env.render().shape == (16, 16, 3) and (env.render() == 5).all()


def test_a_call_between_step_async_and_step_wait_sees_the_step(make):
    env = make(Game(), 2)
    env.reset(seed=0)
    env.step_async([1] * 4)
    assert env.get_attr("t") == [1] * 4
    assert env.step_wait()[1].tolist() == [2] * 4


def test_a_games_error_keeps_its_type_and_reset_mends_the_env(make):
    env = make(Game(hook=at(2, lambda: {}["missing"], seed=2)), 3)
    env.reset(seed=0)
    env.step([0] * 6)
    with pytest.raises(KeyError, match="missing") as caught:
        env.step([0] * 6)
    assert caught.value.copy_index == 2 and "copy 2" in caught.value.__notes__[0]
    with pytest.raises(marlvec.MarlvecError, match=r"Call reset\(\)"):
        env.step([0] * 6)
    env.reset(seed=10)
    assert env.step([0] * 6)[0][:, 1].tolist() == [1] * 6


class Scribbling(Game):
    """All copies write their masks into one array, which `action_masks` only returns."""

    board = np.zeros((2, 3), bool)

    def observe(self, agent, action=0):
        self.board[:] = np.arange(3) == (self.seed + self.t) % 3
        return super().observe(agent, action)

    def action_masks(self):
        return self.board


def test_masks_are_right_when_copies_fill_one_array(make):
    env = make(Scribbling(), 6)
    env.reset(seed=0)
    for t in range(2):
        assert env.action_masks().argmax(axis=1).tolist() == ((env.row_copies + t) % 3).tolist()
        env.step([0] * 12)


def test_a_finished_turn_based_game_need_not_take_none(vec):
    class Blunt(Nim):
        def step(self, action):
            super().step(int(action))

    env = vec(Blunt(2), 1, learners=["first"], opponent="random")
    env.reset()
    _, rewards, terminations, _, infos = env.step([1])
    assert (rewards.tolist(), terminations.tolist()) == ([1], [True])
    assert infos[0]["terminal_observation"]["observation"].tolist() == [0]
