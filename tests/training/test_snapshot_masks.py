"""A pool's snapshot of MAPPO obeys masks, also for observations that are already processed."""

import pickle

import numpy as np
from games import Masked
from stable_baselines3.common.vec_env import VecFrameStack

import marlvec
from marlvec.sb3 import MAPPO


def test_stacked_frames_can_be_passed_with_masks(vec, one_torch_thread):
    env = VecFrameStack(vec(Masked("info"), 2, base_class="stable_baselines3"), 2)
    model = MAPPO("MlpPolicy", env, n_steps=2, batch_size=8, n_epochs=1).learn(8)
    snapshot = pickle.loads(pickle.dumps(marlvec.OpponentPool({"old": model}))).members["old"]
    actions, _ = snapshot.predict(np.zeros((3, 8)), action_masks=np.eye(3, dtype=bool))
    assert actions.tolist() == [0, 1, 2]
