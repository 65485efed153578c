"""Games and factories that cannot be pickled."""

import functools
import os
import pickle
import socket
import threading

import pytest
from games import Game
from harness import assert_plays, step

import marlvec

HOLDINGS = {
    "lock": (threading.Lock, "_thread.lock"),
    "log": (functools.partial(open, os.devnull, "w"), "TextIOWrapper (the open file"),
    "socket": (socket.socket, "socket.socket"),
}


@pytest.fixture(params=HOLDINGS)
def held(request):
    """An object that cannot be pickled, and what an error calls it."""
    make, name = HOLDINGS[request.param]
    thing = make()
    yield thing, name
    if hasattr(thing, "close"):
        thing.close()


def holding(thing):
    game = Game()
    game.sim = {"owner": game, "guard": thing}
    return game


@pytest.mark.parametrize("num_cpus", [0, 2])
def test_the_error_leads_to_the_culprit(vec, held, num_cpus):
    with pytest.raises(marlvec.UnpicklableEnvError) as caught:
        vec(holding(held[0]), 2, num_cpus=num_cpus)
    assert "env.sim['guard'] is a " in str(caught.value)
    assert held[1] in str(caught.value)
    assert "lambda: Game(...)" in str(caught.value)


def test_a_single_copy_in_this_process_is_the_instance(vec, held):
    game = holding(held[0])
    assert_plays(vec(game, 1))
    assert game.t == 1


@pytest.mark.parametrize(
    ("capture", "named"),
    [
        (lambda guard: lambda: holding(guard), "variable guard"),
        (lambda guard: lambda kept=guard: holding(kept), "default kept"),
        (lambda guard: functools.partial(holding, guard), "argument thing"),
        (lambda guard: functools.partial(holding, thing=guard), "argument thing"),
        (lambda guard: eval("lambda: GUARD", {"GUARD": guard}), "global GUARD"),
    ],
    ids=["closure", "default", "partial", "keyword", "global"],
)
def test_the_error_names_what_a_factory_captured(vec, held, capture, named):
    with pytest.raises(marlvec.UnpicklableEnvError) as caught:
        vec(capture(held[0]), 2, num_cpus=2)
    assert f"the captured {named} is a " in str(caught.value)
    assert held[1] in str(caught.value)
    assert "inside the factory" in str(caught.value)


def test_the_same_games_work_when_a_factory_builds_them(vec):
    makers = [make for make, _ in HOLDINGS.values()]

    def factory():
        game = Game()
        game.sim = [make() for make in makers]
        return game

    assert_plays(vec(factory, 2, num_cpus=2))


def test_a_box2d_world_is_found_and_a_factory_cures_it(vec):
    pytest.importorskip("Box2D")
    pettingzoo = pytest.importorskip("pettingzoo", "1.28")

    def walkers():
        return pettingzoo.make("parallel", "sisl/multiwalker-v10")

    class Holder(Game):
        def __init__(self):
            super().__init__()
            self.world = walkers().unwrapped.env.world

    with pytest.raises(marlvec.UnpicklableEnvError, match=r"env\.world\.this is a SwigPyObject"):
        vec(Holder(), 2, num_cpus=2)
    env = vec(walkers, 1, num_cpus=2)
    env.reset(seed=0)
    assert env.step([[0.0] * 4] * 3)[0].shape == (3, 31)


def test_a_game_that_pickles_but_does_not_load_is_explained(vec):
    class Forwarding(Game):
        def __getattr__(self, name):  # unpickling calls this before `inner` exists
            return getattr(self.inner, name)

    game = Forwarding()
    game.inner = Game()
    with pytest.raises(marlvec.UnpicklableEnvError, match=r"(?s)RecursionError.*Pass a factory"):
        vec(game, 1, num_cpus=2)


def test_a_long_chain_is_explained(vec):
    game, chain = Game(), None
    for _ in range(200_000):  # Python 3.14 can pickle 20,000 links
        chain = {"next": chain}
    game.chain = chain
    with pytest.raises(marlvec.UnpicklableEnvError, match=r"env\.chain.*too deep") as caught:
        vec(game, 2)
    assert len(str(caught.value)) < 500


def test_an_env_fn_survives_plain_pickle_and_gives_fresh_games(vec):
    length = 9
    env_fn = pickle.loads(pickle.dumps(marlvec.EnvFn(lambda: Game(length=length))))
    assert env_fn() is not env_fn()
    env = vec(env_fn, 2)
    env.reset()
    step(env)
    assert env.get_attr("length") == [9] * 4
