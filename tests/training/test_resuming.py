"""A `GameEvalCallback` in a resumed run continues its log, and keeps its best model."""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from games import Game
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import marlvec
from marlvec.sb3 import GameEvalCallback

SMALL = {"n_steps": 4, "batch_size": 4, "n_epochs": 1, "seed": 0, "device": "cpu"}
pytestmark = pytest.mark.usefixtures("one_torch_thread")


class Graded(Game):
    """p0 earns what the reset's options say, and p1 earns 5."""

    def step(self, actions):
        result = super().step(actions)
        result[1].update(p0=self.options["score"], p1=5)
        return result


@pytest.fixture
def run(vec, tmp_path):
    """Trains the same model for 4 more steps, with a new callback that finds this score."""
    options = {"learners": ["p0"], "opponent": "random", "base_class": "stable_baselines3"}
    model = PPO("MlpPolicy", VecNormalize(vec(Game, 1, **options)), **SMALL)

    def run(score, games=2, afresh=False, **folders):
        folders = {"best_model_save_path": tmp_path, "log_path": tmp_path, **folders}
        settings = {"games": games, "eval_freq": 4, "reset_options": {"score": score}, **folders}
        callback = GameEvalCallback(Graded(length=1), verbose=0, **settings)
        model.learn(4, pickle.loads(pickle.dumps(callback)), reset_num_timesteps=afresh)
        return PPO.load(tmp_path / "best_model.zip").num_timesteps

    return run


def read_log(folder):
    with np.load(folder / "evaluations.npz") as log:
        return dict(log)


def as_released(folder):
    """Takes from the files what version 0.1.0 did not write."""
    log = read_log(folder)
    np.savez(folder / "evaluations.npz", **{k: v for k, v in log.items() if "rates" not in k})
    with zipfile.ZipFile(folder / "best_model.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist() if "marlvec" not in name}
    with zipfile.ZipFile(folder / "best_model.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_both_files_are_continued(run, tmp_path):
    assert run(7) == 4
    normalizer = (tmp_path / "best_vecnormalize.pkl").read_bytes()
    assert run(5) == 4 and (tmp_path / "best_vecnormalize.pkl").read_bytes() == normalizer
    assert run(8) == 12 and run(1) == 12
    log = read_log(tmp_path)
    assert {name: column.tolist() for name, column in log.items()} == {
        "timesteps": [4, 8, 12, 16],
        "results": [[7, 7], [5, 5], [8, 8], [1, 1]],
        "ep_lengths": [[1, 1]] * 4,
        "win_rates": [1, 0, 1, 0],
        "draw_rates": [0, 1, 0, 0],
    }
    assert log["ep_lengths"].dtype.kind == "i" and len(list(tmp_path.iterdir())) == 3


def test_the_best_model_needs_no_log(run):
    assert [run(score, log_path=None) for score in (-2, -3, -1)] == [4, 4, 12]


def test_a_best_model_that_is_gone_is_saved_again(run, tmp_path):
    run(7)
    (tmp_path / "best_model.zip").unlink()
    assert run(1) == 8


def test_the_files_of_a_release_are_continued_with_any_number_of_episodes(run, tmp_path):
    run(7)
    as_released(tmp_path)
    assert [run(6, games=3), run(2, games=1), run(9)] == [4, 4, 16]
    log, nan = read_log(tmp_path), np.nan
    np.testing.assert_array_equal(log["win_rates"], [nan, 1, 0, 1])
    expected = [[7, 7, nan], [6, 6, 6], [2, nan, nan], [9, 9, nan]]
    np.testing.assert_array_equal(log["results"], expected)


def test_what_cannot_be_continued_is_kept(run, tmp_path):
    run(7)
    as_released(tmp_path)
    log = tmp_path / "evaluations.npz"
    log.write_bytes(cut := log.read_bytes()[:100])  # as by a kill in mid-write
    with pytest.warns(marlvec.MarlvecWarning, match="kept as earlier_") as caught:
        assert run(1) == 8
    assert len(caught) == 2 and (tmp_path / "earlier_evaluations.npz").read_bytes() == cut
    assert PPO.load(tmp_path / "earlier_best_model.zip").num_timesteps == 4
    assert (tmp_path / "earlier_best_vecnormalize.pkl").exists()


def test_a_run_from_step_0_starts_afresh(run, tmp_path):
    assert [run(1), run(7)] == [4, 8]
    with pytest.warns(marlvec.MarlvecWarning, match="reset_num_timesteps=False"):
        assert run(2, afresh=True) == 4
    assert read_log(tmp_path)["results"].tolist() == [[2, 2]]


def test_a_write_that_is_cut_short_leaves_the_best_model_whole(run, tmp_path, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    run(1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(VecNormalize, "save", interrupt)
        run(9)
    assert PPO.load(tmp_path / "best_model.zip").num_timesteps == 4
    assert run(2) == 12


def test_a_new_run_in_several_calls_does_not_take_up_an_older_ones_files(run, vec, tmp_path):
    run(7)
    settings = {"games": 2, "eval_freq": 8, "reset_options": {"score": 1}, "verbose": 0}
    callback = GameEvalCallback(Graded(length=1), log_path=tmp_path, **settings)
    env = vec(Game, 1, 0, "stable_baselines3", learners=["p0"], opponent="random")
    model = PPO("MlpPolicy", env, **SMALL)
    for _ in range(2):
        model.learn(4, callback, reset_num_timesteps=False)
    assert read_log(tmp_path)["results"].tolist() == [[1, 1]]


def test_a_new_run_without_vecnormalize_removes_the_old_statistics(run, vec, tmp_path):
    run(7)
    settings = {"games": 2, "eval_freq": 4, "reset_options": {"score": 1}, "verbose": 0}
    callback = GameEvalCallback(Graded(length=1), best_model_save_path=tmp_path, **settings)
    env = vec(Game, 1, 0, "stable_baselines3", learners=["p0"], opponent="random")
    PPO("MlpPolicy", env, **SMALL).learn(4, callback)
    assert [path.name for path in tmp_path.glob("best*")] == ["best_model.zip"]


def steps_of_statistics(folder):
    """They have also seen the observation of the first reset."""
    return int(pickle.loads((folder / "best_vecnormalize.pkl").read_bytes()).obs_rms.count) - 1


@pytest.mark.parametrize(("fatal", "best"), [("best_model.zip", 4), ("best_vecnormalize.pkl", 8)])
def test_a_kill_at_a_rename_pairs_no_wrong_files(run, tmp_path, monkeypatch, fatal, best):
    def replace(path, target):
        if target.name == fatal:
            raise KeyboardInterrupt
        os.replace(path, target)

    run(1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace)
        run(9)
    assert PPO.load(tmp_path / "best_model.zip").num_timesteps == best
    assert not (tmp_path / "best_vecnormalize.pkl").exists()
    assert run(0) == best == steps_of_statistics(tmp_path)


@pytest.mark.parametrize("share", [0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999])
def test_a_best_model_that_was_cut_short_is_replaced(run, tmp_path, share):
    run(7)
    best = tmp_path / "best_model.zip"
    os.truncate(best, int(best.stat().st_size * share))
    with pytest.warns(marlvec.MarlvecWarning, match="cannot be read.*earlier_best_model.zip"):
        assert run(1) == 8 == steps_of_statistics(tmp_path)
