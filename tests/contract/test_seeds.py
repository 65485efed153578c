"""No seed is made up, and copies never share a random stream."""

import random

import numpy as np
import psutil
import pytest
from games import Game

SHARED = np.random.default_rng(1)


class Owner(Game):
    """Seeded when it is built, and deaf to the seed of `reset`. It observes four draws."""

    def __init__(self, seed=5):
        super().__init__(agents=1, length=2)
        self.world = {"deep": [np.random.default_rng(seed), np.random.RandomState(seed)]}
        self.pick = random.Random(seed).random
        self._action_space.seed(seed)

    def observe(self, agent, action=0):
        new, old = self.world["deep"]
        return np.array(
            [new.random(), old.rand(), self.pick(), self._action_space.np_random.random()]
        )


class Borrower(Game):
    """Draws from generators that belong to its process."""

    of_the_class = random.Random(1)

    def __init__(self):
        super().__init__(agents=1)
        np.random.seed(0)
        random.seed(0)

    def observe(self, agent, action=0):
        return np.array(
            [SHARED.random(), self.of_the_class.random(), np.random.rand(), random.random()]
        )


def all_differ(observations):
    return all(len(set(column)) == len(column) for column in observations.T.tolist())


def test_an_unseeded_run_passes_no_seed(make):
    env = make(Game(agents=1, length=1), 3)
    assert not env.has_attr("action_masks")
    env.reset()
    env.step([0] * 3)
    assert {seed for seeds in env.get_attr("seeds") for seed in seeds} == {None}


@pytest.mark.parametrize("source", [Owner(), Owner], ids=["instance", "factory"])
def test_a_game_seeded_when_built_repeats_and_its_copies_differ(make, vec, source):
    seen = make(source, 4).reset()[0]
    assert all_differ(seen)
    np.testing.assert_array_equal(seen[0], Owner().reset()[0]["p0"])
    with pytest.warns(UserWarning, match="separate_generators=False"):
        np.testing.assert_array_equal(seen, vec(source, 4).reset(seed=3)[0])


def test_a_reset_before_wrapping_seeds_the_run(make):
    game = Game(agents=1)
    game.reset(seed=5)
    seen = make(game, 3).reset()[0]
    assert seen[0, 3] == game.reset()[0]["p0"][3] and len(set(seen[:, 3])) == 3


def test_entries_of_a_list_that_start_out_different_are_left_alone(make):
    seen = make([Owner(1), Owner(2), Owner(1)], 3).reset()[0]
    np.testing.assert_array_equal(seen[:2], [Owner(seed).reset()[0]["p0"] for seed in (1, 2)])
    assert all_differ(seen)


def test_copies_may_be_told_to_share(make):
    seen = make(Owner(), 3, separate_generators=False).reset()[0]
    assert (seen == seen[0]).all()


def test_no_two_workers_share_a_generator_of_their_process(make):
    assert all_differ(make(Borrower, 4).reset()[0])


def test_the_callers_global_seed_rules_an_in_process_game(vec):
    class Global(Game):
        def reset(self, seed=None, options=None):
            if seed is not None:
                np.random.seed(seed)
            return super().reset(seed, options)

        def observe(self, agent, action=0):
            return np.random.rand(4)

    np.random.seed(5)
    seen = vec(Global(agents=1), 3).reset()[0]
    np.testing.assert_array_equal(seen, np.random.RandomState(5).rand(3, 4))


def test_a_rebuilt_copy_gets_no_seed_and_replays_nothing(make, layout):
    if not layout["num_cpus"]:
        pytest.skip("there is no worker to lose")
    env = make(Owner(), 2, max_restarts=2)
    firsts = [env.reset()[0][1]]
    for _ in range(2):
        psutil.Process(env.env_method("pid")[1]).kill()
        firsts.append(env.step([0, 0])[0][1])
        assert set(env.get_attr("seeds")[1]) == {None}
    assert all_differ(np.array(firsts))


def test_torchs_generators_and_spawned_ones_are_separated_too(vec):
    torch = pytest.importorskip("torch")

    def factory():
        game = Game(agents=1)
        game.own = torch.Generator().manual_seed(1)
        return game

    def draws(game):
        return torch.rand(1, generator=game.own).item(), game.rng.spawn(1)[0].random()

    assert all_differ(np.array(vec(factory, 3).env_method("run", draws)))


def test_copies_do_not_share_the_normal_number_that_a_random_state_holds_back(vec):
    game = Game()
    game.noise = np.random.RandomState(0)
    game.noise.randn()
    draws = vec(game, 3).env_method("noise.randn")[::2]
    assert draws[0] == game.noise.randn() and len(set(draws)) == 3
