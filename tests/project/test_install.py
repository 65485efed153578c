"""The package installs and trains outside the checkout, from a wheel, an sdist and a git URL."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STEP = """
import importlib.resources, importlib.util, sys
import gymnasium, marlvec
assert marlvec.__file__.startswith(sys.prefix)
assert importlib.resources.files("marlvec").joinpath("py.typed").is_file()
assert not importlib.util.find_spec("torch")
with marlvec.concat_vec_envs(gymnasium.make("CartPole-v1"), 4, num_cpus=2) as env:
    env.reset(seed=0)
    print(len(env.worker_pids), env.step([0] * 4)[1].sum())
"""
# It borrows torch and SB3 from the tests' environment, after marlvec has been found in its own.
TRAIN = f"""
import sys
import marlvec
assert marlvec.__file__.startswith(sys.prefix)
sys.path.append({sysconfig.get_path("purelib")!r})
from stable_baselines3 import PPO
game = marlvec.mpe.simple_spread()
with marlvec.concat_vec_envs(game, 4, num_cpus=2, base_class="stable_baselines3") as env:
    model = PPO("MlpPolicy", env, n_steps=16, n_epochs=1).learn(192, marlvec.sb3.AgentStatistics())
print(model.num_timesteps, marlvec.evaluate(game, model, games=2).lengths.sum())
"""


@pytest.mark.timeout(600)
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_from_a_wheel_an_sdist_and_a_git_url(tmp_path, monkeypatch):
    def run(*command):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build"))
    run(sys.executable, "-m", "build", "--outdir", "dist", "source")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = tmp_path / "venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    pip = sys.executable, "-m", "pip", "--python", python
    (wheel,), (sdist,) = tmp_path.glob("dist/*-none-any.whl"), tmp_path.glob("dist/*.tar.gz")
    for source in (wheel, sdist, f"git+{ROOT.as_uri()}"):
        run(*pip, "install", "--no-compile", source)
        assert run(python, "-c", STEP).split() == ["2", "4.0"]  # with only what marlvec requires
        assert run(python, "-c", TRAIN).split() == ["192", "50"]
        run(*pip, "uninstall", "--yes", "marlvec")
