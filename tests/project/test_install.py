"""The package works when installed outside the checkout, with only what it requires."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = """
import importlib.resources, sys
import gymnasium, marlvec
assert marlvec.__file__.startswith(sys.prefix)
assert importlib.resources.files("marlvec").joinpath("py.typed").is_file()
with marlvec.concat_vec_envs(gymnasium.make("CartPole-v1"), 4, num_cpus=2) as env:
    env.reset(seed=0)
    print(len(env.worker_pids), env.step([0] * 4)[1].sum())
"""


@pytest.mark.timeout(600)
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_from_a_wheel_and_from_a_git_url(tmp_path):
    def run(*command):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build"))
    run(sys.executable, "-m", "build", "--outdir", "dist", "source")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = tmp_path / "venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    pip = sys.executable, "-m", "pip", "--python", python
    for source in (next((tmp_path / "dist").glob("*-none-any.whl")), f"git+{ROOT.as_uri()}"):
        run(*pip, "install", "--no-compile", source)
        assert run(python, "-c", SCRIPT).split() == ["2", "4.0"]
        run(*pip, "uninstall", "--yes", "marlvec")
