"""Five multi-agent particle environments (MPE) as array games, which step all copies at once.

Given the same seeds and actions, each gives the observations, rewards, flags and state of the
`parallel_env` of mpe2 1.2.0, bit for bit. They need only NumPy, and draw their own pictures.

Continuous actions are rounded to float32, the dtype of their space. A vector env does that for
mpe2's games too. But in a loop of your own, mpe2 computes with float64 actions as they are, and its
last bits then differ.

A discrete action outside its space, or a continuous one that holds NaN, raises `ArgumentError`.
"""

from ._games.arrays.game import ArrayGame as _ArrayGame
from ._games.mpe import games as _games
from ._games.mpe.arguments import GameArguments as _GameArguments

__all__ = [
    "simple_adversary",
    "simple_reference",
    "simple_speaker_listener",
    "simple_spread",
    "simple_tag",
]


def simple_spread(
    *,
    N: int = 3,
    local_ratio: float = 0.5,
    max_cycles: int = 25,
    continuous_actions: bool = False,
    render_mode: str | None = None,
    **unsupported: object,
) -> _ArrayGame:
    """Agents cover as many landmarks, without bumping into each other: `simple_spread_v4`.

    The shared reward is minus the distance from each landmark to its nearest agent. An agent's own
    reward is -1 for each agent that it touches.

    Args:
        N: The number of agents, and of landmarks.
        local_ratio: The weight of an agent's own reward, from 0 to 1. The shared reward has
            the rest.
        max_cycles: The steps in an episode, after which it is truncated.
        continuous_actions: Whether an action is a `Box` of strengths, which are clipped to
            [0, 1], instead of one `Discrete` choice.
        render_mode: `"rgb_array"` for pictures, or `None`.
        **unsupported: mpe2's other keywords, which may only have their default values.

    Returns:
        The game, for `concat_vec_envs`, `evaluate` or `team_envs`.

    Raises:
        ArgumentError: A value is out of range.
        ArgumentTypeError: A keyword or its value is not supported, or a count is not an integer.
        BatchTooLargeError: One copy of a game this large does not fit in memory.

    Example:
        >>> import marlvec
        >>> with marlvec.concat_vec_envs(marlvec.mpe.simple_spread(), 512) as env:
        ...     observations, infos = env.reset(seed=0)
        >>> observations.shape
        (1536, 18)
    """
    arguments = _GameArguments(max_cycles, continuous_actions, render_mode, unsupported)
    return _games.Spread(N, local_ratio, arguments)


def simple_tag(
    *,
    num_good: int = 1,
    num_adversaries: int = 3,
    num_obstacles: int = 2,
    max_cycles: int = 25,
    continuous_actions: bool = False,
    render_mode: str | None = None,
    **unsupported: object,
) -> _ArrayGame:
    """Slow predators chase faster prey among obstacles: `simple_tag_v4`.

    Each touch gives every predator 10, and costs that prey 10. Prey also pay for straying.

    Args:
        num_good: The number of prey, named `agent_0` and so on.
        num_adversaries: The number of predators, named `adversary_0` and so on.
        num_obstacles: The number of obstacles.
        max_cycles: The steps in an episode, after which it is truncated.
        continuous_actions: Whether an action is a `Box` of strengths, which are clipped to
            [0, 1], instead of one `Discrete` choice.
        render_mode: `"rgb_array"` for pictures, or `None`.
        **unsupported: mpe2's other keywords, which may only have their default values.

    Returns:
        The game, for `concat_vec_envs`, `evaluate` or `team_envs`.

    Raises:
        ArgumentError: A value is out of range.
        ArgumentTypeError: A keyword or its value is not supported, or a count is not an integer.
        BatchTooLargeError: One copy of a game this large does not fit in memory.
    """
    arguments = _GameArguments(max_cycles, continuous_actions, render_mode, unsupported)
    return _games.Tag(num_good, num_adversaries, num_obstacles, arguments)


def simple_adversary(
    *,
    N: int = 2,
    max_cycles: int = 25,
    continuous_actions: bool = False,
    render_mode: str | None = None,
    **unsupported: object,
) -> _ArrayGame:
    """Agents reach a goal while hiding it from an adversary: `simple_adversary_v3`.

    The goal is one of the landmarks, and `adversary_0` does not see which. Its reward is minus its
    distance to the goal. The others earn that distance, minus that of the nearest of them.

    Args:
        N: The number of agents besides the adversary, and of landmarks.
        max_cycles: The steps in an episode, after which it is truncated.
        continuous_actions: Whether an action is a `Box` of strengths, which are clipped to
            [0, 1], instead of one `Discrete` choice.
        render_mode: `"rgb_array"` for pictures, or `None`.
        **unsupported: mpe2's other keywords, which may only have their default values.

    Returns:
        The game, for `concat_vec_envs`, `evaluate` or `team_envs`.

    Raises:
        ArgumentError: A value is out of range.
        ArgumentTypeError: A keyword or its value is not supported, or a count is not an integer.
        BatchTooLargeError: One copy of a game this large does not fit in memory.
    """
    arguments = _GameArguments(max_cycles, continuous_actions, render_mode, unsupported)
    return _games.Adversary(N, arguments)


def simple_reference(
    *,
    local_ratio: float = 0.5,
    max_cycles: int = 25,
    continuous_actions: bool = False,
    render_mode: str | None = None,
    **unsupported: object,
) -> _ArrayGame:
    """Two agents tell each other which of three landmarks to go to: `simple_reference_v3`.

    An agent's own reward is minus the other's distance to its goal. The shared reward is the mean
    of the two. Each action is a move and one of ten words.

    Args:
        local_ratio: The weight of an agent's own reward, from 0 to 1. The shared reward has
            the rest.
        max_cycles: The steps in an episode, after which it is truncated.
        continuous_actions: Whether an action is a `Box` of strengths, which are clipped to
            [0, 1], instead of one `Discrete` choice.
        render_mode: `"rgb_array"` for pictures, or `None`.
        **unsupported: mpe2's other keywords, which may only have their default values.

    Returns:
        The game, for `concat_vec_envs`, `evaluate` or `team_envs`.

    Raises:
        ArgumentError: A value is out of range.
        ArgumentTypeError: A keyword or its value is not supported, or a count is not an integer.
    """
    arguments = _GameArguments(max_cycles, continuous_actions, render_mode, unsupported)
    return _games.Reference(local_ratio, arguments)


def simple_speaker_listener(
    *,
    max_cycles: int = 25,
    continuous_actions: bool = False,
    render_mode: str | None = None,
    **unsupported: object,
) -> _ArrayGame:
    """A speaker guides a listener to a landmark: `simple_speaker_listener_v4`.

    Only `speaker_0` sees the goal's colour, and only `listener_0` can move. Both get minus the
    square of the listener's distance to the goal.

    Args:
        max_cycles: The steps in an episode, after which it is truncated.
        continuous_actions: Whether an action is a `Box` of strengths, which are clipped to
            [0, 1], instead of one `Discrete` choice.
        render_mode: `"rgb_array"` for pictures, or `None`.
        **unsupported: mpe2's other keywords, which may only have their default values.

    Returns:
        The game, for `concat_vec_envs`, `evaluate` or `team_envs`.

    Raises:
        ArgumentError: A value is out of range.
        ArgumentTypeError: A keyword or its value is not supported, or a count is not an integer.
    """
    arguments = _GameArguments(max_cycles, continuous_actions, render_mode, unsupported)
    return _games.SpeakerListener(arguments)
