"""A vector env pickles as its recipe."""

import pickle

import cloudpickle
import pytest
from games import Comings, Game

import marlvec


@pytest.mark.parametrize("base_class", ["gymnasium", "gymnasium_v1", "pettingzoo"])
def test_the_loaded_env_starts_on_first_use(make, base_class):
    env = make(lambda: Comings(), 2, base_class=base_class, black_death=True)
    env.note = "mine"
    env.reset(seed=1)
    loaded = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(env))))
    assert "not started" in repr(loaded) and loaded.note == "mine"
    with loaded:
        assert loaded.metadata["name"] == "game" and type(loaded) is type(env)
        assert len(loaded.worker_pids) == len(env.worker_pids)
        assert loaded.get_attr("seeds", 0)[0] == []
        loaded.reset()
        assert loaded.alive.tolist() == [True, True, False] * 2


def test_a_closure_may_capture_a_live_env_even_as_its_own_opponent(make):
    env = make(Game(), 2, learners=["p0"], opponent=lambda agent, seen: [bool(env)] * len(seen))
    with cloudpickle.loads(cloudpickle.dumps(lambda: env))() as loaded:
        loaded.reset()
        loaded.step([0, 0])
        assert loaded.last_actions == {"p0": 0, "p1": 1}


def test_a_closed_env_can_be_stored_and_an_unstarted_one_closed(vec):
    env = vec(Game(), 2)
    env.close()
    loaded = pickle.loads(pickle.dumps(env))
    loaded.close()
    with pytest.raises(marlvec.ClosedError):
        loaded.reset()
    assert pickle.loads(pickle.dumps(loaded)).reset(seed=1)[0][0, 0] == 1
