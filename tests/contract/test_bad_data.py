"""Wrong actions and wrong observations are refused by name, never passed on."""

from collections import Counter

import numpy as np
import pytest
from games import Echo, Game
from gymnasium import spaces

import marlvec


class Faulty(Game):
    """In the copy with seed 1, `spoil` edits what the step with this number returns."""

    def __init__(self, spoil=None, when=1, space=None):
        super().__init__()
        self.spoil, self.when = spoil, when
        self._observation_space = space or self._observation_space

    def observe(self, agent, action=0):
        return self._observation_space.sample()

    def step(self, actions):
        result = super().step(actions)
        if (self.seed, self.t) == (1, self.when):
            return self.spoil(result) or result
        return result


def setting(part, value):
    return lambda result: result[part].update(p1=value)


def test_misuse_is_named_and_loses_nothing(make):
    env = make(Game(), 2)
    with pytest.raises(marlvec.MarlvecError, match="before reset"):
        env.step([0] * 4)
    env.reset(seed=0)
    for actions, message in [
        ([0] * 3, "expected 4 actions.*found 3: too few.*'p1' in copy 1"),
        (np.zeros(5, int), "expected 4 actions.*found 5: too many"),
        (1, "expected 4 actions.*single int"),
        ([0, 0, 1.5, 0], "'p0' in copy 1 holds 1.5"),
        ([0, None, 0, 0], "'p1' in copy 0 is not numeric"),
        (np.zeros((4, 3)), r"'p0' in copy 0 has shape \(3,\)"),
        ({"p0": 1, "p1": 1}, "expected 4 actions"),
    ]:
        with pytest.raises(ValueError, match=message):
            env.step(actions)
    with pytest.raises(marlvec.MarlvecError, match="step_async"):
        env.step_wait()
    with pytest.raises(ValueError, match="seed must be"):
        env.reset(seed=-1)
    assert env.step(np.ones(4))[0][:, 1].tolist() == [1] * 4


def test_an_observation_of_the_wrong_shape_names_its_copy_and_agent(make):
    env = make(Faulty(setting(0, np.zeros(5))), 2)
    env.reset(seed=0)
    with pytest.raises(marlvec.MarlvecError, match=r"'p1' in copy 1 has shape \(5,\).*\(4,\)"):
        env.step([0] * 4)


IMAGE = spaces.Box(0, 255, (2, 3), np.uint8)


@pytest.mark.parametrize("when", [1, 3], ids=["mid-game", "last step"])
@pytest.mark.parametrize(
    ("space", "spoil", "message"),
    [
        (None, setting(0, np.zeros(1)), r"has shape \(1,\)"),
        (None, setting(0, 0.0), r"has shape \(\)"),
        (None, setting(0, np.zeros((1, 4))), r"has shape \(1, 4\)"),
        (None, setting(0, "text"), "not numeric"),
        (None, lambda r: r[0].update(p0=np.zeros(3), p1=np.zeros(5)), r"has shape \(3,\)"),
        (IMAGE, setting(0, np.zeros((3, 2), np.uint8)), r"has shape \(3, 2\)"),
        (IMAGE, setting(0, np.full((2, 3), 0.5)), "holds 0.5"),
        (IMAGE, setting(0, np.full((2, 3), 300)), "holds 300"),
        (spaces.Discrete(3), setting(0, 1.5), "holds 1.5"),
        (spaces.Dict(a=IMAGE), setting(0, {"b": 0}), r"has no \['a'\]"),
        (None, setting(1, None), "reward of agent 'p1'"),
        (None, setting(1, np.ones(2)), "reward of agent 'p1'"),
        (None, setting(4, "text"), "info of agent 'p1'"),
        (None, lambda r: r[:4], "must return 5 values"),
        (None, lambda r: (list(r[0].values()), *r[1:]), "dict keyed by agent"),
    ],
)
def test_nothing_is_broadcast_or_wrapped_around(vec, space, spoil, message, when):
    env = vec(Faulty(spoil, when, space), 2)
    env.reset(seed=0)
    with pytest.raises(marlvec.MarlvecError, match=message) as caught:
        for _ in range(when):
            env.step([0] * 4)
    assert "copy 1" in str(caught.value)


@pytest.mark.parametrize(
    "value", [[1, 2, 3, 4], np.arange(1, 5), np.float32([1, 2, 3, 4]), np.arange(4.0, 0, -1)[::-1]]
)
def test_harmless_differences_are_converted(vec, value):
    env = vec(Faulty(lambda r: (setting(0, value)(r), setting(1, np.ones(1))(r))[0]), 2)
    env.reset(seed=0)
    observations, rewards, *_ = env.step([2] * 4)
    assert observations[3].tolist() == [1, 2, 3, 4] and rewards[3] == 1


def test_unlike_spaces_name_the_agents_and_the_cure(make):
    with pytest.raises(AssertionError, match=r"'p0' of copy 0.*'p0' of copy 1") as caught:
        make([Game(), Echo(spaces.Discrete(2))], 2)
    assert isinstance(caught.value, marlvec.MarlvecError)


def test_send_drops_the_action_of_an_agent_that_the_copy_lacks(make):
    env = make([Game(agents=1), Game(agents=2)], 2, base_class="pettingzoo")
    env.async_reset()
    env.recv(2)
    with pytest.raises(marlvec.MarlvecError, match="expected 1 actions"):
        env.send({"p0": [2], "p1": [0, 0]}, [0])
    env.send({"p0": [2], "p1": [0]}, [0])
    assert env.recv(1)[1]["p0"].tolist() == [3]


def test_sparse_rewards_that_are_keyed_wrongly_do_not_become_zeros(vec):
    class Sparse(Game):
        def step(self, actions):
            observations, _, *rest = super().step(actions)
            return observations, Counter({0: 1, 1: 2} if self.t == 2 else {}), *rest

    env = vec(Sparse(), 1)
    env.reset()
    env.step([0, 0])
    with pytest.raises(marlvec.GameDataError, match=r"keys \[0, 1\]"):
        env.step([0, 0])
