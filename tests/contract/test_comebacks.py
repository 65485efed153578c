"""An agent that comes back in an episode's last step has the flags that the game then gives it."""

import numpy as np
import pytest
from array_games import ArrayBurn, Burn
from games import Game, Nim


class Respawn(Game):
    """p0 is terminated at the step `death`, and the fourth step truncates all that it shows."""

    def __init__(self, death, shows_dead, holds_flag=False, flags_all=False):
        super().__init__(length=4)
        self.death, self.shows_dead = death, shows_dead  # the steps at which it is observed
        self.holds_flag, self.flags_all = holds_flag, flags_all

    def step(self, actions):
        self.t += 1
        over, dead = self.t == 4, self.t >= self.death
        shown = ["p0", "p1"] if self.t <= self.death or self.t in self.shows_dead else ["p1"]
        self.agents = [] if over else self.possible_agents[dead:]
        terminations = {"p0": self.t == self.death or (dead and self.holds_flag), "p1": False}
        truncations = {"p0": over, "p1": over}
        if self.flags_all:
            terminations["__all__"], truncations = False, {"__all__": over}
        infos = {"p0": {"died": True}} if self.t == self.death else {}
        observations = {agent: self.observe(agent) for agent in shown}
        return observations, dict.fromkeys(shown, 1.0), terminations, truncations, infos


def last_step(env, steps):
    env.reset(seed=0)
    return [env.step([1] * env.num_envs) for _ in range(steps)][-1]


@pytest.mark.parametrize(
    "game", [Respawn(1, [4]), Respawn(3, [4]), Respawn(1, [4], flags_all=True)]
)
def test_it_is_truncated_and_not_terminated(make, game):
    _, _, terminations, truncations, infos = last_step(make(game, 2, black_death=True), 4)
    assert not terminations.any() and truncations.all()
    assert infos[0]["terminal_observation"][1] == 4 and "died" not in infos[0]


@pytest.mark.parametrize(
    "game", [Respawn(1, []), Respawn(1, [2, 3, 4]), Respawn(3, [4], holds_flag=True)]
)
def test_an_agent_that_stays_dead_stays_terminated(vec, game):
    _, _, terminations, truncations, _ = last_step(vec(game, 1, black_death=True), 4)
    assert terminations.tolist() == [True, False] and truncations.tolist() == [False, True]


def test_a_game_is_known_to_observe_its_dead_until_the_next_seed(vec):
    env = vec(Respawn(1, [2, 3, 4]), 1, black_death=True)
    last_step(env, 4)
    env.set_attr("death", 3)  # by itself, such an episode looks like a comeback
    _, _, terminations, _, _ = [env.step([1, 1]) for _ in range(4)][-1]
    assert terminations.tolist() == [True, False]
    _, _, terminations, _, _ = last_step(env, 4)
    assert not terminations.any()


def test_an_ordinary_game_agrees_with_an_array_game(vec):
    class Refuelled(Burn):
        def draw(self, rng, options):
            return np.array([1, 9, 9, 9])

        def step(self, actions):
            if self.t == 2:
                self.fuel["red_0"], self.agents = 5, list(self.possible_agents)
            return super().step({"red_0": 0, **actions})

    class ArrayRefuelled(ArrayBurn):
        draw = Refuelled.draw

        def step(self, actions):
            result = super().step(actions)
            self.fuel[0, self.t == 3] = 5
            return result

    for game in (Refuelled(length=3), ArrayRefuelled(length=3)):
        _, _, terminations, truncations, _ = last_step(vec(game, 1, black_death=True), 3)
        assert not terminations.any() and truncations.all()


def test_so_it_is_in_a_turn_based_game(vec):
    class Rejoin(Nim):
        """The first player leaves after its move, and is back when the second has moved twice."""

        def step(self, action):
            mover = self.agent_selection
            if self.terminations[mover] or self.truncations[mover]:
                return self._was_dead_step(action)
            self.stones -= 1
            if mover == "first":
                self.terminations["first"], self.agent_selection = True, "second"
                self._deads_step_first()
            elif self.stones == self.start - 3:
                stones = self.stones
                self.reset()
                self.stones, self.truncations = stones, dict.fromkeys(self.agents, True)

    env = vec(Rejoin(9), 1, learners=Nim.possible_agents, black_death=True)
    _, _, terminations, truncations, _ = last_step(env, 3)
    assert not terminations.any() and truncations.all()
