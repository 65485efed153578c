"""The games of `marlvec.mpe` against mpe2 itself, bit for bit."""

import importlib
import inspect
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import marlvec
from marlvec import mpe
from marlvec._games.mpe import size

VERSIONS = {
    "simple_spread": 4,
    "simple_tag": 4,
    "simple_adversary": 3,
    "simple_reference": 3,
    "simple_speaker_listener": 4,
}
UNUSUAL = [
    ("simple_spread", {"N": 1, "local_ratio": 1}),
    ("simple_spread", {"N": 9, "local_ratio": 0.3}),  # np.sum adds eight or more terms in pairs
    ("simple_tag", {"num_good": 3, "num_adversaries": 5, "num_obstacles": 4}),
    ("simple_tag", {"num_good": 2, "num_adversaries": 0, "num_obstacles": 0}),
    ("simple_tag", {"num_good": 0, "num_adversaries": 1, "num_obstacles": 1}),
    ("simple_adversary", {"N": 1}),
    ("simple_adversary", {"N": 5}),
    ("simple_reference", {"local_ratio": 0.1}),
]
either_kind_of_action = pytest.mark.parametrize("continuous", [False, True])


def original(name, **keywords):
    pytest.importorskip("mpe2")
    return importlib.import_module(f"mpe2.{name}_v{VERSIONS[name]}").parallel_env(**keywords)


def bits(value):
    """Unlike ==, this tells -0.0 from 0.0, and float32 from float64."""
    value = np.asarray(value)
    return value.dtype, value.shape, value.tobytes()


def random_actions(space, count, rng):
    if isinstance(space, Discrete):
        return rng.integers(space.n, size=count)
    actions = rng.uniform(-0.3, 1.3, (count, *space.shape)).astype(np.float32)
    return np.where(rng.random(actions.shape) < 0.1, rng.choice([-0.0, np.inf]), actions).astype(
        "f"
    )


def started(game, copies=2):
    game.allocate(copies)
    game.reset(np.arange(copies), [np.random.default_rng(seed) for seed in range(copies)], None)
    return game


def play_both(name, keywords, copies, steps, hold=1):
    """Compares everything at each step, and returns the rewards as [step, agent, copy].

    Actions change every `hold` steps. Copy 0 starts again early, so that later resets are partial.
    """
    game = getattr(mpe, name)(**keywords)
    references = [original(name, **keywords) for _ in range(copies)]
    agents, first = game.possible_agents, references[0]
    assert agents == first.possible_agents and game.state_space == first.state_space
    for agent in agents:
        assert game.observation_space(agent) == first.observation_space(agent)
        assert game.action_space(agent) == first.action_space(agent)

    def compare_observations():
        observations, state = game.observe(), game.state()
        for copy, reference in enumerate(references):
            assert bits(state[copy]) == bits(reference.state())
            assert [bits(observations[a][copy]) for a in agents] == list(map(bits, seen[copy]))

    generators = [np.random.default_rng(seed) for seed in range(copies)]
    game.allocate(copies)
    game.reset(np.arange(copies), generators, None)
    seen = [own.reset(seed=seed)[0].values() for seed, own in enumerate(references)]
    compare_observations()
    rng, history = np.random.default_rng(0), []
    for step in range(steps):
        if step % hold == 0:
            actions = {a: random_actions(game.action_space(a), copies, rng) for a in agents}
        rewards, terminated, truncated = game.step(actions)
        history.append([rewards[agent].copy() for agent in agents])
        for copy, reference in enumerate(references):
            observations, *expected, _ = reference.step({a: actions[a][copy] for a in agents})
            seen[copy] = observations.values()
            for agent in agents:
                ours = rewards[agent][copy], terminated[copy], truncated[copy]
                assert list(map(bits, ours)) == [bits(values[agent]) for values in expected]
        compare_observations()
        if len(ended := np.flatnonzero(truncated) if step != 2 else np.array([0])):
            game.reset(ended, [generators[copy] for copy in ended], None)
            for copy in ended:
                seen[copy] = references[copy].reset()[0].values()
            compare_observations()
    return np.array(history)


@either_kind_of_action
@pytest.mark.parametrize("name", VERSIONS)
def test_the_default_games_equal_mpe2s(name, continuous):
    play_both(name, {"continuous_actions": continuous}, copies=3, steps=55)


@either_kind_of_action
@pytest.mark.parametrize(("name", "keywords"), UNUSUAL, ids=str)
def test_other_numbers_of_agents_equal_mpe2s(name, keywords, continuous):
    keywords = {**keywords, "max_cycles": 7, "continuous_actions": continuous}
    play_both(name, keywords, copies=2, steps=16)


def test_one_copy_of_a_crowd_equals_mpe2s():
    """NumPy may add in another order when the last axis has one element."""
    rewards = play_both("simple_spread", {"N": 12, "local_ratio": 0.5}, copies=1, steps=8)
    assert np.ptp(rewards, axis=1).max() >= 1  # an agent touched two more than another did


def test_catches_and_every_fine_for_straying_equal_mpe2s():
    keywords = {"num_good": 4, "num_adversaries": 5, "num_obstacles": 3, "max_cycles": 50}
    rewards = play_both("simple_tag", keywords, copies=3, steps=50, hold=25)
    predators, prey = rewards[:, 0], rewards[:, 5:].transpose(1, 0, 2)
    fines = -prey[:, predators == 0]
    assert np.count_nonzero(predators) >= 3
    assert np.histogram(fines, [0, 1e-9, 1, 10, 21])[0].all()


@pytest.mark.parametrize("action", [-1, 3])
def test_a_discrete_action_outside_its_space_is_refused(action):
    game = started(mpe.simple_speaker_listener())
    before = game.state()
    with pytest.raises(marlvec.ArgumentError, match=f"speaker_0 must be from 0 to 2.* is {action}"):
        game.step({"speaker_0": np.array([0, action]), "listener_0": np.array([4, 4])})
    assert bits(game.state()) == bits(before)


def test_nan_in_an_action_is_refused():
    game = started(mpe.simple_speaker_listener(continuous_actions=True))
    with pytest.raises(marlvec.ArgumentError, match="listener_0 holds NaN"):
        game.step({"speaker_0": np.zeros((2, 3)), "listener_0": np.full((2, 5), np.nan)})


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        *((name, {"benchmark_data": True}, "take benchmark_data.*use mpe2") for name in VERSIONS),
        ("simple_tag", {"radius": np.ones(2)}, "only its default, None"),
        ("simple_reference", {"curriculum": False}, "take curriculum, and neither does mpe2"),
        ("simple_spread", {"render_mode": "human"}, "use mpe2"),
        ("simple_spread", {"N": 0}, "N must be at least 1"),
        ("simple_spread", {"local_ratio": float("nan")}, "local_ratio must be"),
        ("simple_reference", {"local_ratio": "1"}, "local_ratio must be"),
        ("simple_adversary", {"N": 2.5}, "N must be a whole number"),
        ("simple_tag", {"num_good": 0, "num_adversaries": 0}, "num_good must be at least 1"),
        ("simple_tag", {"num_obstacles": -1}, "num_obstacles must be at least 0"),
        ("simple_tag", {"max_cycles": 0}, "max_cycles must be at least 1"),
    ],
)
def test_bad_keywords_are_refused(name, keywords, message):
    with pytest.raises(marlvec.MarlvecError, match=message):
        getattr(mpe, name)(**keywords)


@pytest.mark.parametrize("name", VERSIONS)
def test_each_of_mpe2s_keywords_is_taken_at_its_default(name):
    parameters = inspect.signature(type(original(name).unwrapped)).parameters
    defaults = {keyword: parameter.default for keyword, parameter in parameters.items()}
    assert "dynamic_rescaling" in defaults
    play_both(name, defaults, copies=1, steps=2)


def test_float64_actions_are_rounded_which_mpe2_does_only_in_a_vector_env(vec):
    def play(game, dtype):
        game.reset(seed=0)
        rng = np.random.default_rng(0)
        moves = [{a: rng.random(5).astype(dtype) for a in game.agents} for _ in range(20)]
        return [game.step(actions)[1]["agent_0"] for actions in moves]

    def play_rows(game):
        env = vec(game, 1)
        env.reset(seed=0)
        return [env.step(actions)[0] for actions in np.random.default_rng(0).random((20, 3, 5))]

    game = mpe.simple_spread(continuous_actions=True)
    theirs = original("simple_spread", continuous_actions=True)
    assert bits(play_rows(game)) == bits(play_rows(theirs))
    ours = marlvec.array_game_to_parallel(game)
    assert play(ours, np.float64) == play(ours, np.float32) == play(theirs, np.float32)
    assert play(ours, np.float64) != play(theirs, np.float64)
    assert play(ours, np.float64) == pytest.approx(play(theirs, np.float64), abs=1e-5)


def test_a_reset_for_each_copy_measures_once_and_equals_one_reset_of_all(monkeypatch):
    game, together = mpe.simple_tag(), started(mpe.simple_tag(), 40)
    game.allocate(40)
    measure, calls = game._measure, []
    monkeypatch.setattr(game, "_measure", lambda: (calls.append(None), measure()))
    for copy in range(40):
        game.reset(np.array([copy]), [np.random.default_rng(copy)], {"level": copy})
    together.observe()
    actions = dict.fromkeys(game.possible_agents, np.arange(40) % 5)
    game.step(actions), together.step(actions)  # the contacts need the distances of the reset
    assert bits(game.state()) == bits(together.state())
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("name", "keyword"),
    [
        ("simple_spread", "N"),
        ("simple_adversary", "N"),
        ("simple_tag", "num_good"),
        ("simple_tag", "num_adversaries"),
    ],
)
@pytest.mark.parametrize("count", [10**6, 10**400], ids=["huge", "beyond a float"])
def test_a_size_that_no_memory_holds_is_refused_before_it_is_built(name, keyword, count):
    with pytest.raises(marlvec.BatchTooLargeError, match=r"GB for its arrays.* fewer agents"):
        getattr(mpe, name)(**{keyword: count})


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("simple_spread", {"N": 80}),
        ("simple_adversary", {"N": 100}),
        ("simple_tag", {"num_good": 60, "num_adversaries": 40, "num_obstacles": 30}),
        ("simple_tag", {"num_obstacles": 5000}),
    ],
    ids=str,
)
def test_a_size_is_refused_only_if_it_would_not_fit(name, keywords, monkeypatch):
    def play():
        game = started(getattr(mpe, name)(**keywords), copies=1)
        game.step(dict.fromkeys(game.possible_agents, np.zeros(1, int)))

    tracemalloc.start()
    try:
        play()
        needed = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    monkeypatch.setattr(size, "_SURELY_FITS", 0)
    monkeypatch.setattr(size, "usable_memory", lambda: needed)
    play()
    monkeypatch.setattr(size, "usable_memory", lambda: needed * 0.7)
    with pytest.raises(marlvec.BatchTooLargeError):
        getattr(mpe, name)(**keywords)


def test_too_many_copies_of_a_crowd_are_refused_and_fewer_run(vec, monkeypatch):
    monkeypatch.setattr(size, "usable_memory", lambda: 30e6)
    game = mpe.simple_spread(N=40)
    with pytest.raises(marlvec.BatchTooLargeError, match=r"200 copies.* fewer copies"):
        vec(game, 200)
    assert len(vec(game, 100).reset()[0]) == 4000


@pytest.mark.parametrize("name", VERSIONS)
def test_a_game_pickled_in_mid_episode_plays_on(name):
    game = started(getattr(mpe, name)())
    actions = dict.fromkeys(game.possible_agents, np.array([1, 2]))
    game.step(actions)
    twin, before = pickle.loads(pickle.dumps(game)), game.state()
    for _ in range(2):
        game.step(actions), twin.step(actions)
    assert bits(twin.state()) == bits(game.state()) != bits(before)


def test_a_picture_shows_the_agent_where_it_is():
    game = started(mpe.simple_spread(N=1, render_mode="rgb_array"))
    for copy, position in enumerate(game.observe()["agent_0"][:, 2:4]):
        picture = game.render(copy)
        assert (picture.shape, picture.dtype) == ((400, 400, 3), np.uint8)
        rows, columns = np.nonzero(picture[..., 2] > picture[..., 0])  # the agent is blue
        found = np.array([columns.mean() - 200, 200 - rows.mean()]) / 200 * 1.25
        assert found == pytest.approx(position, abs=0.03)


def test_the_games_need_no_mpe2():
    script = "import sys, marlvec.mpe as m; m.simple_tag(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "marlvec.mpe" in loaded.split() and not {"mpe2", "pygame"} & set(loaded.split())
    assert {name for name in dir(mpe) if not name.startswith("_")} == set(VERSIONS)
