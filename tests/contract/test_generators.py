"""marlvec moves only the generators that a copy owns, and says so when that changes the game."""

import gc
import os
import random
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest
from games import Game

import marlvec
from marlvec._base import streams

MAKERS = {
    "Generator": np.random.default_rng,
    "RandomState": np.random.RandomState,
    "Random": random.Random,
}
SCRIPTS_OWN = np.random.default_rng(3)


class Mapped(Game):
    """Draws its map from a generator that `reset` does not seed, unless told to."""

    def __init__(self, maps, when="reset", reseeds=False):
        super().__init__(agents=1, length=2)
        self.maps, self.when, self.reseeds = maps, when, reseeds

    def reset(self, seed=None, options=None):
        if self.reseeds and seed is not None:
            if isinstance(self.maps, np.random.Generator):
                self.maps.bit_generator.state = np.random.PCG64(seed).state
            else:
                self.maps.seed(seed)
        return super().reset(seed, options)

    def observe(self, agent, action=0):
        draws = self.when == ("step" if self.t else "reset")
        return np.full(4, self.maps.random() if draws else 0.0)


def said_in(env, *seeds):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for seed in seeds:
            env.reset(seed=seed)
            for _ in range(5):
                env.step([0] * env.num_envs)
    return said


@pytest.mark.parametrize("when", ["reset", "step"])
@pytest.mark.parametrize("kind", MAKERS)
def test_a_seeded_run_that_draws_from_a_moved_generator_is_told_once(make, kind, when):
    [warning] = said_in(make(Mapped(MAKERS[kind](7), when), 6), 0, 1)
    assert warning.category is marlvec.MarlvecWarning and warning.filename == __file__
    assert "separate_generators=False" in str(warning.message)


def test_the_cure_gives_every_copy_the_same_map(make):
    env = make(Mapped(np.random.default_rng(7)), 4, separate_generators=False)
    assert (env.reset(seed=0)[0] == np.random.default_rng(7).random()).all()


@pytest.mark.parametrize("kind", MAKERS)
def test_a_generator_that_reset_seeds_in_place_earns_no_warning(make, kind):
    assert not said_in(make(Mapped(MAKERS[kind](7), reseeds=True), 4), None, 0)


def test_ordinary_games_and_unseeded_runs_earn_no_warning(make):
    game = Game()
    game.action_space("p0").seed(0)
    assert not said_in(make(game, 4, learners=["p0"], opponent="random"), None, 0)
    assert not said_in(make(Mapped(random.Random(7)), 4), None)


def test_random_opponents_differ_though_their_space_was_seeded(make):
    game = Game(length=99)
    game.action_space("p1").seed(0)
    env, moves = make(game, 3, learners=["p0"], opponent="random"), []
    env.reset()
    for _ in range(30):
        env.step([0] * 3)
        moves.append([actions["p1"] for actions in env.get_attr("last_actions")])
    assert len(set(zip(*moves))) == 3


@pytest.mark.parametrize("reseeds", [False, True])
def test_a_torch_generator_is_watched_too(vec, reseeds):
    torch = pytest.importorskip("torch")

    class Maps:
        def __init__(self):
            self.generator = torch.Generator().manual_seed(7)
            self.seed = self.generator.manual_seed

        def random(self):
            return torch.rand(1, generator=self.generator).item()

    assert len(said_in(vec(lambda: Mapped(Maps(), reseeds=reseeds), 3), 0)) == (not reseeds)


class Crashes(Mapped):
    def step(self, actions):
        if actions["p0"] == 2:
            raise KeyError
        return super().step(actions)


def test_a_restart_leaves_the_callers_generators_alone(vec, monkeypatch):
    env = vec(lambda: Crashes(random.Random(0)), 2, restart_on=KeyError, max_restarts=2)
    env.reset()
    late = np.random.default_rng(5)
    monkeypatch.setitem(globals(), "MADE_AFTER_THE_ENV", late)
    before = random.getstate(), np.random.get_state()[1].tolist()
    env.step([2, 2])
    assert late.random() == np.random.default_rng(5).random()
    assert before == (random.getstate(), np.random.get_state()[1].tolist())


def test_twins_among_the_callers_generators_are_left_alone(vec, monkeypatch):
    class Other(Game):
        unused = np.random.RandomState(0)

    np.random.seed(0)
    vec([Game, Other], 2)
    assert Other.unused.rand() == np.random.rand() == np.random.RandomState(0).rand()


def test_a_restart_leaves_a_generator_that_the_copies_share_alone(vec, monkeypatch):
    monkeypatch.setattr(np, "elsewhere", [np.random.default_rng(2)], raising=False)
    env = vec(lambda: Crashes(np.elsewhere[0]), 2, restart_on=KeyError, max_restarts=3)
    seen = [*env.reset()[0][:, 0]]
    for actions in ([2, 0], [0, 2], [2, 0]):
        seen += [draw for draw in env.step(actions)[0][:, 0] if draw]
    assert sorted(seen) == sorted(np.random.default_rng(2).random(len(seen)))


def test_a_rebuilt_copys_stream_does_not_depend_on_the_order_of_crashes(make):
    def first_maps(order):
        env = make(Crashes(random.Random(0)), 2, restart_on=KeyError, max_restarts=2)
        env.async_reset()
        env.recv(2)
        maps = {}
        for copy in order:
            env.send([2], [copy])
            maps[copy] = env.recv()[0][0, 0]
        return maps

    assert first_maps([0, 1]) == first_maps([1, 0])


def test_restarts_keep_no_generators(vec):
    def alive():
        gc.collect()
        return sum(type(value) is random.Random for value in gc.get_objects())

    env = vec(Crashes(random.Random(0)), 2, restart_on=KeyError, max_restarts=200)
    env.reset()
    counts = []
    for steps in (40, 10):  # the first restarts use up the watches
        for _ in range(steps):
            env.step([2, 0])
        counts.append(alive())
    assert counts[0] == counts[1]


def test_the_search_is_bounded_and_looks_into_large_containers_last(vec, monkeypatch):
    monkeypatch.setattr(streams, "_MOST_OBJECTS", 300)
    game = Game(agents=1)
    game.tiles = [[]] + [[[]] for _ in range(900)]
    game.tiles[450].append(random.Random(2))
    game.deep = [[[[[[random.Random(3)]]]]]]

    def draws(game):
        return game.deep[0][0][0][0][0][0].random(), game.tiles[450][1].random()

    found, beyond = zip(*vec(game, 3).env_method("run", draws))
    assert len(set(found)) == 3 and len(set(beyond)) == 1


SCRIPT = """
import marlvec, numpy as np, games
rng = np.random.default_rng(0)

class Game(games.Game):
    def __init__(self, generator):
        super().__init__(agents=1)
        self.rng = generator

for workers in (0, 2):
    with marlvec.concat_vec_envs(lambda: Game(rng), 4, workers) as env:
        print(*env.reset()[0][:, 3])
print(rng.random())
"""


def test_a_scripts_generator_that_a_factory_passes_on_becomes_each_copys_own():
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    lines = subprocess.check_output([sys.executable, "-c", SCRIPT], env=env, text=True)
    here, in_workers, unused = map(str.split, lines.splitlines())
    assert here == in_workers and len(set(here)) == 4
    assert float(here[0]) == float(unused[0]) == np.random.default_rng(0).random()


class Borrows(Game):
    def __init__(self):
        super().__init__(agents=1)
        self.goal = SCRIPTS_OWN.random()

    def observe(self, agent, action=0):
        return np.full(4, SCRIPTS_OWN.random())


def test_autos_measurement_uses_up_no_draws(vec, monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "SCRIPTS_OWN", np.random.default_rng(3))
    env = vec(Borrows, 2, "auto")
    drawn = [*env.get_attr("goal"), *env.reset()[0][:, 0]]
    assert drawn == np.random.default_rng(3).random(4).tolist()


def test_autos_measurement_does_not_rewind_another_threads_generator(vec, monkeypatch):
    theirs, drawn = np.random.default_rng(0), []

    def draw_elsewhere():
        thread = threading.Thread(target=lambda: drawn.append(theirs.random()))
        thread.start()
        thread.join()

    monkeypatch.setattr(np, "draw_elsewhere", draw_elsewhere, raising=False)
    vec(lambda: np.draw_elsewhere() or Game(), 2, "auto")
    assert drawn and theirs.random() not in drawn
