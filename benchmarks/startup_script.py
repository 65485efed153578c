"""A training script's first lines, timed. It prints the seconds and each worker's private bytes.

The imports are at the top, as in a user's script: ``multiprocessing``'s spawn repeats them. Each
line of input names a library and a start method, which a fresh fork of this script then tries.
"""

import importlib
import json
import multiprocessing
import sys
import time

import numpy as np
import psutil
import stable_baselines3  # noqa: F401
import supersuit
from mpe2 import simple_spread_v4


def main(library, method):
    concat = importlib.import_module(library).concat_vec_envs_v1
    options = {"start_method": method} if library == "marlvec" else {}
    multiprocessing.set_start_method(method, force=True)
    game = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
    start = time.perf_counter()
    env = concat(game, 8, num_cpus=2, base_class="stable_baselines3", **options)
    env.reset()
    seconds = time.perf_counter() - start
    for _ in range(100):  # a forked worker copies pages as it touches them
        env.step(np.zeros(env.num_envs, np.int64))
    pids = env.worker_pids if library == "marlvec" else [worker.pid for worker in env.venv.procs]
    private = [psutil.Process(pid).memory_full_info().uss for pid in pids]
    env.close()
    print(json.dumps([seconds, sum(private) / len(private)]), flush=True)


if __name__ == "__main__":
    print([], flush=True)
    for line in sys.stdin:
        trial = multiprocessing.get_context("fork").Process(
            target=main, args=line.strip().split("-")
        )
        trial.start()
        trial.join()
        if trial.exitcode:
            sys.exit(1)
