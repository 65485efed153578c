"""Stores what a user could have pickled with one release, as `tests/stored/<release>.zip`.

    git worktree add /tmp/release <commit>
    python tests/stored/store_release.py /tmp/release <name>

It needs Stable-Baselines3 and TorchRL. Run it once for each new release, and never again:
`test_stored_releases.py` opens these files to show that users' pickles still open. Nearly all the
games are importable ones, since code that is pickled by value loads on just one version of Python.
"""

import contextlib
import functools
import io
import pickle
import sys
import tempfile
import zipfile
from pathlib import Path

import cloudpickle
import numpy as np
import stable_baselines3
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

HERE = Path(__file__).resolve().parent
TREE, RELEASE = sys.argv[1:]
sys.path[:0] = [TREE, str(HERE), str(HERE.parent / "support")]

from games import Game, Nim  # noqa: E402
from stored_games import Pair, Weighted, always_two, as_vector, p1_wins, rollout, with_agents  # noqa: E402

import marlvec  # noqa: E402
from marlvec import _errors, sb3  # noqa: E402

SMALL = {"n_steps": 8, "batch_size": 16, "n_epochs": 1, "policy_kwargs": {"net_arch": [4]}}
LONG, LONGER = functools.partial(Game, length=5), functools.partial(Game, length=6)


def names():
    """Each public class and function, apart, so that a failure names it."""
    for module in (marlvec, sb3, marlvec.mpe):
        for name in module.__all__:
            if callable(thing := getattr(module, name)):
                yield f"names/{module.__name__}.{name}", thing


def errors():
    for name, kind in vars(_errors).items():
        if isinstance(kind, type) and issubclass(kind, Exception):
            error = kind("the message")
            error.copy_index = 3
            yield f"errors/{name}", error


def vector_envs():
    for shape in ("gymnasium", "gymnasium_v1", "pettingzoo", "stable_baselines3"):
        for cpus in (0, 2) if shape == "gymnasium" else (0,):
            options = {"learners": ["p1"], "opponent": always_two}
            with marlvec.concat_vec_envs([LONG, LONGER], 2, cpus, shape, **options) as env:
                env.note = "mine"
                yield f"envs/{shape}-{cpus}", env
    options = {"teams": {"red": ["p0"], "blue": ["p1"]}, "learners": ["blue"], "winner": p1_wins}
    options |= {"opponent": marlvec.OpponentPool({"two": always_two}), "episode_statistics": True}
    with marlvec.concat_vec_envs(LONG, 2, **options) as env:
        yield "scored_env", env
    yield "tuple_game", marlvec.tuple_env_to_parallel(Pair())
    for name, function in {"markov_factory": as_vector, "tuple_factory": with_agents}.items():
        with marlvec.concat_vec_envs(function(marlvec), 2) as env:
            yield name, env
    with marlvec.pettingzoo_env_to_vec_env_v1(LONG(), black_death=True) as env:
        yield "markov", env
        yield "markov_env_fn", marlvec.EnvFn(env)
    with marlvec.vectorize_aec_env_v0(Nim(5), 2) as env:
        yield "aec", env
    yield "env_fn", marlvec.EnvFn(LONG)


def array_games():
    """Each game, and an env of it, with what that env gave in this release."""
    for name in marlvec.mpe.__all__:
        for kind, continuous in {"discrete": False, "continuous": True}.items():
            game = getattr(marlvec.mpe, name)(max_cycles=3, continuous_actions=continuous)
            with marlvec.concat_vec_envs(game, 2, base_class="pettingzoo") as env:
                yield f"arrays/{name}-{kind}", (game, env, rollout(env))


def scripts():
    """A script's class and factory, with a global that they share and a large array."""
    script = {"Game": Game, "GOAL": ["goal"], "TABLE": np.ones(1 << 17), "LENGTH": 5}
    exec("class Mine(Game):\n def sees(self): return GOAL, LENGTH", script)
    factory = eval("lambda: Mine(length=LENGTH, hook=(GOAL, TABLE))", script)
    yield "script/python", "{}.{}".format(*sys.version_info).encode()
    yield "script/env_fn", marlvec.EnvFn(factory)


def trainers():
    """`make test-trainers` opens this. AgileRL's env is stored as those of `vector_envs` are."""
    with marlvec.concat_vec_envs(LONG, 2, base_class="torchrl") as env:
        yield "trainers/TorchRLEnv", env


def results():
    with contextlib.redirect_stdout(io.StringIO()):
        yield "check_report", marlvec.check(LONG)
    yield "evaluation", marlvec.evaluate(LONG, {"p0": always_two, "p1": "random"}, games=4)


def callbacks(pool):
    return {
        "AgentStatistics": sb3.AgentStatistics(7),
        "RolloutThreads": sb3.RolloutThreads(1),
        "SelfPlayCallback": sb3.SelfPlayCallback(pool, every=16, keep=2),
        "GameEvalCallback": sb3.GameEvalCallback(
            LONG, opponent="random", games=2, eval_freq=8, verbose=0
        ),
    }


def frozen_policies():
    """A policy that stacks and normalises, as a pickle and as a file, with moves that it made."""
    with marlvec.concat_vec_envs(LONG, 2, 0, "stable_baselines3") as env:
        model = PPO("MlpPolicy", VecNormalize(VecFrameStack(env, 2)), seed=0, **SMALL).learn(32)
        policy = sb3.FrozenPolicy(model)
    observations = np.random.default_rng(0).normal(0, 3, (50, 4))
    moves = policy.predict(observations, deterministic=True)[0]
    assert len(set(moves)) > 1
    with tempfile.TemporaryDirectory() as folder:
        policy.save(path := Path(folder) / "policy.pt")
        yield "sb3/frozen", (policy, path.read_bytes(), observations, moves)


def training():
    pool = marlvec.OpponentPool({"two": always_two})
    for name, callback in callbacks(pool).items():
        yield f"sb3/new/{name}", callback
    options = {"learners": ["p1"], "opponent": pool}
    with marlvec.concat_vec_envs(LONG, 2, 0, "stable_baselines3", **options) as env:
        model = PPO("MlpPolicy", VecNormalize(env), seed=0, **SMALL)
        for name, callback in callbacks(pool).items():
            model.learn(48, callback)
            with contextlib.suppress(pickle.PicklingError, TypeError):  # as it failed for users
                yield f"sb3/used/{name}", cloudpickle.dumps(callback)
        model.kept = {"pool": pool, "callbacks": callbacks(pool)}
        model.save(file := io.BytesIO())
        del model.kept
        yield "sb3/model", file.getvalue()
        pool.weights = {name: 1 + place for place, name in enumerate(pool.members)}
        yield "sb3/pool", pool
        yield "pool_results", pool.results
        yield from on_a_gpu(model, pool)


def on_a_gpu(model, pool):
    """From here on torch labels each tensor that it saves as it would on a GPU."""
    torch.serialization.register_package(0, lambda storage: "cuda:0", lambda storage, place: None)
    weighted = functools.partial(Weighted, torch.tensor([1.0, 2.0, 3.0]))
    yield "gpu/env_fn", marlvec.EnvFn(weighted)
    options = {"learners": ["p1"], "opponent": model}
    with marlvec.concat_vec_envs(LONG, 2, **options) as env:
        yield "sb3/gpu/env", env
    yield "sb3/gpu/pool", pool


torch.set_num_threads(1)
assert Path(marlvec.__file__).is_relative_to(TREE), marlvec.__file__
with zipfile.ZipFile(HERE / f"{RELEASE}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
    archive.writestr("sb3/version", stable_baselines3.__version__)
    groups = [names, errors, vector_envs, array_games, scripts, trainers, results, frozen_policies]
    for group in [*groups, training]:  # last, as it leaves torch pretending to have a GPU
        for name, value in group():
            archive.writestr(name, value if isinstance(value, bytes) else pickle.dumps(value))
