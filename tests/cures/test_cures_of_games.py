"""Errors and warnings about a game, its options or its opponents: each test follows the advice."""

import functools
import os
import pickle
import re

import numpy as np
import pytest
from array_games import ArrayBurn
from games import Game, Nim, Sides
from gymnasium import spaces
from gymnasium.vector import VectorWrapper
from pettingzoo.utils import BaseParallelWrapper

import marlvec


def play(source, copies=2, **options):
    """Plays four steps of the action 1, and returns the last."""
    with marlvec.concat_vec_envs(source, copies, **options) as env:
        env.reset(seed=0)
        return [env.step([1] * env.num_envs) for _ in range(4)][-1]


def changed(game, **attributes):
    vars(game).update(attributes)
    return game


@functools.cache
def the_one_game():
    return Game()


def nested():
    return VectorWrapper(marlvec.pettingzoo_env_to_vec_env_v1(Game()))


class OldReset(Game):
    def reset(self, seed=None, options=None):
        return super().reset(seed, options)[0]


class NoAgents(Game):
    def reset(self, seed=None, options=None):
        result = super().reset(seed, options)
        self.agents = []
        return result


class Guest(Game):
    def reset(self, seed=None, options=None):
        super().reset(seed, options)
        self.agents = ["p0", "p1", "p2"]
        return {agent: self.observe(agent) for agent in self.agents}, {}


class NeverLeaves(Nim):
    """Its second player is terminated at once, while the first plays on."""

    dismisses = False

    def step(self, action):
        if action is not None:
            self.terminations = {agent: agent == "second" for agent in self.agents}
            self.agent_selection = self.agents[-1]
        elif self.dismisses:
            self._was_dead_step(action)
            self.agent_selection = "first"


def objectives(**sizes):
    game = Game()
    game.reward_space = lambda agent: spaces.Box(0, 9, (sizes[agent],))
    game.reward = lambda action: np.ones(2)
    return game


AGAINST_RANDOM = {"opponent": "random"}
# Words of the advice, a call that earns it, and that call with the advice followed.
CURES = [
    ("Update the game to the current API", lambda: play(OldReset()), lambda: play(Game())),
    (
        "Set it in the constructor",
        lambda: play(changed(Game(), possible_agents=[])),
        lambda: play(changed(Game(), possible_agents=["p0"])),
    ),
    (
        "Add the method",
        lambda: play(changed(Game(), action_space=None)),
        lambda: play(changed(Game(), action_space=lambda agent: spaces.Discrete(2))),
    ),
    ("Set self.agents there", lambda: play(NoAgents()), lambda: play(Game())),
    ("List there every agent", lambda: play(Guest(agents=2)), lambda: play(Guest(agents=3))),
    (
        "Call self._was_dead_step(action) there",
        lambda: play(NeverLeaves(9), learners=["first"], **AGAINST_RANDOM),
        lambda: play(changed(NeverLeaves(9), dismisses=True), learners=["first"], **AGAINST_RANDOM),
    ),
    (
        "build a new environment at each call",
        lambda: play(the_one_game),
        lambda: play(Game),
    ),
    (
        "learners=['first'], opponent=\"random\"",
        lambda: play(Nim(99)),
        lambda: play(Nim(99), learners=["first"], **AGAINST_RANDOM),
    ),
    (
        "Choose other learners",
        lambda: play(Nim(1), learners=["second"], **AGAINST_RANDOM),
        lambda: marlvec.concat_vec_envs(Nim(1), 1, learners=["first"], **AGAINST_RANDOM).reset(),
    ),
    (
        "Name one learner",
        lambda: play(Nim(99), learners=["first", "second"], base_class="stable_baselines3"),
        lambda: marlvec.concat_vec_envs(
            Nim(99), 1, learners=["first"], base_class="stable_baselines3", **AGAINST_RANDOM
        ).reset(),
    ),
    (
        "learners needs a PettingZoo game",
        lambda: play(nested(), learners=["p0"], **AGAINST_RANDOM),
        lambda: play(Game(), learners=["p0"], **AGAINST_RANDOM),
    ),
    (
        'Pass autoreset_mode="SameStep"',
        lambda: play(nested(), base_class="gymnasium_v1"),
        lambda: play(nested(), base_class="gymnasium_v1", autoreset_mode="SameStep"),
    ),
    (
        "choose learners that have the same objectives",
        lambda: play(objectives(p0=2, p1=3)),
        lambda: play(objectives(p0=2, p1=3), learners=["p0"], **AGAINST_RANDOM),
    ),
    (
        "Use another base_class",
        lambda: play(objectives(p0=2, p1=2), base_class="stable_baselines3"),
        lambda: play(objectives(p0=2, p1=2), base_class="gymnasium_v1"),
    ),
    (
        "Pass it alone",
        lambda: play([ArrayBurn(), ArrayBurn()], black_death=True),
        lambda: play(ArrayBurn(), black_death=True),
    ),
    (
        "or pass teams that are alike",
        lambda: play(Sides(1, unlike=True), learners=["red"], shuffle_seats=True, **AGAINST_RANDOM),
        lambda: play(Sides(1), learners=["red"], shuffle_seats=True, **AGAINST_RANDOM),
    ),
    (
        "Give it another",
        lambda: play(Sides(), teams={"red_0": ["red"]}),
        lambda: play(Sides(), teams={"reds": ["red"]}),
    ),
    (
        "List each agent in one team",
        lambda: play(Sides(), teams={"a": ["red"], "b": ["red_0", "blue"]}),
        lambda: play(Sides(), teams={"a": ["red"], "b": ["blue"]}),
    ),
    (
        'Pass opponent="random"',
        lambda: play(Sides(), learners=["red"]),
        lambda: play(Sides(), learners=["red"], **AGAINST_RANDOM),
    ),
    (
        "Pass learners=[...] with fewer agents",
        lambda: play(Sides(), learners=["red", "blue"], **AGAINST_RANDOM),
        lambda: play(Sides(), learners=["blue"], **AGAINST_RANDOM),
    ),
    (
        "the agents that are not learners are ['blue']",
        lambda: play(Sides(), learners=["red"], opponent={"red": "random"}),
        lambda: play(Sides(), learners=["red"], opponent={"blue": "random"}),
    ),
    (
        "divide them all by the largest",
        lambda: marlvec.OpponentPool({"a": "random", "b": "random"}, [1e308, 1e308]),
        lambda: marlvec.OpponentPool({"a": "random", "b": "random"}, [1, 1]),
    ),
    (
        "give each a pool",
        lambda: marlvec.OpponentPool({"a": {"blue": "random"}}),
        lambda: play(
            Sides(), learners=["red"], opponent={"blue": marlvec.OpponentPool({"a": "random"})}
        ),
    ),
]


@pytest.mark.parametrize(("advice", "faulty", "cured"), CURES, ids=[cure[0] for cure in CURES])
def test_the_error_goes_when_its_advice_is_followed(advice, faulty, cured):
    with pytest.raises(marlvec.MarlvecError, match=re.escape(advice)):
        faulty()
    assert cured() is not None


LOGITS = np.array([0, -np.inf, 0])


@pytest.mark.parametrize(
    "form", [np.array, list, lambda mask: np.nan_to_num(mask, neginf=-99).astype(int)]
)
@pytest.mark.parametrize("source", ["info", "method"])
def test_a_mask_for_logits_is_warned_of_and_can_be_turned_round(make, source, form):
    def masks(mask):
        game = Game()
        if source == "info":
            game.info = lambda agent: {"action_mask": mask}
        else:
            game.action_masks = lambda agent: mask
        env = make(game, 2)
        env.reset()
        return env.action_masks().tolist()

    with pytest.warns(marlvec.GameDataWarning, match=r"negative values.*\(mask == 0\)"):
        masks(form(LOGITS))
    assert masks(np.asarray(form(LOGITS)) == 0) == [[True, False, True]] * 4


def test_a_random_opponent_with_a_mask_for_logits_is_warned_of():
    game = changed(Game(), info=lambda agent: {"action_mask": LOGITS})
    with pytest.warns(marlvec.GameDataWarning, match="negative values"):
        play(game, learners=["p0"], **AGAINST_RANDOM)


def test_an_array_games_mask_for_logits_is_warned_of_and_can_be_turned_round(vec):
    class ForLogits(ArrayBurn):
        def action_masks(self):
            return {a: np.where(mask, 0, -np.inf) for a, mask in super().action_masks().items()}

    class Cured(ForLogits):
        def action_masks(self):
            return {agent: mask == 0 for agent, mask in super().action_masks().items()}

    def masks(game):
        env = vec(game, 8, black_death=True)
        env.reset(seed=0)
        return env.action_masks().tolist()

    with pytest.warns(marlvec.GameDataWarning, match="negative values"):
        assert masks(ForLogits()) != masks(ArrayBurn())
    assert masks(Cured()) == masks(ArrayBurn())


def test_a_value_that_names_no_agent_is_kept_in_the_infos():
    class Scored(Game):
        def step(self, actions):
            result = super().step(actions)
            result[self.part]["score"] = 7
            return result

    with pytest.warns(marlvec.GameDataWarning, match="Put them in the infos"):
        play(changed(Scored(), part=1))
    assert play(changed(Scored(), part=4))[4][0]["score"] == 7


def test_an_attribute_from_the_constructor_can_be_set(vec):
    with pytest.warns(marlvec.MarlvecWarning, match="set it in the game's constructor"):
        vec(Game(), 1).set_attr("level", 2)
    env = vec(changed(Game(), level=1), 1)
    env.set_attr("level", 2)
    assert env.get_attr("level") == [2, 2]


def test_a_method_is_run_with_env_method(vec):
    env = vec(Game(agents=1), 1)
    with pytest.raises(AttributeError, match=re.escape("run it with env_method('pid')")):
        env.get_attr("pid")
    assert env.env_method("pid") == [os.getpid()]


def test_reset_options_need_the_game_itself(vec):
    with pytest.raises(marlvec.MarlvecError, match="Pass the game itself"):
        vec(nested(), 1).set_reset_options({"level": 2})
    env = vec(Game(length=1), 1)
    env.set_reset_options({"level": 2})
    env.reset()
    env.step([0, 0])
    assert env.get_attr("options")[0] == {"level": 2}


def test_a_pool_can_be_pickled_once_no_member_refers_to_it():
    pool = marlvec.OpponentPool({"random": "random"})
    pool.add("nosy", lambda agent, observations: [len(pool.members)] * len(observations))
    with pytest.raises(marlvec.MarlvecError, match="Leave that object out"):
        pickle.dumps(pool)
    size = len(pool.members)
    pool.add("nosy", lambda agent, observations: [size] * len(observations))
    assert list(pickle.loads(pickle.dumps(pool)).members) == ["random", "nosy"]


def test_an_array_game_needs_an_array_wrapper(vec):
    with pytest.warns(marlvec.MarlvecWarning, match="Use marlvec.ArrayWrapper"):
        vec(BaseParallelWrapper(changed(ArrayBurn(), close=lambda: None)), 2)
    assert play(marlvec.ArrayWrapper(ArrayBurn()), black_death=True)[1].any()


def test_pure_observe_does_nothing_for_an_array_game(vec):
    with pytest.warns(marlvec.MarlvecWarning, match="no effect.*Leave the option out"):
        vec(ArrayBurn(), 2, pure_observe=True)
    vec(ArrayBurn(), 2)
