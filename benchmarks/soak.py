"""Runs marlvec for long and treats it badly. Exits non-zero if anything is lost, wrong or leaked.

python benchmarks/soak.py                     # every part
python benchmarks/soak.py kills --scale 0.1   # a tenth of one part
"""

import argparse
import gc
import logging
import random
import sys
import threading
import time

import numpy as np
import psutil
from gymnasium import spaces
from pettingzoo import ParallelEnv

import marlvec

MOST_GROWTH = 2_000_000  # bytes: two for each step of a million, or 4 kB for each of 500 cycles


class Walk(ParallelEnv):
    """Two random walks. Every observation depends on the seed and on all the actions so far."""

    metadata = {"name": "walk"}
    possible_agents = ["left", "right"]
    _observations = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    _actions = spaces.Discrete(3)

    def observation_space(self, agent):
        return self._observations

    def action_space(self, agent):
        return self._actions

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = random.Random(seed)
        self.agents, self.t, self.place = list(self.possible_agents), 0, 0.0
        return self.observe(), {agent: {} for agent in self.agents}

    def observe(self):
        return {a: np.array([self.t, self.place, i]) for i, a in enumerate(self.agents)}

    def step(self, actions):
        self.t += 1
        self.place += self.random.random() + sum(actions.values())
        agents, observations, over = self.agents, self.observe(), self.t == 25
        self.agents = [] if over else agents
        infos = {agent: {"place": self.place} if self.t % 5 == 0 else {} for agent in agents}
        flags = dict.fromkeys(agents, over), dict.fromkeys(agents, False)
        return observations, dict.fromkeys(agents, self.place), *flags, infos


def require(condition, complaint):
    if not condition:
        sys.exit(f"FAILED: {complaint}")


def shares(total, spawned):
    """How many to do under each start method. A fork costs a hundredth of a spawn."""
    if sys.platform != "linux":
        return {"spawn": total}
    some = max(1, round(total * spawned))
    return {"fork": total - some, "spawn": some}


def usage(pids=()):
    """The private memory and the descriptors of this process and of those."""
    gc.collect()
    processes = [psutil.Process(pid) for pid in (None, *pids)]
    count = psutil.Process.num_handles if psutil.WINDOWS else psutil.Process.num_fds
    return np.array([[p.memory_full_info().uss, count(p)] for p in processes]).sum(axis=0)


def flat(before, after):
    growth, descriptors = after - before
    text = f"memory {growth / 1e6:+.2f} MB, descriptors {descriptors:+d}"
    require(growth < MOST_GROWTH and descriptors <= 0, text)
    return text


def same_rows(ours, theirs, rows):
    places = [[info.get("place") for info in result[-1]] for result in (ours, theirs)]
    pairs = [*zip(ours[:-1], theirs[:-1]), map(np.array, places)]
    return all(np.array_equal(a[rows], b[rows]) for a, b in pairs)


def survive_one_kill(env, calm):
    """Plays both until a worker, killed at a random moment, has been replaced, and then on."""
    worker = random.randrange(len(env.worker_pids))
    harmed = env.row_copies // 2 == worker
    before, seed = env.restarts, random.randrange(2**30)
    killer = threading.Timer(random.uniform(0, 0.01), psutil.Process(env.worker_pids[worker]).kill)
    killer.start()
    ours, theirs = env.reset(seed=seed), calm.reset(seed=seed)
    require(same_rows(ours, theirs, slice(None)), "a reset differs from the undisturbed one")
    in_reset = env.restarts > before  # which is done again, so no game is lost
    truncations, steps_after = 0, 0
    while steps_after < 3:
        if random.random() < 0.2:
            env.get_attr("possible_agents")
        actions, last = np.random.randint(3, size=env.num_envs), ours[0]
        ours, theirs = env.step(actions), calm.step(actions)
        flagged = np.array([info.get("worker_restarted", False) for info in ours[4]])
        if flagged.any():
            truncations += 1
            require((flagged == harmed).all(), "other rows than the lost ones were flagged")
            require(ours[3][harmed].all(), "a lost game was not truncated")
            finals = [ours[4][row]["terminal_observation"] for row in np.flatnonzero(harmed)]
            require(np.array_equal(finals, last[harmed]), "the last good observation was lost")
        rows = ~harmed if truncations else slice(None)
        require(same_rows(ours, theirs, rows), "a step differs from the undisturbed one")
        steps_after += env.restarts > before
    killer.join()
    require(env.restarts == before + 1, "one kill did not give one restart")
    require(truncations == (not in_reset), f"one kill gave {truncations} truncations")
    return in_reset


def kills(scale):
    counts, in_resets = shares(round(1000 * scale), 0.2), 0
    for method, count in counts.items():
        with (
            marlvec.concat_vec_envs(Walk, 6, 3, max_restarts=count, start_method=method) as env,
            marlvec.concat_vec_envs(Walk, 6) as calm,
        ):
            descriptors = usage()[1]
            in_resets += sum(survive_one_kill(env, calm) for _ in range(count))
            require(usage()[1] <= descriptors, "restarts leak descriptors")
    return f"survived {counts}, {in_resets} of them in a reset; all other rows as if undisturbed"


def cycles(scale):
    def cycle(method):
        with marlvec.concat_vec_envs(Walk, 4, 2, start_method=method) as env:
            env.reset(seed=0)
            env.step([1] * 8)

    counts = shares(round(500 * scale), 0.03)
    for method in counts:
        cycle(method)
    before = usage()
    for method, count in counts.items():
        for _ in range(count):
            cycle(method)
    return f"opened and closed {counts}; {flat(before, usage())}"


def steps(scale):
    count, actions = round(1_000_000 * scale), np.ones(4, int)
    with marlvec.concat_vec_envs(Walk, 2, 2) as env:
        env.reset(seed=0)
        for _ in range(1000):
            env.step(actions)
        before = usage(env.worker_pids)
        for _ in range(count):
            env.step(actions)
        return f"{count:,} steps of 2 workers; with them, {flat(before, usage(env.worker_pids))}"


def wide(scale):
    count = max(2, round(64 * scale))
    with (
        marlvec.concat_vec_envs(Walk, count, count) as env,
        marlvec.concat_vec_envs(Walk, count) as calm,
    ):
        require(len(set(env.worker_pids)) == count, "some workers are missing")
        env.reset(seed=0)
        calm.reset(seed=0)
        for actions in np.random.randint(3, size=(200, env.num_envs)):
            require(same_rows(env.step(actions), calm.step(actions), slice(None)), "rows differ")
    return f"{count} spawned workers, 200 steps equal to those in one process"


def main():
    parts = {part.__name__: part for part in (kills, cycles, steps, wide)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(parts)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every count")
    arguments = parser.parse_args()
    if not set(arguments.parts) <= set(parts) or arguments.scale < 0.01:
        parser.error(f"choose among {', '.join(parts)}, and a scale of 0.01 or more")
    logging.getLogger("marlvec").setLevel(logging.ERROR)  # each restart is a warning
    for name in arguments.parts or parts:
        began = time.monotonic()
        outcome = parts[name](arguments.scale)
        require(not psutil.Process().children(), f"{name} left processes behind")
        print(f"{name}: {outcome} ({time.monotonic() - began:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
