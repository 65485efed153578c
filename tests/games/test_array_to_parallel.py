"""One copy of an array game as a PettingZoo game."""

import pickle

import numpy as np
import pytest
import supersuit
from array_games import ArrayBurn, Burn
from generated_arrays import DyingHash, Hash, bits, unlike, wrapped
from gymnasium import spaces
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec

import marlvec
from marlvec import array_game_to_parallel, mpe

GAMES = {
    "tag": mpe.simple_tag,
    "continuous": lambda: mpe.simple_reference(continuous_actions=True),
    "deaths and masks": unlike,
    "wrapped": lambda: wrapped(unlike()),
}


@pytest.mark.parametrize("name", GAMES)
def test_it_passes_pettingzoos_own_tests(name):
    parallel_api_test(array_game_to_parallel(GAMES[name]()), 30)
    parallel_seed_test(lambda: array_game_to_parallel(GAMES[name]()))


@pytest.mark.filterwarnings("ignore::UserWarning")  # its advice on the games' spaces
@pytest.mark.parametrize("name", GAMES)
def test_it_passes_pettingzoos_test_as_an_aec_game(name):
    api_test(parallel_to_aec(array_game_to_parallel(GAMES[name]())), 30)


def test_it_equals_the_same_game_written_plainly():
    """The array game refuses an illegal move, also for an agent that is dead."""
    ours, theirs = array_game_to_parallel(ArrayBurn()), Burn()
    rng = np.random.default_rng(0)
    for seed in (4, None, None, 5):
        results = ours.reset(seed, {"extra": 1})
        expected = theirs.reset(seed, {"extra": 1})
        while True:
            masks = {agent: info.pop("action_mask") for agent, info in results[-1].items()}
            assert bits(masks) == bits({a: np.int8(theirs.action_masks(a)) for a in masks})
            assert bits((results, ours.state())) == bits((expected, theirs.state()))
            assert ours.agents == theirs.agents
            if not ours.agents:
                break
            actions = {a: rng.choice(np.flatnonzero(masks[a])) + 1 for a in ours.agents}
            results, expected = ours.step(actions), theirs.step(actions)


def test_its_copies_play_as_the_array_games_do(make, vec):
    def play(env):
        history = [env.reset(seed=2)[0]]
        for step in range(15):
            history += [env.action_masks(), env.state(), env.step(np.full(12, step % 4))[:4]]
        return bits(history)

    env = make(array_game_to_parallel(wrapped(unlike())), 4, black_death=True)
    assert play(env) == play(vec(wrapped(unlike()), 4, black_death=True))
    env.set_attr("longest", 3)
    assert set(env.get_attr("env.env.longest")) == {3}


def test_results_are_kept_safe_from_a_game_that_reuses_its_arrays():
    env = array_game_to_parallel(Hash([spaces.Box(0, 9, (2,), np.float64)], [spaces.Discrete(2)]))
    first = env.reset(seed=0)
    before = bits(first)
    env.step({"red_0": 1})
    assert bits(first) == before


def test_nested_spaces_are_sampled_within_their_masks():
    class Nested(marlvec.ArrayGame):
        possible_agents = ["solo"]

        def observation_space(self, agent):
            return spaces.Dict(count=spaces.Discrete(9), flags=spaces.MultiBinary(2))

        def action_space(self, agent):
            grid = spaces.MultiDiscrete([[2, 1], [1, 3]])
            return spaces.Tuple([grid, spaces.Box(0, 1), spaces.MultiBinary(3)])

        def allocate(self, copies):
            self.played = []

        def reset(self, copies, generators, options):
            pass

        def step(self, actions):
            self.played.append(actions["solo"])
            return {"solo": [0]}, [False], [False]

        def observe(self):
            return {"solo": {"count": [3], "flags": [[True, False]]}}

        def action_masks(self):
            return {"solo": [[0, 1, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 1]]}

    env = array_game_to_parallel(Nested())
    observations, infos = env.reset()
    assert observations["solo"] in env.observation_space("solo")
    env.action_space("solo").seed(0)
    for _ in range(20):
        env.step({"solo": env.action_space("solo").sample(infos["solo"]["action_mask"])})
    grids, _, switches = map(np.concatenate, zip(*env.env.played))
    assert np.unique(grids, axis=0).tolist() == [[[1, 0], [0, 2]]]
    assert np.unique(switches, axis=0).tolist() == [[0, 1, 0], [0, 1, 1]]


def test_it_can_be_pickled_in_mid_episode():
    env = array_game_to_parallel(wrapped(unlike()))
    env.reset(seed=1)
    twin = pickle.loads(pickle.dumps(env))
    actions = dict.fromkeys(env.agents, 0)
    assert bits([twin.step(actions), twin.reset()]) == bits([env.step(actions), env.reset()])


def test_it_draws_and_closes_the_game():
    env = array_game_to_parallel(unlike(render_mode="rgb_array"))
    env.reset(seed=0)
    assert env.render_mode == "rgb_array" and bits(env.render()) == bits(env.env.render(0))
    env.close()
    assert env.env.closed


def test_supersuits_black_death_may_step_it_after_its_end():
    env = supersuit.black_death_v3(array_game_to_parallel(unlike(DyingHash)))
    env.reset(seed=0)
    ends = [all(env.step(dict.fromkeys(env.agents, 0))[2].values()) for _ in range(9)]
    assert not ends[0] and ends[-1]
