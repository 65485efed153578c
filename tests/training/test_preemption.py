"""The manual's script for pre-emption, under the signals that a scheduler sends a whole job."""

import io
import pickle
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from sb3_contrib import MaskablePPO
from waiting import wait_until

RECIPES = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")
LOGGED_GAME = """
class Logged(pettingzoo.utils.BaseWrapper):
    def reset(self, seed=None, options=None):
        with open("seeds", "a") as log:
            log.write(f"{seed}\\n")
        super().reset(seed, options)

game = Logged(game)
"""


def endless_script():
    script = re.search(r"## Saving on pre-emption.*?```python\n(.*?)```", RECIPES, re.DOTALL)[1]
    script, endless = re.subn(r"(STEPS, .* = )\d+", r"\g<1>10**9", script)
    script, logged = re.subn(r"(?m)^game = .*\n", lambda line: line[0] + LOGGED_GAME, script)
    assert endless == logged == 1
    return script


def run_until_signalled(folder, number, games):
    """Returns the checkpoint, and the seeds that the games were given."""
    log = folder / "seeds"
    log.write_text("")
    command = [sys.executable, "-W", "error::UserWarning", "job.py"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as job:
        try:
            wait_until(lambda: job.poll() is not None or log.read_text().count("\n") > games, 120)
            assert job.poll() is None, job.stderr.read()
            children = psutil.Process(job.pid).children(recursive=True)
            assert len(children) >= 2
            for process in [*children, job]:
                process.send_signal(number)
            errors = job.communicate(timeout=60)[1]
        finally:
            job.kill()
    assert job.returncode == 0, errors
    assert not psutil.wait_procs(children, timeout=10)[1]
    saved = pickle.loads((folder / "checkpoint.pkl").read_bytes())
    model = MaskablePPO.load(io.BytesIO(saved["model"]))
    seeds = sorted(int(seed) for seed in log.read_text().split() if seed != "None")
    return model, saved["normalized"].obs_rms["observation"], saved["pool"], seeds


@pytest.mark.skipif(sys.platform == "win32", reason="Windows sends no such signals")
@pytest.mark.timeout(300)
def test_a_job_saves_on_each_signal_and_resumes_with_new_seeds(tmp_path):
    (tmp_path / "job.py").write_text(endless_script(), encoding="utf-8")
    first, _, first_pool, first_seeds = run_until_signalled(tmp_path, signal.SIGTERM, games=120)
    second, moments, pool, seeds = run_until_signalled(tmp_path, signal.SIGUSR1, games=70)

    assert first_seeds == [0, 1, 2, 3] and seeds == [first.num_timesteps + i for i in range(4)]
    assert second.num_timesteps > first.num_timesteps and second._n_updates > first._n_updates > 0
    assert round(moments.count) == second.num_timesteps + 2 * 4  # and two resets
    assert "step_128" in first_pool.members and set(pool.results) > set(first_pool.results)
    played = [sum(sum(r.values()) for r in each.results.values()) for each in (first_pool, pool)]
    assert played[0] > 100 and played[1] > played[0] + 50
