"""marlvec's own share of an in-process step: `python -m benchmarks.own_share [GAME ...]`.

A first run records each call of `reset`, `step` and `observe` that reaches the games. The same
episodes are then timed in three ways, each on games of its own:

- through marlvec, with its default interface;
- in a plain loop, as a script without marlvec plays them. For a turn-based game, that is
  PettingZoo's usual loop: `agent_selection`, `last()`, `sample(mask)` for the opponent, and `step`;
- as the recorded calls alone. Against those, even reading whose turn it is, and drawing the random
  opponent's moves, count as marlvec's work. For other games this is the plain loop.

Only the last gives the part of a step that is spent outside the game. The plain loop shows what
moving a script to marlvec costs: the time that marlvec saves on that loop's slow `last()` and
`sample(mask)` is set against its own work, so that figure can be near zero, or below it.

The three take turns of a few steps and are timed in CPU seconds, so a busy machine slows all alike.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gymnasium
import numpy as np
import pettingzoo

import marlvec

from .loads import simple_spread

COPIES, TURNS, STEPS_IN_A_TURN = 32, 25, 4


class Case(NamedTuple):
    make: Callable
    options: dict
    adapt: Callable = lambda game: game


def turn_based(name, learner):
    make = partial(pettingzoo.make, "aec", f"classic/{name}")
    return Case(make, {"learners": [learner], "opponent": "random"})


def several_agents(name):
    """A game with a `Tuple` of all agents' observations: `pip install rware lbforaging`."""
    make = partial(gymnasium.make, name, disable_env_checker=True)
    return Case(make, {}, marlvec.tuple_env_to_parallel)


CASES = {
    "simple_spread": Case(simple_spread, {"pure_observe": False}),
    "blackjack": Case(partial(gymnasium.make, "Blackjack-v1"), {}),
    "rware": several_agents("rware:rware-tiny-2ag-v2"),
    "lbforaging": several_agents("lbforaging:Foraging-8x8-2p-1f-v3"),
    "tictactoe": turn_based("tictactoe_v3", "player_1"),
    "connect_four": turn_based("connect_four_v3", "player_0"),
}


def vectorise(case, make):
    return marlvec.concat_vec_envs(lambda: case.adapt(make()), COPIES, **case.options)


def recording(game):
    """The game, with a method `take_calls` that returns the calls since the last time."""
    calls = []

    def listen(name, method, *args, **kwargs):
        calls.append((name, args, kwargs))
        return method(*args, **kwargs)

    for name in {"reset", "step", "observe"}.intersection(dir(game)):
        setattr(game, name, partial(listen, name, getattr(game, name)))
    game.take_calls = lambda: [calls.pop(0) for _ in range(len(calls))]
    return game


def record(case):
    """For each turn: random legal actions, and the calls that they caused."""
    rng, turns = np.random.default_rng(0), []
    with vectorise(case, lambda: recording(case.make())) as env:
        observations, _ = env.reset(seed=0)
        for _ in range(TURNS):
            actions, calls = [], []
            for _ in range(STEPS_IN_A_TURN):
                legal = observations["action_mask"] if isinstance(observations, dict) else 1
                scores = (1 + rng.random((env.num_envs, env.action_space.n))) * legal
                actions.append(scores.argmax(axis=1))
                observations = env.step(actions[-1])[0]
                by_copy = dict(zip(env.row_copies.tolist(), env.env_method("take_calls")))
                calls += [(copy, *call) for copy, made in by_copy.items() for call in made]
            turns.append((actions, calls))
    return turns


def take_turn(game, learners, move):
    """One round of PettingZoo's usual loop. The recorded move is played, whichever is drawn."""
    agent = game.agent_selection
    observation = game.last()[0]
    if move is not None and agent not in learners:
        game.action_space(agent).sample(observation["action_mask"])
    game.step(move)


def replay(games, calls, learners=None):
    """The calls, ready to run. With `learners`, each move is a round of the usual loop."""
    return [
        partial(take_turn, games[copy], learners, *args)
        if learners and name == "step"
        else partial(getattr(games[copy], name), *args, **kwargs)
        for copy, name, args, kwargs in calls
        if not (learners and name == "observe")
    ]


def seconds(calls):
    start = time.process_time()
    for call in calls:
        call()
    return time.process_time() - start


def measure(case):
    """Medians: one copy's step through marlvec, and its share against the loop and the calls."""
    turns, figures = record(case), []
    looped, bare = ([case.make() for _ in range(COPIES)] for _ in range(2))
    with vectorise(case, case.make) as env:
        env.reset(seed=0)
        for actions, calls in turns:
            whole = seconds([partial(env.step, batch) for batch in actions])
            loop = seconds(replay(looped, calls, case.options.get("learners")))
            alone = seconds(replay(bare, calls))
            figures.append((whole / len(actions) / COPIES, 1 - loop / whole, 1 - alone / whole))
    return map(statistics.median, zip(*figures[1:]))  # the first turn's calls include the reset


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=list(CASES), help=", ".join(CASES))
    print("| game | a copy's step | share, against a plain loop | against the calls alone |")
    print("|---|---|---|---|")
    for name in parser.parse_args().games:
        try:
            step, of_loop, of_calls = measure(CASES[name])
        except ModuleNotFoundError as error:
            print(f"| {name} | needs {error.name or name} | | |")
        else:
            print(f"| {name} | {step * 1e6:.0f} µs | {of_loop:.0%} | {of_calls:.0%} |", flush=True)


if __name__ == "__main__":
    main()
