"""The guide's experiment: what its interruption keeps, and the signals that a scheduler sends."""

import io
import pickle
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from sb3_contrib import MaskablePPO
from torch.testing import assert_close
from waiting import wait_until

GUIDE = (Path(__file__).parents[2] / "docs" / "experiments.md").read_text(encoding="utf-8")
SELF_PLAY = GUIDE[GUIDE.index("## Who wins") :]  # the second of the guide's two scripts
SCRIPT = "\n".join(re.findall(r"^```python\n(.*?)^```", SELF_PLAY, re.DOTALL | re.MULTILINE))
LOGGED_GAME = """
class Logged(pettingzoo.utils.BaseWrapper):
    def reset(self, seed=None, options=None):
        with open("seeds", "a") as log:
            log.write(f"{seed}\\n")
        super().reset(seed, options)

game = Logged(game)
"""
# Notes what the run starts with, and says when it has made three updates and three evaluations.
WATCHED_RUN = """
calls = iter(range(10**9))

def watch(local_variables, global_variables):
    model = local_variables["self"]
    if not Path("began").exists():
        Path("began").write_bytes(pickle.dumps((model.num_timesteps, model.get_parameters())))
    if next(calls) == 26:
        Path("ready").touch()
    return True

train(ConvertCallback(watch))
"""


def endless_job():
    script = SCRIPT[: SCRIPT.index("def interrupt_halfway")] + WATCHED_RUN
    for old, new in [
        (r"(STEPS, SEED = )\d+", r"\g<1>10**9"),
        (r"(?m)^game = .*\n", lambda line: line[0] + LOGGED_GAME),
        (r"every=\d+", "every=256"),
        (r"games=\d+, eval_freq=\d+", "games=10, eval_freq=8"),
    ]:
        script, count = re.subn(old, new, script)
        assert count == 1
    return script


def run_until_signalled(folder, number):
    """Signals every process of the job, and returns what it leaves."""
    for name in ("seeds", "began", "ready"):
        (folder / name).unlink(missing_ok=True)
    command = [sys.executable, "-W", "error::UserWarning", "job.py"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as job:
        try:
            wait_until(lambda: job.poll() is not None or (folder / "ready").exists(), 120)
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
    left = pickle.loads((folder / "run/checkpoint.pkl").read_bytes())
    left["model"] = MaskablePPO.load(io.BytesIO(left["model"]))
    seeds = (int(seed) for seed in (folder / "seeds").read_text().split() if seed != "None")
    left["seeds"] = sorted(seed for seed in seeds if seed < 1_000_000)  # not the evaluations'
    left["began"] = pickle.loads((folder / "began").read_bytes())
    left["best"] = MaskablePPO.load(folder / "run/best_model.zip").num_timesteps
    with np.load(folder / "run/evaluations.npz") as log:
        return {**left, "log": dict(log)}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows sends no such signals")
@pytest.mark.timeout(300)
def test_a_job_that_is_signalled_loses_nothing_and_resumes_with_new_seeds(tmp_path):
    (tmp_path / "job.py").write_text(endless_job(), encoding="utf-8")
    first = run_until_signalled(tmp_path, signal.SIGTERM)
    second = run_until_signalled(tmp_path, signal.SIGUSR1)

    steps, (began, parameters) = first["model"].num_timesteps, second["began"]
    assert first["seeds"] == list(range(32)) and second["seeds"] == list(range(steps, steps + 32))
    assert began == steps + 32 and second["model"]._n_updates > first["model"]._n_updates > 0
    stored = first["model"].get_parameters()
    assert_close(parameters["policy"], stored["policy"], rtol=0, atol=0)
    assert_close(parameters["policy.optimizer"]["state"], stored["policy.optimizer"]["state"])
    seen = second["normalized"].obs_rms["observation"].count
    assert round(seen) == second["model"].num_timesteps + 2 * 32  # and two resets

    before, after = first["pool"].results, second["pool"].results
    assert "step_256" in before and set(after) > set(before) and before["random"].wins
    assert all(after[name][kind] >= n for name, own in before.items() for kind, n in own.items())

    rows = len(first["log"]["timesteps"])
    assert len(second["log"]["timesteps"]) >= rows + 2 and rows >= 2
    for name, column in first["log"].items():
        assert second["log"][name][:rows].tolist() == column.tolist()
    for run in (first, second):
        assert run["best"] == run["log"]["timesteps"][run["log"]["results"].mean(axis=1).argmax()]
