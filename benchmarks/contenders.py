"""How each library is set up and stepped.

Each contender is a context manager, entered in a process of its own. It yields a function that
takes a turn of so many seconds and returns the rows stepped per second.
"""

import contextlib
import copy
import importlib
import itertools
import multiprocessing
import time

import numpy as np

SB3 = "stable_baselines3"
_WARM_UP = 0.15  # of a turn: caches are cold and workers asleep after a pause


def timed(step):
    """Makes a turn of ``step``, which returns how many rows it has stepped."""

    def run(seconds):
        rows, clock = 0, time.perf_counter
        start = clock()
        while True:
            rows += step()
            if (elapsed := clock() - start) >= seconds:
                return rows / elapsed

    def turn(seconds):
        run(seconds * _WARM_UP)
        return run(seconds)

    return turn


def random_actions(space, rows, form=lambda batch: batch):
    """Endless batches of random actions, drawn and given their form before the clock starts."""
    space = copy.deepcopy(space)
    space.seed(0)
    batches = [np.array([space.sample() for _ in range(rows)]) for _ in range(31)]
    return itertools.cycle([form(batch) for batch in batches])


def _by_rows(env, actions):
    env.reset()
    result = None

    def step():
        nonlocal result  # held during the next step, as in a training loop
        result = env.step(next(actions))
        return len(result[1])

    return timed(step)


@contextlib.contextmanager
def marlvec(make, copies, num_cpus, base_class="gymnasium", **options):
    from marlvec import concat_vec_envs

    with concat_vec_envs(make, copies, num_cpus, base_class, **options) as env:
        yield _by_rows(env, random_actions(env.action_space, env.num_envs))


@contextlib.contextmanager
def marlvec_steps(make, copies, base_class="gymnasium", **options):
    """In-process, and in copy-steps a second, so that runs with unlike numbers of rows compare."""
    from marlvec import concat_vec_envs

    with concat_vec_envs(make, copies, 0, base_class, **options) as env:
        space = env.single_action_space if base_class == "gymnasium_v1" else env.action_space
        turn = _by_rows(env, random_actions(space, env.num_envs))
        yield lambda seconds: turn(seconds) * copies / env.num_envs


@contextlib.contextmanager
def marlvec_opponent(make, copies, team, model):
    """One team learns. The rest play at random, or are all played by one untrained model."""
    from stable_baselines3 import PPO

    from marlvec import concat_vec_envs

    learners = [agent for agent in make().possible_agents if agent.startswith(team)]
    options = {"learners": learners, "opponent": "random", "black_death": True}
    with concat_vec_envs(make, copies, "auto", SB3, **options) as env:
        if model:
            env.set_opponent(
                PPO("MlpPolicy", env, n_steps=8, batch_size=env.num_envs, device="cpu")
            )
        turn = _by_rows(env, random_actions(env.action_space, env.num_envs))
        yield lambda seconds: turn(seconds) / env.num_envs  # steps a second


@contextlib.contextmanager
def marlvec_first_ready(make, copies, num_cpus, min_copies):
    from marlvec import concat_vec_envs

    with concat_vec_envs(make, copies, num_cpus) as env:
        actions = random_actions(env.action_space, env.num_envs)

        def step():
            observations, *_, copy_ids = env.recv(min_copies)
            env.send(next(actions)[: len(observations)], copy_ids)
            return len(observations)

        env.async_reset(seed=0)
        yield timed(step)


@contextlib.contextmanager
def supersuit(make, copies, num_cpus, base_class="gymnasium"):
    from supersuit import concat_vec_envs_v1, pettingzoo_env_to_vec_env_v1

    multiprocessing.set_start_method("fork", force=True)
    env = concat_vec_envs_v1(pettingzoo_env_to_vec_env_v1(make()), copies, num_cpus, base_class)
    with contextlib.closing(env):
        yield _by_rows(env, random_actions(env.action_space, env.num_envs))


@contextlib.contextmanager
def pufferlib(make, copies, **settings):
    from pufferlib import emulation, vector

    def create(buf=None, seed=0):
        return emulation.PettingZooPufferEnv(make(), buf=buf, seed=seed)

    def narrowed(batch):
        return batch.astype(np.int32 if batch.dtype.kind == "i" else np.float32)

    multiprocessing.set_start_method("fork", force=True)
    with contextlib.closing(vector.make(create, num_envs=copies, **settings)) as env:
        actions = random_actions(env.single_action_space, env.agents_per_batch, narrowed)
        yield _by_rows(env, actions)


@contextlib.contextmanager
def ceiling(make, copies):
    """Two processes that each step half the games, and say nothing until the turn is over."""
    context = multiprocessing.get_context("fork")
    pipes = []
    for seeds in (range(copies // 2), range(copies // 2, copies)):
        ours, theirs = context.Pipe()
        context.Process(target=_run_free, args=(make, seeds, theirs), daemon=True).start()
        theirs.close()
        ours.recv()
        pipes.append(ours)

    def turn(seconds):
        for pipe in pipes:
            pipe.send(seconds)
        return sum(pipe.recv() for pipe in pipes)

    yield turn


def _run_free(make, seeds, pipe):
    games = [make() for _ in seeds]
    for game, seed in zip(games, seeds):
        game.reset(seed=seed)
    agents = games[0].possible_agents

    def by_game(batch):
        moves = iter(batch.tolist() if batch.ndim == 1 else batch)
        return [dict(zip(agents, moves)) for _ in games]

    actions = random_actions(games[0].action_space(agents[0]), len(games) * len(agents), by_game)

    def step():
        for game, moves in zip(games, next(actions)):
            game.step(moves)
            if not game.agents:
                game.reset()
        return len(games) * len(agents)

    turn = timed(step)
    pipe.send("ready")
    while True:
        pipe.send(turn(pipe.recv()))


@contextlib.contextmanager
def ppo(make, copies, library, num_cpus, hyperparameters, threads=None, rollout_threads=False):
    with contextlib.closing(sb3_env(make, copies, library, num_cpus)) as env:
        callback = None
        if rollout_threads:
            callback = importlib.import_module("marlvec.sb3").RolloutThreads()
        yield ppo_iterations(env, hyperparameters, threads, callback)


def sb3_env(make, copies, library, num_cpus):
    """The two lines of a usual script, with the names taken from marlvec or from SuperSuit."""
    multiprocessing.set_start_method("fork", force=True)  # for SuperSuit; marlvec ignores it
    module = importlib.import_module(library)
    env = module.pettingzoo_env_to_vec_env_v1(make())
    return module.concat_vec_envs_v1(env, copies, num_cpus, base_class=SB3)


def quiet_model(env, hyperparameters, threads=None, seed=0, algorithm=None):
    """SB3's PPO, or ``algorithm``, on the CPU and with no log."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.utils import set_random_seed

    if threads:
        torch.set_num_threads(threads)
    set_random_seed(seed)  # PPO(seed=) fails on SuperSuit's wrapper
    model = (algorithm or PPO)("MlpPolicy", env, device="cpu", **hyperparameters)
    model.set_logger(Logger(None, []))
    return model


def ppo_iterations(env, hyperparameters, threads=None, callback=None, algorithm=None):
    """A turn is one whole iteration of ``learn``, however long: a rollout and its updates."""
    model = quiet_model(env, hyperparameters, threads, algorithm=algorithm)

    def turn(seconds):
        before, start = model.num_timesteps, time.perf_counter()
        model.learn(model.n_steps * env.num_envs, callback, reset_num_timesteps=False)
        return (model.num_timesteps - before) / (time.perf_counter() - start)

    return turn
