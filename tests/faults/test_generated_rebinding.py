"""Generated scripts that make a factory in each turn of a loop, whose variable the class names too.

Each copy must get the value of its own turn: in every layout, after a restart, and after pickling.
As in `test_generated_scripts.py`, one interpreter runs them all, and one vector env holds them all.
"""

import json
import random

from harness import LINUX, run

SCRIPTS, COPIES = 30, 3
LAYOUTS = [{}, {"num_cpus": 2}] + [{"num_cpus": 4, "start_method": "fork"}] * LINUX

VALUES = {  # how to make a value from the number k, and how to get k back from the value x
    "1000 + k": "x - 1000",
    "k / 2": "int(2 * x)",
    "f'map{k}'": "int(x[3:])",
    "k or None": "x or 0",
    "(k, k)": "x[0]",
    "{'size': k}": "x['size']",
    "np.full(2, k)": "int(x[1])",
    "Level_N(k)": "x.number",
    "Stage_N(k)": "x.value",
    "lambda: k": "x()",
}
MENTIONS = [
    "def describe(self): return level_N",
    "def describe(self): return helper_N()",
    "describe = property(lambda self: [level_N for _ in 'a'])",
]
FACTORIES = [
    "lambda: Game_N(level_N)",
    "make_N",
    "functools.partial(make_N)",
    "lambda: [Game_N(level_N) for _ in 'a'][0]",
    "lambda: Game_N(level_N, spare_N)",
    "lambda: BaseParallelWrapper(make_N())",
]
ENDINGS = ["", "level_N = value_N(7)", "level_N = value_N(0)"]

TEXT = """
class Level_N:
    def __init__(self, number):
        self.number = number

Stage_N = enum.Enum("Stage_N", dict(zip("ABCDEFGH", range(8))))
spare_N = Game()

def value_N(k):
    return {value}

def helper_N():
    return level_N

class Game_N(Failing):
    def __init__(self, x, spare=None):
        super().__init__()
        self.number = {number}

    {mention}

def make_N():
    return Game_N(level_N)

sources_N = []
for level_N in map(value_N, range(COPIES)):
    sources_N.append(marlvec.EnvFn({factory}))
{ending}
"""

DRIVER = """
import enum, functools, json, logging, pickle, re, warnings
import numpy as np
from pettingzoo.utils.wrappers import BaseParallelWrapper
import marlvec
from games import Game

class Failing(Game):
    fails = False

    def fail(self):
        self.fails = True

    def step(self, actions):
        if self.fails:
            raise ConnectionError
        return super().step(actions)

COPIES = {copies}
for text in {texts}:
    exec(text, globals())
sources = [source for n in range({scripts}) for source in globals()[f"sources_{{n}}"]]
logging.disable()
for layout in {layouts}:
    found = {{}}
    options = dict(layout, restart_on=ConnectionError, max_restarts=len(sources))
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", ".*functools.partial")
        with marlvec.concat_vec_envs(sources, len(sources), **options) as env:
            found["new"] = env.get_attr("number")[::2]
            env.reset(seed=0)
            env.env_method("fail")
            env.step([0] * env.num_envs)
            assert not any(env.get_attr("fails"))
            found["restarted"] = env.get_attr("number")[::2]
            stored = pickle.dumps(env)
        with pickle.loads(stored) as env:
            found["loaded"] = env.get_attr("number")[::2]
    found["warned"] = [int(re.search(r"level_(\\d+)", str(w.message))[1]) for w in caught]
    print(json.dumps(found))
"""


def generate(number, rng):
    value = list(VALUES)[number % len(VALUES)]
    text = TEXT.format(
        value=value,
        number=VALUES[value],
        mention=rng.choice(MENTIONS),
        factory=rng.choice(FACTORIES),
        ending=rng.choice(ENDINGS),
    )
    return text.replace("_N", f"_{number}")


def test_each_copy_keeps_its_value_in_every_layout_after_a_restart_and_after_pickling(tmp_path):
    rng = random.Random(0)
    texts = [generate(number, rng) for number in range(SCRIPTS)]
    driver = DRIVER.format(copies=COPIES, layouts=LAYOUTS, texts=texts, scripts=SCRIPTS)
    runs = [json.loads(line) for line in run(tmp_path, driver)]
    assert len(runs) == len(LAYOUTS)
    for layout, found in zip(LAYOUTS, runs):
        assert set(found.pop("warned")) == set(range(SCRIPTS)), layout
        for moment, numbers in found.items():
            for number, text in enumerate(texts):
                its_copies = numbers[number * COPIES : (number + 1) * COPIES]
                assert its_copies == list(range(COPIES)), (layout, moment, text)
