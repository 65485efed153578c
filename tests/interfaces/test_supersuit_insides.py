"""What public scripts do with `venv`, `unwrapped` and `vec_envs`, here and on SuperSuit itself."""

import abc
import pickle
import types
from unittest import mock

import gymnasium
import numpy as np
import pytest
import supersuit
from array_games import ArrayBurn
from games import Game
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize
from supersuit.vector.sb3_vector_wrapper import SB3VecEnvWrapper

import marlvec

SB3 = "stable_baselines3"


def the_innermost_venv_steps_in_five_values(env):
    while hasattr(env, "venv"):
        env = env.venv
    results = [env.reset(seed=4), *(env.step(np.array([0, 1, 2, 0])) for _ in range(3))]
    env.step_async(np.ones(4, int))
    return type(env).__name__, env.num_envs, env.action_space, results, env.step_wait()


def a_seeded_reset_of_venv_starts_the_sb3_env(env):
    env.venv.reset(seed=7)
    return env.step(np.ones(4, int)), env.venv.step(np.zeros(4, int))


def a_copy_describes_itself(env):
    copy = env.unwrapped.vec_envs[-1]
    spaces = copy.observation_space, copy.action_space
    return spaces, copy.num_envs, copy.render_mode, copy.metadata["name"], copy.black_death


def each_copy_is_seeded_by_hand(env):
    firsts = [copy.reset(10 * (i + 1)) for i, copy in enumerate(env.venv.vec_envs)]
    return firsts, env.reset()


def one_copy_plays_ahead(env):
    env.venv.reset(seed=0)
    copy = env.venv.vec_envs[1]
    alone = [copy.step(np.array([2, 1])) for _ in range(4)]
    return alone, copy.render(), env.venv.step(np.zeros(4, int))


def a_curriculum_changes_the_games(env):
    monitored = VecNormalize(env, norm_obs=False, norm_reward=False)
    monitored.venv.venv.vec_envs[0].par_env.length = 1
    monitored.unwrapped.vec_envs[1].unwrapped.par_env.unwrapped.length = 2
    env.venv.reset(seed=0)
    return [env.step(np.zeros(4, int))[2] for _ in range(2)]


def attributes_stay_where_they_are_set(env):
    places = [env, env.venv, *env.venv.vec_envs]
    for number, place in enumerate(places):
        place.note, place.render_mode = number, f"mode {number}"
    env.venv.label = types.MethodType(lambda self: self.note, env.venv)
    places = [env, env.venv, *env.venv.vec_envs]
    games = [(hasattr(c.par_env, "note"), c.par_env.render_mode) for c in env.venv.vec_envs]
    return [(place.note, place.render_mode) for place in places], env.venv.label(), games


@pytest.mark.filterwarnings("ignore:The `render_mode` attribute is not defined")
@pytest.mark.parametrize(
    "script",
    [
        the_innermost_venv_steps_in_five_values,
        a_seeded_reset_of_venv_starts_the_sb3_env,
        a_copy_describes_itself,
        each_copy_is_seeded_by_hand,
        one_copy_plays_ahead,
        a_curriculum_changes_the_games,
        attributes_stay_where_they_are_set,
    ],
)
def test_a_script_gets_what_supersuit_gives(script):
    results = []
    for library in (marlvec, supersuit):
        game = library.pettingzoo_env_to_vec_env_v1(Game(render_mode="rgb_array"))
        env = library.concat_vec_envs_v1(game, 2, base_class=SB3)
        results.append(script(env))
        env.close()
    np.testing.assert_equal(*results)


@pytest.mark.usefixtures("one_torch_thread")
def test_supersuits_sb3_adapter_trains(make):
    env = VecMonitor(SB3VecEnvWrapper(make(Game(), 2)))
    model = PPO("MlpPolicy", env, n_steps=6, batch_size=24, n_epochs=1, device="cpu").learn(48)
    assert model._n_updates == 2
    assert [episode["l"] for episode in model.ep_info_buffer] == [3] * 16


def test_venv_shares_the_copies_and_their_end_in_every_layout(make):
    env = make(Game(), 2, base_class=SB3)
    venv = env.venv
    assert type(venv) is (marlvec.ProcConcatVec if env.worker_pids else marlvec.ConcatVecEnv)
    assert venv.worker_pids == env.worker_pids and venv.seed(3) == [3, 3, 4, 4]
    env.reset()
    assert venv.step([0] * 4)[0][:, :2].tolist() == [[3, 1]] * 2 + [[4, 1]] * 2
    assert env.step([0] * 4)[0][:, 1].tolist() == [2] * 4
    assert venv.reset_infos is env.reset_infos
    env.close()
    assert venv.closed
    with pytest.raises(marlvec.ClosedError):
        venv.reset()


def test_a_pickle_holds_no_view_of_the_running_copies(vec):
    env = vec(Game(), 2, base_class=SB3)
    env.venv.vec_envs[0].par_env.length = 9
    for shape in (env, env.venv):
        with pickle.loads(pickle.dumps(shape)) as loaded:
            assert loaded.vec_envs[0].par_env.length == 3 and loaded.num_envs == 4


def test_an_assignment_that_misses_its_aim_warns(vec):
    env = vec(Game(), 2, base_class=SB3)
    with pytest.warns(marlvec.MarlvecWarning, match=r"vec_envs\[1\].par_env"):
        env.vec_envs[1].length = 9
    assert env.vec_envs[1].length == 9 and env.get_attr("length") == [3] * 4
    with pytest.warns(marlvec.MarlvecWarning, match="VecEnvWrapper"):
        env.venv = wrapper = gymnasium.vector.VectorWrapper(env.venv)
    assert env.venv is wrapper


def test_par_env_is_the_game_that_plays_now(vec):
    def crash(game):
        if game.length == 9:
            raise OSError

    markov = marlvec.pettingzoo_env_to_vec_env_v1(Game(hook=crash))
    markov.render_mode = "human"
    env = vec(markov, 1, restart_on=OSError, max_restarts=1)
    env.vec_envs[0].par_env.length = 9
    env.reset()
    env.step([0, 0])
    copy = env.vec_envs[0]
    assert env.restarts == 1 and type(copy.par_env) is Game and copy.par_env.length == 3


def test_a_single_agent_copy_has_supersuits_name_for_its_game(vec):
    copy = vec(gymnasium.make("CartPole-v1"), 2).vec_envs[1]
    assert copy.gym_env.spec.id == "CartPole-v1" and copy.reset(seed=0)[0].shape == (1, 4)


def test_a_step_assigned_to_an_instance_runs_once_however_it_is_reached():
    def doubling(actions):
        env.step_async(actions)
        observations, rewards, *rest = env.step_wait()
        return observations, rewards * 2, *rest

    env = marlvec.MarkovVectorEnv(Game())
    env.step = doubling
    env.reset()
    assert env.step([0, 1])[1].tolist() == [2, 4]
    env.step_async([1, 2])
    assert env.step_wait()[1].tolist() == [4, 6]


def test_an_array_game_has_a_venv_and_pictures_but_no_single_copies(make):
    env = make(ArrayBurn(render_mode="rgb_array"), 4, base_class=SB3, black_death=True)
    observations, infos = env.venv.reset(seed=0)
    np.testing.assert_array_equal(env.reset(seed=0), observations)
    assert len(infos) == env.num_envs and env.length == 6
    frames = env.get_images()[:: env.num_envs // 4]
    assert [frame[0, 0, 0] for frame in frames] == env.state()[:, 0].tolist()
    assert env.render()[::16, ::16, 0].ravel().tolist() == env.state()[:, 0].tolist()
    np.testing.assert_array_equal(env.venv.render(), frames[0])
    with pytest.raises(AttributeError, match=r"array game\. Use env\.get_attr"):
        _ = env.unwrapped.vec_envs


def test_an_array_game_is_not_converted():
    game = ArrayBurn()
    assert marlvec.pettingzoo_env_to_vec_env_v1(game) is game
    with pytest.raises(marlvec.ArgumentTypeError, match="concat_vec_envs as it is"):
        marlvec.MarkovVectorEnv(game)


def test_one_copy_takes_a_numpy_seed(vec):
    one = vec(Game(), 2).vec_envs[1]
    one.reset(seed=np.int64(3))
    assert one.seeds[-1] == 3 and type(one.seeds[-1]) is int


def test_closing_venv_closes_the_sb3_env(vec):
    env = vec(Game(), 2, base_class=SB3)
    env.venv.close()
    assert env.closed and env.venv.closed


def test_a_step_that_is_patched_onto_the_class_runs_once(vec):
    env, calls = vec(Game(length=99), 2), []

    def step(self, actions):
        calls.append(actions)
        self.step_async(actions)
        return self.step_wait()

    env.reset()
    with mock.patch.object(marlvec.ConcatVecEnv, "step", step):
        env.step([0] * 4)
        env.step_async([1] * 4)
        env.step_wait()
    env.step([2] * 4)
    assert calls == [[0] * 4, [1] * 4] and env.t == 3


def test_a_subclass_may_have_an_abstract_base():
    class Mine(marlvec.ConcatVecEnv, abc.ABC):
        pass

    with Mine([Game]) as env:
        assert len(env.reset()[0]) == 2
