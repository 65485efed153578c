"""Runs the named notebooks, or all, and stores them with their outputs."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

FOLDER = Path(__file__).resolve().parents[1] / "notebooks"


def is_progress(output):
    """Whether `evaluate` reports any depends on the machine's speed."""
    lines = output.text.splitlines() if output.get("name") == "stderr" else [""]
    return all(line.startswith("marlvec.evaluate: ") for line in lines)


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    metadata = dict(notebook.metadata)
    manager = AsyncKernelManager(ip="127.0.0.1")
    # This interpreter, whatever other kernels are installed.
    manager.kernel_spec.argv[:] = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    client = NotebookClient(notebook, manager, record_timing=False, coalesce_streams=True)
    # The set-up cell is left out, as it would replace the editable install with a fixed one.
    setup = notebook.cells.pop(1)
    assert setup.id == "install"
    with tempfile.TemporaryDirectory() as folder:  # for videos, and with no run to resume
        client.execute(cwd=folder, cleanup_kc=True)
        if path.stem == "quick_start":  # the README shows its film
            shutil.copy(Path(folder, "simple_spread.gif"), FOLDER.parent / "docs")
    notebook.cells.insert(1, setup)
    notebook.metadata = metadata
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not is_progress(output)]
    nbformat.write(notebook, path)
    print(f"{path.name}: {path.stat().st_size // 1000} kB")


os.environ.pop("MPLBACKEND", None)
for path in [FOLDER / f"{name}.ipynb" for name in sys.argv[1:]] or sorted(FOLDER.glob("*.ipynb")):
    refresh(path)
