"""The warning that an EzPickle game's copies lack a change. Any other warning fails a test."""

import functools
import itertools
import random

import gymnasium
import numpy as np
import pettingzoo
import pytest
import supersuit
from games import Game
from gymnasium.utils import EzPickle
from mpe2 import simple_spread_v4, simple_tag_v4

import marlvec

TICKETS = itertools.count()


class Physics:
    def __init__(self):
        self.gravity = 10
        self.contacts = 0

    def on_contact(self):  # as a native simulator would call it
        self.contacts += 1


class Rebuilt(Game, EzPickle):
    built = 0

    def __init__(self, length=3):
        EzPickle.__init__(self, length=length)
        Game.__init__(self, length=length)
        Rebuilt.built += 1
        self.label = str(Rebuilt.built)
        self.ticket = next(TICKETS)
        self.side = random.choice("ab")
        self.physics = Physics()
        self.rules = {"bonus": 0}
        self.weights = np.ones(2)
        self.visits = np.zeros(2)
        self.level = 1

    def set_level(self, level):
        self.level = level

    @functools.cached_property
    def scale(self):
        return 2

    def reward(self, action):
        getattr(self.physics, "on_" + "contact")()
        visits = self.visits
        visits += 1
        return self.scale


def play(game, steps):
    game.reset(seed=1)
    for _ in range(steps):
        game.step({agent: game.action_space(agent).sample() for agent in game.agents})
    return game


def lost(game, copies=2, num_cpus=0, **options):
    with pytest.warns(UserWarning, match="after its construction are lost") as caught:
        marlvec.concat_vec_envs(game, copies, num_cpus, **options).close()
    (warning,) = caught
    assert warning.filename == __file__
    return set(str(warning.message).partition("lost: ")[2].partition(". It uses")[0].split("; "))


@pytest.mark.parametrize("num_cpus", [0, 2])
def test_each_change_is_named_and_nothing_more_is_built(num_cpus):
    game = Rebuilt()
    game.length = 9
    game.physics.gravity = 1
    game.rules["bonus"] = 5
    game.weights[0] = 3
    game.extra = "new"
    before = Rebuilt.built
    assert lost(game, 2, num_cpus) == {
        "Rebuilt.length is 9, but 3 in a copy",
        "Rebuilt.physics.gravity is 1, but 10 in a copy",
        "Rebuilt.rules['bonus'] is 5, but 0 in a copy",
        "Rebuilt.weights is array([3., 1.]), but array([1., 1.]) in a copy",
        "Rebuilt.extra is 'new', but missing in a copy",
    }
    assert Rebuilt.built - before == (0 if num_cpus else 2)


def test_in_a_played_game_settings_are_named_and_running_state_is_not():
    game = play(Rebuilt(), 2)
    game.physics.gravity = 1
    game.set_level(4)
    assert lost(game, 1) == {
        "Rebuilt.physics.gravity is 1, but 10 in a copy",
        "Rebuilt.level is 4, but 1 in a copy",
    }


def test_a_subclass_loses_its_own_arguments():
    class Harder(Rebuilt):
        def __init__(self, enemies=1, **kwargs):
            super().__init__(**kwargs)
            self.enemies = enemies

    assert lost(Harder(enemies=7)) == {"Harder.enemies is 7, but 1 in a copy"}


def test_each_instance_of_a_list_is_compared_with_its_own_copy():
    changed = Rebuilt(length=5)
    changed.level = 2
    assert lost([Rebuilt(length=4), changed]) == {"Rebuilt.level is 2, but 1 in a copy"}


def test_no_warning_where_nothing_is_lost(vec):
    def factory():
        game = Rebuilt()
        game.length = 9
        return game

    assert list(vec(factory, 1).get_attr("length")) == [9, 9]
    for _ in range(8):  # what the constructor draws or counts is no change, even for one copy
        vec(Rebuilt(), 1)
    vec(play(Rebuilt(), 0), 1)
    vec(play(Rebuilt(), 3), 2)


def test_changes_to_real_games_under_wrappers():
    game = simple_spread_v4.parallel_env()
    game.unwrapped.world.agents[0].size = 0.5
    assert lost(game) == {"raw_env.world.agents[0].size is 0.5, but 0.15 in a copy"}
    game = play(supersuit.frame_stack_v1(simple_spread_v4.parallel_env(), 2), 3)
    game.unwrapped.max_cycles = 100
    wrapped = supersuit.pettingzoo_env_to_vec_env_v1(game)
    assert lost(wrapped) == {"raw_env.max_cycles is 100, but 25 in a copy"}


@pytest.mark.parametrize(
    "make",
    [
        simple_tag_v4.parallel_env,
        lambda: pettingzoo.make("parallel", "butterfly/knights_archers_zombies_v11"),
        lambda: pettingzoo.make("parallel", "sisl/multiwalker_v10"),
    ],
    ids=["simple_tag", "knights", "multiwalker"],
)
def test_no_false_alarm_on_real_games(vec, make):
    game = make()
    vec(game, 2, base_class="pettingzoo")
    vec(play(game, 0), 1, base_class="pettingzoo")
    vec(play(game, 20), 1, base_class="pettingzoo")


def test_what_gymnasium_make_sets_is_no_change(vec):
    vec(gymnasium.make("LunarLander-v3"), 1)
