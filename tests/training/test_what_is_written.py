"""Logs, videos and summaries hold what they should, whatever the game's names and frames are."""

import csv
import io
import itertools
import math
import pickle
import subprocess

import numpy as np
import pandas
import pytest
from games import Game, Sides
from stable_baselines3 import PPO
from stable_baselines3.common.logger import configure

import marlvec
from marlvec.sb3 import AgentStatistics, GameEvalCallback

pytestmark = pytest.mark.usefixtures("one_torch_thread")

SMALL = {"n_steps": 4, "batch_size": 4, "n_epochs": 1, "seed": 0, "device": "cpu"}


class Named(Game):
    """In its one step, each agent earns its place among the names."""

    def __init__(self, names):
        super().__init__(length=1)
        self.possible_agents = list(names)

    def step(self, actions):
        result = super().step(actions)
        result[1].update(zip(self.possible_agents, itertools.count()))
        return result


@pytest.mark.parametrize(
    "logged_as",
    [
        {(0, 0): "(0_0)", (0, 1): "(0_1)"},
        {'say "a"': "say _a_", "two\nlines": "two_lines", "a\rb": "a_b"},
        {"a,b": "a_b_3", "a_b": "a_b", "a_b_2": "a_b_2", "a\nb": "a_b_4", 1: "1", "1": "1_2"},
        {"x" * 80 + "a": "x" * 80 + "a", "x" * 80 + "b": "x" * 80 + "b", "\ud800": r"\ud800"},
        {name: name for name in ("red_0", "it's me", "a/b", "a|b;c#", "")},
    ],
)
def test_no_name_damages_a_log_and_harmless_ones_stay(vec, tmp_path, logged_as):
    teams = {name: [name] for name in logged_as}
    env = vec(Named(logged_as), 1, 0, "stable_baselines3", teams=teams)
    model = PPO("MlpPolicy", env, **SMALL)
    model.set_logger(configure(str(tmp_path), ["csv", "log", "json"]))
    model.learn(8 * len(logged_as), AgentStatistics())
    model.logger.close()
    with open(tmp_path / "progress.csv", newline="") as file:
        assert len({len(row) for row in csv.reader(file, strict=True)}) == 1
    log = pandas.read_csv(tmp_path / "progress.csv")
    for place, text in enumerate(logged_as.values()):
        for kind in "agents", "teams":
            assert log[f"{kind}/{text}/ep_rew_mean"].tolist() == [place, place]


def test_a_callback_that_was_stored_with_harmful_keys_loses_them():
    callback = AgentStatistics()
    callback._recent["agents/(0, 1)/ep_rew_mean"].append(3)
    loaded = pickle.loads(pickle.dumps(callback))
    assert {k: list(v) for k, v in loaded._recent.items()} == {"agents/(0_1)/ep_rew_mean": [3]}


def test_the_callback_prints_the_team_only_where_several_learn(vec, capsys):
    def scoring(**options):
        return GameEvalCallback(Sides(), games=2, eval_freq=4, **options)

    with marlvec.sb3.team_envs(Sides(), 1) as envs:
        models = {team: PPO("MlpPolicy", env, **SMALL) for team, env in envs.items()}
        marlvec.sb3.learn_together(models, 4, {team: scoring(opponent="random") for team in envs})
    PPO("MlpPolicy", vec(Sides(), 1, 0, "stable_baselines3"), **SMALL).learn(16, scoring())
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == [
        "team 'red', 2 games after 8 steps",
        "team 'blue', 2 games after 8 steps",
        "2 games after 16 steps",
    ]


# Videos.

COLOURS = np.array([[[0, 51, 255], [204, 102, 0]]]).repeat(16, 0).repeat(16, 1)


def film(frame, path):
    game = Game(render_mode="rgb_array", length=1)
    game.render = lambda: frame
    marlvec.evaluate(game, "random", 1, video=path)


@pytest.mark.parametrize(
    ("frame", "shown"),
    [
        (COLOURS, COLOURS),
        (COLOURS.tolist(), COLOURS),
        (COLOURS // 2, COLOURS // 2),
        (COLOURS / 255, COLOURS),
        (np.float32(COLOURS), COLOURS),
        (np.uint16(COLOURS * 257), COLOURS),
        (COLOURS / 127.5 - 1, COLOURS),
        (np.where(COLOURS, COLOURS / 255, np.nan), COLOURS),
        (COLOURS > 200, 255 * (COLOURS > 200)),
        (COLOURS[..., 0] / 255, COLOURS[..., [0, 0, 0]]),
        (COLOURS[..., :1], COLOURS[..., [0, 0, 0]]),
        (np.dstack([COLOURS / 255, np.ones((16, 32))]), COLOURS),
        (COLOURS * 0.0, COLOURS * 0),
    ],
)
def test_a_gif_shows_frames_of_any_dtype(frame, shown, tmp_path):
    from PIL import Image

    film(frame, tmp_path / "game.gif")
    with Image.open(tmp_path / "game.gif") as gif:
        np.testing.assert_array_equal(gif.convert("RGB"), shown)


def test_an_mp4_keeps_the_colours_of_int64_frames(tmp_path):
    from imageio_ffmpeg import get_ffmpeg_exe

    film(COLOURS // 2, tmp_path / "game.mp4")
    as_raw = ["-frames:v", "1", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    command = [get_ffmpeg_exe(), "-nostdin", "-i", tmp_path / "game.mp4", *as_raw]
    first = subprocess.run(command, capture_output=True, check=True, timeout=60).stdout
    shown = np.frombuffer(first, np.uint8).reshape(COLOURS.shape)
    np.testing.assert_allclose(shown[8, [4, 28]], COLOURS[8, [4, 28]] // 2, atol=6)


@pytest.mark.parametrize("frame", [np.zeros((3, 8, 8)), np.zeros((0, 8, 3)), [["a"]], "text"])
def test_what_is_no_picture_is_refused(frame, tmp_path):
    with pytest.raises(marlvec.GameDataError, match=r"shape \(height, width, 3\)"):
        film(frame, tmp_path / "game.gif")


# Summaries.


def test_the_summary_has_the_tables_figures_and_suits_csv():
    class Scored(Game):
        def step(self, actions):
            result = super().step(actions)
            result[1].update(p0=self.seed, p1=2)
            return result

    summary = marlvec.evaluate(Scored(length=1), "random", 4).summary()
    assert summary[0] == {
        "side": "p0",
        "episodes": 4,
        "mean_return": 1.5,
        "return_error": pytest.approx(math.sqrt(5 / 3) / 2),
        "wins": 1,
        "win_rate": 0.25,
        "win_rate_error": 0.25,
    }
    assert {type(value) for row in summary for value in row.values()} == {str, int, float}
    text = io.StringIO()
    csv.DictWriter(text, list(summary[0])).writerow(summary[1])
    assert text.getvalue().startswith("p1,4,2.0,0.0,2,0.5,0.288")


def test_the_summary_of_one_episode_has_no_errors_and_skips_episodes_without_the_side():
    [row] = marlvec.evaluate(Game(agents=1), "random", 1).summary()
    assert math.isnan(row["return_error"]) and math.isnan(row["win_rate_error"])
    result = marlvec.evaluate([Game(), Game(agents=1)], "random", 4)
    assert result.summary()[1]["mean_return"] == result.returns["p1"][::2].mean()
