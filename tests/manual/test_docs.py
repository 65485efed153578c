"""The manual's code runs, and its links lead somewhere."""

import configparser
import re
import subprocess
import sys
from pathlib import Path

import pytest

import marlvec

ROOT = Path(__file__).parents[2]
OFF_SITE = [ROOT / "README.md", ROOT / "CHANGELOG.md"]
PAGES = {page: page.read_text(encoding="utf-8") for page in [*OFF_SITE, *ROOT.glob("docs/*.md")]}


def code(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE))


# The code of clusters.md starts Ray, and that of trainers.md needs other libraries. So
# tests/cluster and tests/trainers run those.
ELSEWHERE = ("clusters.md", "trainers.md")
RUNNABLE = sorted(page for page in PAGES if code(page) and page.name not in ELSEWHERE)


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (tmp_path / "page.py").write_text(code(page), encoding="utf-8")
    command = [sys.executable, "page.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", OFF_SITE, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    """`make docs` checks those of the site."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", PAGES[page]):
        target = (page.parent / path).resolve() if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_has_every_extra_and_the_version():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    readme, changelog = (PAGES[page] for page in OFF_SITE)
    assert [name for name in setup["options.extras_require"] if f"`{name}`" not in readme] == []
    assert f"marlvec-{marlvec.__version__}-" in readme and f"## {marlvec.__version__}" in changelog


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`(_\w+/[\w/.]*)`", PAGES[ROOT / "docs" / "architecture.md"])
    assert len(paths) > 20
    assert [path for path in paths if not (ROOT / "marlvec" / path).exists()] == []
