"""Small generated scripts, whose globals must behave as in plain Python in every layout.

A global that the game's class uses is one object in each process, and a factory sees that object.
All else that a factory captures is private to each copy, and so is all that an instance holds.

One interpreter runs all the scripts, each with names of its own, and one vector env holds all their
copies, so that each layout starts its workers once.
"""

import json
import random
from dataclasses import dataclass

from harness import LINUX, run

SCRIPTS, COPIES = 40, 4
LAYOUTS = [{}, {"num_cpus": 2}] + [{"num_cpus": n, "start_method": "fork"} for n in (3, 4) * LINUX]

CONSTANTS = {
    "objects": "FLOOR_N, GOAL_N = object(), object()",
    "lists": "FLOOR_N, GOAL_N = [], []",
    "instances": "class Tile_N: pass\nFLOOR_N, GOAL_N = Tile_N(), Tile_N()",
    "members": "FLOOR_N, GOAL_N = Tile_N = enum.Enum('Tile_N', dict(A=object(), B=object()))",
}
COMPARISONS = ["cell is GOAL_N", "is_goal_N(cell)", "cell is self.goal is TILES_N[1] is GOAL_N"]
CELLS = ["[FLOOR_N, GOAL_N]", "MAP_N", "cells"]
FILLS = ["CACHE_N[k] = 10 * k", "global CACHE_N; CACHE_N = {**CACHE_N, k: 10 * k}"]
COUNTS = ["TICKS_N.append(0)", "global TICKS_N; TICKS_N = [*TICKS_N, 0]"]
SOURCES = {
    "lambdas": "[lambda k=k: make_N(k) for k in range(COPIES)]",
    "partials": "[functools.partial(make_N, k, MAP_N) for k in range(COPIES)]",
    "env_fns": "[marlvec.EnvFn(lambda: make_N(k)) for k in range(COPIES)]",
    "one factory": "[lambda: make_N(7)] * COPIES",
    "one instance": "[game_N] * COPIES",
    "one captured instance": "[lambda: game_N] * COPIES",
}

TEXT = """
{constants}
TILES_N, MAP_N = (FLOOR_N, GOAL_N), [FLOOR_N, GOAL_N]
CACHE_N, TICKS_N, SINK_N, RNG_N = {{}}, [], [], np.random.default_rng(0)

def is_goal_N(cell):
    return cell is GOAL_N

def callback_N():
    SINK_N.append(0)
    return len(TICKS_N), len(SINK_N)

class Game_N(Game):
    goal, spares = GOAL_N, [GOAL_N] * {spares}

    def __init__(self, cells, callback, rng):
        super().__init__()
        self.cells, self.callback, self.given = cells, callback, rng
        self.bound = self.tick

    def tick(self):
        {count}

    def report(self):
        self.{tick}()
        return dict(
            pid=os.getpid(),
            goals=[{comparison} for cell in self.cells],
            cache=sorted(CACHE_N.values()),
            callback=self.callback(),
            draw=self.given.random(),
            one_rng={one_rng},
        )

def make_N(k, cells=[FLOOR_N, GOAL_N]):
    {fill}
    return Game_N({cells}, callback_N, RNG_N)

game_N = Game_N(MAP_N, callback_N, RNG_N)
sources_N = {source}
"""

DRIVER = """
import enum, functools, json, os
import numpy as np
import marlvec
from games import Game

COPIES = {copies}
for layout in {layouts}:
    for text in {texts}:  # afresh, as in-process copies have changed the globals
        exec(text, globals())
    sources = [globals()[f"sources_{{n}}"][k] for k in range(COPIES) for n in range({scripts})]
    with marlvec.concat_vec_envs(sources, len(sources), **layout) as env:
        print(json.dumps(env.env_method("report")[::2]))
"""


@dataclass
class Script:
    number: int
    constants: str
    source: str
    class_uses_rng: bool
    text: str


def generate(number, rng):
    constants, source = rng.choice(list(CONSTANTS)), list(SOURCES)[number % len(SOURCES)]
    class_uses_rng = rng.random() < 0.5
    text = TEXT.format(
        constants=CONSTANTS[constants],
        source=SOURCES[source],
        comparison=rng.choice(COMPARISONS),
        cells=rng.choice(CELLS),
        fill=rng.choice(FILLS),
        count=rng.choice(COUNTS),
        spares=rng.randrange(3),
        tick=rng.choice(["tick", "bound"]),
        one_rng="self.given is RNG_N" if class_uses_rng else "False",
    )
    return Script(number, constants, source, class_uses_rng, text.replace("_N", f"_{number}"))


def expected(script, copy, neighbours):
    """`neighbours` are the script's copies in the same process, which report in order."""
    is_built = "instance" not in script.source
    keys = {7} if script.source == "one factory" else neighbours if is_built else ()
    ticks = 0 if script.source == "one instance" else neighbours.index(copy) + 1
    return {
        "goals": [False, is_built or script.constants == "members"],
        "cache": sorted(10 * k for k in keys),
        "callback": [ticks, 1],
        "one_rng": is_built and script.class_uses_rng,
    }


def test_generated_scripts_behave_as_in_plain_python_in_every_layout(tmp_path):
    rng = random.Random(0)
    scripts = [generate(number, rng) for number in range(SCRIPTS)]
    texts = [script.text for script in scripts]
    driver = DRIVER.format(copies=COPIES, layouts=LAYOUTS, texts=texts, scripts=SCRIPTS)
    runs = [json.loads(line) for line in run(tmp_path, driver)]
    assert len(runs) == len(LAYOUTS)
    for script in scripts:
        draws = []
        for layout, reports in zip(LAYOUTS, runs):
            reports = reports[script.number :: SCRIPTS]
            for copy, report in enumerate(reports):
                neighbours = [k for k in range(COPIES) if reports[k]["pid"] == report["pid"]]
                wanted = expected(script, copy, neighbours)
                assert {key: report[key] for key in wanted} == wanted, (layout, copy, script.text)
            draws.append([report["draw"] for report in reports])
            assert len(set(draws[-1])) == COPIES, (layout, script.text)
        if not reports[0]["one_rng"]:  # then each copy's stream is its own
            assert draws == [draws[0]] * len(LAYOUTS), script.text
