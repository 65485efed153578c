"""What ``check`` can find. Trials and decisions go by a finding's kind, never by its text."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._errors import WORKER_LOST, GameDataError, MarlvecError

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Kind(NamedTuple):
    heading: str
    cure: str


@dataclass(frozen=True)
class Finding:
    kind: Kind
    evidence: str
    options: Mapping[str, Any] = field(default_factory=dict)  # that it adds to the call

    def __str__(self) -> str:
        return f"{self.kind.heading}: {self.evidence}\nCure: {self.kind.cure}"


def has(findings: Iterable[Finding], *kinds: Kind) -> bool:
    return any(finding.kind in kinds for finding in findings)


def describe(error: Exception) -> str:
    """An error's text and notes, and the game's line that raised it if that ran in this process."""
    text = str(error)
    new_notes = [note for note in getattr(error, "__notes__", ()) if note not in text]
    text = "\n".join([text, *new_notes])
    if isinstance(error, MarlvecError):
        return text
    frames = traceback.extract_tb(error.__traceback__)
    game_frames = [frame for frame in frames if not frame.filename.startswith(_PACKAGE)]
    place = "".join(traceback.format_list(game_frames[-3:]))
    return f"{type(error).__name__}: {text}\n{place}".rstrip()


def failure(error: Exception) -> Finding:
    """For an error that leaves no call to offer."""
    if isinstance(error, WORKER_LOST):
        kind = CRASHES
    elif isinstance(error, GameDataError) and error.kind == "keys":
        kind = WRONG_KEYS
    elif isinstance(error, GameDataError):
        kind = BAD_DATA
    elif getattr(error, "wants_numpy_action", False):
        kind = NUMPY_ACTION
    else:
        kind = FAILS
    return Finding(kind, describe(error))


# Copying.

UNPICKLABLE_GAME = Kind(
    "The game cannot be pickled",
    "pass a factory, and check it with marlvec.check(lambda: MyEnv(...)).",
)
UNPICKLABLE_FACTORY = Kind(
    "The factory cannot be pickled", "have the factory capture only plain data."
)
UNPICKLABLE_PRODUCT = Kind(
    "An instance cannot be pickled", "pass the factory itself, not what it returns."
)
LOST_SETTINGS = Kind(
    "A copy differs from the instance",
    "pass concat_vec_envs a factory that builds and sets up the game. Given an instance, it runs "
    "with the copy's values.",
)

# Options that the game needs.

ABSENCES = Kind("Agents leave or join", "pass black_death=True.")
UNLIKE_SPACES = Kind(
    "The agents' spaces differ",
    'choose from that list. The call at the end has base_class="pettingzoo", which gives each '
    "agent a batch of its own, and which Stable-Baselines3 cannot take.",
)
TURNS = Kind(
    "The game is turn-based",
    'train one seat with learners, and pass an opponent for the rest: "random", a function or a '
    "model.",
)
TUPLE_GAME = Kind(
    "The game has several agents in one Gymnasium env",
    "wrap it in marlvec.tuple_env_to_parallel, which gives each agent a row.",
)

# What the game returns.

NOT_FINITE = Kind(
    "A value is NaN or infinite",
    "look for a division by zero or an overflow there. One such value makes every weight of a "
    "policy NaN.",
)
OUTSIDE_SPACE = Kind(
    "An observation is outside its space",
    "widen the space, or clip the observation. Values are passed on as they are, and wrappers and "
    "policies that scale by the bounds will be wrong.",
)
NEVER_CHANGES = Kind(
    "The observations never change",
    'if they are pictures, build the game with render_mode="rgb_array", as some games draw nothing '
    "without it. Otherwise see that each observation is computed from the current position. A game "
    "that has nothing to observe needs no cure.",
)
BAD_STATE = Kind(
    "The game's state() fails",
    "have state() return a value of the game's state_space, or correct the state_space. Until "
    "then, the game runs as long as nothing asks for its state, as a central critic does.",
)
BAD_RENDER = Kind(
    "The game's render() fails",
    "mend that before you record a video. Until then, the game runs as long as nothing renders it.",
)
OBJECTIVES = Kind(
    "Rewards have several objectives",
    "none, if your trainer takes rewards of shape (rows, objectives). For Stable-Baselines3, wrap "
    "the game so that it returns one number, such as a weighted sum. The wrapper's reward_space "
    "must have the shape () too.",
)
BAD_DATA = Kind(
    "The game returns data that has no place in the batch",
    "mend that in the game or in a wrapper, and check again.",
)
WRONG_KEYS = Kind("The game's data is keyed wrongly", BAD_DATA.cure)
NUMPY_ACTION = Kind("The game takes its action for a NumPy number", BAD_DATA.cure)
WARNS = Kind("marlvec warns about the game", "do as the warning says. The game runs all the same.")

# Randomness, and state that outlives a game or a copy.

_OWN_GENERATOR = "in reset(), if seed is not None, set self.rng = np.random.default_rng(seed)"
_ARRAY_GENERATORS = "An ArrayGame draws only from the generators that its reset() is given."
_FRESH_SEEDS = (
    "wrap the game, outside its other wrappers, in the manual's FreshSeeds. That wrapper passes a "
    "new seed to each reset(), drawn from a generator that the run's seed starts."
)

UNREPEATABLE = Kind(
    "The same seed gives different episodes",
    f"{_OWN_GENERATOR}, and draw everything from it. Seed any space or simulator that the game "
    f"draws from, and do not read the clock. {_ARRAY_GENERATORS}",
)
RESEEDS_ITSELF = Kind("A seeded run differs from its second episode on", _FRESH_SEEDS)
GLOBAL_GENERATOR = Kind(
    "The game draws from a global generator",
    f"{_OWN_GENERATOR}, and draw from that. {_ARRAY_GENERATORS}",
)
SHARED_STATE = Kind(
    "Copies in one process affect each other",
    "keep what the game changes in attributes that __init__ or reset() creates, not in its class "
    "or module. Until then, give each copy a worker: as many num_cpus as copies.",
)
MIXED_COPIES = Kind(
    SHARED_STATE.heading,
    "the likely cause is a missing axis=, as in a sum(), any() or max() that takes in all the "
    "copies. Also see that reset() changes only the copies that it is given, and that each copy "
    "draws from its own generator.",
)
LEFTOVERS = Kind(
    "An episode depends on the one before",
    "have reset() restore everything that step() changes. Training is not affected, and a new "
    "vector env with the same seed repeats a run exactly.",
)
IGNORES_SEED = Kind(
    "The game ignores its seed",
    f"{_OWN_GENERATOR}, and draw from that. If the game draws nothing, have reset() restore "
    f"everything that step() changes. {_ARRAY_GENERATORS}",
)
TWINS = Kind(
    "Copies play the same episodes",
    "pass the seed of reset() on to whatever the game draws from, such as a native simulator, and "
    "seed the run. Or pass a list of factories, each with a seed of its own. If the game draws "
    "nothing, have reset() restore everything that step() changes.",
)
UNSEEDED_TWINS = Kind(
    "Unseeded copies play the same episodes",
    "seed the run, with reset(seed=...) or PPO(..., seed=...), or build the game's generator "
    "without a fixed seed, and not from the clock.",
)
KEEPS_SEED = Kind("A seeded copy plays one episode over and over", _FRESH_SEEDS)

# Where the game runs.

NEEDS_THE_SCRIPT = Kind(
    "The game behaves differently in a worker",
    "a worker is a clean interpreter that does not run your script. Move the patches, settings "
    "and registrations that the game needs into its factory, or pass them as worker_init. "
    'start_method="fork" inherits them, where the system has it.',
)
OTHER_RESULTS = Kind(
    NEEDS_THE_SCRIPT.heading,
    f"{NEEDS_THE_SCRIPT.cure} If the game loops over a set of strings, sort it: its order varies "
    "by process. If only the last bits of large sums differ, set OMP_NUM_THREADS before Python "
    "starts, so that every process has as many BLAS threads.",
)
NEEDS_A_WORKER = Kind(
    NEEDS_THE_SCRIPT.heading,
    'keep every copy in a worker, with num_cpus of 2 or more and not "auto".',
)
FAILS_IN_WORKERS = Kind(
    NEEDS_THE_SCRIPT.heading,
    "mend that to use workers. Until then, num_cpus=0 steps in this process.",
)
ONLY_ONE_COPY = Kind(
    "One copy runs, but several do not",
    "if copies compete for a port, a file or a window, pass a list with one factory for each. "
    "Otherwise another seed has brought out a fault in the game.",
)
CRASHES = Kind(
    "The game hangs or crashes",
    "mend the game at that place. It was not tried in this process, which it would take along.",
)
FAILS = Kind(
    "The game fails",
    "mend that, and check again. Actions are drawn at random: a game that forbids some must give "
    'masks, from a method action_masks() or as an "action_mask" in its observations.',
)

# Comparing two games.

ONE_SIDED_MASKS = Kind(
    "Only one of the games gives action masks",
    "give the other game masks too. An ArrayGame gives them from a method action_masks(), and an "
    '"action_mask" in its infos() is ignored.',
)
POLICY_WARNS = Kind("marlvec warns about the policy", "do as the warning says.")
