"""A TorchRL env that a release stored opens. See `tests/stored/store_release.py`."""

import pickle
import zipfile
from pathlib import Path

import pytest

import marlvec


@pytest.mark.parametrize("release", ["8424c87", "3d485f9"])
def test_a_stored_torchrl_env_plays(release):
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored" / f"{release}.zip") as archive:
        env = pickle.loads(archive.read("trainers/TorchRLEnv"))
    with env:
        assert type(env) is marlvec.TorchRLEnv and env.rollout(9).shape == (2, 5)


def test_the_paths_that_these_classes_are_pickled_under_go_on_working():
    """They are not in `tests/stored/paths.txt`, whose test runs without these libraries."""
    assert pickle.loads(b"cmarlvec._interfaces.torchrl.env\nTorchRLEnv\n.") is marlvec.TorchRLEnv
    assert pickle.loads(b"cmarlvec._interfaces.agilerl\nAgileRLVecEnv\n.") is marlvec.AgileRLVecEnv
