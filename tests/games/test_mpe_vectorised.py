"""Under marlvec, an array game of `marlvec.mpe` cannot be told from mpe2's own."""

import numpy as np
import pytest
from test_mpe import VERSIONS, bits, either_kind_of_action, original, random_actions

import marlvec
from marlvec import mpe

CROWDS = {
    "simple_spread": {"N": 6},
    "simple_tag": {"num_good": 2, "num_adversaries": 4, "num_obstacles": 3},
    "simple_adversary": {"N": 3},
}


def all_bits(value):
    if isinstance(value, dict):
        return {key: all_bits(part) for key, part in value.items()}
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.object_:
        return [all_bits(part) for part in value]
    return None if value is None else bits(value)


def assert_same_play(ours, theirs, draw_actions, steps=14):
    rng = np.random.default_rng(0)
    assert all_bits(ours.reset(seed=7)) == all_bits(theirs.reset(seed=7))
    for _ in range(steps):
        actions = draw_actions(rng)
        assert all_bits(ours.step(actions)) == all_bits(theirs.step(actions))
        assert bits(ours.state()) == bits(theirs.state())
    assert all_bits(ours.reset()) == all_bits(theirs.reset())


@either_kind_of_action
@pytest.mark.parametrize("name", VERSIONS)
def test_each_game_equals_mpe2s_across_automatic_resets(make, vec, name, continuous):
    keywords = {**CROWDS.get(name, {}), "max_cycles": 4, "continuous_actions": continuous}
    theirs = vec(original(name, **keywords), 4, base_class="pettingzoo")
    ours = make(getattr(mpe, name)(**keywords), 4, base_class="pettingzoo")
    spaces = {agent: theirs.action_space(agent) for agent in theirs.possible_agents}
    assert_same_play(
        ours, theirs, lambda rng: {a: random_actions(s, 4, rng) for a, s in spaces.items()}
    )


@pytest.mark.parametrize("base_class", ["gymnasium", "gymnasium_v1"])
def test_rows_equal_mpe2s(make, vec, base_class):
    """The second interface resets in the step after an episode's end."""
    theirs = vec(original("simple_spread", max_cycles=4), 5, base_class=base_class)
    ours = make(lambda: mpe.simple_spread(max_cycles=4), 5, base_class=base_class)
    assert_same_play(ours, theirs, lambda rng: rng.integers(5, size=15))


def test_an_invalid_action_reaches_the_caller_as_a_clear_error(make):
    env = make(mpe.simple_spread(), 3)
    env.reset()
    with pytest.raises(marlvec.ArgumentError, match=r"agent_1 must be from 0 to 4.* it is 5"):
        env.step(np.array([0, 0, 0, 0, 0, 0, 0, 5, 0]))


def test_evaluate_gives_mpe2s_returns():
    def chase(agent, observations):
        return (observations[:, 4] > 0) + 1

    ours, theirs = (
        marlvec.evaluate(game, chase, 6, seed=3).returns
        for game in (mpe.simple_tag(), original("simple_tag"))
    )
    assert all_bits(dict(ours)) == all_bits(dict(theirs)) and np.any(ours["agent"])
