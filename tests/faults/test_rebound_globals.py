"""A global that a factory and the game's class both name, and that the script then rebinds."""

import contextlib
import functools
import pickle
import textwrap

import pytest
from games import Game
from harness import run

import marlvec

CLASS = """
class Mine(Game):
    def live(self):
        return level
"""


def script(text):
    """The globals of a script that has run the text."""
    namespace = {"Game": Game, "EnvFn": marlvec.EnvFn, "partial": functools.partial}
    exec(CLASS + textwrap.dedent(text), namespace)
    return namespace


def warns():
    return pytest.warns(marlvec.MarlvecWarning, match=r"global 'level'.*functools\.partial")


def test_each_factory_from_a_loop_builds_its_own_level(make):
    fns = script("fns = []\nfor level in (1, 2, 3): fns.append(EnvFn(lambda: Mine(length=level)))")
    with warns():
        env = make(fns["fns"] * 2, 6)
    assert env.get_attr("length")[::2] == [1, 2, 3] * 2


def test_the_cure_gives_each_copy_its_level_without_a_warning(make):
    fns = script("fns = []\nfor level in (1, 2, 3): fns.append(EnvFn(partial(Mine, 2, level)))")
    assert make(fns["fns"] * 2, 6).get_attr("length")[::2] == [1, 2, 3] * 2


def test_methods_and_callbacks_follow_a_curriculum_in_this_process():
    names = script("level = 1\nenv_fn = EnvFn(lambda: Mine(length=level, hook=lambda: level))")
    first = names["env_fn"]()
    names["level"] = 2
    with warns():
        second = names["env_fn"]()
    names["level"] = 3
    assert [(game.length, game.live(), game.hook()) for game in (first, second)] == [(1, 3, 3)] * 2


def test_a_global_that_was_deleted_is_still_there_for_the_factory():
    names = script("level = 1\nenv_fn = EnvFn(lambda: Mine(length=level))\ndel level")
    with warns():
        assert names["env_fn"]().length == 1


@pytest.mark.parametrize("value", ["10 ** len('12345')", "float('nan')", "'-'.join('ab')"])
def test_an_equal_number_or_text_is_no_difference(value):
    names = script(f"level = {value}\nenv_fn = EnvFn(lambda: Mine(hook=level))\nlevel = {value}")
    assert names["env_fn"]().hook is names["level"]


def test_a_factory_that_holds_an_environment_still_gets_the_very_object():
    names = script("""
        first = level = []
        inner = Game(hook=level)
        env_fn = EnvFn(lambda: Mine(hook=(inner, level)))
        level = []
    """)
    with warns():
        inner, level = names["env_fn"]().hook
    assert level is names["first"] and inner.hook is not level


@pytest.mark.parametrize(
    "definition",
    [
        "def advance():\n global level; level = 2",
        "@__import__('functools').cache\ndef advance():\n global level; level = 2",
        "class Plan:\n @staticmethod\n def go():\n  global level; level = 2\nadvance = Plan.go",
    ],
)
def test_a_factory_sees_a_global_that_a_function_rebinds(definition):
    names = script(f"{definition}\nlevel = 1\nenv_fn = EnvFn(lambda: Mine(length=level))")
    names["advance"]()
    assert names["env_fn"]().length == 2


def test_games_stored_at_two_levels_keep_them_in_another_process(tmp_path):
    storing = """
        import pathlib, pickle
        import marlvec
        from games import Game

        class Mine(Game):
            def live(self):
                return level

        stored = []
        for level in (1, 2):
            with marlvec.concat_vec_envs(lambda: Mine(length=level), 1) as env:
                stored.append(pickle.dumps(env))
        pathlib.Path("stored").write_bytes(pickle.dumps(stored))
    """
    loading = """
        import pathlib, pickle, warnings

        warnings.filterwarnings("ignore", ".*functools.partial")
        for stored in pickle.loads(pathlib.Path("stored").read_bytes()):
            with pickle.loads(stored) as env:
                print(env.length)
    """
    assert run(tmp_path, storing) + run(tmp_path, loading) == ["1", "2"]


def test_a_pickled_env_keeps_its_level(make, layout):
    names = script("level = 1\nfactory = lambda: Mine(length=level)")
    env = make(names["factory"], 2)
    names["level"] = 3
    # A spawned worker never sees the script's 3, so there the two values do not differ.
    sees_both = layout["num_cpus"] == 0 or layout.get("start_method") == "fork"
    expected = warns() if sees_both else contextlib.nullcontext()
    with expected, pickle.loads(pickle.dumps(env)) as loaded:
        assert loaded.get_attr("length") == [1] * 4


def test_a_factory_that_keeps_a_copy_of_its_globals_loses_its_later_assignments():
    """This is a limit that the manual states."""
    names = script("""
        def make():
            global level
            level = 2
            kept = dict(globals())
            level = 3
            game = Mine(length=level)
            game.kept = kept
            return game

        level = 1
        env_fn = EnvFn(make)
    """)
    game = names["env_fn"]()
    assert (game.length, game.live(), names["level"]) == (2, 2, 2)
