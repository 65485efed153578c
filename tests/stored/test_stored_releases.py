"""What users pickled with each release opens, whole, and works. See `store_release.py`."""

import importlib
import io
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from games import Game
from stored_games import Weighted, always_two, rollout

import marlvec
from marlvec._pickling.load import Unpickler

HERE = Path(__file__).parent
LINES = (HERE / "paths.txt").read_text().splitlines()
RECORDED = {tuple(line.split()) for line in LINES if not line.startswith("#")}
RELEASES = {
    path.stem: zipfile.ZipFile(io.BytesIO(path.read_bytes())) for path in HERE.glob("*.zip")
}


def each(start):
    """Runs a test on the entries of all releases whose names start so."""
    found = {
        f"{release}/{name}": zipfile.Path(archive, name)
        for release, archive in sorted(RELEASES.items())
        for name in archive.namelist()
        if name.startswith(start) and not name.endswith("/")
    }
    assert found, start
    return pytest.mark.parametrize("entry", found.values(), ids=found)


def load(entry):
    if entry.at.startswith("sb3/"):
        need_its_sb3(entry)
    return pickle.loads(entry.read_bytes())


def need_its_sb3(entry):
    """SB3 and NumPy do not open all that their later versions stored."""
    pytest.importorskip("stable_baselines3", entry.root.read("sb3/version").decode())
    pytest.importorskip("numpy", "2")


def find(module, name):
    return getattr(importlib.import_module(module), name)


def public_things():
    """By their public paths. The last two are returned to users, but not exported."""
    modules = [marlvec, marlvec.sb3, marlvec.mpe]
    things = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    things["Results"] = type(marlvec.OpponentPool({"any": "random"}).results["any"])
    things["CheckReport"] = marlvec.check.__globals__["CheckReport"]
    return {name: thing for name, thing in things.items() if callable(thing)}


def test_the_path_that_each_public_thing_is_pickled_under_is_recorded_and_goes_on_working():
    things = public_things().values()
    new = {(thing.__module__, thing.__qualname__) for thing in things} - RECORDED
    assert not new, "add to paths.txt:\n" + "\n".join(sorted(map(" ".join, new)))
    assert {find(*path) for path in RECORDED} >= set(things)


def test_so_is_each_private_path_that_a_stored_env_fn_names(monkeypatch):
    script = {"Game": Game, "GOAL": [], "TABLE": np.zeros(1 << 17)}
    exec("class Mine(Game):\n def goal(self): return GOAL", script)
    stored = pickle.dumps(marlvec.EnvFn(eval("lambda: Mine(hook=(GOAL, TABLE))", script)))
    named, find_class = set(), Unpickler.find_class
    monkeypatch.setattr(
        Unpickler, "find_class", lambda self, *path: named.add(path) or find_class(self, *path)
    )
    assert Unpickler(stored).load()().hook[0] is script["GOAL"]
    ours = {path for path in named if path[0].startswith("marlvec")}
    assert len(ours) > 4 and not ours - RECORDED


@each("names/")
def test_a_class_or_function_is_the_one_of_today(entry):
    assert load(entry) is find(*entry.name.rsplit(".", 1))


def test_an_old_path_opens_in_a_process_that_has_not_imported_marlvec():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).__name__)"
    stored = RELEASES["8424c87"].read("names/marlvec.evaluate")
    done = subprocess.run([sys.executable, "-c", script], input=stored, capture_output=True)
    assert done.stdout.split() == [b"evaluate"], done.stderr


@each("errors/")
def test_an_error_or_warning_keeps_its_class_and_fields(entry):
    error = load(entry)
    assert type(error) is find("marlvec._errors", entry.name)
    assert (str(error), error.copy_index) == ("the message", 3)


@each("envs/")
def test_a_vector_env_has_its_games_options_and_attributes(entry):
    shape, workers = entry.name.split("-")
    with load(entry) as env:
        assert (len(env.worker_pids), env.note) == (int(workers), "mine")
        assert env.row_agents == ["p1"] * 2 and list(env.get_attr("length")) == [5, 6]
        env.reset()
        env.step({"p1": [1, 1]} if shape == "pettingzoo" else [1, 1])
        assert env.last_actions == {"p0": 2, "p1": 1}


@each("scored_env")
def test_a_vector_env_has_its_teams_winner_and_statistics(entry):
    with load(entry) as env:
        env.reset()
        infos = [env.step([0, 0])[4] for _ in range(5)][-1]
        assert env.row_agents == ["p1"] * 2 and infos[0]["episode"]["r"] == 5
        pool = env._engine.recipe.options.opponent
        assert pool.results["two"].wins == 2  # though p0 has the higher return


@each("arrays/")
def test_an_array_game_and_its_env_play_as_they_did(entry, vec):
    pytest.importorskip("numpy", "2")
    game, env, played = load(entry)
    with env:
        np.testing.assert_allclose(rollout(env), played, atol=1e-6)
    np.testing.assert_allclose(rollout(vec(game, 2, base_class="pettingzoo")), played, atol=1e-6)
    new = getattr(marlvec.mpe, entry.name.partition("-")[0])()
    assert [name for name in vars(new) if not hasattr(game, name)] == []


@each("script/env_fn")
def test_a_scripts_factory_shares_its_globals_with_its_class(entry):
    pytest.importorskip("numpy", "2")
    if entry.root.read("script/python").decode() != "{}.{}".format(*sys.version_info):
        pytest.skip("code loads only on the version of Python that pickled it")
    game = pickle.loads(pickle.dumps(load(entry)))()
    goal, table = game.hook
    assert game.sees() == (["goal"], 5) and game.sees()[0] is goal
    assert game.length == 5 and table.sum() == 1 << 17


@each(("markov_factory", "tuple_factory"))
def test_a_factory_that_names_a_function_of_ours_builds_its_game(entry):
    with load(entry) as env:
        env.reset()
        rewards = env.step([0, 1, 2, 0])[1]
        assert (rewards - rewards[0]).tolist() == [0, 1, 2, 0]


@each("markov")
def test_a_markov_vector_env_opens(entry):
    pytest.importorskip("numpy", "2")  # the game holds a generator
    stored = load(entry)
    with stored() if isinstance(stored, marlvec.EnvFn) else stored as env:
        assert len(env.reset()[0]) == env.num_envs
        if entry.name != "markov_factory":
            assert env.black_death and env.par_env.length == 5


@each("aec")
def test_a_turn_based_vector_env_opens(entry):
    with load(entry) as env:
        env.reset()
        assert env.last()[0]["observation"].tolist() == [[5], [5]]


@each("env_fn")
def test_an_env_fn_opens_and_can_be_stored_again(entry):
    env_fn = pickle.loads(pickle.dumps(load(entry)))
    assert env_fn().length == 5 and env_fn() is not env_fn()


@each("tuple_game")
def test_a_tuple_game_opens(entry):
    game = load(entry)
    game.reset()
    assert game.step({"agent_0": 2, "agent_1": 1})[1] == {"agent_0": 2, "agent_1": 1}


@each("check_report")
def test_a_check_report_opens(entry):
    report = load(entry)
    assert report.ok and "concat_vec_envs" in report.call and "ok=True" in repr(report)


@each("evaluation")
def test_an_evaluation_has_all_that_one_of_today_has(entry):
    old = load(entry)
    new = marlvec.evaluate(Game(length=5), {"p0": always_two, "p1": "random"}, games=4)
    assert [name for name in dir(new) if name[0] != "_" and not hasattr(old, name)] == []
    assert old.agent_returns["p0"].tolist() == [15] * 4 and old.lengths.tolist() == [5] * 4
    assert sum(old.wins.values()) + old.draws == 4
    assert "15.00" in repr(old) and "15.00" in old._repr_html_()


@each("pool_results")
def test_a_pools_results_open(entry):
    results = load(entry)["two"]
    assert results.wins + results.draws + results["losses"] > 0


def small_model(vec, opponent):
    from stable_baselines3 import PPO

    options = {"learners": ["p1"], "opponent": opponent}
    env = vec(Game(length=5), 2, base_class="stable_baselines3", **options)
    settings = {"n_steps": 8, "batch_size": 16, "n_epochs": 1, "policy_kwargs": {"net_arch": [4]}}
    return PPO("MlpPolicy", env, seed=0, **settings)


def assert_serves(vec, callback):
    pool = getattr(callback, "_pool", None)
    model = small_model(vec, pool or always_two)
    model.learn(32, callback, log_interval=None)
    if pool is not None:
        assert "step_32" in pool.members
    elif isinstance(callback, marlvec.sb3.GameEvalCallback):
        assert callback.evaluations_timesteps == [16, 32] and 5 <= callback.best_mean_reward <= 15
    elif isinstance(callback, marlvec.sb3.AgentStatistics):
        assert model.logger.name_to_value["game/ep_len_mean"] == 5
    assert callback.num_timesteps == 32


@each(("sb3/new/", "sb3/used/"))
def test_a_callback_serves_a_new_run(entry, vec, one_torch_thread):
    if "used" in entry.at and sys.version_info[:2] != (3, 11):
        pytest.skip("a used callback holds SB3's globals, and with them Python 3.11's built-ins")
    callback = load(entry)
    assert type(callback) is getattr(marlvec.sb3, entry.name)
    assert_serves(vec, callback)


@each("sb3/model")
def test_callbacks_and_a_pool_inside_a_saved_model_open(entry, vec, one_torch_thread):
    from stable_baselines3 import PPO

    need_its_sb3(entry)
    kept = PPO.load(io.BytesIO(entry.read_bytes())).kept
    assert kept["pool"] is None or list(kept["pool"].members) == ["two", "step_32", "step_48"]
    for callback in kept["callbacks"].values():
        assert_serves(vec, callback)


@each(("sb3/pool", "sb3/gpu/pool"))
def test_a_pool_has_its_snapshots_weights_and_results(entry, vec, one_torch_thread):
    pool = load(entry)
    assert pool.weights == {"two": 1, "step_32": 2, "step_48": 3}
    assert sum(pool.results["two"].values()) > 0
    assert pool.members["step_48"].predict(np.zeros((3, 4)))[0].shape == (3,)
    pool.weights = {"two": 0, "step_32": 0, "step_48": 1}
    env = vec(Game(length=1), 2, learners=["p1"], opponent=pickle.loads(pickle.dumps(pool)))
    env.reset(seed=0)
    assert [info["opponent"] for info in env.step([0, 0])[4]] == ["step_48"] * 2


@each("sb3/frozen")
def test_a_frozen_policy_and_its_file_make_the_moves_that_they_made(entry, tmp_path):
    policy, file, observations, moves = load(entry)
    (tmp_path / "policy.pt").write_bytes(file)
    for each_policy in (policy, marlvec.sb3.FrozenPolicy.load(tmp_path / "policy.pt")):
        assert each_policy.predict(observations, deterministic=True)[0].tolist() == moves.tolist()


@each("gpu/env_fn")
def test_a_game_with_tensors_from_a_gpu_opens_without_one(entry, vec):
    env = vec(load(entry), 1)
    env.reset()
    assert env.step([0, 2])[1].tolist() == [1, 3]


@each("sb3/gpu/env")
def test_an_env_whose_opponent_was_on_a_gpu_opens_without_one(entry, one_torch_thread):
    with load(entry) as env:
        env.reset(seed=0)
        env.step([1, 1])
        assert env.last_actions["p1"] == 1 and env.last_actions["p0"] in (0, 1, 2)


def test_what_is_stored_on_a_gpu_today_opens_without_one(vec, monkeypatch):
    import torch

    if torch.cuda.is_available():
        pytest.skip("there is a GPU")
    weights = torch.tensor([1.0, 2.0, 3.0])
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        bare = pickle.dumps(weights)
        pool = marlvec.OpponentPool({"best": lambda agent, seen: [weights.argmax()] * len(seen)})
        stored = pickle.dumps(vec(Weighted(weights), 2, learners=["p1"], opponent=pool))
    with pytest.raises(RuntimeError, match="on a CUDA device"):
        pickle.loads(bare)
    with pickle.loads(stored) as env:
        env.reset()
        assert env.step([0, 1])[1].tolist() == [1, 2] and env.last_actions["p0"] == 2
