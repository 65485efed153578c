"""What `evaluate` keeps of each episode, the scores that it doubts, and its videos."""

import sys
import threading
import typing
import warnings

import numpy as np
import pettingzoo
import psutil
import pytest
from games import Comings, Echo, Game, Masked, Nim, Reusing
from gymnasium import spaces
from imageio_ffmpeg import count_frames_and_secs

import marlvec


def always(action):
    return lambda agent, observations, masks: [action] * len(masks)


def first_legal(agent, observations, masks):
    return masks.argmax(axis=1)


def warnings_of(function, *args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*args, **kwargs)
    return [str(each.message) for each in caught if each.category is marlvec.MarlvecWarning]


class Levels(Game):
    """It needs options, which set its length. With a `flag`, seed 1 fails once."""

    flag = None

    def reset(self, seed=None, options=None):
        self.length = options.pop("length")
        return super().reset(seed, options)

    def step(self, actions):
        if self.flag and self.seed == 1 and not self.flag.exists():
            self.flag.touch()
            raise ConnectionError
        return super().step(actions)

    def info(self, agent):
        return {"seed": self.seed, "t": self.t, "worker_restarted": False}


@pytest.mark.timeout(60)
def test_each_episode_gets_its_options_and_keeps_its_last_infos(layout, tmp_path):
    game, lengths = Levels(), [1 + k % 5 for k in range(35)]
    game.flag = tmp_path / "failed"
    options = {"restart_on": ConnectionError, "max_restarts": 1, **layout}
    starts = [{"length": length} for length in lengths]
    result = marlvec.evaluate(game, "random", 35, reset_options=starts, **options)
    assert result.lengths.tolist() == lengths and game.flag.exists()
    last = [{"seed": k, "t": t, "worker_restarted": False} for k, t in enumerate(lengths)]
    assert result.final_infos == {"p0": last, "p1": last}
    same = marlvec.evaluate(Levels, "random", 3, reset_options=starts[3], **layout)
    assert same.lengths.tolist() == [4] * 3


def test_final_infos_of_the_dead_the_absent_and_a_game_that_reuses_its_dict():
    class Told(Comings):
        def info(self, agent):
            return {"t": self.t, "action_mask": np.ones(3, np.int8)}

    game = Told()
    game.possible_agents.append("ghost")
    game.reset = lambda seed, options: without_ghost(game, Told.reset(game, seed, options))
    infos = marlvec.evaluate([game, Game(agents=1)], "random", 2).final_infos
    assert {a: own[0].get("t") for a, own in infos.items() if own[0]} == {"p0": 2, "p1": 5, "p2": 5}
    assert infos["ghost"] == [{}, {}] and infos["p1"][1] == {}
    infos = marlvec.evaluate(Reusing(), "random", 33).final_infos
    assert {info["nested"]["array"][0] for info in infos["p0"]} == {3}


def without_ghost(game, result):
    game.agents.remove("ghost")
    del result[0]["ghost"], result[1]["ghost"]
    return result


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"games": 10**12}, "games is 1,000,000,000,000.*Play fewer"),
        ({"games": 10**30}, "Play fewer"),
        ({"reset_options": [{}] * 3}, "has 3 and games is 2"),
        ({"reset_options": "hard"}, "must be a dict"),
        ({"reset_options": [{}, 1]}, "must be a dict"),
    ],
)
def test_bad_input_is_refused_before_a_copy_is_built(arguments, message):
    arguments = {"game": lambda: pytest.fail("built"), "games": 2, **arguments}
    with pytest.raises(marlvec.MarlvecError, match=message):
        marlvec.evaluate(policies="random", **arguments)
    with pytest.raises(marlvec.MarlvecError, match=message):
        marlvec.sb3.GameEvalCallback(**arguments)


def test_weights_whose_sum_overflows_are_refused_at_once_and_tiny_ones_work():
    members = {"a": "random", "b": "random"}
    pool = marlvec.OpponentPool(members, [1e308, 0])
    for mistake in (
        lambda: marlvec.OpponentPool(members, [1e308, 1e308]),
        lambda: marlvec.OpponentPool(members, [10**400, 1]),
        lambda: pool.add("c", "random", 1e308),
    ):
        with pytest.raises(marlvec.ArgumentError, match=r"too large.*divide"):
            mistake()
    assert list(pool.members) == ["a", "b"]
    pool.weights = [5e-324, 0]
    assert len(marlvec.evaluate(Game(), pool, 20).lengths) == 20


def test_the_hints_of_team_envs_resolve():
    assert "options" in typing.get_type_hints(marlvec.sb3.team_envs)


# Warnings.


def test_illegal_moves_are_named_once():
    game = pettingzoo.make("aec", "classic/tictactoe-v3")
    policies = {"player_1": "random", "player_2": always(4)}
    [message] = warnings_of(marlvec.evaluate, game, policies, 40)
    assert "'player_2' chose an illegal move" in message and "MaskablePPO" in message
    assert not warnings_of(marlvec.evaluate, game, {**policies, "player_2": first_legal}, 40)
    assert not warnings_of(marlvec.evaluate, Masked("info", deaths=True), first_legal, 3)


MIXED = spaces.Tuple([spaces.Box(0, 1), spaces.Discrete(2), spaces.MultiBinary(1)])


@pytest.mark.parametrize(
    ("space", "mask", "legal", "illegal"),
    [
        (spaces.Discrete(3, start=5), [0, 1, 1], 6, 5),
        (spaces.Discrete(3), [1, 1, 0], 0, 3),
        (spaces.MultiDiscrete([2, 3], start=[1, 0]), [1, 1, 1, 0, 1], [2, 2], [2, 1]),
        (
            spaces.MultiDiscrete([2, 2]),
            [0, 0, 1, 0],
            [1, 0],
            [1, 1],
        ),  # nothing suits its first part
        (spaces.MultiBinary(2), [1, 1, 1, 0], [1, 0], [1, 1]),
        (MIXED, [1, 1, 0, 1], ([0.5], 0, [1]), ([0.5], 0, [0])),
    ],
)
def test_a_move_is_checked_in_each_kind_of_space(space, mask, legal, illegal):
    game = Echo(space, agents=1, length=1)
    game.info = lambda agent: {"action_mask": np.int8(mask)}
    assert not warnings_of(marlvec.evaluate, game, always(legal), 1)
    assert len(warnings_of(marlvec.evaluate, game, always(illegal), 1)) == 1


def test_identical_episodes_are_named_once():
    [message] = warnings_of(marlvec.evaluate, Nim(7), first_legal, 70)
    assert "all 70 episodes were identical" in message and "deterministic=False" in message
    assert not warnings_of(marlvec.evaluate, Nim(7), first_legal, 1)
    assert not warnings_of(marlvec.evaluate, Nim(7), "random", 70)
    assert not warnings_of(marlvec.evaluate, Game(), always(0), 70)  # only what they see differs


def test_one_episode_that_differs_in_its_last_reward_is_enough():
    class Blind(Game):
        def observe(self, agent, action=0):
            return np.zeros(4)

        def reward(self, action):
            return (self.seed, self.t) == (39, 3)

    assert warnings_of(marlvec.evaluate, Blind(), always(0), 39)
    assert not warnings_of(marlvec.evaluate, Blind(), always(0), 40)


def test_the_callback_gives_each_warning_once_in_a_run(vec):
    from stable_baselines3 import PPO

    game = pettingzoo.make("aec", "classic/tictactoe-v3")
    env = vec(game, 1, learners=["player_1"], opponent=always(8), base_class="stable_baselines3")
    model = PPO("MultiInputPolicy", env, n_steps=6, batch_size=6, n_epochs=1, seed=0)
    scoring = marlvec.sb3.GameEvalCallback(game, games=3, eval_freq=2, verbose=0)
    illegal, alike = warnings_of(model.learn, 6, scoring)
    assert "illegal" in illegal and "identical" in alike and len(scoring.evaluations_results) == 3


# Videos.


def filmed(fps=7, **options):
    game = Game(render_mode="rgb_array", **options)
    game.metadata = {"render_fps": fps}
    return game


@pytest.mark.parametrize("suffix", ["gif", "mp4"])
@pytest.mark.parametrize("fps", [-1, 1e-9, 1e30, np.nan, "7", 0.01, np.float32(1000)])
def test_a_video_is_written_at_any_render_fps(fps, suffix, tmp_path):
    path = tmp_path / f"game.{suffix}"
    said = warnings_of(marlvec.evaluate, filmed(fps), "random", 1, video=path)
    assert ["render_fps" in each for each in said] == [True] * (fps not in (0.01, 1000))
    assert count_frames_and_secs(path)[0] == 4


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_an_error(tmp_path):
    for name, error in [("game.mp4", marlvec.ArgumentError), ("game.gif", OSError)]:
        (tmp_path / name).symlink_to("/dev/full")
        with pytest.raises(error, match=r"could not write|No space"):
            marlvec.evaluate(filmed(), "random", 1, video=tmp_path / name)


class Moving(Game):
    """A square that moves in every other step, and changes its colour."""

    def render(self):
        picture, place = np.full((400, 500, 3), 255, np.uint8), self.t // 2
        picture[place : place + 9, 2 * place : 2 * place + 9] = (place, 200, 0)
        return picture


def test_a_gif_has_every_frame_exactly_and_holds_none_in_memory(tmp_path):
    from PIL import Image, ImageSequence

    used = {}

    def note(game):
        used[game.t] = psutil.Process().memory_info().rss

    game = Moving(length=200, hook=note, render_mode="rgb_array")
    game.lock = threading.Lock()  # so that it is played as it is
    marlvec.evaluate(game, "random", 1, video=tmp_path / "game.gif")
    assert used[200] - used[10] < 20e6  # the frames take 114 MB
    with Image.open(tmp_path / "game.gif") as gif:
        for game.t, frame in enumerate(ImageSequence.Iterator(gif)):
            assert np.array_equal(frame.convert("RGB"), game.render())
    assert game.t == 200
