"""PPO trains on each game in two workers, and the data is what SuperSuit or the bare game gives."""

import contextlib

import numpy as np
import published
import pytest
import supersuit
from stable_baselines3 import PPO
from torch.nn.utils import parameters_to_vector

import marlvec

pytestmark = [
    pytest.mark.filterwarnings("ignore"),  # the games' own
    pytest.mark.filterwarnings("error::marlvec._errors.MarlvecWarning"),
]

# Each game, whether its agents leave, and enough steps for every copy to end a game.
GAMES = {
    "sumo-rl": (published.traffic, False, 25),
    "flatland": (published.trains, False, 1000),
    "magent2": (published.battle, True, 320),
    "rware": (lambda: marlvec.tuple_env_to_parallel(published.warehouse()), False, 70),
    "lbforaging": (lambda: marlvec.tuple_env_to_parallel(published.foraging()), False, 110),
}


def as_scripts_do(name):
    make, black_death, _ = GAMES[name]
    env = supersuit.pettingzoo_env_to_vec_env_v1(make())
    env.black_death = black_death
    return env


def play(env, steps, seed=0, favourite=None):
    """Observations, rewards, terminations and truncations, each stacked over the steps."""
    rng, history = np.random.default_rng(0), []
    first = env.reset(seed=seed)[0].copy()
    for _ in range(steps):
        actions = rng.integers(env.action_space.n, size=env.num_envs)
        if favourite is not None:
            actions[rng.random(env.num_envs) < 0.8] = favourite
        history.append([np.array(part) for part in env.step(actions)[:4]])
    return first, *map(np.array, zip(*history))


@pytest.mark.parametrize("name", GAMES)
def test_ppo_trains_in_two_workers(vec, name):
    env = vec(as_scripts_do(name), 2, num_cpus=2, base_class="stable_baselines3")
    steps = min(GAMES[name][2], 200)
    model = PPO(
        "MlpPolicy", env, n_steps=steps, batch_size=steps * env.num_envs, n_epochs=1, seed=0
    )
    before = parameters_to_vector(model.policy.parameters())
    model.learn(steps * env.num_envs)
    after = parameters_to_vector(model.policy.parameters())
    assert len(env.worker_pids) == 2
    assert after.isfinite().all() and not after.equal(before)


@pytest.mark.parametrize("name", GAMES)
def test_seeded_results_equal_supersuits(vec, name):
    game, steps = as_scripts_do(name), GAMES[name][2]
    forward = 2 if name == "flatland" else None  # so that trains arrive
    with contextlib.closing(supersuit.concat_vec_envs_v1(game, 2)) as theirs:
        expected = play(theirs, steps, favourite=forward)
    found = play(vec(game, 2, num_cpus=2), steps, favourite=forward)
    for ours, reference in zip(found, expected):
        np.testing.assert_array_equal(ours, reference)
    flags = (found[3] | found[4]).reshape(steps, 2, -1)
    assert flags.all(axis=2).any(axis=0).all(), "a copy ended no game"
    if name == "flatland":
        assert (flags.any(axis=2) & ~flags.all(axis=2)).any(), "no train arrived before the others"


def two_episodes(env, seed):
    """For each of two copies, the rewards of each of two episodes."""
    env.reset(seed=seed)
    steps = [env.step(np.zeros(env.num_envs, int)) for _ in range(40)]
    assert steps[19][3].all() and steps[39][3].all()
    rewards = np.array([step[1] for step in steps])
    return [[part.tobytes() for part in np.split(copy, 2)] for copy in np.split(rewards, 2, axis=1)]


def test_traffic_varies_between_episodes_until_it_is_seeded(vec):
    env = vec(published.traffic(), 2, num_cpus=2)
    assert all(first != second for first, second in two_episodes(env, None))
    assert all(first == second for first, second in two_episodes(env, 0))


def test_fresh_seeds_vary_the_traffic_between_episodes_and_copies(vec):
    env = vec(published.FreshSeeds(published.traffic()), 2, num_cpus=2)
    for seed in (None, 0):
        assert len({episode for copy in two_episodes(env, seed) for episode in copy}) == 4


@pytest.mark.parametrize("make", [published.warehouse, published.foraging])
def test_tuple_games_equal_the_bare_game(vec, make):
    env, bare = vec(marlvec.tuple_env_to_parallel(make()), 2, num_cpus=2), make()
    rng = np.random.default_rng(0)
    np.testing.assert_array_equal(env.reset(seed=0)[0][2:], bare.reset(seed=1)[0])
    for _ in range(120):
        actions = rng.integers(env.action_space.n, size=4)
        observations, rewards, *_ = env.step(actions)
        seen, earned, terminated, truncated, _ = bare.step(tuple(actions[2:]))
        if terminated or truncated:
            seen = bare.reset()[0]
        np.testing.assert_array_equal(observations[2:], seen)
        np.testing.assert_array_equal(rewards[2:], np.float32(earned))


def test_magent2s_deaths_equal_the_bare_game(vec):
    env = vec(published.gathering(), 2, num_cpus=2, black_death=True)
    bare, rng = published.gathering(), np.random.default_rng(0)
    env.reset(seed=0)
    bare.reset(seed=0)
    agents = bare.possible_agents
    for _ in range(60):
        actions = rng.integers(env.action_space.n, size=env.num_envs)
        observations, rewards, *_ = env.step(actions)
        moves = dict(zip(agents, actions))
        seen, earned, *_ = bare.step({agent: moves[agent] for agent in bare.agents})
        for row, agent in enumerate(agents):
            assert (observations[row] == seen.get(agent, 0)).all()
            assert rewards[row] == np.float32(earned.get(agent, 0))
    assert 0 < len(bare.agents) == env.alive[: len(agents)].sum() < len(agents) - 1


def test_momaland_gives_a_reward_for_each_objective(vec):
    env, bare = vec(published.beach(), 2, num_cpus=2), published.beach()
    env.reset(seed=0)
    bare.reset(seed=0)
    for action in (0, 1, 2, 2, 1):
        rewards = env.step([action] * 8)[1]
        expected = bare.step(dict.fromkeys(bare.agents, action))[1]
        assert rewards.shape == (8, 2)
        np.testing.assert_array_equal(rewards[:4], list(expected.values()))


def test_mo_gymnasium_gives_a_reward_for_each_objective(vec):
    env = vec(published.treasure(), 2, num_cpus=2)
    env.reset(seed=0)
    _, rewards, terminations, _, _ = env.step([1, 3])  # down to the first treasure, and right
    np.testing.assert_array_equal(rewards, np.float32([[0.7, -1], [0, -1]]))
    assert terminations.tolist() == [True, False]
