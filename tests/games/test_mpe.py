"""The games of `marlvec.mpe` against mpe2 itself, bit for bit."""

import importlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import marlvec
from marlvec import mpe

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
