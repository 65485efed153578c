"""Training while a node is killed. This file runs last, so that no node need be started again."""

import numpy as np
import pytest
import ray
from games import Game
from gymnasium import spaces
from waiting import all_ended, wait_for_ray

import marlvec


class Matching(Game):
    """Rewards the action that the observation shows."""

    def __init__(self):
        super().__init__(length=50)
        self._observation_space = spaces.Box(0, 1, (3,), np.float32)

    def observe(self, agent, action=0):
        return np.eye(3, dtype=np.float32)[self.t % 3]

    def reward(self, action):
        return float(action == (self.t - 1) % 3)


def test_ppo_trains_through_the_loss_of_a_node(on_ray, cluster):
    import torch
    from stable_baselines3 import PPO

    def nodes_of(env):
        return env.env_method("run", lambda _: ray.get_runtime_context().get_node_id())

    torch.set_num_threads(1)
    env = on_ray(Matching(), 4, 2, base_class="stable_baselines3", max_restarts=3)
    unprotected = on_ray(Matching(), 2, 2, base_class="stable_baselines3")
    unprotected.reset()
    before = nodes_of(env)
    survivor, doomed = before[0], before[-1]
    assert survivor != doomed and doomed in nodes_of(unprotected)
    truncated = []

    def sabotage(variables, _):
        infos = variables["infos"]
        truncated.extend(row for row, info in enumerate(infos) if "worker_restarted" in info)
        assert all(info["TimeLimit.truncated"] for info in infos if "worker_restarted" in info)
        if model.num_timesteps == 80:
            node = next(node for node in cluster.worker_nodes if node.node_id == doomed)
            pid = env.worker_pids[1]
            cluster.remove_node(node, allow_graceful=False)
            wait_for_ray(lambda: all_ended([pid]))
        return True

    model = PPO("MlpPolicy", env, n_steps=32, gamma=0.1, learning_rate=3e-3, seed=0, device="cpu")
    model.learn(2048, callback=sabotage)
    assert truncated == [4, 5, 6, 7] and env.restarts >= 1
    assert set(nodes_of(env)) == {survivor}
    assert model.predict(np.eye(3), deterministic=True)[0].tolist() == [0, 1, 2]
    with pytest.raises(marlvec.WorkerDiedError, match="was lost"):
        unprotected.step(np.zeros(4, int))
