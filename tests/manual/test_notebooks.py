"""The notebooks, run in a real kernel with small budgets, and used as people use them."""

import base64
import io
import json
import os
import re
import sys
import time
from pathlib import Path

import psutil
import pytest

jupyter_client = pytest.importorskip("jupyter_client")
pytest.importorskip("ipykernel")
Image = pytest.importorskip("PIL.Image")

ROOT = Path(__file__).parents[2]
NAMES = ["coming_from_supersuit", "quick_start", "two_teams", "your_own_game"]
PROGRESS = re.compile(r"marlvec.evaluate: .*\n?")  # shown only on a slow machine
PATIENCE = 240  # seconds for one cell
SHORT_FILM = "animation", "(render_mode", "(max_cycles=3, render_mode"
SAVINGS = {  # the cell, a piece of it, and what the tests run in its place
    "quick_start": [
        SHORT_FILM,
        ("train", "= 256, 25, 240, 200", "= 16, 25, 2, 6"),
    ],
    "two_teams": [
        SHORT_FILM,
        ("teams", "= 300,", "= 2,"),
        ("define", "= 128, 25, 16", "= 16, 25, 1"),
        ("train", "train(3)", "train(1)"),
        ("resume", "train(6)", "train(2)"),
    ],
    "coming_from_supersuit": [
        ("race", "turns=7, seconds=0.3", "turns=2, seconds=0.003"),
        ("race", ": race(game)", ": race(Idle())"),
    ],
    "your_own_game": [
        ("train", "= 20, 100", "= 10, 8"),
        ("compare", "= 10_000", "= 1_000"),
        ("race", "= 512", "= 8"),
    ],
}

pytestmark = pytest.mark.timeout(480)


def code_cells(name):
    cells = json.loads((ROOT / "notebooks" / f"{name}.ipynb").read_text())["cells"]
    return {cell["id"]: cell for cell in cells if cell["cell_type"] == "code"}


def sources(name):
    """The code of a small run, without the cell that installs."""
    cells = {key: "".join(cell["source"]) for key, cell in code_cells(name).items()}
    del cells["install"]
    for key, old, new in SAVINGS[name]:
        assert old in cells[key]
        cells[key] = cells[key].replace(old, new)
    return cells


class Output:
    """What one cell showed."""

    def __init__(self):
        self.text, self.data, self.error = "", {}, None

    def picture(self):
        return Image.open(io.BytesIO(base64.b64decode(self.data["image/png"])))

    def film(self):
        encoded = re.search('image/gif;base64,(.*?)"', self.data["text/html"])[1]
        return Image.open(io.BytesIO(base64.b64decode(encoded)))


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client
        self.process = psutil.Process(manager.provisioner.pid)

    def run(self, code, interrupt_at=None):
        """Runs a cell. Interrupts it once it has printed `interrupt_at`, if that is given."""
        output, waiting = Output(), interrupt_at
        cell = self.client.execute(code, stop_on_error=False)
        content = {}
        while content.get("execution_state") != "idle":
            message = self.client.get_iopub_msg(timeout=PATIENCE)
            if message["parent_header"].get("msg_id") != cell:
                continue  # a notebook would show it under another cell
            content = message["content"]
            output.text += PROGRESS.sub("", content.get("text", ""))
            output.data.update(content.get("data", {}))
            if message["msg_type"] == "error":
                output.error = content
            if waiting and waiting in output.text:
                waiting = None
                self.manager.interrupt_kernel()
        expected = "KeyboardInterrupt" if interrupt_at else None
        assert (output.error and output.error["ename"]) == expected, output.error
        return output

    def value(self, expression):
        return json.loads(self.run(f"import json; print(json.dumps({expression}))").text)

    def children(self):
        return {child.pid for child in self.process.children(recursive=True)}


def assert_ended(pids):
    until = time.monotonic() + 20
    while (left := [pid for pid in pids if is_running(pid)]) and time.monotonic() < until:
        time.sleep(0.05)
    assert not left


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def kernel(tmp_path):
    import zmq
    from jupyter_core.utils import ensure_event_loop

    variables = {
        **os.environ,
        "IPYTHONDIR": str(tmp_path / "ipython"),
        "OMP_NUM_THREADS": "1",
    }
    variables.pop("MPLBACKEND", None)
    variables.pop("PYTEST_CURRENT_TEST", None)  # with it, ipykernel handles output differently
    with zmq.Context() as context:
        manager = jupyter_client.KernelManager(ip="127.0.0.1", context=context)
        # This interpreter, whatever other kernels are installed.
        manager.kernel_spec.argv[:] = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
        manager.start_kernel(cwd=str(tmp_path), env=variables)
        client = manager.client(context=context)
        try:
            client.start_channels()
            client.wait_for_ready(PATIENCE)
            yield Kernel(manager, client)
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
            context.destroy(0)
            ensure_event_loop().close()


def run_notebook(kernel, name):
    outputs = {key: kernel.run(source) for key, source in sources(name).items()}
    assert not any("Warning" in output.text for output in outputs.values())
    assert not kernel.children()
    return outputs


@pytest.mark.parametrize("name", NAMES)
def test_notebooks_are_stored_executed_and_small(name):
    """`make notebooks` refreshes them."""
    assert sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb")) == NAMES
    _, *cells = code_cells(name).values()  # the first installs, and is stored as not run
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    for output in outputs:
        assert output["output_type"] != "error" and output.get("name") != "stderr"
        text = "".join(output.get("text") or output["data"]["text/plain"])
        assert not re.search(r"(?<![\w.])/\w+/|[A-Z]:\\", text), "a path of somebody's machine"
    if "animation" in code_cells(name):
        (last,) = code_cells(name)["animation"]["outputs"]
        assert re.search("<table>.*image/gif", "".join(last["data"]["text/html"]))
    assert (ROOT / "notebooks" / f"{name}.ipynb").stat().st_size < 500_000


def test_the_stored_quick_start_has_solved_its_game():
    (output,) = code_cells("quick_start")["covered"]["outputs"]
    assert float("".join(output["text"]).split()[0]) >= 2.5
    (film,) = code_cells("quick_start")["animation"]["outputs"]
    in_the_readme = base64.b64encode((ROOT / "docs" / "simple_spread.gif").read_bytes()).decode()
    assert in_the_readme in "".join(film["data"]["text/html"])


def quick_start(kernel):
    outputs = run_notebook(kernel, "quick_start")
    assert outputs["check"].text.count("No findings.") == 1
    assert outputs["check"].data == {"text/plain": "<CheckReport: ok=True, 0 findings>"}
    assert re.findall(r" after (\d+) steps", outputs["train"].text) == ["1200", "2400"]
    assert outputs["curve"].picture().width > 300
    assert list(outputs)[-1] == "animation" and outputs["animation"].film().n_frames >= 3
    assert "6 games of 3.0" in outputs["animation"].data["text/html"]

    # With workers, as the text advises for an ordinary game.
    train = "".join(code_cells("quick_start")["train"]["source"])
    train = train.replace("240, 200", "19, 2").replace(
        "COPIES, base_class", "COPIES, 2, base_class"
    )
    kernel.run(train, interrupt_at=" after ")
    assert not kernel.children()
    assert "landmarks are covered" in kernel.run(sources("quick_start")["covered"]).text


def two_teams_and_resuming(kernel):
    outputs, cells = run_notebook(kernel, "two_teams"), sources("two_teams")
    assert re.match("starting after 0 steps\nround 1,.*\n$", outputs["train"].text)
    assert re.match("starting after 400 steps\nround 2,.*\n$", outputs["resume"].text)
    assert outputs["curves"].picture().width > 300
    assert outputs["animation"].film().n_frames >= 3
    state = """[
        (model.policy.parameters_to_vector().tolist(), model.get_env().obs_rms.mean.tolist())
        for model in models.values()
    ]"""
    trained, seed = kernel.value(state), kernel.value("models['agent'].seed")

    kernel.run("%reset -f")  # as after a disconnect, only the folder is left
    again = [kernel.run(cells[key]) for key in ("teams", "folder", "define", "train")]
    assert again[-1].text == "starting after 800 steps\n"
    assert kernel.value(state) == trained
    assert kernel.value("models['agent'].seed") == seed + 16


def coming_from_supersuit(kernel):
    outputs = run_notebook(kernel, "coming_from_supersuit")
    assert outputs["agree"].text == "30 steps agree.\n"
    assert len(re.findall(r"num_cpus=\S+ +[\d,]+ steps/s", outputs["race"].text)) == 10
    assert outputs["plot"].picture().width > 300


def your_own_game_then_running_cells_again(kernel):
    outputs, cells = run_notebook(kernel, "your_own_game"), sources("your_own_game")
    assert "(Foragers, 8, num_cpus=2, black_death=True)" in outputs["check"].text
    assert "2. " not in outputs["check"].text
    assert outputs["curve"].picture().width > 300
    table = outputs["score"].data["text/plain"]
    trained, random, scripted = map(float, re.findall(r"^forager_\d +([\d.]+)", table, re.M))
    assert random < 1 and trained > 7 and scripted > 7
    assert outputs["animation"].film().n_frames > 30
    assert outputs["compare"].text.count("no difference found") == 2
    at_random, by_the_model = outputs["mistake"].text.split("The game differs")
    assert "no difference found" in at_random and "at step 60" in by_the_model
    assert re.findall(r"(\w+) +[\d,]+ rows", outputs["race"].text) == ["Foragers", "ArrayForagers"]
    printed = dict(re.findall(r"seed (\d+) in process (\d+)", outputs["inside"].text))
    assert sorted(printed) == ["10", "11"]
    assert len({*printed.values(), str(kernel.process.pid)}) == 3
    assert "[20, 20, 20, 12, 12, 12]" in outputs["inside"].text

    kernel.run(cells["start"])
    first = kernel.children()
    kernel.run(cells["game"].replace("= 15, 12, 60", "= 15, 33, 60"))
    assert kernel.value("env.ENERGY") == 12
    kernel.run("env = marlvec.concat_vec_envs(Foragers, 2, num_cpus=2)")  # and no close()
    assert kernel.value("env.ENERGY") == 33
    assert_ended(first)
    assert len(kernel.children()) == len(first) >= 2
    kernel.run("env.close()")


SLOW = """
import time


class Slow(Foragers):
    pause = 0

    def step(self, actions):
        print("stepping", self.steps)
        time.sleep(self.pause)
        return super().step(actions)


import marlvec

env = marlvec.concat_vec_envs(Slow, 2, num_cpus=2, black_death=True)
env.reset(seed=0);
"""
STEP = "env.step([1] * 6);"


def printing_and_interrupting(kernel):
    kernel.run(sources("your_own_game")["game"])
    assert kernel.run(SLOW).text == ""
    for step in range(2):
        assert kernel.run(STEP).text == f"stepping {step}\n" * 2

    kernel.run("env.set_attr('pause', 600, indices=0)")
    stuck, sound = kernel.value("env.worker_pids")
    everyone = kernel.children()
    kernel.run(STEP, interrupt_at="stepping")
    kernel.run("env.reset(seed=0); env.set_attr('pause', 0)")
    assert kernel.run(STEP).text == "stepping 0\n" * 2
    assert kernel.value("env.worker_pids")[1] == sound
    assert_ended([stuck])
    assert len(kernel.children()) == len(everyone)

    # The kernel keeps an interrupt's traceback, and with it this env, so the cell must close it.
    kernel.run("env.set_attr('pause', 600)")
    everyone = kernel.children()
    kernel.run(STEP, interrupt_at="stepping")
    kernel.run(sources("your_own_game")["start"])
    assert_ended(everyone)
    kernel.run("env.close()")
    assert not kernel.children()


def killing_the_kernel(kernel):
    """A restart may do that, and it takes the workers along."""
    kernel.run(sources("your_own_game")["game"])
    kernel.run("import marlvec")
    kernel.run(sources("your_own_game")["start"])
    workers = kernel.children()
    assert len(workers) >= 2
    kernel.process.kill()
    assert_ended(workers)


def test_the_notebooks_in_use(kernel):
    """They share a kernel, as starting one and importing torch take longer than a notebook does."""
    for use in (
        quick_start,
        two_teams_and_resuming,
        coming_from_supersuit,
        your_own_game_then_running_cells_again,
        printing_and_interrupting,
        killing_the_kernel,
    ):
        kernel.run("%reset -f")
        use(kernel)
