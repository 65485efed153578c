"""Stores what a user could have pickled with one release, as `tests/stored/<release>.zip`.

    git worktree add /tmp/release <commit>
    python tests/stored/store_release.py /tmp/release <name>

It needs Stable-Baselines3 and TorchRL. Run it once for each new release, and never again:
`test_stored_releases.py` opens these files to show that users' pickles still open. Only importable
games are stored, since code that is pickled by value loads on just one version of Python.
"""

import contextlib
import functools
import io
import pickle
import sys
import zipfile
from pathlib import Path

import cloudpickle
import stable_baselines3
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

HERE = Path(__file__).resolve().parent
TREE, RELEASE = sys.argv[1:]
sys.path[:0] = [TREE, str(HERE), str(HERE.parent / "support")]

from games import Game, Nim  # noqa: E402
from stored_games import Pair, Weighted, always_two, as_vector, with_agents  # noqa: E402

import marlvec  # noqa: E402
from marlvec import _errors, sb3  # noqa: E402

SMALL = {"n_steps": 8, "batch_size": 16, "n_epochs": 1, "policy_kwargs": {"net_arch": [4]}}
LONG, LONGER = functools.partial(Game, length=5), functools.partial(Game, length=6)


def names():
    """Each public class and function, apart, so that a failure names it."""
    for module in (marlvec, sb3):
        for name in module.__all__:
            if callable(thing := getattr(module, name)):
                yield f"names/{module.__name__}.{name}", thing


def errors():
    """The first release exported few of these, but raised them all."""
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
    factories = {"markov_factory": as_vector}
    if hasattr(marlvec, "tuple_env_to_parallel"):
        factories["tuple_factory"] = with_agents
        yield "tuple_game", marlvec.tuple_env_to_parallel(Pair())
    for name, function in factories.items():
        with marlvec.concat_vec_envs(function(marlvec), 2) as env:
            yield name, env
    with marlvec.pettingzoo_env_to_vec_env_v1(LONG(), black_death=True) as env:
        yield "markov", env
        yield "markov_env_fn", marlvec.EnvFn(env)
    with marlvec.vectorize_aec_env_v0(Nim(5), 2) as env:
        yield "aec", env
    yield "env_fn", marlvec.EnvFn(LONG)


def trainers():
    """`make test-trainers` opens this. AgileRL's env is stored as those of `vector_envs` are."""
    if hasattr(marlvec, "TorchRLEnv"):
        with marlvec.concat_vec_envs(LONG, 2, base_class="torchrl") as env:
            yield "trainers/TorchRLEnv", env


def results():
    with contextlib.redirect_stdout(io.StringIO()):
        yield "check_report", marlvec.check(LONG)
    if hasattr(marlvec, "evaluate"):
        yield "evaluation", marlvec.evaluate(LONG, {"p0": always_two, "p1": "random"}, games=4)


def callbacks(pool):
    made = {"AgentStatistics": sb3.AgentStatistics(7), "RolloutThreads": sb3.RolloutThreads(1)}
    if pool is not None:
        made["SelfPlayCallback"] = sb3.SelfPlayCallback(pool, every=16, keep=2)
        made["GameEvalCallback"] = sb3.GameEvalCallback(
            LONG, opponent="random", games=2, eval_freq=8, verbose=0
        )
    return made


def training():
    pool = marlvec.OpponentPool({"two": always_two}) if hasattr(marlvec, "OpponentPool") else None
    for name, callback in callbacks(pool).items():
        yield f"sb3/new/{name}", callback
    options = {"learners": ["p1"], "opponent": pool or always_two}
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
        if pool is not None:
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
    if pool is not None:
        yield "sb3/gpu/pool", pool


torch.set_num_threads(1)
assert Path(marlvec.__file__).is_relative_to(TREE), marlvec.__file__
with zipfile.ZipFile(HERE / f"{RELEASE}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
    archive.writestr("sb3/version", stable_baselines3.__version__)
    for group in (names, errors, vector_envs, trainers, results, training):
        for name, value in group():
            archive.writestr(name, value if isinstance(value, bytes) else pickle.dumps(value))
