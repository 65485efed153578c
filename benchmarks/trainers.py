"""AgileRL's and TorchRL's interfaces beside those libraries' own vectorisers.

`scripts/test-trainers.sh bench` runs this, and it rewrites the table in docs/trainers.md.

The libraries take longer to import than to measure, so all contenders live in this one process.
Their idle workers block on pipes, or stop spinning within a turn's warm-up.
"""

import contextlib
import itertools
import random
import warnings
from pathlib import Path

import numpy as np

import marlvec

from . import page
from .contenders import timed
from .figures import Figure, number, table
from .loads import LOADS

PAGE = Path(__file__).parents[1] / "docs" / "trainers.md"
COPIES, WORKERS = 8, 2
ROUNDS, SECONDS = 7, 0.2
GAMES = ("small", "simple_spread")
OURS = "marlvec"


def step_agilerl(env):
    rng = np.random.default_rng(0)
    sizes = {agent: env.single_action_space(agent).n for agent in env.agents}
    actions = [{a: rng.integers(n, size=COPIES) for a, n in sizes.items()} for _ in range(17)]
    actions = itertools.cycle(actions)
    env.reset(seed=0)

    def step():
        env.step(next(actions))
        return COPIES

    return timed(step)


def step_torchrl(env):
    """Steps as a collector does, with the resets."""
    actions = itertools.cycle([env.full_action_spec.rand() for _ in range(17)])
    data = env.reset()

    def step():
        nonlocal data
        _, data = env.step_and_maybe_reset(data.update(next(actions)))
        return COPIES

    return timed(step)


def agilerl_envs(make):
    from agilerl.vector import AsyncPettingZooVecEnv

    yield "AsyncPettingZooVecEnv", AsyncPettingZooVecEnv([make] * COPIES, context="fork")
    yield OURS, marlvec.concat_vec_envs(make, COPIES, WORKERS, "agilerl")


def torchrl_envs(make):
    from torchrl.envs import ParallelEnv, PettingZooWrapper, SerialEnv

    def wrapped():
        return PettingZooWrapper(make())

    yield "ParallelEnv", ParallelEnv(COPIES, wrapped, mp_start_method="fork")
    yield "SerialEnv", SerialEnv(COPIES, wrapped)
    yield OURS, marlvec.concat_vec_envs(make, COPIES, WORKERS, "torchrl")


def race(envs, stepper):
    """Each env's rate in each round. A first round warms up, and is dropped."""
    with contextlib.ExitStack() as stack:
        turns = {name: stepper(stack.enter_context(contextlib.closing(env))) for name, env in envs}
        rates = {name: [] for name in turns}
        shuffler = random.Random(0)
        for _ in range(ROUNDS + 1):
            for name in shuffler.sample(list(turns), len(turns)):
                rates[name].append(turns[name](SECONDS))
    return {name: turns[1:] for name, turns in rates.items()}


def main():
    import torch

    page.split(PAGE, "trainers")
    warnings.filterwarnings("ignore", "PettingZoo in TorchRL is tested")
    torch.set_num_threads(1)
    rows = []
    for library, envs, stepper in [
        ("AgileRL", agilerl_envs, step_agilerl),
        ("TorchRL", torchrl_envs, step_torchrl),
    ]:
        for load in map(LOADS.get, GAMES):
            rates = race(envs(load.make), stepper)
            ours = rates.pop(OURS)
            for name, theirs in rates.items():
                medians = (number(Figure.of(turns).median) for turns in (theirs, ours))
                ratio = Figure.ratio(ours, theirs).show("x")
                rows.append([f"{library} `{name}`", load.title, *medians, ratio])
    parts = [
        table(["vectoriser", "game", "its steps/s", "marlvec's", "ratio (quartiles)"], rows),
        f"A step is one of one game. There are {COPIES} copies, in {WORKERS} workers for marlvec, "
        "and in a process each for `AsyncPettingZooVecEnv` and `ParallelEnv`. No policy runs, and "
        f"torch has one thread. Figures are medians of {ROUNDS} interleaved turns of {SECONDS} s.",
    ]
    text = page.compose([*parts, page.conditions(["torch", "agilerl", "torchrl"])])
    page.write(PAGE, "trainers", text)
    print(text)


if __name__ == "__main__":
    main()
