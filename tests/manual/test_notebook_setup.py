"""The notebooks' first cell, in a clone and beside an uploaded wheel or zip, as on Colab."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("IPython")

ROOT = Path(__file__).parents[2]


@pytest.fixture
def clone(tmp_path):
    """All of the repository that pip reads."""
    folder = tmp_path / "marlvec-main"
    shutil.copytree(ROOT / "marlvec", folder / "marlvec", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("LICENSE", "README.md", "pyproject.toml", "setup.cfg"):
        shutil.copy(ROOT / name, folder)
    (folder / "notebooks").mkdir()
    return folder


@pytest.fixture
def colab(tmp_path):
    folder = tmp_path / "content"
    folder.mkdir()
    return folder


def run_the_cell(folder):
    """Pip installs nothing here, and writes what it would install to `report.json`."""
    cells = [json.loads(path.read_text())["cells"][1] for path in ROOT.glob("notebooks/*.ipynb")]
    (code,) = {"".join(cell["source"]) for cell in cells}
    variables = {
        **os.environ,
        "IPYTHONDIR": str(folder / "ipython"),
        "PIP_DRY_RUN": "1",
        "PIP_FORCE_REINSTALL": "1",
        "PIP_NO_DEPS": "1",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this variable the wrong way round
        "PIP_REPORT": str(folder / "report.json"),
    }
    command = [sys.executable, "-m", "IPython", "-c", code]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, encoding="utf-8")


def assert_installs(source, folder):
    """The bare name would fetch whatever a stranger has put on PyPI under it."""
    done = run_the_cell(folder)
    assert (folder / "report.json").exists(), done.stdout + done.stderr
    (wanted,) = json.loads((folder / "report.json").read_text())["install"]
    assert wanted["download_info"]["url"] == source.resolve().as_uri()
    assert wanted["requested_extras"] == ["notebooks"]
    assert "notebooks" in wanted["metadata"]["provides_extra"]


def test_in_a_clone(clone):
    assert_installs(clone, clone / "notebooks")


def test_beside_a_wheel(clone, colab):
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--wheel-dir", str(colab)]
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", *options, str(clone)], check=True)
    (wheel,) = colab.glob("*.whl")
    assert_installs(wheel, colab)


def test_beside_a_zip(clone, colab):
    archive = shutil.make_archive(colab / clone.name, "zip", clone.parent, clone.name)
    assert_installs(Path(archive), colab)


def test_with_nothing_to_install_it_says_what_to_upload(colab):
    done = run_the_cell(colab)
    assert done.returncode != 0
    assert "Upload marlvec's wheel or zip" in done.stdout.splitlines()[-1]
    assert not (colab / "report.json").exists()
