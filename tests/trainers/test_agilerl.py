"""base_class="agilerl", beside AgileRL's own vector env and under its own trainers."""

import functools
import os
import pickle

import numpy as np
import pytest
import torch
from agilerl.algorithms import IPPO, MADDPG, MATD3
from agilerl.components.replay_buffer import ReplayBuffer
from agilerl.training.train_multi_agent_off_policy import train_multi_agent_off_policy
from agilerl.training.train_multi_agent_on_policy import train_multi_agent_on_policy
from agilerl.vector import AsyncPettingZooVecEnv
from games import Comings, Echo, Game, Masked, Nim, at
from gymnasium import spaces
from odd_games import Choice, Informed, Outlived, floats, spread, tag

import marlvec

AGILERL = {"base_class": "agilerl"}


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        for key in theirs:
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


LIKE_THEIRS = {
    "spread": spread,
    "continuous": functools.partial(spread, continuous_actions=True),
    "tag": tag,
    "infos": lambda: floats(Informed()),
    "numbers": lambda: Echo(spaces.Discrete(4)),
}


@pytest.mark.parametrize("name", LIKE_THEIRS)
def test_the_data_is_that_of_agilerls_own(vec, name):
    theirs = AsyncPettingZooVecEnv([LIKE_THEIRS[name]] * 3, context="fork")
    try:
        ours = vec(LIKE_THEIRS[name], 3, 2, **AGILERL)
        for member in ("num_envs", "num_agents", "agents", "possible_agents"):
            assert getattr(ours, member) == getattr(theirs, member)
        for member in ("observation_space", "action_space"):
            for method in (member, f"single_{member}"):
                for agent in theirs.agents:
                    assert getattr(ours, method)(agent) == getattr(theirs, method)(agent)
        results = [(ours.reset(seed=4), theirs.reset(seed=4))]
        for _ in range(12):
            actions = {agent: theirs.action_space(agent).sample() for agent in theirs.agents}
            results.append((ours.step(actions), theirs.step(actions)))
    finally:
        theirs.close()
    for (*own, own_infos), (*other, infos) in results:
        assert_same(tuple(own), tuple(other))
        assert_same(own_infos, {agent: infos[agent] for agent in theirs.agents})


def test_endings_and_attributes(make):
    env = make([Informed(length=2), Informed(length=3)], 2, **AGILERL)
    env.reset(seed=0)
    env.step({"p0": torch.tensor([[1], [2]]), "p1": [0, 0]})
    env.step_async([{"p0": 1, "p1": 0}, {"p0": 2, "p1": 0}])
    observations, rewards, terminations, truncations, infos = env.step_wait()
    assert observations["p0"][:, :3].tolist() == [[0, 0, 0], [1, 2, 2]]
    assert rewards["p0"].tolist() == [2, 3]
    assert truncations["p0"].tolist() == [True, False] and not terminations["p0"].any()
    info = infos["p0"]
    assert info["final_obs"][0][:3].tolist() == [0, 2, 1] and info["_final_obs"].tolist() == [1, 0]
    assert info["t"].tolist() == [0, 2] and info["final_info"]["t"][0] == 2

    assert env.get_attr("length") == (2, 3) and env.get_attr("length", 1) == (3,)
    env.set_attr("length", [7, 8])
    env.set_attr("length", 9, indices=1)
    assert env.call("run", lambda game: game.length) == (7, 9)
    with pytest.raises(marlvec.RowIndexError, match="copies, from 0 to 1"):
        env.get_attr("length", 2)
    with pytest.raises(marlvec.ArgumentError, match="each of the 2 copies"):
        env.set_attr("length", [1, 2, 3, 4])
    with pytest.raises(marlvec.ArgumentError, match="'p1' is to act"):
        env.step_async([{"p0": 1, "p1": 0}, {"p0": 2}])
    with pytest.raises(marlvec.ArgumentError, match=r"has shape \(3,\)"):
        env.step({"p0": np.zeros((2, 3)), "p1": [0, 0]})

    with pickle.loads(pickle.dumps(env)) as loaded:
        assert type(loaded) is marlvec.AgileRLVecEnv and loaded.get_attr("length") == (2, 3)
        assert loaded.single_action_space("p0") == spaces.Discrete(3)
        assert loaded.reset(seed=5)[0]["p1"][:, 0].tolist() == [5, 6]


def play(env, steps, agent):
    env.reset(seed=0)
    results = [env.step({a: [0] * env.num_envs for a in env.agents}) for _ in range(steps)]
    return [[result[part][agent][0].tolist() for result in results] for part in range(4)]


def test_a_death_is_flagged_from_its_step_on(make):
    env = make(Comings(), 2, **AGILERL)
    observations, rewards, terminations, truncations = play(env, 6, "p0")
    assert [own[0] for own in observations] == [2, 3, 0, 0, 1, 2]
    assert rewards == [1, 1, 0, 0, 0, 1]
    assert terminations == [0, 1, 1, 1, 1, 0] and not any(truncations)
    assert play(env, 5, "p2")[1:] == [[0, 0, 1, 1, 1], [0] * 5, [0, 0, 0, 0, 1]]


def test_a_game_is_scored_once_when_opponents_outlive_the_learners(vec):
    env = vec(Outlived(), 2, learners=["p0"], opponent="random", **AGILERL)
    assert play(env, 6, "p0")[2] == [0, 0, 0, 0, 1, 0]


@pytest.mark.parametrize("source", ["observation", "info", "method"])
def test_masks_reach_an_agent(make, source):
    env = make(lambda: Masked(source, deaths=True), 3, **AGILERL)  # an illegal move raises
    assert "action_mask" not in getattr(env.single_observation_space("p0"), "spaces", ())
    assert np.isfinite(agent_for(MADDPG, env).test(env, loop=2))


def test_ippo_takes_no_masks_from_agilerls_own_either():
    """As the manual says. When this fails, add IPPO to the test above."""
    env = AsyncPettingZooVecEnv([lambda: Masked("info")] * 2, context="fork")
    try:
        with pytest.raises(ValueError, match="truth value of an array"):
            agent_for(IPPO, env).test(env)
    finally:
        env.close()


def test_turns(make):
    env = make(Nim(5), 3, learners=["second"], opponent="random", **AGILERL)
    assert env.agents == ["second"]
    assert -1 <= agent_for(MADDPG, env).test(env) <= 2


class Forcing(Game):
    def info(self, agent):
        return {"env_defined_actions": 2 if agent == "p0" and self.seed % 2 else None}


def test_the_games_own_actions_are_obeyed(vec):
    env = vec(Forcing(), 4, **AGILERL)
    observations, infos = env.reset(seed=0)
    assert_same(infos["p0"]["env_defined_actions"], np.array([np.nan, 2, np.nan, 2]))
    agent = agent_for(IPPO, env)
    for _ in range(8):
        observations, *_, infos = env.step(agent.get_action(observations, infos)[0])
        assert [moves["p0"] for moves in env.get_attr("last_actions")[1::2]] == [2, 2]


def test_a_lost_worker_truncates_its_games(vec):
    game = Game(length=9, hook=at(2, lambda: os._exit(1), seed=0))
    env = vec(game, 2, 2, max_restarts=1, **AGILERL)
    assert play(env, 3, "p0")[3] == [0, 1, 0] and env.restarts == 1


def agent_for(kind, env, **settings):
    torch.manual_seed(0)
    np.random.seed(0)
    return kind(
        [env.single_observation_space(agent) for agent in env.agents],
        [env.single_action_space(agent) for agent in env.agents],
        agent_ids=env.agents,
        **settings,
    )


def test_ippo_learns(vec):
    env = vec(lambda: Choice(["left", "right"]), 8, 2, **AGILERL)
    env.reset(seed=0)
    agent = agent_for(IPPO, env, learn_step=256, lr=3e-3, gamma=0.1)
    _, fitness = train_multi_agent_on_policy(
        env, "choice", "IPPO", [agent], max_steps=2048, evo_steps=2048, verbose=False
    )
    assert fitness[0] > 6 and env.closed  # of 8, where chance earns 2.7


@pytest.mark.parametrize("game", [tag, Comings], ids=["teams", "deaths"])
def test_ippo_trains(vec, game):
    env = vec(game, 4, 2, **AGILERL)
    agent = agent_for(IPPO, env, learn_step=64)
    train_multi_agent_on_policy(env, "", "IPPO", [agent], max_steps=128, verbose=False)
    assert all(weights.isfinite().all() for weights in agent.actors.parameters())


@pytest.mark.parametrize(
    ("kind", "game"),
    [(MADDPG, functools.partial(tag, continuous_actions=True)), (MATD3, Comings)],
    ids=["teams", "deaths"],
)
def test_the_off_policy_trainer_trains(vec, kind, game):
    env = vec(game, 4, 2, **AGILERL)
    agent = agent_for(kind, env, batch_size=16, learn_step=8, vect_noise_dim=4)
    memory = ReplayBuffer(1000)
    before = [weights.clone() for weights in agent.actors.parameters()]
    train_multi_agent_off_policy(
        env, "", kind.__name__, [agent], memory, max_steps=80, evo_steps=80, verbose=False
    )
    after = list(agent.actors.parameters())
    assert len(memory) == 80 and all(weights.isfinite().all() for weights in after)
    assert not all(map(torch.equal, before, after))
