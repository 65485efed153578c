"""Games that bend PettingZoo's API in the ways that published games do."""

import pickle
import warnings
from collections import defaultdict

import gymnasium
import numpy as np
import pytest
import supersuit
import supersuit as ss
from games import Comings, Game, Nim, Single
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper
from pettingzoo.utils.conversions import parallel_to_aec

import marlvec
from marlvec._errors import GameDataError, GameDataWarning

PARTS = ("observations", "rewards", "terminations", "truncations", "infos")


class Edited(Game):
    """At each of these steps, the parts of its result get the given entries."""

    def __init__(self, steps, replace=False, length=4, **edits):
        super().__init__(length=length)
        self.steps, self.replace, self.edits = steps, replace, edits

    def step(self, actions):
        result = dict(zip(PARTS, super().step(actions)))
        for part, entries in self.edits.items() if self.t in self.steps else ():
            result[part] = entries.copy() if self.replace else {**result[part], **entries}
        return tuple(result.values())


class Old:
    """Has dicts of spaces, and no base class."""

    possible_agents = ["p0", "p1"]
    observation_spaces = dict.fromkeys(possible_agents, Game().observation_space("p0"))
    action_spaces = dict.fromkeys(possible_agents, spaces.Discrete(3))

    def reset(self, seed=None, options=None):
        self.game, self.agents = Game(length=9), self.possible_agents
        return self.game.reset(seed)

    def step(self, actions):
        return self.game.step(actions)


class OldSubclass(Old, ParallelEnv):
    pass


def test_flags_and_keys_that_name_no_agent(make):
    both = {"p0": True, "p1": True, "__all__": False}
    games = {
        "arrived": Edited([2, 3], terminations={"p0": True}),
        "pulse": Edited([2], truncations={"p1": True}),
        "all terminated": Edited([2], terminations={"__all__": True}),
        "all truncated": Edited([2], terminations={"p0": True}, truncations={"__all__": True}),
        "not all": Edited([2], terminations=both, truncations={"__all__": False}),
        "score": Edited([2, 3, 4], infos={"score": 0, "p1": {"score": 7}}),
        "only scores": Edited([2], replace=True, infos={"score": 0, "lives": 0}),
        "old": Old(),
        "old subclass": OldSubclass(),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = make(list(games.values()), len(games))
    env.reset(seed=0)
    steps = [env.step([1] * env.num_envs) for _ in range(4)]

    def seen(name, part):
        row = 2 * list(games).index(name)
        values = [step[part][row : row + 2] for step in steps]
        return values if part == 4 else np.array(values).tolist()

    def times(name):
        return [rows[0][1] for rows in seen(name, 0)]

    assert all(step[1].tolist() == [2] * env.num_envs for step in steps)
    assert seen("arrived", 2) == [[0, 0], [1, 0], [1, 0], [0, 0]]
    assert seen("pulse", 3) == [[0, 0], [0, 1], [0, 0], [1, 1]]
    assert seen("arrived", 4)[1] == [{}, {}]
    assert times("arrived") == times("pulse") == times("not all") == [1, 2, 3, 0]
    assert seen("not all", 2) == [[0, 0], [1, 1], [0, 0], [0, 0]]
    assert times("all terminated") == times("all truncated") == [1, 0, 1, 0]
    assert seen("all terminated", 2) == [[0, 0], [1, 1]] * 2
    assert seen("all truncated", 2) == [[0, 0], [1, 0]] * 2
    assert seen("all truncated", 3) == [[0, 0], [0, 1]] * 2
    scores = [[info.get("score") for info in infos] for infos in seen("score", 4)]
    assert scores == [[None, None]] + [[0, 7]] * 3
    assert seen("only scores", 4)[1] == [{"score": 0, "lives": 0}] * 2
    assert times("old") == times("old subclass") == [1, 2, 3, 4]


class Legacy(Comings):
    """Gives everyone 10 at the end, and shows p0 the fourth step, after its death."""

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        if self.t == 4:
            observations["p0"] = self.observe("p0")
        return observations, rewards if self.agents else dict.fromkeys(["p0", "p1"], 10), *rest


def test_what_the_game_reports_for_a_dead_agent_reaches_its_row(make):
    env = make(Legacy(), 2, black_death=True)
    env.reset()
    steps = [env.step([0] * 6) for _ in range(5)]
    assert steps[4][1].tolist() == [10, 10, 0] * 2
    assert [step[0][3, 0] for step in steps] == [2, 3, 0, 5, 1]


def test_wrong_keys_are_shown_beside_the_right_ones(make):
    env = make([Game(), Edited([2], replace=True, rewards={0: 1, 1: 1})], 2)
    env.reset()
    env.step([0] * 4)
    with pytest.raises(GameDataError, match=r"rewards.*copy 1.*\[0, 1\].*\['p0', 'p1'\]") as caught:
        env.step([0] * 4)
    assert caught.value.kind == "keys"


@pytest.mark.parametrize("black_death", [False, True])
@pytest.mark.parametrize(
    "edits",
    [
        {"observations": {"p0": np.zeros(4), "P1": np.zeros(4)}},
        {"rewards": defaultdict(int, {0: 1, 1: 1})},
        {"rewards": {"team": 1}},
        {"terminations": {0: False, 1: False}},
    ],
    ids=repr,
)
def test_wrong_keys_are_refused_in_every_part(vec, edits, black_death):
    env = vec(Edited([1], replace=True, **edits), 1, black_death=black_death)
    env.reset()
    with pytest.raises(GameDataError, match=f"the {next(iter(edits))} from step.*have the keys"):
        env.step([0, 0])


def test_a_surplus_key_gets_one_warning(vec):
    env = vec(Edited([2, 3], rewards={"team": 5}), 1)
    env.reset()
    with pytest.warns(GameDataWarning, match=r"rewards have the keys \['team'\]") as caught:
        assert [env.step([0, 1])[1].tolist() for _ in range(4)] == [[1, 2]] * 4
    assert len(caught) == 1


class Objectives(Game):
    def reward_space(self, agent):
        return spaces.Box(-9, 9, (2,))

    def reward(self, action):
        return np.array([action, -self.t])


class SingleObjectives(Single):
    observation_space = Game().observation_space("p0")
    action_space = spaces.Discrete(3)
    reward_space = spaces.Box(-9, 9, (2,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(4), super().reset()[1]

    def step(self, action):
        return np.zeros(4), [action, 0.5], *super().step(action)[2:]


class LinearizeReward(BaseParallelWrapper):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {agent: float(sum(rewards[agent])) for agent in rewards}, *rest


class Summed(LinearizeReward):
    pass


def test_rewards_with_several_objectives(make):
    nested = gymnasium.vector.VectorWrapper(marlvec.MarkovVectorEnv(Objectives()))
    env = make([Objectives(), gymnasium.Wrapper(SingleObjectives()), nested], 3)
    env.reset()
    for t in (1, 2, 3, 1):
        rewards = env.step([0, 1, 2, 1, 2])[1]
        assert rewards.tolist() == [[0, -t], [1, -t], [2, 0.5], [1, -t], [2, -t]]
    assert rewards.dtype == np.float32


def test_a_flagged_agent_that_stays_ends_nothing_in_any_interface(vec):
    game = Edited([2], terminations={"p0": True}, infos={"p0": {"t": 2}})
    nested = gymnasium.vector.VectorWrapper(marlvec.MarkovVectorEnv(game))
    for source, options in [
        (game, {"base_class": "gymnasium_v1"}),
        (game, {"base_class": "gymnasium_v1", "autoreset_mode": "Disabled"}),
        (game, {"base_class": "gymnasium_v1", "autoreset_mode": "SameStep"}),
        (nested, {"base_class": "gymnasium_v1", "autoreset_mode": "SameStep"}),
    ]:
        env = vec(source, 1, **options)
        env.reset()
        steps = [env.step([0, 0]) for _ in range(3)]
        assert [step[0][0, 1] for step in steps] == [1, 2, 3]
        assert [step[2].tolist() for step in steps] == [[0, 0], [1, 0], [0, 0]]
        assert steps[1][4].keys() == {"t", "_t"}


def test_several_objectives_by_agent_and_in_turns(vec):
    class Scored(Nim):
        reward_space = Objectives.reward_space

        def step(self, action):
            super().step(action)
            self.rewards = {agent: np.array([r, 1]) for agent, r in self.rewards.items()}
            self._cumulative_rewards = dict.fromkeys(self.agents, 0)

    env = vec(Objectives(), 2, base_class="pettingzoo")
    env.reset()
    assert env.step({"p0": [0, 1], "p1": [2, 2]})[1]["p0"].tolist() == [[0, -1], [1, -1]]
    env = vec(Scored(9), 1, learners=["first"], opponent="random")
    env.reset()
    assert env.step([0])[1].tolist() == [[0.25, 2]]


def test_a_wrapper_that_sums_the_objectives_gives_plain_rewards(vec):
    env = vec([LinearizeReward(Objectives()), Summed(Objectives())], 2)
    env.reset()
    assert env.step([0, 2] * 2)[1].tolist() == [-1, 1] * 2

    env = vec(Passing(Objectives()), 1)
    env.reset()
    with pytest.raises(GameDataError, match="likewise any wrapper of yours"):
        env.step([0, 0])
    with pytest.raises(AssertionError, match="reward spaces not consistent"):
        vec([Game(), Objectives()], 2)


def double(reward):
    return np.multiply(reward, 2)


class Passing(BaseParallelWrapper):
    def step(self, actions):
        return super().step(actions)


class SumOfTwo(gymnasium.wrappers.TransformReward):
    pass


@pytest.mark.parametrize(
    ("wrap", "expected"),
    [
        (lambda: gymnasium.wrappers.TransformReward(SingleObjectives(), double), [2, 1]),
        (lambda: supersuit.reward_lambda_v0(SingleObjectives(), double), [2, 1]),
        (lambda: supersuit.reward_lambda_v0(Objectives(), double), [2, -2]),
        (lambda: supersuit.reward_lambda_v0(parallel_to_aec(Objectives()), double), [2, -2]),
        (lambda: Passing(Objectives()), [1, -1]),
    ],
)
def test_the_cure_for_a_wrapper_that_keeps_the_objectives_works(make, wrap, expected):
    refused = make(wrap(), 2)
    refused.reset()
    with pytest.raises(GameDataError, match=r"env\.reward_space = env\.unwrapped\.reward_space"):
        refused.step([1] * refused.num_envs)
    env = wrap()
    env.reward_space = env.unwrapped.reward_space
    cured = make(env, 2)
    cured.reset()
    assert cured.step([1] * cured.num_envs)[1][0].tolist() == expected


@pytest.mark.parametrize("base_class", ["gymnasium", "stable_baselines3"])
def test_library_wrappers_and_their_subclasses_may_sum_the_objectives(vec, base_class):
    games = [
        gymnasium.wrappers.TransformReward(SingleObjectives(), np.sum),
        SumOfTwo(SingleObjectives(), np.sum),
        supersuit.reward_lambda_v0(Objectives(), np.sum),
    ]
    env = vec(games, 3, base_class=base_class)
    env.reset()
    assert env.step(np.full(4, 2))[1].tolist() == [2.5, 2.5, 1, 1]


def test_a_subclass_of_transform_reward_may_keep_the_objectives(make):
    class Scaled(gymnasium.wrappers.TransformReward):
        pass

    env = make(Scaled(SingleObjectives(), double), 2)
    env.reset()
    assert env.step([1, 2])[1].tolist() == [[2, 1], [4, 1]]


def test_a_linearizing_wrapper_may_repeat_the_games_reward_space(vec):
    class MyLinearReward(gymnasium.RewardWrapper):
        reward_space = SingleObjectives.reward_space

        def reward(self, reward):
            return sum(reward)

    env = vec(MyLinearReward(SingleObjectives()), 1, base_class="stable_baselines3")
    env.reset()
    assert env.step([2])[1].tolist() == [2.5]


def test_clipping_keeps_the_objectives(vec):
    env = vec(gymnasium.wrappers.ClipReward(SingleObjectives(), 0, 1), 1)
    env.reset()
    assert env.step([2])[1].tolist() == [[1, 0.5]]


class Warehouse(gymnasium.Env):
    """Two agents in one env. With `lists`, the first is done a step before the second."""

    observation_space = spaces.Tuple([spaces.Box(0, 9, (1,), np.float32)] * 2)
    action_space = spaces.Tuple([spaces.Discrete(3)] * 2)
    n_agents = 2

    def __init__(self, lists=False):
        self.lists = lists

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return (np.float32([0]), np.float32([seed or 0])), {}

    def step(self, actions):
        self.t += 1
        observations = tuple(np.float32([action]) for action in actions)
        if self.lists:
            return observations, np.array(actions), [True, self.t == 2], False, [{"t": 0}, {"t": 1}]
        return observations, list(actions), False, self.t == 2, {"t": self.t}


def test_a_tuple_env_gets_a_row_for_each_agent(make):
    games = [marlvec.tuple_env_to_parallel(Warehouse(lists)) for lists in (False, True)]
    assert b"_copies" not in pickle.dumps(games)
    env = make(games, 2)
    assert env.row_agents == ["agent_0", "agent_1"] * 2 and env.n_agents == 2
    assert env.reset(seed=3)[0].ravel().tolist() == [0, 3, 0, 4]
    observations, rewards, terminations, truncations, infos = env.step([1, 2, 0, 1])
    assert observations.ravel().tolist() == rewards.tolist() == [1, 2, 0, 1]
    assert terminations.tolist() == [0, 0, 1, 0] and not truncations.any()
    assert [info["t"] for info in infos] == [1, 1, 0, 1]
    observations, _, terminations, truncations, _ = env.step([1] * 4)
    assert terminations.tolist() == [0, 0, 1, 1] and truncations.tolist() == [1, 1, 0, 0]
    assert not observations.any()


def test_an_unconverted_tuple_env_is_told_the_cure(vec):
    with pytest.warns(UserWarning, match="n_agents=2.*tuple_env_to_parallel"):
        env = vec(Warehouse(), 1)
    env.reset()
    with pytest.raises(GameDataError, match="tuple_env_to_parallel"):
        env.step([(0, 1)])
    with pytest.raises(AssertionError, match="tuple_env_to_parallel"):
        marlvec.pettingzoo_env_to_vec_env_v1(Warehouse())
    with pytest.raises(TypeError, match=r"Tuples.*Discrete\(2\)"):
        marlvec.tuple_env_to_parallel(Single())


class Itemizing(Game):
    def reward(self, action):
        return action.item()


def test_a_game_that_wants_a_numpy_action_is_told_why_it_has_none(make):
    env = make(Itemizing(), 2)
    env.reset()
    with pytest.raises(AttributeError, match=r"Python int.*no \.item.*int\(action\)") as caught:
        env.step([0] * 4)
    assert caught.value.wants_numpy_action


def test_the_advised_wrapper_gives_the_game_numpy_actions(vec):
    env = vec(lambda: ss.action_lambda_v1(Itemizing(), lambda a, _: np.int64(a), lambda s: s), 1)
    env.reset()
    assert env.step([1, 2])[1].tolist() == [1, 2]
