"""Dicts keyed by agent."""

import numpy as np
import pytest
from games import Comings, Game, Masked
from gymnasium import spaces


class Unlike(Game):
    """p1 has other spaces than p0 and p2."""

    def __init__(self):
        super().__init__(agents=3)

    def observation_space(self, agent):
        return spaces.Dict(t=spaces.Discrete(9)) if agent == "p1" else self._observation_space

    def action_space(self, agent):
        return spaces.Discrete(5) if agent == "p1" else self._action_space

    def observe(self, agent, action=0):
        return {"t": self.t} if agent == "p1" else super().observe(agent, action)

    def info(self, agent):
        return {"action_mask": np.arange(self.action_space(agent).n) > 0}


def test_agents_may_have_unlike_spaces(make):
    env = make(Unlike(), 2, base_class="pettingzoo")
    assert env.possible_agents == ["p0", "p1", "p2"] and env.action_space("p1").n == 5
    assert env.reset(seed=3)[0]["p2"][:, 0].tolist() == [3, 4]
    assert env.by_agent(env.action_masks())["p1"].tolist() == [[0, 1, 1, 1, 1]] * 2
    for _ in range(3):
        observations, rewards, _, truncations, infos = env.step(
            {"p0": [0, 1], "p1": np.array([4, 3]), "p2": [2, 0]}
        )
    assert {a: r.tolist() for a, r in rewards.items()} == {"p0": [1, 2], "p1": [5, 4], "p2": [3, 1]}
    assert observations["p1"]["t"].tolist() == [0, 0] and truncations["p0"].all()
    assert [info["terminal_observation"] for info in infos["p1"]] == [{"t": 3}] * 2


def test_other_interfaces_refuse_unlike_spaces_and_name_the_cures(vec):
    with pytest.raises(AssertionError, match=r"(?s)'p0'.*'p1'.*pettingzoo.*learners.*pad_obs"):
        vec(Unlike(), 2)


def test_agents_come_and_go_and_an_absent_one_needs_no_action(make):
    env = make(Comings(), 2, base_class="pettingzoo")
    env.reset()
    with pytest.raises(ValueError, match="'p1' is to act"):
        env.step({"p0": [0, 0]})
    with pytest.raises(ValueError, match="'p9'"):
        env.step({"p9": [0, 0]})
    totals = dict.fromkeys(env.possible_agents, 0)
    for _ in range(5):
        _, rewards, terminations, _, _ = env.step({agent: [0, 0] for agent in env.agents})
        totals = {agent: total + rewards[agent][1] for agent, total in totals.items()}
    assert totals == {"p0": 2, "p1": 5, "p2": 3}
    assert [flags[0] for flags in terminations.values()] == [True, False, False]


def test_copies_may_have_different_agents(make):
    env = make([Game(agents=1, length=2), Game(agents=2)], 2, base_class="pettingzoo")
    env.reset(seed=5)
    assert env.by_agent(env.alive)["p1"].tolist() == [False, True]
    observations, rewards, *_ = env.step({"p0": [1, 1], "p1": [0, 2]})
    assert observations["p1"][:, :3].tolist() == [[0, 0, 0], [6, 1, 2]]
    assert rewards["p1"].tolist() == [0, 3]
    assert env.step({"p0": [1, 1], "p1": [0, 2]})[2]["p1"].tolist() == [True, False]


def test_next_step_mode_and_views(vec):
    env = vec(Game(length=1), 2, base_class="pettingzoo", autoreset_mode="next_step", copy=False)
    env.reset(seed=0)
    observations = env.step({"p0": [0, 0], "p1": [0, 0]})[0]["p1"]
    assert observations[:, 1].tolist() == [1, 1] and env.agents == []
    assert np.shares_memory(observations, env.step({})[0]["p1"])


def test_black_death_can_be_switched_off(vec):
    env = vec(Masked("info", deaths=True), 1, base_class="pettingzoo", black_death=False)
    env.reset()
    with pytest.raises(AssertionError, match="black_death"):
        for _ in range(2):
            env.step(env.by_agent(env.action_masks().argmax(axis=1)))
