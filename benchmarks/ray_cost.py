"""Measures what a step costs on Ray, and prints the tables of docs/clusters.md.

    scripts/offline.sh .venv/bin/python benchmarks/ray_cost.py

The contestants take short turns, one after another, and each ratio is the median over the
rounds, so that a machine whose speed drifts treats them alike.
"""

import argparse
import os
import platform
import statistics
import time
from typing import NamedTuple

import numpy as np
import ray
from gymnasium import spaces
from pettingzoo import ParallelEnv

import marlvec

AGENTS = ("a", "b", "c")
MANY = 16
SLOW_STEP = 0.05


class Sleeper(ParallelEnv):
    """Sleeps for `seconds` in each step, so that 16 copies need no more cores than one."""

    metadata = {"name": "sleeper"}
    render_mode = None
    possible_agents = list(AGENTS)
    seconds = 0.0

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (18,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(5)

    def reset(self, seed=None, options=None):
        self.agents = list(AGENTS)
        self.observations = dict.fromkeys(AGENTS, np.zeros(18, np.float32))
        return self.observations, {agent: {} for agent in AGENTS}

    def step(self, actions):
        if self.seconds:
            time.sleep(self.seconds)
        flags = dict.fromkeys(AGENTS, False)
        infos = {agent: {} for agent in AGENTS}
        return self.observations, dict.fromkeys(AGENTS, 0.0), flags, flags, infos


@ray.remote(num_cpus=1)
class Bare:
    """Plays no game."""

    def __init__(self):
        rows = len(AGENTS)
        self.reply = np.zeros((rows, 18), np.float32), np.zeros(rows), np.zeros((2, rows), bool)

    def nothing(self):
        pass

    def arrays(self, actions):
        return self.reply


class Turn(NamedTuple):
    """Seconds for one step."""

    wall: float
    cpu: float  # in this process, Ray's threads included


def race(contestants, rounds, seconds=0.25):
    turns = {name: [] for name in contestants}
    for number in range(rounds + 1):
        for name in list(contestants)[:: -1 if number % 2 else 1]:
            steps, cpu, start = 0, time.process_time(), time.perf_counter()
            while (spent := time.perf_counter() - start) < seconds:
                contestants[name]()
                steps += 1
            if number:  # the first round warms up
                turns[name].append(Turn(spent / steps, (time.process_time() - cpu) / steps))
    return turns


def median(turns):
    return Turn(*map(statistics.median, zip(*turns)))


def ratio(these, those):
    return statistics.median(this.wall / that.wall for this, that in zip(these, those))


def stepper(env, seconds=0.0):
    env.set_attr("seconds", seconds)
    env.reset(seed=0)
    actions = np.zeros(env.num_envs, np.int64)
    return lambda: env.step(actions)


def on_ray(actors):
    return marlvec.concat_vec_envs(Sleeper(), actors, actors, backend="ray")


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def ms(seconds):
    return f"{seconds * 1e3:.2f} ms"


def against_bare_calls(env, rounds):
    actions = np.zeros(len(AGENTS), np.int64)
    bare = [Bare.remote() for _ in range(2)]
    lean = [Bare.options(enable_task_events=False).remote() for _ in range(2)]
    rivals = {
        "bare calls that carry nothing": lambda: ray.get([a.nothing.remote() for a in bare]),
        "bare calls that carry the arrays": lambda: ray.get(
            [a.arrays.remote(actions) for a in bare]
        ),
        "bare calls that carry nothing, with task events off as in marlvec": lambda: ray.get(
            [a.nothing.remote() for a in lean]
        ),
    }
    turns = race({"marlvec": stepper(env), **rivals}, rounds)
    ours = turns.pop("marlvec")
    rows = [[name, ms(median(t).wall), f"{ratio(ours, t) - 1:+.0%}"] for name, t in turns.items()]
    table(
        ["Two actors", "One step", "marlvec's cost over it"],
        [["marlvec, with a game that takes no time", ms(median(ours).wall), ""], *rows],
    )
    for actor in bare + lean:
        ray.kill(actor)


def when_it_pays(env, rounds):
    rows, paying = [], None
    with marlvec.concat_vec_envs(Sleeper(), 2) as local:
        for seconds in (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.02):
            turns = race({"ray": stepper(env, seconds), "local": stepper(local, seconds)}, rounds)
            gain = ratio(turns["local"], turns["ray"])
            paying = (paying or seconds) if gain > 1 else None
            rows.append([f"{seconds * 1e3:g} ms", f"{gain:.2f}"])
    table(["A copy's step", "Speed of two actors over one process"], rows)
    if paying is None:
        print("Ray paid at none of these step times.\n")
    else:
        print(f"Of these step times, Ray pays from {paying * 1e3:g} ms.\n")


def scaling(env, rounds):
    """Returns the caller's CPU time for each actor in a step."""
    idle = median(race({"ray": stepper(env)}, rounds)["ray"])
    with marlvec.concat_vec_envs(Sleeper(), 1) as one:
        turns = race({"ray": stepper(env, SLOW_STEP), "one": stepper(one, SLOW_STEP)}, rounds)
    slow = f"{SLOW_STEP * 1e3:g} ms"
    table(
        [f"{MANY} actors", "Measured"],
        [
            [f"a step of games that sleep {slow}", ms(median(turns["ray"]).wall)],
            ["share of linear speed-up", f"{ratio(turns['one'], turns['ray']):.0%}"],
            ["a step of games that take no time", ms(idle.wall)],
            ["the caller's CPU time for each actor in it", ms(idle.cpu / MANY)],
        ],
    )
    return idle.cpu / MANY


def estimate(each):
    """Takes the caller's work for each actor to be serial, and added to the games' step."""
    steps = (0.05, 0.5, 5.0)
    table(
        ["Estimate for 100 nodes", "Added to a step"]
        + [f"Share of linear at {step:g} s" for step in steps],
        [
            [f"{actors} actors", f"{actors * each * 1e3:.0f} ms"]
            + [f"{step / (step + actors * each):.0%}" for step in steps]
            for actors in (100, 1600)
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    if os.environ.get("MARLVEC_OFFLINE") != "1":
        parser.error("Ray contacts outside addresses: run this through scripts/offline.sh")
    os.environ["RAY_enable_worker_prestart"] = "0"  # noqa: SIM112
    os.environ["RAY_prestart_worker_first_driver"] = "0"  # noqa: SIM112
    ray.init(address="local", num_cpus=MANY + 6, include_dashboard=False)
    print(
        f"Ray {ray.__version__}, Python {platform.python_version()}, {os.cpu_count()} cores, "
        f"load {os.getloadavg()[0]:.1f}, {rounds} rounds.\n"
    )
    with on_ray(2) as env:
        against_bare_calls(env, rounds)
        when_it_pays(env, (rounds + 2) // 3)
    with on_ray(MANY) as env:
        estimate(scaling(env, rounds))


if __name__ == "__main__":
    main()
