"""What an editor and a type checker see."""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import marlvec
from marlvec._api import concat
from marlvec._base import options

SCRIPT = """
import marlvec

def game() -> object: ...

plain = marlvec.concat_vec_envs(game, 8, num_cpus="auto", timeout=5, restart_on=(OSError,))
reveal_type(plain)
reveal_type(marlvec.concat_vec_envs(game, 8, 2, "stable_baselines3"))
reveal_type(marlvec.concat_vec_envs(game, 8, base_class="gymnasium_v1", copy=False))
with marlvec.concat_vec_envs(game, 8, base_class="pettingzoo", learners=["red"]) as env:
    reveal_type(env)
    reveal_type(env.worker_pids)
marlvec.concat_vec_envs(game, 8, timeuot=5)  # wrong
marlvec.concat_vec_envs(game, 8, max_restarts="many")  # wrong
plain.recv("two")  # wrong
"""


def test_a_users_script_is_checked(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--hide-error-context", str(tmp_path / "script.py")]
    root = Path(marlvec.__file__).parents[1]
    lines = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.splitlines()
    revealed = [line.split('"')[1] for line in lines if "Revealed type" in line]
    assert [kind.split(".")[-1] for kind in revealed[:4]] == [
        "ProcConcatVec",
        "SB3VecEnv",
        "GymnasiumVecEnv",
        "PettingZooVecEnv",
    ]
    assert revealed[4].replace("builtins.", "") == "list[int]"
    refused = {int(line.split(".py:")[1].split(":")[0]) for line in lines if ": error:" in line}
    assert refused == {n for n, line in enumerate(SCRIPT.split("\n"), 1) if "# wrong" in line}


def test_every_option_is_a_named_and_described_keyword():
    names = [field.name for field in dataclasses.fields(options.Options)]
    parameters = inspect.signature(marlvec.concat_vec_envs).parameters.values()
    named = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    assert sorted(named) == sorted(names) == sorted(concat.Keywords.__annotations__)
    assert all(f"{name}: " in marlvec.concat_vec_envs.__doc__ for name in names)
