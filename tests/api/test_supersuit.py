"""The same bits as SuperSuit on real games, and SuperSuit's other names."""

import subprocess
import sys

import numpy as np
import pettingzoo
import pytest
import supersuit as ss
from games import Game, Nim, Single
from gymnasium.spaces import Discrete
from gymnasium.utils.env_checker import data_equivalence
from mpe2 import simple_push_v3, simple_spread_v4

import marlvec


def game(name, kind="parallel", **options):
    return pettingzoo.make(kind, name, **options)


def pistonball():
    env = ss.color_reduction_v0(game("butterfly/pistonball_v6", n_pistons=5, max_cycles=6), "B")
    return ss.frame_stack_v1(ss.resize_v1(env, 84, 84), 3)


GAMES = {
    "simple_spread": (simple_spread_v4.parallel_env, 60),
    "simple_push": (lambda: ss.pad_observations_v0(simple_push_v3.parallel_env()), 60),
    "multiwalker": (lambda: game("sisl/multiwalker_v10", max_cycles=40), 100),
    "pistonball": (pistonball, 15),
    "knights_archers_zombies": (
        lambda: ss.black_death_v3(game("butterfly/knights_archers_zombies_v11", spawn_delay=2)),
        260,
    ),
}


def play(env, steps):
    env.action_space.seed(0)
    history = [[env.reset(seed=7)[0]]]
    for _ in range(steps):
        actions = np.array([env.action_space.sample() for _ in range(env.num_envs)])
        observations, rewards, terminations, truncations, _ = env.step(actions)
        history.append([observations, rewards, terminations != 0, truncations != 0])
    env.close()
    return history


@pytest.mark.filterwarnings("ignore:the game is wrapped in SuperSuit's black_death_v3")
@pytest.mark.parametrize("name", GAMES)
def test_results_equal_supersuits_bit_for_bit(name):
    factory, steps = GAMES[name]
    source = ss.pettingzoo_env_to_vec_env_v1(factory())
    expected = play(ss.concat_vec_envs_v1(source, 4), steps)
    assert any((step[2] | step[3]).any() for step in expected[1:]), "no game ended"
    for num_cpus in (0, 2, 3):
        found = play(marlvec.concat_vec_envs_v1(source, 4, num_cpus=num_cpus), steps)
        assert data_equivalence(found, expected, exact=True), num_cpus


def test_black_death_v3_gets_one_warning_with_the_cure(vec):
    with pytest.warns(UserWarning, match="black_death=True") as caught:
        vec(marlvec.pettingzoo_env_to_vec_env_v1(ss.black_death_v3(Game())), 3)
    assert [warning.filename.endswith("conftest.py") for warning in caught] == [True]


def test_masks_outlive_a_wrapper_that_takes_them_out_of_the_observation(vec):
    board = ss.observation_lambda_v0(
        game("classic/tictactoe_v3", "aec"),
        lambda o, s: o["observation"],
        lambda s: s["observation"],
    )
    env = vec(board, 4, learners=["player_2"], opponent="random")
    env.reset(seed=0)
    steps = [env.step(env.action_masks().argmax(axis=1)) for _ in range(30)]
    assert sum(step[2].sum() for step in steps) > 20
    assert not any(step[3].any() for step in steps)  # an illegal move would truncate


def test_supersuits_concat_result_is_an_input_too(vec):
    env = vec(ss.concat_vec_envs_v1(ss.pettingzoo_env_to_vec_env_v1(Game(length=1)), 2), 2, 2)
    assert env.reset(seed=10)[0][::2, 0].tolist() == [10, 11, 12, 13]
    _, _, _, truncations, infos = env.step([0] * 8)
    assert truncations.dtype == bool and truncations.all()
    assert infos[7]["terminal_observation"][:2].tolist() == [13, 1]


def test_a_subclass_of_markov_vector_env_keeps_its_own_step(vec):
    class Doubling(marlvec.MarkovVectorEnv):
        def step(self, actions):
            observations, rewards, *rest = super().step(actions)
            return observations, 2 * rewards, *rest

    env = vec(Doubling(Game()), 2)
    env.reset()
    assert env.step([0, 1, 2, 0])[1].tolist() == [2, 4, 6, 2]


def test_supersuits_constructors_keep_their_signatures():
    one = marlvec.MarkovVectorEnv(instance := Game())
    spaces = one.observation_space, one.action_space
    one.reset(seed=3)
    assert one.par_env is instance and instance.seed == 3
    functions = [lambda: marlvec.MarkovVectorEnv(Game())] * 3
    for env, workers in [
        (marlvec.ConcatVecEnv(functions, *spaces), 0),
        (marlvec.ProcConcatVec(functions, *spaces, 6, {}), 3),
        (marlvec.MakeCPUAsyncConstructor(0)(functions, *spaces), 0),
        (marlvec.MakeCPUAsyncConstructor(2)(functions, *spaces), 2),
    ]:
        with env:
            assert env.reset(10)[0][::2, 0].tolist() == [10, 11, 12]
            assert len(env.worker_pids) == workers
    with pytest.raises(AssertionError, match="given as Discrete"):
        marlvec.ConcatVecEnv(functions, Discrete(2))
    with pytest.raises(ValueError, match="tot_num_envs is 5"):
        marlvec.ProcConcatVec(functions[:1], *spaces, 5, {})
    with pytest.raises(AssertionError, match="ParallelEnv"):
        marlvec.pettingzoo_env_to_vec_env_v1(Single())


def test_the_single_agent_functions():
    with marlvec.gym_vec_env_v0(Single(), 3, multiprocessing=True) as env:
        assert env.observation_space.shape == (3, 1) and env.worker_pids
        assert env.reset()[1]["first"].all()
    with marlvec.stable_baselines3_vec_env_v0(Single(), 3) as env:
        assert env.reset().shape == (3, 1) and not env.worker_pids


def test_patch_supersuit_reaches_code_that_the_user_does_not_own():
    script = """if True:
        import marlvec, supersuit as ss
        from mpe2 import simple_spread_v4
        earlier = ss.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
        marlvec.patch_supersuit()
        marlvec.patch_supersuit()
        from supersuit.vector import MarkovVectorEnv
        assert MarkovVectorEnv is marlvec.MarkovVectorEnv
        later = ss.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
        env = ss.concat_vec_envs_v1([earlier, later], 2, num_cpus=2)
        print(type(env) is marlvec.ProcConcatVec, env.reset()[0].shape[0])
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("True 6\n", "")


@pytest.mark.parametrize("num_cpus", [0, 2])
def test_vectorize_aec_env_plays_each_copy_as_the_bare_game_would(num_cpus):
    bare = [game("classic/tictactoe_v3", "aec") for _ in range(3)]
    rng, endings = np.random.default_rng(0), 0
    with marlvec.vectorize_aec_env_v0(bare[0], 3, num_cpus=num_cpus) as env:
        env.reset(seed=1)
        for copy, each in enumerate(bare):
            each.reset(seed=1 + copy)
        for agent in env.agent_iter(60):
            seen, rewards, terminations, _, ended, _, passes, _ = env.last()
            actions = [rng.choice(np.flatnonzero(m)) if m.any() else 0 for m in seen["action_mask"]]
            other = env.observe("player_2")["observation"]
            for copy, each in enumerate(bare):
                assert (seen["observation"][copy] == each.observe(agent)["observation"]).all()
                assert (other[copy] == each.observe("player_2")["observation"]).all()
                assert rewards[copy] == each._cumulative_rewards[agent]
                assert terminations[copy] == ended[copy] == each.terminations[agent]
                assert passes[copy] == (each.agent_selection != agent)
                if ended[copy]:
                    each.reset()
                    endings += 1
                elif not passes[copy]:
                    each.step(actions[copy])
            env.step(actions)
    assert endings >= 10


def test_vectorize_aec_env_names_misuse():
    with pytest.raises(AssertionError, match="AECEnv"):
        marlvec.vectorize_aec_env_v0(Game(), 2)
    env = marlvec.vectorize_aec_env_v0(Nim(3), 2)
    with pytest.raises(marlvec.MarlvecError, match="reset"):
        env.step([0, 0])
    env.reset()
    with pytest.raises(ValueError, match="expected 2 actions"):
        env.step([0])
