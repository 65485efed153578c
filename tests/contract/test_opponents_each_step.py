"""Opponents in ordinary games: the quick path serves them, and gives what the careful one does."""

import copy
import functools

import numpy as np
import pytest
from games import Sides
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.env_checker import data_equivalence
from team_games import PLAIN, Follower, TeamGame, draw_habits, play

import marlvec
from marlvec._batch.spaces import sample_legal
from marlvec._games.adapters.parallel import ParallelCopy
from marlvec._games.adapters.random_opponent import RandomOpponent


def start(make, habits, opponent, **options):
    game = functools.partial(TeamGame, habits)
    return make(game, 2, base_class="pettingzoo", learners=["red"], opponent=opponent, **options)


@pytest.mark.parametrize("masks", [None, "info", "observation", "method"])
@pytest.mark.parametrize("in_caller", [False, True])
def test_only_the_first_and_the_last_steps_are_read_carefully(vec, monkeypatch, masks, in_caller):
    habits, careful = {**PLAIN, "masks": masks, "infos": "each"}, []
    read = ParallelCopy._read_carefully

    def counted(self, result):
        careful.append(self.env.steps == 1 or not self.env.agents)
        return read(self, result)

    monkeypatch.setattr(ParallelCopy, "_read_carefully", counted)
    play(start(vec, habits, Follower(habits) if in_caller else "random"), habits, 0)
    assert careful and all(careful)


def test_both_paths_give_the_same_data_and_results(vec, monkeypatch):
    def run(habits):
        pool = marlvec.OpponentPool({"random": "random", "follower": Follower(habits)})
        changes = {3: Follower(habits), 6: "random", 9: pool}

        def change(env, step):
            if step in changes:
                env.set_opponent(changes[step])

        outcomes = []
        with start(vec, habits, "random", winner=lambda *given: outcomes.append(given)) as env:
            return play(env, habits, 1, 24, change), outcomes, dict(pool.results)

    games = [draw_habits(number) for number in range(16)]
    quick = list(map(run, games))
    never = property(lambda self: False, lambda self, value: None)
    monkeypatch.setattr(ParallelCopy, "_quick", never, raising=False)
    for habits, found in zip(games, quick):
        assert data_equivalence(found, run(habits), exact=True), habits


@pytest.mark.parametrize("masks", [None, "info", "sometimes", "method"])
def test_an_opponent_that_is_set_in_mid_episode_sees_the_present(make, masks):
    habits, seen = {**PLAIN, "masks": masks}, []

    def spy(agent, observations, masks):
        if agent == "green_0":
            seen.append((observations[0].tolist(), masks[0].tolist()))
        return masks.argmax(axis=1) - 1

    env = start(make, habits, "random")
    for step in (2, 3):  # with "sometimes", the game has a mask after two steps, and then none
        env.set_opponent("random")
        play(env, habits, 0, step)
        observation = env.env_method("observe", "green_0")[0].tolist()
        mask = [True] * 4
        if env.env_method("has_mask")[0]:
            mask = env.env_method("mask", "green_0")[0].astype(bool).tolist()
        env.set_opponent(spy)
        legal = [mask.argmax() - 1 for mask in env.env_method("mask", "red_0")]
        env.step({"red_0": legal})
        assert seen.pop() == (observation, mask)


@pytest.mark.parametrize(
    ("part", "message"),
    [(0, "observations.*keys"), (1, "rewards.*keys"), (None, "'blue_0'.*shape")],
)
def test_a_fault_in_an_opponents_data_is_named_in_mid_episode(vec, part, message):
    class Slips(Sides):
        def step(self, actions):
            result = super().step(actions)
            if self.t == 3 and part is None:
                result[0]["blue_0"] = np.zeros(9)
            elif self.t == 3:
                result[part]["blue"] = result[part].pop("blue_0")
            return result

    env = vec(Slips(length=9), 1, learners=["red"], opponent="random")
    env.reset(seed=0)
    env.step([0, 0])
    env.step([0, 0])
    with pytest.raises(marlvec.GameDataError, match=message):
        env.step([0, 0])


@pytest.mark.parametrize("space", [Discrete(1), Discrete(5, start=-2), Discrete(2**40), Box(0, 1)])
@pytest.mark.parametrize("first_mask", [0, 1, 128, 131, 999])
def test_a_random_opponent_draws_as_its_space_does(space, first_mask):
    opponent, reference = RandomOpponent(space), copy.deepcopy(space)
    for seed in (0, 1):
        opponent.seed(seed)
        reference.seed(seed)
        for step in range(300):
            mask = None
            if space == Discrete(5, start=-2) and step >= first_mask and step % 2 == first_mask % 2:
                mask = np.array([True, False, True, True, False])
            assert opponent.move(mask) == sample_legal(reference, mask)
