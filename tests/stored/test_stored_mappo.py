"""What MAPPO saved with each release opens, whole, and works. See `store_mappo.py`."""

import json
from pathlib import Path

import pytest
from games import Masked
from store_mappo import next_rollout

import marlvec
from marlvec.sb3 import MAPPO, FrozenPolicy

FOLDER = Path(__file__).parent / "mappo"

# NumPy 2 opens the arrays that NumPy 1 pickled, and warns.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.core.numeric is deprecated")


def each(pattern):
    paths = sorted(FOLDER.glob(pattern))
    assert paths, pattern
    return pytest.mark.parametrize("path", paths, ids=lambda path: "/".join(path.parts[-2:]))


def plays_legally(player):
    """The game raises at an illegal move."""
    result = marlvec.evaluate(Masked("info"), player, games=4, deterministic=False)
    return list(result.lengths) == [4] * 4


@each("*/*.zip")
def test_a_model_has_its_critic_and_goes_on_learning(path):
    then, now = json.loads(path.with_suffix(".json").read_text()), next_rollout(path)
    assert now.pop("values") == pytest.approx(then.pop("values"), abs=1e-4)
    assert now == then


@each("*/*.zip")
def test_a_model_knows_without_an_env_that_it_obeys_masks(path):
    assert plays_legally(FrozenPolicy(MAPPO.load(path, device="cpu")))


@each("*/frozen.pt")
def test_so_does_a_frozen_policy(path):
    assert plays_legally(FrozenPolicy.load(path))
