"""Deaths, state, teams and turns on PettingZoo's and mpe2's own games."""

import gymnasium
import imageio.v2 as imageio
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import data_equivalence
from mpe2 import simple_speaker_listener_v4, simple_spread_v4, simple_tag_v4
from pettingzoo.utils.wrappers.black_death import BlackDeathParallelV4

both = pytest.mark.parametrize("num_cpus", [0, 2])


@both
def test_black_death_equals_pettingzoos_wrapper(vec, num_cpus):
    def knights():
        return pettingzoo.make("parallel", "butterfly/knights_archers_zombies_v11", spawn_delay=2)

    env, reference = vec(knights, 2, num_cpus, black_death=True), BlackDeathParallelV4(knights())
    agents, rng = reference.possible_agents, np.random.default_rng(0)
    env.reset(seed=0)
    reference.reset(seed=1)
    deaths = endings = 0
    while endings < 2:
        actions = rng.integers(6, size=8)
        *found, infos = env.step(actions)
        expected = reference.step(dict(zip(agents, actions[4:])))
        deaths += not env.alive[4:].all()
        if not reference.agents:
            found[0][4:] = [info["terminal_observation"] for info in infos[4:]]
            reference.reset()
            endings += 1
        for array, values in zip(found, expected):
            np.testing.assert_array_equal(
                array[4:], np.array([values[a] for a in agents], array.dtype)
            )
    assert deaths


@both
@pytest.mark.parametrize("module", [simple_speaker_listener_v4, simple_tag_v4])
def test_unlike_agents_and_state_equal_the_bare_games(vec, module, num_cpus):
    env, bare = vec(module.parallel_env(), 2, num_cpus, "pettingzoo"), module.parallel_env()
    observations, expected = env.reset(seed=0)[0], bare.reset(seed=1)[0]
    rng = np.random.default_rng(0)
    for _ in range(30):
        assert data_equivalence({a: rows[1] for a, rows in observations.items()}, expected, True)
        np.testing.assert_array_equal(env.state()[1], bare.state())
        actions = {a: rng.integers(env.action_space(a).n, size=2) for a in env.agents}
        observations, _, _, _, infos = env.step(actions)
        expected = bare.step({agent: batch[1] for agent, batch in actions.items()})[0]
        if not bare.agents:
            np.testing.assert_array_equal(infos[env.agents[0]][1]["terminal_state"], bare.state())
            expected = bare.reset()[0]


def play(env, steps):
    rng = np.random.default_rng(0)
    history = [env.reset(seed=0)]
    for _ in range(steps):
        masks = env.action_masks() if env.has_attr("action_masks") else np.ones((env.num_envs, 5))
        history.append(env.step([rng.choice(np.flatnonzero(mask)) for mask in masks]))
    return history


def test_predators_get_rows_and_the_prey_plays_at_random(vec):
    learners = [f"adversary_{i}" for i in range(3)]
    envs = [
        vec(simple_tag_v4.parallel_env(), 2, n, learners=learners, opponent="random")
        for n in (0, 2)
    ]
    assert envs[0].row_agents == learners * 2
    assert data_equivalence(play(envs[0], 30), play(envs[1], 30), exact=True)


def first_legal(agent, observations):
    return observations["action_mask"].argmax(axis=1)


@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize("name", ["connect_four_v3", "tictactoe_v3", "leduc_holdem_v4"])
def test_either_seat_of_a_turn_based_game_can_learn(vec, name, seat):
    game = pettingzoo.make("aec", f"classic/{name}")
    learner = game.possible_agents[seat]
    local, workers = (vec(game, 3, n, learners=[learner], opponent="random") for n in (0, 2))
    history = play(local, 80)
    assert data_equivalence(history, play(workers, 80), exact=True)
    final_rewards = np.concatenate([step[1][step[2]] for step in history[1:]])
    assert final_rewards.min() < 0 < final_rewards.max()
    assert not any(step[3].any() for step in history[1:])  # an illegal move would truncate

    workers.set_opponent(first_legal)
    observations = workers.reset(seed=5)[0]
    total = 0
    while True:
        observations, rewards, terminations, *_ = workers.step(first_legal(learner, observations))
        total += rewards[0]
        if terminations[0]:
            break
    game.reset(seed=5)
    while not game.terminations[learner]:
        game.step(game.observe(game.agent_selection)["action_mask"].argmax())
    assert total == game.rewards[learner] != 0


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_gymnasiums_record_video_writes_a_playable_file(vec, tmp_path):
    game = simple_spread_v4.parallel_env(render_mode="rgb_array", max_cycles=3, N=2)
    env = gymnasium.wrappers.vector.RecordVideo(
        vec(game, 2, 2, "gymnasium_v1"), str(tmp_path / "videos"), record_first_only=True
    )
    env.reset(seed=0)
    for _ in range(4):
        env.step(env.action_space.sample())
    env.close()
    frames = imageio.mimread(tmp_path / "videos" / "rl-video-episode-0.mp4")
    assert len(frames) >= 4 and frames[0].std() > 0
