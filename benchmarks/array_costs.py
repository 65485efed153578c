"""What infos and episode statistics add to the step of an array game."""

from functools import partial

from .comparison import Comparison, run_all
from .contenders import marlvec_steps
from .loads import array_game
from .rotation import Entry

SECONDS = 20
PACKAGES = ["gymnasium"]
CONTENDERS = {
    "infos-none": "no infos",
    "infos-two": "two info keys",
    "statistics-off": "no statistics",
    "statistics-on": "`episode_statistics=True`",
}
_UNIT = "thousands of copy-steps a second"


def run(options, deadline):
    spread = partial(array_game, "simple_spread")
    infos = {
        "infos-none": partial(marlvec_steps, partial(_counter, False), 4096, "gymnasium_v1"),
        "infos-two": partial(marlvec_steps, partial(_counter, True), 4096, "gymnasium_v1"),
    }
    statistics = {
        "statistics-off": partial(marlvec_steps, spread, 512),
        "statistics-on": partial(marlvec_steps, spread, 512, episode_statistics=True),
    }
    comparisons = [
        _comparison('a trivial game, 4,096 copies, `"gymnasium_v1"`', infos),
        _comparison("simple_spread, 512 copies", statistics),
    ]
    return run_all(comparisons, options, deadline)


def _comparison(title, builds):
    """The first of ``builds`` is the plain one."""
    entries = {name: (CONTENDERS[name], Entry(build, twin=True)) for name, build in builds.items()}
    plain = next(iter(builds))
    return Comparison(title, entries, [plain], CONTENDERS[plain], _UNIT, scale=1e-3, turn=0.4)


def _counter(with_infos):
    from .trivial_arrays import Counter, CounterWithInfos  # which imports marlvec

    return CounterWithInfos() if with_infos else Counter()
