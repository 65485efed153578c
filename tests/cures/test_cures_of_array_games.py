"""The advice that an array game is given works."""

import numpy as np
import pytest
from gymnasium import spaces

import marlvec

LEGAL = np.array([False, False, True])


class Duel(marlvec.ArrayGame):
    """Each agent sees the other's last move. Only the move 2 is legal."""

    possible_agents = ["us", "them"]

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def allocate(self, copies):
        self.never = np.zeros(copies, bool)
        self.seen = self.for_both(0)

    def reset(self, copies, generators, options):
        pass

    def step(self, actions):
        self.seen = {"us": actions["them"], "them": actions["us"]}
        return self.for_both(0), self.never, self.never

    def observe(self):
        return self.seen

    def for_both(self, value):
        """The same value in every copy."""
        return dict.fromkeys(self.possible_agents, np.array([value] * len(self.never)))


def duel(**members):
    return type("Changed", (Duel,), members)


def masks_in_infos(game):
    return {agent: {"action_mask": mask} for agent, mask in game.for_both(LEGAL).items()}


def mask_method(game):
    return game.for_both(LEGAL)


def opponents_moves(make, game):
    env = make(game, 30, learners=["us"], opponent="random")
    env.reset(seed=0)
    moves = set()
    for _ in range(3):
        observations = env.step([2] * 30)[0]
        if isinstance(observations, dict):
            observations = observations["move"]
        moves.update(observations.tolist())
    return moves


def test_masks_in_the_infos_are_ignored_with_one_warning(make):
    with pytest.warns(marlvec.GameDataWarning, match=r"an action_masks\(\) method") as given:
        assert opponents_moves(make, duel(infos=masks_in_infos)) == {0, 1, 2}
    assert [w.category for w in given].count(marlvec.GameDataWarning) == 1
    assert opponents_moves(make, duel(infos=masks_in_infos, action_masks=mask_method)) == {2}


def observing(mask):
    space = spaces.Dict(move=spaces.Discrete(3), action_mask=spaces.Box(-np.inf, 1, (3,)))

    def observe(game):
        masks = game.for_both(mask)
        return {agent: {"move": game.seen[agent], "action_mask": masks[agent]} for agent in masks}

    return duel(observe=observe, observation_space=lambda game, agent: space)


def with_method(mask):
    return duel(action_masks=lambda game: game.for_both(mask))


@pytest.mark.parametrize("masked", [observing, with_method])
def test_a_mask_for_logits_is_warned_of_once(make, masked):
    for_logits = np.where(LEGAL, 0, -np.inf)
    with pytest.warns(marlvec.GameDataWarning, match=r"negative values.*\(mask == 0\)") as given:
        assert opponents_moves(make, masked(for_logits)) == {0, 1}
    assert [w.category for w in given].count(marlvec.GameDataWarning) == 1
    assert opponents_moves(make, masked(for_logits == 0)) == {2}


def started(vec, game, **options):
    env = vec(game, 2, **options)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize("masked", [observing, with_method])
def test_missing_masks(vec, masked):
    with pytest.raises(marlvec.UnsupportedError, match=r"action_masks\(\) method") as error:
        started(vec, Duel).action_masks()
    assert "observations" in str(error.value) and "infos" not in str(error.value)
    assert (started(vec, masked(LEGAL)).action_masks() == LEGAL).all()


@pytest.mark.parametrize("wrap", [lambda game: game, marlvec.ArrayWrapper], ids=["bare", "wrapped"])
def test_a_missing_state_and_picture(vec, wrap):
    env = started(vec, wrap(Duel()), base_class="pettingzoo")
    with pytest.raises(marlvec.UnsupportedError, match=r"state and state_space\. Add that to Duel"):
        env.state()
    with pytest.raises(marlvec.UnsupportedError, match=r"render\. Add that to Duel"):
        env.render()
    game = duel(
        state=lambda game: game.seen["us"],
        state_space=spaces.Discrete(3),
        render=lambda game, copy: copy,
    )
    env = started(vec, wrap(game()), base_class="pettingzoo")
    assert env.state().tolist() == [0, 0] and env.render() == (0, 1)


def test_a_space_of_no_fixed_size(vec):
    with pytest.raises(marlvec.ArgumentTypeError, match="Pad them to a Box"):
        vec(duel(observation_space=lambda game, agent: spaces.Sequence(spaces.Discrete(3))), 2)
    padded = duel(
        observation_space=lambda game, agent: spaces.Box(0, 2, (4,), int),
        observe=lambda game: game.for_both([1, 2, 0, 0]),
    )
    assert vec(padded, 2).reset()[0].tolist() == [[1, 2, 0, 0]] * 4


def test_a_missing_agent(vec):
    with pytest.raises(marlvec.GameDataError, match="an entry for each of possible_agents"):
        started(vec, duel(observe=lambda game: {"us": game.seen["us"]}))
    assert vec(Duel, 2).reset()[0].tolist() == [0] * 4


def test_a_death(vec):
    game = duel(alive=lambda game: {"us": ~game.never, "them": game.never})
    with pytest.raises(marlvec.AbsentAgentError, match="Pass black_death=True"):
        started(vec, game)
    assert started(vec, game, black_death=True).alive.tolist() == [True, False] * 2
