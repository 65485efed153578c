"""Games written in a script, whose code reaches the workers by value."""

import pickle
import random
import urllib.parse
from pathlib import Path

import numpy as np
import pytest
from games import Game
from harness import each_start_method, run

import marlvec

TESTS = Path(__file__).parents[1]


def test_what_scripts_define_works_alike_in_a_clean_worker(tmp_path):
    assert run(tmp_path, (TESTS / "scripts" / "definitions.py").read_text()) == ["8 alike"]


def test_methods_of_the_global_generators_draw_from_those_of_their_process(make):
    randint, rand, uniform = random.randint, np.random.rand, random.uniform

    class Drawing(Game):
        def __init__(self):
            super().__init__()
            self.uniform = uniform

        def draws(self, draw=random.random):
            return randint(0, 10**9), rand(), draw(), self.uniform(0, 1)

    env = make(Drawing(), 2)

    def play(seed):
        random.seed(seed), np.random.seed(seed)
        env.reset(seed=seed)
        return env.env_method("draws", indices=[0, 2])

    first, second = play(5)
    ours = random.Random(5)
    drawn = ours.randint(0, 10**9), ours.random(), ours.uniform(0, 1)
    assert (first[0], *first[2:]) == drawn and first[1] == np.random.RandomState(5).rand()
    assert play(5) == [first, second]
    assert len({*first, *second, *play(7)[0]}) == 12


@each_start_method
def test_the_game_sees_what_worker_init_did_to_the_globals(tmp_path, start_method):
    script = f"""
        import multiprocessing, sys
        import marlvec
        from games import Game

        print("top level")
        LEVEL, SETTINGS, READ, STEPS = 0, {{}}, "early", 0

        def init():
            global LEVEL, LOG
            LEVEL, LOG = 7, open("script.py")
            SETTINGS["read"] = READ
            sys.modules["__main__"].BY_NAME = 8
            sys.count_steps = lambda: STEPS

        class Mine(Game):
            def sees(self):
                global STEPS
                STEPS += 1
                return LEVEL, SETTINGS, LOG.name, BY_NAME, sys.count_steps()

            def start_a_child(self):
                child = multiprocessing.get_context("spawn").Process(target=int)
                child.start(), child.join(), LOG.close()
                return child.exitcode

        class Other(Game):
            def sees(self):
                return LEVEL, SETTINGS

        game = Mine()
        games = [lambda: game, lambda: game, Other, lambda: Mine(length=LEVEL)]
        for length in (4, 5):
            games.append(marlvec.EnvFn(lambda: Mine(length=length)))
        options = dict(worker_init=init, start_method={start_method!r})
        with marlvec.concat_vec_envs(games + [Mine] * 6, 12, num_cpus=2, **options) as env:
            print(*env.env_method("sees", indices=[0, 2, 4]), sep="\\n")
            env.set_attr("length", 1, indices=0)
            print(env.get_attr("length")[:12:2])
            READ = "late"
            print(env.env_method("run", lambda game: (LEVEL, READ), indices=0))
            if options["start_method"] == "spawn":
                assert env.env_method("start_a_child", indices=0) == [0]
            env.env_method("run", lambda game: LOG.close())
        print(LEVEL, SETTINGS)
    """
    assert run(tmp_path, script) == [
        "top level",
        "(7, {'read': 'early'}, 'script.py', 8, 1)",
        "(7, {'read': 'early'}, 'script.py', 8, 2)",
        "(7, {'read': 'early'})",
        "[1, 3, 3, 7, 4, 5]",
        "[(7, 'late')]",
        "0 {}",
    ]


@pytest.mark.parametrize("source", ["instance", "class"])
def test_a_global_that_cannot_travel_is_named_with_a_cure_that_works(vec, source):
    namespace = {"Game": Game, "NUMBERS": (n for n in range(3))}
    exec("class Mine(Game):\n def reward(self, action): return next(NUMBERS)", namespace)
    game = namespace["Mine"]
    with pytest.raises(marlvec.UnpicklableEnvError, match="global NUMBERS is a generator") as told:
        vec(game() if source == "instance" else game, 2, num_cpus=2)
    assert "worker_init" in str(told.value) and "factory" not in str(told.value)


def test_a_stored_env_fn_with_a_cache_and_a_class_by_value_opens():
    """It holds no code, which would tie it to one version of Python."""
    game = pickle.loads((TESTS / "stored" / "format2_env_fn.pickle").read_bytes())()
    assert isinstance(game, Game) and (type(game).__name__, game.level) == ("Stored", 3)
    assert game.size.cache_parameters() == {"maxsize": 5, "typed": True} and game.size("ab") == 2
    assert game.side == game.side.value == "red" and game.side.rank == 1


def test_a_cache_that_can_be_imported_stays_the_one_cache():
    assert marlvec.EnvFn(Game(hook=urllib.parse.urlsplit))().hook is urllib.parse.urlsplit
