"""An array game is spared needless work, and its results are those of the long way round."""

import itertools
import sys
from collections import Counter

import numpy as np
import pytest
from array_games import ArrayBurn
from gymnasium import spaces

import marlvec
from marlvec._interfaces.batched_infos import batch_infos


class Walk(marlvec.ArrayGame):
    """Its episodes end at different times. Only the move `(t + shift) % 3` is legal."""

    possible_agents = ["a", "b", "c"]
    state_space = spaces.Box(0, 999, ())

    def __init__(self, shortest=2):
        self.shortest, self.shift = shortest, 0
        self.position, self.reads, self.resets = 0, Counter(), []

    def observation_space(self, agent):
        return spaces.Box(0, 999, ())

    def action_space(self, agent):
        return spaces.Discrete(3)

    def allocate(self, copies):
        self.t, self.length = np.zeros((2, copies), int)

    def reset(self, copies, generators, options):
        self.position += 1
        self.resets.append((copies.tolist(), options))
        self.t[copies] = 0
        self.length[copies] = [self.shortest + rng.integers(4) for rng in generators]

    def step(self, actions):
        self.position += 1
        self.moves = actions
        self.t += 1
        return self.for_all(self.t / 2), self.t < 0, self.t >= self.length

    def observe(self):
        self.reads["observe", self.position] += 1
        return self.for_all(self.t)

    def state(self):
        return self.t

    def for_all(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def legal(self):
        return np.arange(3) == (self.t[:, None] + self.shift) % 3

    def turn(self, then_fail=False):
        self.shift += 1
        if then_fail:
            raise KeyError


class Mortal(Walk):
    def alive(self):
        return {"a": self.t < 2, "b": self.t >= 0, "c": self.t != 1}


class MaskMethod(Mortal):
    def action_masks(self):
        self.reads["action_masks", self.position] += 1
        return self.for_all(self.legal())


class ObservedMasks(Mortal):
    def observation_space(self, agent):
        return spaces.Dict(t=super().observation_space(agent), action_mask=spaces.MultiBinary(3))

    def observe(self):
        self.buffer = self.legal()
        return self.for_all({"t": super().observe()["a"], "action_mask": self.buffer})

    def infos(self):
        self.buffer[:] = True  # the game may reuse its arrays
        return self.for_all({})


def step(env):
    return env.step(np.zeros(env.num_envs, int))


@pytest.mark.parametrize("game", [MaskMethod, ObservedMasks])
@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize("sides", [{}, {"learners": ["a"], "opponent": "random"}], ids=len)
def test_each_position_is_read_once(vec, game, mode, sides):
    options = {"base_class": "gymnasium_v1", "autoreset_mode": mode, "black_death": True}
    env = vec(game, 6, **options, **sides)
    env.reset(seed=0)
    for _ in range(12):
        env.action_masks(), env.state(), env.get_attr("t")
        step(env)
    assert len(env.reads) > 12 and set(env.reads.values()) == {1}


@pytest.mark.parametrize("game", [MaskMethod, ObservedMasks])
def test_a_position_that_the_caller_changes_is_read_again(make, game):
    env = make(game(shortest=9), 3, learners=["a"], opponent="random", black_death=True)
    env.reset(seed=0)
    assert env.action_masks().argmax(1).tolist() == [0] * 3
    env.set_attr("shift", 1)
    assert env.action_masks().argmax(1).tolist() == [1] * 3
    env.env_method("turn")
    assert env.action_masks().argmax(1).tolist() == [2] * 3
    with pytest.raises(KeyError):
        env.env_method("turn", then_fail=True)
    env.get_attr("t")
    step(env)
    assert set(env.moves["b"].tolist()) == {0}


def test_the_dead_get_moves_that_were_legal_in_the_observation(vec):
    env = vec(ObservedMasks(shortest=9), 30, black_death=True)
    env.reset(seed=0)
    step(env), step(env)
    assert set(env.moves["c"].tolist()) == {1}


def test_only_copies_that_share_one_options_object_share_a_call(vec):
    """VMAS seeds itself at each call, so joining other calls would change its seeded runs."""
    env = vec(Walk(shortest=-3), 4)
    env.reset(seed=0)
    env.set_reset_options({"level": 1}, indices=[0, 6])
    env.set_reset_options({"level": 1}, indices=3)
    step(env)
    assert [copies for copies, _ in env.resets[1:]] == [[0, 2], [1], [3]]


def lines_run(action):
    """How many lines of marlvec's own code it takes."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += event == "line"
        return trace if frame.f_globals.get("__name__", "").startswith("marlvec") else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(before)
    return count


def test_options_that_all_differ_take_linear_work(vec):
    def work(copies):
        env = vec(Walk(shortest=-3), copies)
        env.reset(seed=0)

        def play():
            for copy in range(copies):
                env.set_reset_options({"level": copy}, indices=3 * copy)
            step(env)

        lines = lines_run(play)
        assert env.resets[1:] == [([copy], {"level": copy}) for copy in range(copies)]
        return lines

    assert work(200) < 4.1 * work(50)


class Numbers(Walk):
    def infos(self):
        return self.for_all({"t": self.t, "half": self.t / 2, "pair": np.c_[self.t, self.t]})


def test_a_step_with_infos_takes_no_python_work_for_each_row(vec):
    def work(copies):
        env = vec(Numbers(shortest=9), copies, base_class="gymnasium_v1", episode_statistics=True)
        env.reset(seed=0)
        return lines_run(lambda: step(env))

    assert work(5) == work(500)


def objects(values):
    return np.fromiter(values, object)


class OddInfos(Mortal):
    """Infos of many types, which differ by agent, and have keys that marlvec uses too."""

    def infos(self):
        t = self.t
        common = {
            "small": t.astype(np.int8),
            "single": t.astype(np.float32) / 3,
            "flag": t > 1,
            "vector": np.c_[t, t].astype(np.float16),
            "huge": t.astype(np.uint64) << np.uint64(62),
            "word": np.array(["even", "odd"])[t % 2],
            "complex": t * 1j,
            "nested": objects({"deep": int(n)} if n else {} for n in t),
            "boxed": t.astype(object),
        }
        return {
            "a": {"only_a": t, **common, "mixed": t > 0, "ragged": np.c_[t], "seat": t},
            "b": {**common, "mixed": t, "ragged": np.c_[t, t], "episode": t, "_flag": t},
            "c": {"mixed": t / 2, "final_info": t, "final_obs": t, **common},
        }


def assert_identical(ours, theirs):
    """Also in types, dtypes and the order of keys."""
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert list(ours) == list(theirs)
        for key in ours:
            if key != "t" or "l" not in ours:  # an episode's time
                assert_identical(ours[key], theirs[key])
    elif isinstance(ours, list) or getattr(ours, "dtype", None) == np.dtype(object):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs):
            assert_identical(*pair)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("game", [Numbers, OddInfos])
@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize(
    "sides", [{}, {"learners": ["a", "b"], "opponent": "random", "shuffle_seats": True}], ids=len
)
def test_columns_give_what_a_dict_for_each_row_gives(make, vec, game, mode, sides):
    options = {"base_class": "gymnasium_v1", "autoreset_mode": mode, "black_death": True}
    options |= {"episode_statistics": True, "teams": {"all": Walk.possible_agents}, **sides}
    ours, by_dicts = make(game, 5, **options), vec(game, 5, **options)
    vars(by_dicts)["_infos"] = lambda report, rows: batch_infos(by_dicts._rows.infos(report))
    assert_identical(ours.reset(seed=0)[1], by_dicts.reset(seed=0)[1])
    ours.state(), by_dicts.state()
    for _ in range(8):
        assert_identical(step(ours)[4], step(by_dicts)[4])
        assert_identical(ours.reset_infos, by_dicts.reset_infos)


def test_batched_infos_have_the_dtypes_of_pythons_numbers(vec):
    env = vec(OddInfos, 2, base_class="gymnasium_v1", black_death=True)
    infos = env.reset(seed=0)[1]
    dtypes = {"small": int, "single": float, "flag": bool, "vector": np.float16, "mixed": float}
    dtypes |= {"word": object, "complex": object, "ragged": object, "boxed": int}
    assert {key: infos[key].dtype for key in dtypes} == dtypes
    assert infos["_only_a"].tolist() == [True, False, False] * 2


def test_infos_share_no_memory(vec):
    env = vec(ArrayBurn(), 1, base_class="gymnasium_v1")
    first = env.reset(seed=0)[1]
    second = env.step([1] * 4)[4]
    arrays = [*first.values(), *second.values(), env.reset_infos[0]["pair"]]
    assert not any(np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2))
    assert (first["fuel"] - second["fuel"]).tolist() == [1] * 4
