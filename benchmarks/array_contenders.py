"""The contenders of the sections on array games, in the form that `contenders` describes."""

import contextlib
import itertools
import multiprocessing
import time

import numpy as np

from . import contenders
from .contenders import SB3, timed
from .loads import array_game, mpe2_game

EPISODE = 25  # steps


def _random_moves(copies, agents):
    """Some batches of discrete moves, as [batch, agent, copy]."""
    return np.random.default_rng(0).integers(5, size=(31, agents, copies), dtype=np.int32)


@contextlib.contextmanager
def marlvec_by_agent(make, copies):
    """The PettingZoo interface, which needs no padding for agents whose spaces differ."""
    from marlvec import concat_vec_envs

    with concat_vec_envs(make, copies, "auto", "pettingzoo") as env:
        agents = env.possible_agents
        batches = [contenders.random_actions(env.action_space(agent), copies) for agent in agents]
        actions = itertools.cycle([dict(zip(agents, map(next, batches))) for _ in range(31)])
        env.reset()
        result = None

        def step():
            nonlocal result
            result = env.step(next(actions))
            return copies * len(agents)

        yield timed(step)


@contextlib.contextmanager
def vmas(copies, threads=None):
    """All episodes end together, so one vectorised `reset` serves."""
    import torch
    import vmas

    if threads:
        torch.set_num_threads(threads)
    env = vmas.make_env("simple_spread", copies, continuous_actions=False, max_steps=EPISODE)
    actions = itertools.cycle(torch.as_tensor(_random_moves(copies, env.n_agents)))
    result = None

    def step():
        nonlocal result
        result = env.step(list(next(actions)))
        if result[2].all():
            env.reset()
        return copies * env.n_agents

    yield timed(step)


@contextlib.contextmanager
def jaxmarl(copies, scan):
    """A compiled step of all copies, called from Python; or 31 of them in one `lax.scan`."""
    import jax
    import jaxmarl

    jax.config.update("jax_platforms", "cpu")
    env = jaxmarl.make("MPE_simple_spread_v3")

    def advance(carry, moves):
        key, drawn = jax.random.split(carry[0])
        actions = dict(zip(env.agents, moves))
        seen, state, *rest = jax.vmap(env.step)(jax.random.split(drawn, copies), carry[1], actions)
        return (key, state), (seen, *rest)

    key, moves = jax.random.key(0), _random_moves(copies, env.num_agents)
    carry = key, jax.jit(jax.vmap(env.reset))(jax.random.split(key, copies))[1]
    compiled = jax.jit((lambda *given: jax.lax.scan(advance, *given)) if scan else advance)
    actions = itertools.cycle([jax.numpy.asarray(batch) for batch in ([moves] if scan else moves)])
    rows = moves.size if scan else moves[0].size

    def step():
        nonlocal carry
        carry, result = compiled(carry, next(actions))
        result[0][env.agents[0]].block_until_ready()
        return rows

    step(), step()  # compiles
    yield timed(step)


@contextlib.contextmanager
def mappo(copies, library, num_cpus):
    """A turn is one iteration of the MAPPO example. It returns the seconds and the mean return."""
    from examples.train_mappo import MAPPO
    from marlvec import concat_vec_envs

    if library == "supersuit":
        env = _SuperSuitWithState(mpe2_game("simple_spread"), copies, num_cpus)
    else:
        make = array_game if library == "array" else mpe2_game
        env = concat_vec_envs(make("simple_spread"), copies, num_cpus)
    with contextlib.closing(env):
        trainer = MAPPO(env, seed=0)

        def turn(seconds):
            start = time.perf_counter()
            score = trainer.iterate()
            return time.perf_counter() - start, score

        yield turn


class _SuperSuitWithState:
    """SuperSuit gives no global state, but that of an MPE game is its observations, joined."""

    def __init__(self, game, copies, num_cpus):
        from supersuit import concat_vec_envs_v1, pettingzoo_env_to_vec_env_v1

        multiprocessing.set_start_method("fork", force=True)
        self._env = concat_vec_envs_v1(pettingzoo_env_to_vec_env_v1(game), copies, num_cpus)
        self._copies, self._agents = copies, len(game.possible_agents)
        self.state_space = game.state_space

    def __getattr__(self, name):
        return getattr(self._env, name)

    def reset(self, seed):
        self._observations, infos = self._env.reset(seed=seed)
        return self._observations, infos

    def state(self):
        return self._observations.reshape(self._copies, -1)

    def step(self, actions):
        self._observations, rewards, terminations, truncations, infos = self._env.step(actions)
        for row in np.flatnonzero(truncations[:: self._agents]) * self._agents:
            last = [info["terminal_observation"] for info in infos[row : row + self._agents]]
            infos[row]["terminal_state"] = np.concatenate(last)
        return self._observations, rewards, terminations > 0, truncations > 0, infos


@contextlib.contextmanager
def sb3_mappo(copies, hyperparameters, critic_input, threads):
    """`marlvec.sb3.MAPPO` on the array simple_spread."""
    from marlvec import concat_vec_envs
    from marlvec.sb3 import MAPPO

    settings = {**hyperparameters, "critic_input": critic_input}
    with concat_vec_envs(array_game("simple_spread"), copies, 0, SB3) as env:
        yield contenders.ppo_iterations(env, settings, threads, algorithm=MAPPO)


@contextlib.contextmanager
def ppo_alone(copies, hyperparameters, threads):
    """No game and no vectoriser: SB3's own `VecEnv`, returning results that were made before."""
    from stable_baselines3.common.vec_env import VecEnv

    game = mpe2_game("simple_spread")
    agent, rows = game.possible_agents[0], copies * len(game.possible_agents)
    space, rng = game.observation_space(agent), np.random.default_rng(0)
    seen = rng.uniform(-1, 1, (rows, *space.shape)).astype(space.dtype)

    def result(ended):
        last = {"terminal_observation": seen[0], "TimeLimit.truncated": True}
        rewards = rng.random(rows, np.float32)
        return seen, rewards, np.full(rows, ended), [last if ended else {}] * rows

    results = itertools.cycle([result(step == EPISODE) for step in range(1, EPISODE + 1)])

    class NoWorkVecEnv(VecEnv):
        def reset(self):
            return seen

        def step_wait(self):
            observations, rewards, dones, infos = next(results)
            return observations, rewards.copy(), dones, infos  # PPO adds to the rewards

        def _ignore(self, *arguments):
            return [None] * rows

        step_async = close = get_attr = set_attr = env_method = env_is_wrapped = _ignore

    env = NoWorkVecEnv(rows, space, game.action_space(agent))
    yield contenders.ppo_iterations(env, hyperparameters, threads)
