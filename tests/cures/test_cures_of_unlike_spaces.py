"""Each cure in the error about unlike spaces is taken from its text, and run."""

import re

import numpy as np
import pytest
import supersuit
from games import Game, Nim
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from stable_baselines3 import PPO

import marlvec
import marlvec.sb3

SHORT, LONG = Box(0, 1, (2,)), Box(0, 1, (3,))
AGENTS = ["red_0", "red_1", "blue_0"]
# For each agent an observation space and an action space, and whether they can be padded.
SPACES = {
    "observations": ([SHORT, SHORT, LONG], [Discrete(2)] * 3, True),
    "actions": ([SHORT] * 3, [Discrete(2), Discrete(2), Discrete(3)], True),
    "both": ([SHORT, SHORT, LONG], [LONG, LONG, SHORT], True),
    "within a team": ([SHORT, LONG, LONG], [Discrete(2)] * 3, True),
    "Dict": ([Dict(a=SHORT), Dict(a=SHORT), Dict(a=LONG)], [Discrete(2)] * 3, False),
    "Discrete": ([Discrete(2), Discrete(2), Discrete(3)], [Discrete(2)] * 3, False),
    "axes": ([SHORT, SHORT, Box(0, 1, (2, 2))], [Discrete(2)] * 3, False),
    "dtypes": ([SHORT, SHORT, Box(0, 1, (3,), np.float64)], [Discrete(2)] * 3, False),
    "MultiDiscrete": ([SHORT, SHORT, LONG], [MultiDiscrete([2, n]) for n in (2, 2, 3)], False),
    "start": ([SHORT] * 3, [Discrete(2, start=1), Discrete(2, start=1), Discrete(3)], False),
}


class Spaces:
    def __init__(self, kind):
        super().__init__()
        self.possible_agents = list(AGENTS)
        self.seen, self.moves = (dict(zip(AGENTS, spaces)) for spaces in SPACES[kind][:2])

    def observation_space(self, agent):
        return self.seen[agent]

    def action_space(self, agent):
        return self.moves[agent]


class Ordinary(Spaces, Game):
    def observe(self, agent, action=0):
        return self.seen[agent].sample()

    def reward(self, action):
        return 1.0


class Arrays(Spaces, marlvec.ArrayGame):
    def allocate(self, copies):
        self.copies = copies

    def reset(self, copies, generators, options):
        pass

    def step(self, actions):
        never = np.zeros(self.copies, bool)
        return dict.fromkeys(AGENTS, np.ones(self.copies)), never, never

    def observe(self):
        return {agent: self.zeros(space) for agent, space in self.seen.items()}

    def zeros(self, space):
        if isinstance(space, Dict):
            return {key: self.zeros(part) for key, part in space.items()}
        return np.zeros((self.copies, *space.shape), space.dtype)


def refusal(game, **options):
    with pytest.raises(marlvec.UnlikeSpacesError) as caught:
        marlvec.concat_vec_envs(game, 2, **options)
    return str(caught.value)


def follow(pattern, advice, game):
    code = re.search(pattern, advice, re.MULTILINE)[1]
    return eval(code, {"marlvec": marlvec, "supersuit": supersuit, "game": game, "n": 2})


def model_for(env):
    policy = "MultiInputPolicy" if isinstance(env.observation_space, Dict) else "MlpPolicy"
    return PPO(policy, env, n_steps=2, batch_size=2, n_epochs=1, policy_kwargs={"net_arch": []})


def train_teams(advice, game):
    with follow(r"(marlvec\.sb3\.team_envs\(.*\))\.$", advice, game) as envs:
        models = {team: model_for(env) for team, env in envs.items()}
        marlvec.sb3.learn_together(models, 4)
    assert all(model.num_timesteps for model in models.values())
    return {team: env.row_agents[: env.num_envs // 2] for team, env in envs.items()}


@pytest.mark.parametrize("make_game", [Ordinary, Arrays])
@pytest.mark.parametrize("kind", [kind for kind in SPACES if kind != "start"])
def test_every_cure_for_sb3_trains(vec, one_torch_thread, make_game, kind):
    game, sb3 = make_game(kind), {"base_class": "stable_baselines3"}
    advice = refusal(game, **sb3)
    assert "pettingzoo" not in advice
    assert [agent for team in train_teams(advice, game).values() for agent in team] == AGENTS
    learners = follow(r'learners=(\[.*\]) and opponent="random"', advice, game)
    model_for(vec(game, 2, learners=learners, opponent="random", **sb3)).learn(4)
    assert ("Pad the spaces" in advice) == SPACES[kind][2]
    if "Pad the spaces" in advice:
        padded = follow(r"game = (.*)\.$", advice, game)
        assert model_for(vec(padded, 2, **sb3)).learn(4).num_timesteps == 12


def test_actions_that_do_not_start_at_zero_are_not_to_be_padded():
    assert "Pad the spaces" not in refusal(Ordinary("start"))


@pytest.mark.parametrize("kind", ["both", "Dict"])
def test_a_loop_can_take_the_data_by_agent(kind):
    game = Ordinary(kind)
    with pytest.raises(marlvec.UnlikeSpacesError) as caught:
        marlvec.pettingzoo_env_to_vec_env_v1(game)
    assert "team_envs" in str(caught.value)  # this call does not show which trainer will follow
    for advice in (str(caught.value), refusal(game, base_class="gymnasium_v1")):
        with follow(r'(marlvec\.concat_vec_envs\(.*"pettingzoo"\))', advice, game) as env:
            assert list(env.reset()[0]) == AGENTS


def test_new_teams_keep_the_learners(one_torch_thread):
    game = Ordinary("within a team")
    advice = refusal(game, learners=["red"], opponent="random", base_class="stable_baselines3")
    assert list(train_teams(advice, game).values()) == [["red_0"], ["red_1"]]


def test_the_given_teams_are_not_forgotten(one_torch_thread):
    game = Ordinary("within a team")
    advice = refusal(game, teams={"a": ["red_0"], "b": ["red_1", "blue_0"]})
    assert list(train_teams(advice, game).values()) == [["red_0"], ["red_1", "blue_0"]]


def test_the_learners_alone_go_on_learning(one_torch_thread):
    game = Ordinary("observations")
    advice = refusal(game, learners=["red_0", "blue"], opponent="random")
    assert list(train_teams(advice, game).values()) == [["red_0"], ["blue_0"]]


def test_a_turn_based_game_can_train_its_teams(one_torch_thread):
    class Lopsided(Nim):
        def action_space(self, agent):
            return Discrete(1 + (agent == "first"))

        def observation_space(self, agent):
            return Box(0, 99, (1,), np.int64)

        def observe(self, agent):
            return np.array([self.stones])

    game = Lopsided(99)
    assert list(train_teams(refusal(game, learners=Nim.possible_agents), game)) == [
        "first",
        "second",
    ]


def test_shuffle_seats_is_to_be_left_out(one_torch_thread):
    game = Ordinary("both")
    advice = refusal(game, learners=["red_0", "blue"], opponent="random", shuffle_seats=True)
    assert "leave shuffle_seats out" in advice
    assert list(train_teams(advice, game).values()) == [["red_0"], ["blue_0"]]


def test_unlike_copies_get_a_vector_env_each(vec):
    games = [Ordinary("observations"), Ordinary("within a team")]
    assert "a vector env for each kind" in refusal(games, base_class="pettingzoo")
    for game in games:
        vec(game, 2, base_class="pettingzoo").reset()
