"""Stores MAPPO's files as `tests/stored/mappo/<version>/`, with what the models then computed.

    python tests/stored/store_mappo.py <version>

Run it once for a release that changes those files, and never again. Use the oldest SB3 and NumPy
that marlvec admits, since their later versions open the files of earlier ones.
"""

import json
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "support"))

from games import Masked  # noqa: E402
from mappo_helpers import SB3, Keep, learn, small  # noqa: E402

import marlvec  # noqa: E402
from marlvec.sb3 import MAPPO, FrozenPolicy  # noqa: E402


def make_env():
    return marlvec.concat_vec_envs(Masked("info", deaths=True), 2, black_death=True, **SB3)


def next_rollout(path):
    """Loads a model, and has it go on. One move is legal, so the rollout depends on no draw."""
    with make_env() as env:
        model = MAPPO.load(path, env=env, device="cpu")
        learn(model, 1, kept := Keep(), reset_num_timesteps=False)
    return {
        "critic_input": model.critic_input,
        "timesteps": model.num_timesteps,
        "values": kept.values.ravel().tolist(),
    }


if __name__ == "__main__":
    folder = HERE / "mappo" / sys.argv[1]
    folder.mkdir(parents=True)
    for critic_input in ("state", "team", "own"):
        path = folder / f"{critic_input}.zip"
        with make_env() as env:
            model = learn(small(env, critic_input=critic_input, learning_rate=0.05), 3)
        # SB3 pickles these as code, which only one version of Python opens. It builds them anew.
        model.clip_range = 0.2
        model.save(path, exclude=["lr_schedule"])
        path.with_suffix(".json").write_text(json.dumps(next_rollout(path)) + "\n")
    FrozenPolicy(model).save(folder / "frozen.pt")
