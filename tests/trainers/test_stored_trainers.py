"""A TorchRL env that a release stored opens. See `tests/stored/store_release.py`."""

import pickle
import zipfile
from pathlib import Path

import marlvec


def test_a_stored_torchrl_env_plays():
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored" / "8424c87.zip") as archive:
        env = pickle.loads(archive.read("trainers/TorchRLEnv"))
    with env:
        assert type(env) is marlvec.TorchRLEnv and env.rollout(9).shape == (2, 5)
