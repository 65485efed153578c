"""Large images are written straight into the arrays that the caller gets. They must stay put."""

import os
import pickle
import signal

import numpy as np
import pytest
from games import Game, at
from gymnasium import spaces

import marlvec

SHAPE = (96, 96, 3)


class Screen(Game):
    """Every pixel is 10 * seed + step. With `nested`, beside a smaller image and the step."""

    def __init__(self, nested=False, length=200, **kwargs):
        super().__init__(length=length, **kwargs)
        self.nested = nested
        self._observation_space = image = spaces.Box(0, 255, SHAPE, np.uint8)
        if nested:
            radar = spaces.Box(0, 255, (5, 7), np.float32)
            self._observation_space = spaces.Dict(image=image, radar=radar, t=spaces.Discrete(201))

    def observe(self, agent, action=0):
        image = np.full(SHAPE, 10 * self.seed + self.t, np.uint8)
        if not self.nested:
            return image
        return {"image": image, "radar": image[:5, :7, 0].astype(np.float32), "t": self.t}


def shows(images, t, seeds=(0, 0, 1, 1)):
    return [np.unique(image).tolist() for image in images] == [[10 * seed + t] for seed in seeds]


def step(env):
    return env.step([0] * env.num_envs)[0]


@pytest.mark.parametrize("base_class", ["gymnasium", "gymnasium_v1"])
def test_whatever_is_kept_of_a_batch_stays_as_it_was(make, base_class):
    env = make(Screen(), 2, base_class=base_class)
    env.reset(seed=0)
    keepers = [
        lambda batch: batch,
        lambda batch: batch[:, 1:, ::2][:, 0],
        list,
        memoryview,
        lambda batch: np.frombuffer(batch, np.uint8).reshape(4, -1),
        lambda batch: pickle.PickleBuffer(batch).raw().cast("B", (4, batch[0].size)),
    ]
    kept = {}
    for turn, keep in enumerate(keepers * 2):
        for t in range(6 * turn + 1, 6 * turn + 6):  # these are dropped, and their memory reused
            assert shows(step(env), t)
        kept[t + 1] = keep(step(env))
        if len(kept) > 2:
            del kept[min(kept)]
        assert all(shows(np.asarray(part), then) for then, part in kept.items())


def test_every_batch_can_be_kept_and_written_and_outlives_close(make):
    env = make(Screen(nested=True), 2)
    batches = [env.reset(seed=0)[0], *(step(env) for _ in range(8))]
    env.reset(seed=5)
    step(env)
    env.close()
    for batch in batches:
        batch["image"] += 1
    for t, batch in enumerate(batches):
        assert shows(batch["image"], t + 1) and shows(batch["radar"], t)
        assert batch["t"].tolist() == [t] * 4


def test_an_ending_gives_the_last_image_and_the_next_games_first(make):
    env = make(Screen(length=2), 2)
    env.reset(seed=0)
    first = step(env)
    images, *_, infos = env.step([0] * 4)
    for _ in range(3):
        step(env)
    assert shows(first, 1) and shows(images, 0)
    assert shows([info["terminal_observation"] for info in infos], 2)


def test_other_calls_leave_a_kept_batch_alone(make):
    env = make(Screen(hook=at(2, lambda: 1 / 0, seed=1)), 2)
    env.reset(seed=0)
    kept = step(env)
    with pytest.raises(ZeroDivisionError):
        step(env)
    assert shows(env.reset(seed=2)[0], 0, (2, 2, 3, 3))
    env.step_async([0] * 4)
    env.env_method("pid")
    assert shows(env.step_wait()[0], 1, (2, 2, 3, 3))
    env.step_async([0] * 4)  # never waited for
    env.async_reset(seed=4)
    assert shows(env.recv(2)[0], 0, (4, 4, 5, 5))
    env.send([0] * 4, [0, 1])
    assert shows(env.recv(2)[0], 1, (4, 4, 5, 5))
    assert shows(kept, 1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("closed", [False, True])
def test_a_forked_child_has_batches_of_its_own(vec, closed):
    env = vec(Screen(), 2, num_cpus=2, start_method="fork")
    env.reset(seed=0)
    dropped, kept = step(env), step(env)
    if closed:
        env.close()
    source, sink = os.pipe()
    if not (child := os.fork()):
        code = 1
        try:
            os.close(sink)
            os.read(source, 1)
            kept[:] = 99
            code = 0 if shows(dropped, 1) else 2
        finally:
            os._exit(code)
    try:
        dropped[:] = 77
        del dropped
        assert closed or all(shows(step(env), t) for t in range(3, 8))
    finally:
        os.close(source)
        os.close(sink)
        status = os.waitpid(child, 0)[1]
    assert os.waitstatus_to_exitcode(status) == 0
    assert shows(kept, 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_that_uses_the_env_cannot_disturb_a_step(vec):
    env = vec(Screen(), 2, num_cpus=2, start_method="fork")
    env.reset(seed=0)
    kept = step(env)
    source, sink = os.pipe()
    if not (child := os.fork()):
        refusals = 0
        try:
            os.read(source, 1)
            for use in (lambda: env.step([2] * 4), env.reset):
                with pytest.raises(marlvec.ClosedError, match="forked child"):
                    use()
                refusals += 1
        finally:
            os._exit(refusals)
    for worker in env.worker_pids:  # so that the child acts before they have read the step
        os.kill(worker, signal.SIGSTOP)
    env.step_async([0] * 4)
    os.write(sink, b"!")
    status = os.waitpid(child, 0)[1]
    for worker in env.worker_pids:
        os.kill(worker, signal.SIGCONT)
    os.close(source)
    os.close(sink)
    images, rewards, *_ = env.step_wait()
    assert os.waitstatus_to_exitcode(status) == 2
    assert shows(images, 2) and shows(kept, 1) and rewards.tolist() == [1] * 4


def test_workers_write_into_the_array_that_is_returned(vec):
    env = vec(Screen(), 2, num_cpus=2)
    env.reset(seed=0)
    batches = [step(env) for _ in range(4)]
    assert [batch.flags.owndata for batch in batches] == [False, False, False, True]
    address = batches.pop(1).ctypes.data
    assert step(env).ctypes.data == address
