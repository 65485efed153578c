"""base_class="torchrl", beside TorchRL's own wrapper and under its checker and collectors."""

import copy
import functools
import os
import pickle

import numpy as np
import pytest
import torch
from games import Comings, Echo, Game, Masked, Nim, Single, at
from gymnasium import spaces
from odd_games import Choice, Informed, Outlived, TwoObjectives, Unlike, named, spread, tag
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector, MultiSyncCollector
from torchrl.envs import (
    ActionMask,
    PettingZooWrapper,
    RewardSum,
    SerialEnv,
    StepCounter,
    TransformedEnv,
    check_env_specs,
)
from torchrl.modules import MultiAgentMLP, ProbabilisticActor
from torchrl.trainers.algorithms import PPOTrainer

import marlvec

pytestmark = pytest.mark.filterwarnings(
    "ignore:PettingZoo in TorchRL is tested", "ignore::FutureWarning"
)

TORCHRL = {"base_class": "torchrl"}


def zeros(env):
    actions = env.full_action_spec.zero()
    return TensorDictModule(lambda: actions[env.action_key], [], [env.action_key])


def column(data, *key):
    """A list for each copy, of the first agent's first number at each step."""
    return data[key].reshape(*data.shape, -1)[..., 0].tolist()


def assert_within_specs(env, data):
    for spec in (env.full_observation_spec, env.full_reward_spec, env.full_done_spec):
        for step in data["next"].unbind(-1):
            assert spec.is_in(step.select(*spec.keys(True, True)))


LIKE_THEIRS = {
    "spread": [spread] * 2,
    "continuous teams": [functools.partial(tag, continuous_actions=True)] * 2,
    "infos, uneven lengths": [lambda n=n: named(Informed(length=n)) for n in (2, 5)],
    "masks": [lambda: named(Masked("observation"))] * 2,
}


@pytest.mark.parametrize("name", LIKE_THEIRS)
def test_the_data_is_that_of_torchrls_own(vec, name):
    games = LIKE_THEIRS[name]
    ours = vec(games, 2, 2, **TORCHRL).add_state_key()
    wrappers = [PettingZooWrapper(game(), use_mask=True, return_state=True) for game in games]
    theirs = SerialEnv(2, [lambda wrapper=wrapper: wrapper for wrapper in wrappers])
    assert ours.group_map == wrappers[0].group_map
    for kind in ("full_action_spec", "full_reward_spec", "full_done_spec"):
        assert repr(getattr(ours, kind)) == repr(getattr(theirs, kind))
    ours.set_seed(3)
    own = ours.rollout(12, break_when_any_done=False)
    moves = iter(own.select(*ours.action_keys).unbind(-1))
    theirs.reset()
    first = torch.stack([wrapper.reset(seed=3 + i) for i, wrapper in enumerate(wrappers)])
    other = theirs.rollout(
        12,
        TensorDictModule(
            lambda: tuple(map(next(moves).get, ours.action_keys)), [], ours.action_keys
        ),
        break_when_any_done=False,
        auto_reset=False,
        tensordict=first,
    )
    assert set(own.keys(True, True)) == set(other.keys(True, True))
    assert own["next", "done"].any()
    for key in other.keys(True, True):
        torch.testing.assert_close(own[key], other[key], rtol=0, atol=0, msg=str(key))


SPACES = [
    spaces.Box(0, 255, (4, 4, 3), np.uint8),
    spaces.Box(-1, 1, ()),
    spaces.Box(0, np.inf, (2,)),
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([2, 5]),
    spaces.MultiDiscrete([[2, 3], [4, 5]]),
    spaces.MultiBinary(3),
    spaces.Dict(a=spaces.Discrete(2), b=spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Discrete(4)])),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_every_fixed_space_goes_both_ways(vec, space):
    env = vec(named(Echo(space, length=9)), 3, **TORCHRL)
    check_env_specs(env)
    data = env.rollout(4)
    assert (data["next", "p", "observation"] == data["p", "action"]).all()
    assert_within_specs(env, data)


@pytest.mark.parametrize(
    ("game", "options", "groups"),
    [
        (tag, {}, {"adversary": 3, "agent": 1}),
        (tag, {"learners": ["agent"], "opponent": "random"}, {"agent": 1}),
        (Game(3), {"teams": {"left": ["p0", "p2"]}}, {"left": 2, "p1": 1}),
        (named(Unlike()), {}, {"p_0": 1, "p_1": 1}),
        ([named(Game(n)) for n in (1, 3, 2)], {}, {"p": 3}),
        (Comings(), {}, {"p0": 1, "p1": 1, "p2": 1}),
        (Masked("info", deaths=True), {}, {"p0": 1, "p1": 1}),
        (Masked("method"), {}, {"p0": 1, "p1": 1}),
        (Nim(9), {"learners": ["first", "second"]}, {"first": 1, "second": 1}),
        (named(TwoObjectives()), {}, {"p": 2}),
    ],
)
def test_the_specs_pass_torchrls_check(make, game, options, groups):
    env = make(game, 3, **options, **TORCHRL)
    assert {name: len(agents) for name, agents in env.group_map.items()} == groups
    check_env_specs(env, break_when_any_done=False)
    assert_within_specs(env, env.rollout(8, break_when_any_done=False))


def test_endings_and_partial_resets(make):
    env = make([named(Game(length=n)) for n in (2, 3, 9)], 3, **TORCHRL)
    env = TransformedEnv(env, StepCounter(max_steps=4))
    env.append_transform(RewardSum([("p", "reward")], [("p", "sum")]))
    env.set_seed(10)
    env.set_reset_options({"level": 1}, indices=[1])
    data = env.rollout(5, zeros(env), break_when_any_done=False)
    steps = [[1, 2, 1, 2, 1], [1, 2, 3, 1, 2], [1, 2, 3, 4, 1]]
    assert data["next", "p", "observation"][:, :, 0, 1].tolist() == steps
    assert (data["p", "observation"][:, :, 0, 1] + 1).tolist() == steps
    assert column(data, "next", "p", "sum") == steps
    assert column(data, "next", "truncated") == [[0, 1, 0, 1, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0]]
    assert not data["next", "terminated"].any() and not data["done"].any()
    assert [[s for s in own if s is not None] for own in env.get_attr("seeds")] == [
        [10],
        [11],
        [12],
    ]
    assert env.get_attr("options") == [None, {"level": 1}, None]


def test_a_rollout_until_all_are_done_steps_no_finished_game(make):
    env = make([named(Informed(length=n)) for n in (4, 2, 4, 3, 4)], 5, **TORCHRL)
    data = env.rollout(9, zeros(env), break_when_any_done=False, break_when_all_done=True)
    assert data.shape == (5, 4) and env.get_attr("t") == [4, 2, 4, 3, 4]
    assert column(data, "next", "p", "info", "t")[1] == [1, 2, 2, 2]
    with pytest.raises(marlvec.OrderError, match="step_and_maybe_reset"):
        env.rand_step()
    data = env.reset().set("_step", torch.tensor([False, True, True, False, True]))
    data = env.step(zeros(env)(data))["next", "p"]
    assert data["reward"][:, 0, 0].tolist() == env.get_attr("t") == [0, 1, 1, 0, 1]


def test_deaths(make):
    env = make(Comings(), 2, **TORCHRL)
    data = env.rollout(6, break_when_any_done=False)

    def first(*key):
        return column(data, *key)[0]

    assert first("p0", "mask") == [1, 1, 0, 0, 0, 1] and first("p2", "mask") == [0, 0, 0, 1, 1, 0]
    assert first("next", "p0", "terminated") == [0, 1, 1, 1, 1, 0]
    assert first("next", "p0", "observation") == [2, 3, 0, 0, 0, 2]
    assert first("next", "p1", "truncated") == first("next", "truncated") == [0, 0, 0, 0, 1, 0]
    assert not any(first("next", "terminated"))


def test_the_root_says_how_the_game_ended(vec):
    env = vec(Outlived(), 1, learners=["p0"], opponent="random", **TORCHRL)
    data = env.rollout(9)
    assert column(data, "next", "p0", "done") == [[0, 1, 1, 1, 1]]
    assert column(data, "next", "terminated") == [[0, 0, 0, 0, 1]]


def test_an_agent_that_a_copy_lacks_is_masked(vec):
    env = vec([named(Game(n, length=2)) for n in (1, 2)], 2, **TORCHRL)
    data = env.rollout(2, zeros(env))
    assert data["p", "mask"][:, 0].tolist() == [[1, 0], [1, 1]]
    assert data["next", "p", "reward"][:, 0, :, 0].tolist() == [[1, 0], [1, 1]]
    assert data["next", "p", "done"][0, :, 1, 0].tolist() == [0, 1]


def test_a_lost_worker_truncates_its_games(vec):
    game = Game(length=9, hook=at(2, lambda: os._exit(1), seed=0))
    env = vec(game, 2, 2, max_restarts=1, **TORCHRL)
    env.set_seed(0)
    data = env.rollout(3, break_when_any_done=False)
    assert column(data, "next", "truncated") == [[0, 1, 0], [0, 0, 0]] and env.restarts == 1


def test_pickles_and_copies_play_the_same_games(make):
    env = make(named(Informed()), 2, **TORCHRL).add_state_key()
    assert type(env) is marlvec.TorchRLEnv
    env.set_seed(1)
    expected = env.rollout(3, zeros(env))
    assert expected["next", "state"][:, -1].tolist() == [[1, 3], [2, 3]]
    for other in (pickle.loads(pickle.dumps(env)), copy.deepcopy(env)):
        with other:
            other.set_seed(1)
            assert (other.rollout(3, zeros(other)) == expected).all()
            assert len(other.worker_pids) == len(env.worker_pids)


def test_an_info_with_no_place_is_kept_apart(vec):
    env = vec(Single(), 2, **TORCHRL)
    with pytest.warns(marlvec.GameDataWarning, match=r"no place for the infos \['t'\]") as caught:
        data = env.rollout(2)
    assert len(caught) == 1 and env.infos == {"agent_0": [{"t": 2}] * 2}
    assert column(data, "agent", "info", "first") == [[1, 0]] * 2


def test_bad_input_is_named(vec):
    with pytest.raises(marlvec.UnsupportedError, match="no fixed size"):
        vec(Echo(spaces.Text(3)), 2, 2, **TORCHRL)
    with pytest.raises(marlvec.ArgumentError, match="stored under 'next'"):
        vec(Game(), 2, teams={"next": ["p0"]}, **TORCHRL)
    env = vec(named(Game()), 2, **TORCHRL)
    data = env.reset()
    with pytest.raises(marlvec.ArgumentError, match=r"under \('p', 'action'\), but has none"):
        env.step(data)
    with pytest.raises(marlvec.ArgumentError, match="not one-hot"):
        env.step(data.set(("p", "action"), torch.zeros(2, 2, 3)))
    assert env.rand_step(data.exclude(("p", "action")))["next", "p", "observation"][0, 0, 1] == 1


def test_masks_reach_a_transform_and_a_collectors_policy(make):
    env = make(named(Masked("observation")), 3, **TORCHRL)  # an illegal move raises
    masked = env.append_transform(ActionMask(("p", "action"), ("p", "action_mask")))
    masked.rollout(9, break_when_any_done=False)
    chooser = TensorDictModule(
        lambda mask: mask.float().argmax(-1), [("p", "action_mask")], [("p", "action")]
    )
    collector = Collector(masked, chooser, frames_per_batch=30, total_frames=30)
    (data,) = collector
    collector.shutdown()
    assert data["p", "action_mask"].gather(-1, data["p", "action"][..., None]).all()
    assert env.is_closed and not env.worker_pids


def test_collectors_in_processes_have_workers_of_their_own():
    with marlvec.concat_vec_envs(named(Game()), 2, 2, **TORCHRL) as env:
        collector = MultiSyncCollector([env] * 2, frames_per_batch=24, total_frames=24)
        try:
            collector.set_seed(0)
            collector.reset()
            (data,) = collector
        finally:
            collector.shutdown()
    assert data["next", "done"].sum() == 8
    assert len(data["next", "p", "observation"][..., -1, 0, 0].unique()) == 4  # the seeds


@pytest.mark.filterwarnings("ignore:PPOTrainer is an experimental")
def test_ppo_learns(vec):
    torch.manual_seed(0)
    env = vec(Choice, 8, 2, **TORCHRL)
    env.set_seed(0)

    def network(width, key):
        mlp = MultiAgentMLP(3, width, 2, centralized=False, share_params=True, depth=1)
        return TensorDictModule(mlp, [("p", "observation")], [("p", key)])

    actor = ProbabilisticActor(
        network(3, "logits"),
        in_keys={"logits": ("p", "logits")},
        out_keys=[env.action_key],
        distribution_class=torch.distributions.Categorical,
        return_log_prob=True,
    )
    PPOTrainer.from_env(
        env,
        actor=actor,
        critic=network(1, "value"),
        value_key=("p", "value"),
        total_frames=2048,
        frames_per_batch=256,
        minibatch_size=64,
        learning_rate=0.01,
        loss_kwargs={"normalize_advantage": False},
        progress_bar=False,
    ).train()
    played = vec(Choice, 8, **TORCHRL).rollout(4, actor)
    assert played["next", "p", "reward"].mean() > 0.8  # chance earns a third
