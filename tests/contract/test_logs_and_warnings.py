"""What a game logs, and what it warns of, behaves in every layout as in plain Python."""

import logging
import os
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest
from games import Game

import marlvec


class RulesWarning(UserWarning):
    pass


def logs(game):
    logger = logging.getLogger("a.game")
    logger.debug("unwanted")
    logger.info("step %d", game.t, extra={"scores": [1, 2]})
    try:
        raise KeyError("the cause")
    except KeyError:
        logging.exception("caught", extra={"lock": threading.Lock()})


def warns(game):
    warnings.warn(f"step {game.t}", RulesWarning, stacklevel=1)


def test_records_reach_the_callers_handlers_at_the_callers_levels(make, caplog):
    env = make(Game(hook=logs), 2)
    caplog.set_level(logging.INFO, "a")
    env.reset()
    env.step([0] * 4)
    told = sorted(caplog.record_tuples)
    assert told == [("a.game", 20, "step 1")] * 2 + [("root", 40, told[-1][2])] * 2
    assert caplog.records[0].scores == [1, 2] and caplog.records[0].funcName == "logs"
    assert caplog.text.count("KeyError: 'the cause'") == 2


def test_logging_that_is_turned_off_stays_off(make, caplog, monkeypatch, request):
    env = make(Game(hook=logs), 2)

    def heard():
        env.reset()
        caplog.clear()
        env.step([0] * 4)
        return {record.name for record in caplog.records}

    caplog.set_level(logging.INFO, "a")
    request.addfinalizer(lambda: logging.disable(logging.NOTSET))
    logging.disable(logging.ERROR)
    assert heard() == set()
    logging.disable(logging.NOTSET)
    assert heard() == {"a.game", "root"}
    monkeypatch.setattr(logging.getLogger("a.game"), "disabled", True)  # as dictConfig does
    assert heard() == {"root"}


def test_records_from_before_an_error_arrive(make, caplog):
    def factory():
        logging.getLogger("a.game").warning("about to fail")
        raise KeyError

    with pytest.raises(KeyError):
        make(factory, 2)
    assert "about to fail" in caplog.text


def test_the_filters_hold_as_they_change(make):
    env = make(Game(hook=warns, length=9), 2)
    env.reset()
    with pytest.warns(RulesWarning, match="step 1") as said:
        env.step([0] * 4)
    assert [warning.filename for warning in said] == [__file__] * 2
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", UserWarning)
        env.step([0] * 4)
        assert not said
        warnings.simplefilter("error", RulesWarning)
        with pytest.raises(RulesWarning, match="step 3") as raised:
            env.step([0] * 4)
    assert raised.value.copy_index in (0, 1)


def test_a_filter_makes_marlvecs_own_warning_an_error(make):
    class Stray(Game):
        def step(self, actions):
            result = super().step(actions)
            result[1]["team"] = 1
            return result

    env = make(Stray(), 2)
    env.reset()
    with warnings.catch_warnings():
        warnings.simplefilter("error", marlvec.GameDataWarning)
        with pytest.raises(marlvec.GameDataWarning):
            env.step([0] * 4)


def test_a_workers_own_filter_comes_first(vec):
    def quiet():
        warnings.simplefilter("ignore", RulesWarning)

    env = vec(Game(hook=warns), 2, 2, worker_init=quiet)
    env.reset()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        np.testing.assert_array_equal(env.step([0] * 4)[1], 1)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_child_that_the_game_forks_prints_what_it_says(vec, capfd):
    def fork(game):
        if not (child := os.fork()):
            logging.getLogger("a.game").warning("logged by the child")
            warnings.simplefilter("always")
            warns(game)
            os._exit(0)
        os.waitpid(child, 0)

    with vec(Game(), 2, 2, start_method="fork") as env:
        env.env_method("run", fork, indices=0)
    said = capfd.readouterr().err
    assert "logged by the child" in said and "RulesWarning: step 0" in said


MODULE = """
import logging, warnings
from games import Game
warnings.warn("on import")
logger = logging.getLogger("noisy")
logger.addHandler(logging.StreamHandler())
logger.propagate = False
logging.getLogger("chatty").setLevel("INFO")

class Noisy(Game):
    def __init__(self):
        super().__init__()
        logger.warning("own handler")
        logging.getLogger("other").warning("for the root")
        logging.getLogger("other").info("for the workers")
        logging.getLogger("chatty.part").info("silenced by the script")
        logging.getLogger("verbose").setLevel("DEBUG")
        logging.getLogger("verbose.part").debug("asked for by the game")
"""
SCRIPT = """
import logging, sys, warnings, marlvec, noisy
warnings.simplefilter("error")
logging.basicConfig(filename="caller.log")
logging.getLogger("chatty").setLevel("ERROR")
init = lambda: logging.basicConfig(filename="workers.log", level="INFO")
marlvec.concat_vec_envs(noisy.Noisy, 2, 2, worker_init=init).close()
"""


def test_a_worker_that_imports_the_game_again_repeats_nothing_and_raises_nothing(tmp_path):
    (tmp_path / "noisy.py").write_text(MODULE)
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert run.stderr.count("own handler") == 2
    callers, workers = ((tmp_path / name).read_text() for name in ("caller.log", "workers.log"))
    assert callers.count("for the root") == workers.count("for the root") == 2
    assert (callers.count("for the workers"), workers.count("for the workers")) == (0, 2)
    assert (callers.count("silenced"), callers.count("asked for")) == (0, 2)
