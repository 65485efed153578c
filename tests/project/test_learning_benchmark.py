"""`benchmarks/learning.py` runs, and reports what it trained. How well it learns is not tested."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("one_torch_thread")


def test_it_writes_the_scores_of_its_runs_and_trains_each_once(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks import learning

    guide, picture, folder = tmp_path / "guide.md", tmp_path / "curves.png", tmp_path / "runs"
    guide.write_text("<!-- bench:learning -->\n<!-- /bench:learning -->\n")
    monkeypatch.setattr(learning, "GUIDE", guide)
    monkeypatch.setattr(learning, "PICTURE", picture)
    monkeypatch.setattr(learning, "COPIES", 2)
    monkeypatch.setattr(learning, "SETTINGS", learning.SETTINGS | {"batch_size": 50, "n_epochs": 1})
    arguments = ["--seeds=0", "--steps=100", "--points=1", "--episodes=2", f"--folder={folder}"]
    learning.main(arguments)

    monkeypatch.delattr(learning, "train")
    learning.main([*arguments, "--write"])
    finals = [json.loads(path.read_text())["final"] for path in folder.iterdir()]
    assert len(finals) == 9
    assert all(f"{final:.1f} ({final:.1f} to" in guide.read_text() for final in finals)
    assert picture.read_bytes().startswith(b"\x89PNG")
