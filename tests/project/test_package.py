"""The public names, the direction of imports, and pickles from earlier releases."""

import ast
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import marlvec

PACKAGE = Path(marlvec.__file__).parent
STORED = Path(__file__).parents[1] / "stored"


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_public_names():
    expected = {
        "AECVecEnv",
        "AbsentAgentError",
        "ArgumentError",
        "ArgumentTypeError",
        "ArrayGame",
        "ArrayWrapper",
        "BackendError",
        "BatchTooLargeError",
        "ClosedError",
        "ConcatVecEnv",
        "EnvFn",
        "Evaluation",
        "GameDataError",
        "GameDataWarning",
        "GymnasiumVecEnv",
        "MakeCPUAsyncConstructor",
        "MarkovVectorEnv",
        "MarlvecError",
        "MarlvecWarning",
        "MissingPackageError",
        "OpponentPool",
        "OrderError",
        "PettingZooVecEnv",
        "ProcConcatVec",
        "RowIndexError",
        "UnlikeSpacesError",
        "UnpicklableEnvError",
        "UnsendableError",
        "UnsupportedError",
        "WorkerDiedError",
        "WorkerTimeoutError",
        "agent_indicator_v0",
        "array_game_to_parallel",
        "check",
        "concat_vec_envs",
        "concat_vec_envs_v0",
        "concat_vec_envs_v1",
        "evaluate",
        "frame_stack_v1",
        "gym_vec_env_v0",
        "pad_action_space_v0",
        "pad_observations_v0",
        "patch_supersuit",
        "pettingzoo_env_to_vec_env_v0",
        "pettingzoo_env_to_vec_env_v1",
        "stable_baselines3_vec_env_v0",
        "tuple_env_to_parallel",
        "vectorize_aec_env_v0",
    }
    assert set(marlvec.__all__) == expected | {"__version__"}
    assert public(marlvec) - {"mpe", "sb3"} == expected
    assert public(marlvec.sb3) == {
        "AgentStatistics",
        "FrozenPolicy",
        "GameEvalCallback",
        "MAPPO",
        "RolloutThreads",
        "SB3VecEnv",
        "SelfPlayCallback",
        "learn_together",
        "team_envs",
    }
    assert [m.name for m in pkgutil.iter_modules([str(PACKAGE)]) if m.name[0] != "_"] == [
        "mpe",
        "sb3",
    ]


def test_the_public_members():
    common = {
        "action_masks",
        "alive",
        "async_reset",
        "call",
        "close",
        "closed",
        "env_is_wrapped",
        "env_method",
        "get_attr",
        "has_attr",
        "metadata",
        "recv",
        "render",
        "render_mode",
        "reset",
        "restarts",
        "send",
        "set_attr",
        "set_opponent",
        "set_reset_options",
        "state",
        "step",
        "step_async",
        "step_wait",
        "worker_pids",
    }
    for kind, own in [
        (marlvec.ConcatVecEnv, "concat_obs is_vector_env"),
        (marlvec.ProcConcatVec, "concat_obs is_vector_env"),
        (marlvec.MarkovVectorEnv, "concat_obs is_vector_env"),
        (marlvec.GymnasiumVecEnv, ""),
        (marlvec.sb3.SB3VecEnv, "getattr_recursive"),
        (marlvec.PettingZooVecEnv, "action_space agents by_agent observation_space unwrapped"),
    ]:
        theirs = [base for base in kind.__mro__ if not base.__module__.startswith("marlvec")]
        assert public(kind) == common.union(own.split(), *map(public, theirs)), kind
    assert public(marlvec.AECVecEnv) == {
        "action_space",
        "agent_iter",
        "close",
        "last",
        "observation_space",
        "observe",
        "reset",
        "step",
    }


def test_importing_marlvec_loads_nothing_heavy():
    script = "import sys, marlvec; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "marlvec" in loaded.split()
    assert not {"torch", "stable_baselines3", "supersuit", "ray"} & set(loaded.split())


LAYERS = [
    "_errors",
    "_base",
    "_pickling",
    "_batch",
    "_games",
    "_opponents",
    "_runtime",
    "_interfaces",
    "_api",
    "_training",
    "_tools",
    "mpe",
    "sb3",
    "__main__",
    "__init__",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    assert {path.stem for path in PACKAGE.iterdir()} - {"py", "__pycache__"} == set(LAYERS)
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        depth = len(path.relative_to(PACKAGE).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                names = [node.module.split(".")[0]] if node.module else [n.name for n in node.names]
                assert all(name in LAYERS[: LAYERS.index(layer)] for name in names), (path, names)


def stored(name):
    return pickle.loads((STORED / f"format1_{name}.pickle").read_bytes())


def test_a_stored_env_fn_opens():
    assert stored("env_fn")().length == 5


@pytest.mark.parametrize(
    ("name", "kind", "workers"),
    [
        ("gymnasium", "ProcConcatVec", 2),
        ("gymnasium_v1", "GymnasiumVecEnv", 0),
        ("pettingzoo", "PettingZooVecEnv", 0),
        ("stable_baselines3", "SB3VecEnv", 0),
    ],
)
def test_a_stored_vector_env_opens_whole(name, kind, workers):
    with stored(name) as env:
        assert (type(env).__name__, len(env.worker_pids), env.note) == (kind, workers, "mine")
        assert env.row_agents == ["p1"] * 2 and list(env.get_attr("length")) == [5, 6]
        env.reset()
        env.step({"p1": [2, 2]} if name == "pettingzoo" else [2, 2])
        assert env.last_actions["p1"] == 2


def test_the_other_stored_classes_open():
    with stored("markov") as env:
        assert env.black_death and env.par_env.length == 5 and len(env.reset()[0]) == 2
    with stored("aec") as env:
        env.reset()
        assert env.last()[0]["observation"].tolist() == [[5], [5]]


def test_a_pickle_from_a_later_release_asks_for_an_upgrade():
    env_fn = stored("env_fn")
    with pytest.raises(marlvec.MarlvecError, match="Upgrade marlvec"):
        env_fn.__setstate__({**env_fn.__getstate__(), "format": 99})


def test_every_error_that_the_manual_names_is_exported():
    manual = " ".join(path.read_text("utf-8") for path in PACKAGE.parent.glob("docs/*.md"))
    ours = {name for name in vars(marlvec._errors) if name.endswith("Error")}
    assert "WorkerDiedError" in manual and ours <= set(marlvec.__all__)
    assert [name for name in sorted(ours) if name not in manual] == []
