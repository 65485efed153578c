"""Every kind of space goes to the game as an action and comes back as an observation."""

import copy
import pickle

import numpy as np
import pytest
from games import Comings, Echo
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from hypothesis import given, settings
from hypothesis import strategies as st

import marlvec
from marlvec._batch.plan import CopySpec, make_plan

FIXED = [
    spaces.Box(-1, 1, (), np.float32),
    spaces.Box(-1, 1, (3,), np.float32),
    spaces.Box(-1, 1, (2,), np.float16),
    spaces.Box(0, 255, (2, 3, 2), np.uint8),
    spaces.Box(0, 1, (3,), bool),
    spaces.Discrete(4, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 5]]),
    spaces.MultiBinary(3),
]
UNSIZED = [
    spaces.Text(5),
    spaces.Sequence(spaces.Box(0, 1, (2,))),
    spaces.Sequence(spaces.Box(0, 1, (2,)), stack=True),
    spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
    spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
]
EVERYTHING = spaces.Dict(fixed=spaces.Tuple(FIXED), unsized=spaces.Tuple(UNSIZED))

any_space = st.recursive(
    st.sampled_from(FIXED + UNSIZED),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


def check_round_trip(env, space):
    rows = env.num_envs
    assert env.reset(seed=0)[0] in batch_space(space, rows)
    space.seed(1)
    for step in (1, 2, 3):
        samples = [space.sample() for _ in range(rows)]
        actions = concatenate(space, samples, create_empty_array(space, rows))
        observations, *_, infos = env.step(actions)
        if step == 3:
            finals = [info["terminal_observation"] for info in infos]
            observations = concatenate(space, finals, create_empty_array(space, rows))
        assert data_equivalence(observations, actions, exact=True)


def test_all_spaces_at_once(make):
    check_round_trip(make(Echo(EVERYTHING), 3), EVERYTHING)


@settings(max_examples=60)
@given(any_space, st.integers(1, 3))
def test_any_nesting(space, agents):
    with marlvec.concat_vec_envs(Echo(space, agents=agents), 2) as env:
        check_round_trip(env, space)


@pytest.mark.filterwarnings("ignore:the game draws from a random generator")  # that of its space
def test_an_absent_agent_observes_nothing_in_any_space(make):
    env = make(Comings(EVERYTHING), 2, black_death=True, separate_generators=False)
    observations = env.reset(seed=0)[0]
    absent = list(iterate(batch_space(EVERYTHING, 6), observations))[2]
    assert not any(np.any(part) for part in absent["fixed"])
    text, sequence, stacked, graph, one_of = absent["unsized"]
    assert (text, sequence, stacked.shape, len(graph.nodes), one_of) == ("", (), (0, 2), 0, (0, 0))


def test_actions_stay_valid_if_the_game_keeps_them(make):
    def keep(game):
        game.kept = [*getattr(game, "kept", []), game.last_actions["p0"]]

    env = make(Echo(spaces.Box(0, 9, (2,)), hook=keep), 2)
    env.reset()
    actions = np.ones((4, 2))
    env.step(actions)
    actions[:] = 2
    env.step(actions)
    assert [action.tolist() for action in env.kept] == [[1, 1], [2, 2]]
    assert env.kept[0].dtype == np.float32


@pytest.mark.parametrize(
    ("space", "by_row"),
    [
        (spaces.Dict(a=spaces.Discrete(3)), [{"a": 1}, {"a": 2}]),
        (spaces.Tuple([spaces.Discrete(3)] * 2), [(0, 1), (2, 2)]),
        (spaces.Tuple([spaces.Discrete(3)] * 3), [(0, 1, 2), (2, 2, 0)]),
    ],
)
def test_nested_actions_may_be_a_list_with_one_for_each_row(vec, space, by_row):
    env = vec(Echo(space), 1)
    env.reset()
    env.step(by_row)
    assert list(env.last_actions.values()) == by_row


def test_a_list_that_could_be_read_two_ways_is_refused(vec):
    env = vec(Echo(spaces.Tuple([spaces.Discrete(9)] * 2)), 1)
    env.reset()
    with pytest.raises(ValueError, match="a list of tuples, or a tuple of batches"):
        env.step([[0, 1], [2, 3]])


@pytest.mark.parametrize("base_class", ["gymnasium", "gymnasium_v1"])
def test_images_belong_to_the_caller(vec, base_class):
    env = vec(Echo(spaces.Box(0, 9, (2, 2), np.uint8), length=9), 2, base_class=base_class)
    env.reset()
    steps = [env.step(np.full((4, 2, 2), step))[0] for step in range(3)]
    assert [np.unique(images).tolist() for images in steps] == [[0], [1], [2]]
    steps[2][:] = 9
    options = {"reset_mask": np.array([True, False])}
    if base_class == "gymnasium":
        with pytest.raises(ValueError, match="reset_mask needs"):
            env.reset(options=options)
    else:
        assert (env.reset(options=options)[0][2:] == 2).all()


def test_editing_the_envs_space_does_not_change_its_data(vec):
    env = vec(Echo(spaces.Dict(a=spaces.Box(0, 255, (2,), np.uint8))), 1)
    env.observation_space.spaces["a"] = spaces.Box(-1, 1, (5,))
    assert env.reset()[0]["a"].shape == (2, 2)


PAIR = spaces.Tuple([spaces.Discrete(9)] * 2)


@pytest.mark.parametrize(
    ("agents", "actions", "message"),
    [
        (2, [(0, 1), (2,)], r"'p1' in copy 0 has no \[1\]"),
        (3, ([0] * 3, [0] * 2), "expected 3 actions.*found 2"),
        (3, ([0] * 3, [0, [1], 0]), r"action\[1\] of agent 'p1' in copy 0 has shape"),
        (3, 4, "single int"),
        (3, (), r"has no \[0\]"),
    ],
)
def test_actions_of_a_tuple_space_are_refused_if_they_do_not_fit(vec, agents, actions, message):
    env = vec(Echo(PAIR, agents=agents), 1)
    env.reset()
    with pytest.raises(marlvec.MarlvecError, match=message):
        env.step(actions)
    env.step((np.arange(agents), np.full(agents, 7)))
    assert env.last_actions["p1"] == (1, 7)


@pytest.mark.parametrize(
    ("agents", "actions", "first", "message"),
    [
        (2, ((1, 2), (3, 4)), (1, 3), "could hold one for each row.*read as one part"),
        (2, np.array([[1, 2], [3, 4]]), (1, 2), "could hold one for each row.*read as one row"),
        (2, [(0, 1), (2, 3, 4)], (0, 1), r"'p1' in copy 0 has \[2\], which its space"),
        (3, ([1] * 3, [2] * 3, [3] * 3, [4] * 3), (1, 2), r"has \[2\], \[3\]"),
        (3, ([1] * 3, [2] * 3, [3] * 3), (1, 2), r"has \[2\]"),
    ],
)
def test_doubtful_actions_of_a_tuple_space_get_one_warning(vec, agents, actions, first, message):
    env = vec(Echo(PAIR, agents=agents), 1)
    env.reset()
    with pytest.warns(marlvec.MarlvecWarning, match=message) as caught:
        env.step(actions)
        env.step(actions)
    assert len(caught) == 1 and env.last_actions["p0"] == first


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("space", "agents", "actions", "first"),
    [
        (PAIR, 2, ([1, 2], [3, 4]), (1, 3)),
        (PAIR, 3, np.array([[1, 2, 3], [4, 5, 6]]), (1, 4)),
        (PAIR, 3, np.array([[1, 2], [3, 4], [5, 6]]), (1, 2)),
        (spaces.Tuple([PAIR]), 1, (((1, 2),),), ((1, 2),)),
        (spaces.Tuple([PAIR]), 1, (((1,), (2,)),), ((1, 2),)),
    ],
)
def test_plain_actions_of_a_tuple_space_get_no_warning(vec, space, agents, actions, first):
    env = vec(Echo(space, agents=agents), 1)
    env.reset()
    env.step(actions)
    assert env.last_actions["p0"] == first


def test_a_tuple_of_rows_is_taken_where_it_can_mean_nothing_else(vec):
    env = vec(Echo(PAIR, agents=3), 1)
    env.reset()
    env.step(((0, 1), (2, 3), (4, 5)))
    assert env.last_actions["p1"] == (2, 3)


def test_parts_that_a_dict_space_lacks_are_named(vec):
    game = Echo(spaces.Dict(a=spaces.Discrete(2)))
    game.observe = lambda agent, action=None: {"a": 1, "b": 2, "action_mask": None}
    env = vec(game, 2)
    with pytest.warns(UserWarning, match=r"observation has \['b'\], which") as caught:
        env.reset()
    assert len(caught) == 1
    env.step({"a": [0] * 4})
    with pytest.warns(marlvec.MarlvecWarning, match=r"action of .* has \['c'\]"):
        env.step({"a": [1] * 4, "c": [0] * 4})
    assert env.last_actions["p0"] == {"a": 1}


def test_the_constant_bounds_of_large_boxes_are_not_sent():
    ramp = np.arange(600 * 600, dtype=np.float32).reshape(600, 600)
    image = spaces.Dict(a=spaces.Box(0, 255, (600, 600), np.uint8))
    pairs = (image, spaces.Box(0, ramp)), (copy.deepcopy(image), spaces.Box(0, ramp))
    spec = CopySpec(("p0", "p1"), (), pairs, image, {}, None)
    sent = pickle.dumps(spec)
    assert len(sent) < ramp.nbytes + 9000
    assert pickle.loads(sent) == spec


@pytest.mark.parametrize("base_class", ["gymnasium", "pettingzoo"])
def test_the_bounds_of_a_large_box_can_be_written(make, base_class):
    def seen(env):
        return env.observation_space("p0") if base_class == "pettingzoo" else env.observation_space

    game = Echo(spaces.Box(0, 255, (512, 512), np.uint8))
    env = make(game, 2, base_class=base_class)
    seen(env).high[0, 0] = 7
    assert seen(env).high[0, :2].tolist() == [7, 255]
    assert env.get_attr("_observation_space")[0].high[0, 0] == 255


def test_distinct_spaces_are_not_each_compared_with_all(monkeypatch):
    compared = []
    monkeypatch.setattr(spaces.Box, "__eq__", lambda *pair: compared.append(pair))
    pairs = tuple((spaces.Box(0, i % 100 + 1, (2,)), spaces.Discrete(2)) for i in range(200))
    plan = make_plan([CopySpec(tuple(range(200)), (), pairs, None, {}, None)], by_agent=True)
    assert plan.seatings[0].groups == tuple(range(100)) * 2 and not compared
