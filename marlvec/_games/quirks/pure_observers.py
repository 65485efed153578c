"""The library code that is known to observe without side effects.

Whether an ``observe`` is pure cannot be found out by running it: it may draw a random number once
in a thousand calls. So each game and wrapper here has been read, and a test proves that
skipping its observations changes no bit. Anything else counts as unknown: a subclass, a later
version of a game, a new option, or a method that somebody has replaced.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import inspect
import textwrap
from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import Any

from .pettingzoo_wrappers import BOOKKEEPING

# The `_digest` of `aec_to_parallel_wrapper.step` in PettingZoo 1.24.3 to 1.26, 1.27 and 1.28.
_CONVERSIONS = {"bda80a9e1883ada7", "f4704385d68941ac", "8ff8da2e38490173"}

# PettingZoo and mpe2 raise a game's version with any change that bears on learning.
GAMES = {
    "pettingzoo.butterfly": ["cooperative_pong_v6", "knights_archers_zombies_v11", "pistonball_v6"],
    "pettingzoo.sisl": ["multiwalker_v10", "pursuit_v6"],
    "mpe2": [
        "collect_treasure_v1",
        "simple_adversary_v3",
        "simple_crypto_v3",
        "simple_formation_v2",
        "simple_line_v2",
        "simple_push_v3",
        "simple_reference_v3",
        "simple_speaker_listener_v4",
        "simple_spread_v4",
        "simple_tag_v4",
        "simple_v3",
        "simple_world_comm_v3",
    ],
}
_VERSIONS = {name for names in GAMES.values() for name in names}
_GAME_CLASSES = {
    f"{package}.{stem}.{stem}.raw_env"
    for package, names in GAMES.items()
    for stem in (name.rpartition("_")[0] for name in names)
}
_OPTIONS = """
    N angle_noise ball_elasticity ball_friction ball_mass ball_speed benchmark_data
    bounce_randomness cake_paddle catch_reward center_box_size constraint_window continuous
    continuous_actions curriculum dynamic_rescaling evader_controller fall_reward forward_reward
    freeze_evaders killable_archers killable_knights knn_mode left_paddle_speed line_death
    local_ratio max_arrows max_cycles max_reward max_zombies n_catch n_evaders n_pistons n_pursuers
    n_walkers num_adversaries num_agent_neighbors num_archers num_collectors num_deposits num_food
    num_forests num_good num_knights num_landmark_neighbors num_obstacles num_treasures obs_method
    obs_range off_screen_penalty position_noise pursuer_controller radius random_drop random_rotate
    remove_on_fall render_fps render_mode render_ratio right_paddle_speed shared_reward spawn_delay
    surround tag_reward terminate_on_fall terminate_on_success terminate_reward terrain_length
    time_penalty urgency_reward x_size y_size
"""
_OPTION_NAMES = frozenset(_OPTIONS.split())

_OBSERVATION_LAMBDA = "supersuit.lambda_wrappers.observation_lambda.aec_observation_lambda"
_ACTION_LAMBDA = "supersuit.lambda_wrappers.action_lambda.aec_action_lambda"
_REWARD_LAMBDA = "supersuit.lambda_wrappers.reward_lambda.aec_reward_lambda"
_WRAPPERS = {
    "pettingzoo.utils.wrappers.agent_indicator.AgentIndicatorV1",
    "pettingzoo.utils.wrappers.assert_out_of_bounds.AssertOutOfBoundsWrapper",
    "pettingzoo.utils.wrappers.clip_out_of_bounds.ClipOutOfBoundsWrapper",
    "pettingzoo.utils.wrappers.color_reduction.ColorReductionObservationV1",
    "pettingzoo.utils.wrappers.dtype.DtypeObservationV1",
    "pettingzoo.utils.wrappers.flatten.FlattenObservationV1",
    "pettingzoo.utils.wrappers.order_enforcing.OrderEnforcingWrapper",
    "pettingzoo.utils.wrappers.pad_observations.PadObservationsV1",
    "pettingzoo.utils.wrappers.rescale_observation.RescaleObservationV1",
    "pettingzoo.utils.wrappers.reshape.ReshapeObservationV1",
    _ACTION_LAMBDA,
    _REWARD_LAMBDA,
    _OBSERVATION_LAMBDA,
}
# Where the functions come from that SuperSuit itself gives to `observation_lambda_v0`.
_TRANSFORMS = {
    "supersuit.generic_wrappers.basic_wrappers",
    "supersuit.multiagent_wrappers.agent_indication",
    "supersuit.multiagent_wrappers.padding_wrappers",
}
_CONVERSION = "pettingzoo.utils.conversions.aec_to_parallel_wrapper"
_STORED = "pettingzoo.utils.conversions.parallel_to_aec_wrapper"  # `observe` is a look-up
_LIBRARIES = ("pettingzoo", "mpe2", "supersuit", "gymnasium", "abc", "typing", "typing_extensions")


class Known:
    """Says which layers of one copy are known library code.

    It reads each class's methods once, but each instance's attributes at every call.
    """

    def __init__(self) -> None:
        self._methods: dict[type, frozenset[str] | None] = {}

    def conversion(self, layer: Any) -> bool:
        """Whether this is the ``aec_to_parallel`` that makes no use of what ``last`` returns."""
        return (
            _class_name(layer) == _CONVERSION
            and self._untouched(layer)
            and _digest(type(layer).step.__code__) in _CONVERSIONS
        )

    def passive(self, layer: Any) -> bool:
        """Whether this wrapper only passes on a legal discrete move, and the game's bookkeeping."""
        return (
            self._wrapper(layer)
            and _class_name(layer) not in (_ACTION_LAMBDA, _REWARD_LAMBDA)
            and vars(layer).keys().isdisjoint(BOOKKEEPING)
        )

    def pure(self, layers: Sequence[Any]) -> bool:
        """Whether ``observe`` on the first of these layers, which wraps the rest, is pure."""
        for layer in layers:
            name = _class_name(layer)
            if name == _STORED:
                return self._untouched(layer)
            if name in _GAME_CLASSES:
                return self._game(layer)
            if not self._wrapper(layer):
                break
            if name == _OBSERVATION_LAMBDA and not _is_transform(layer.change_observation_fn):
                break
        return False

    def _wrapper(self, layer: Any) -> bool:
        return _class_name(layer) in _WRAPPERS and self._untouched(layer)

    def _game(self, game: Any) -> bool:
        parts = [vars(game)[name] for name in ("scenario", "world", "env") if name in vars(game)]
        return (
            game.metadata.get("name") in _VERSIONS
            and _OPTION_NAMES.issuperset(getattr(game, "_ezpickle_kwargs", ()))
            and all(map(self._untouched, [game, *parts]))
        )

    def _untouched(self, value: Any) -> bool:
        """Whether its class is a library's, and no method was replaced there or on the instance."""
        kind: type = type(value)
        if kind not in self._methods:
            self._methods[kind] = _library_methods(kind)
        methods, assigned = self._methods[kind], vars(value)
        if methods is None:
            return False
        return not any(callable(assigned[name]) for name in assigned.keys() & methods)


def is_listed_game(layer: Any) -> bool:
    """Whether its class is one of ``GAMES``, whatever its version and options."""
    return _class_name(layer) in _GAME_CLASSES


def _class_name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def _library_methods(kind: type) -> frozenset[str] | None:
    """The names of a class's methods, or None if it or any of them is not a library's own."""
    names = set()
    for base in kind.__mro__[:-1]:
        if not _in_library(base.__module__):
            return None
        for name, member in vars(base).items():
            if callable(member) and not name.startswith("__"):
                names.add(name)
                # Not `__module__`, which `functools.wraps` copies from the method it replaces.
                if isinstance(member, FunctionType):
                    home = member.__globals__.get("__name__")
                else:
                    home = getattr(member, "__module__", None)
                if not _in_library(home):
                    return None
    return frozenset(names)


def _in_library(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _is_transform(function: Any) -> bool:
    if not isinstance(function, FunctionType) or function.__module__ not in _TRANSFORMS:
        return False
    # SuperSuit's `basic_obs_wrapper` runs whichever module it is given.
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    if "module" not in cells:
        return True
    return _in_library(getattr(cells["module"].cell_contents, "__name__", None))


@functools.cache
def _digest(code: CodeType) -> str | None:
    """A hash of a function's statements, which ignores comments, docstrings and layout."""
    try:
        function: Any = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    except (OSError, SyntaxError):  # installed without its source, or changed since the import
        return None
    statements = function.body
    if ast.get_docstring(function) is not None:
        statements = statements[1:]
    return hashlib.sha256(repr(_as_data(statements)).encode()).hexdigest()[:16]


def _as_data(node: Any) -> Any:
    """Like ``ast.dump``, but without empty fields, which differ between versions of Python."""
    if isinstance(node, ast.AST):
        fields = [(name, _as_data(v)) for name, v in ast.iter_fields(node) if v not in (None, [])]
        return type(node).__name__, sorted(fields)
    return list(map(_as_data, node)) if isinstance(node, list) else node
