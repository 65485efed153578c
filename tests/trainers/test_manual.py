"""The code of docs/trainers.md runs, and its skrl recipe learns."""

import re
from pathlib import Path

import pytest
from odd_games import Choice

PAGE = (Path(__file__).parents[2] / "docs" / "trainers.md").read_text(encoding="utf-8")
AGILERL, TORCHRL, SKRL = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # skrl writes its logs there

    def run(code, **names):
        exec(code, names)
        return names

    return run


def test_agilerl(run):
    assert len(run(AGILERL)["agent"].fitness) == 1


def test_torchrl(run):
    assert run(TORCHRL)["batch"].shape == (8, 10)


def test_skrl_learns(run):
    assert run(SKRL)["games"].closed
    code = SKRL.replace("simple_spread_v4.parallel_env", "Choice")
    code = code.replace('"timesteps": 32', '"timesteps": 320')
    code = code.replace('"rollouts": 16', '"rollouts": 16, "discount_factor": 0.1')
    names = run(f"import skrl.utils\nskrl.utils.set_seed(0)\n{code}", Choice=Choice)
    rewards = names["agent"].memories["p_0"].get_tensor_by_name("rewards")
    assert rewards.mean() > 0.7  # chance earns a third
