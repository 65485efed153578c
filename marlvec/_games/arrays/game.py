"""The contract of a game that steps all its copies at once."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray


class ArrayGame(abc.ABC):
    """A PettingZoo parallel game in which every value has a leading axis of copies.

    Pass one, or a function that returns one, wherever marlvec takes a game. Each process builds one
    object for all its copies. marlvec does the seeding, the automatic resets, the last
    observations, the conversion to the spaces' dtypes and the checks of shape. Values may be
    anything that `numpy.asarray` takes, nested as a `Dict` or `Tuple` space is, and the game may
    reuse its arrays.

    A game may also define these:

    | member | meaning |
    |---|---|
    | `state()`, with `state_space` | The global state of each copy. |
    | `action_masks()` | By agent, each copy's legal actions, in sb3-contrib's flat layout. |
    | `alive()` | By agent, whether it is in play in each copy. An agent dies, and is terminated, when this turns false. An agent that is out of play gets a legal action, which the game is to ignore. |
    | `infos()` | By agent, a dict of arrays. |
    | `render(copy)` | A picture of one copy. |
    | `close()` | Frees what the game holds. |

    Attributes:
        possible_agents: The agents of one copy.
        metadata: As in PettingZoo.
        render_mode: As in PettingZoo.

    Example:
        >>> import gymnasium, marlvec, numpy as np
        >>> class Countdown(marlvec.ArrayGame):
        ...     possible_agents = ["solo"]
        ...     def observation_space(self, agent):
        ...         return gymnasium.spaces.Discrete(10)
        ...     def action_space(self, agent):
        ...         return gymnasium.spaces.Discrete(2)
        ...     def allocate(self, copies):
        ...         self.left = np.zeros(copies, int)
        ...     def reset(self, copies, generators, options):
        ...         self.left[copies] = [rng.integers(5, 10) for rng in generators]
        ...     def step(self, actions):
        ...         self.left -= actions["solo"]
        ...         over = self.left == 0
        ...         return {"solo": over}, over, np.zeros_like(over)
        ...     def observe(self):
        ...         return {"solo": self.left}
        >>> with marlvec.concat_vec_envs(Countdown(), 512) as env:
        ...     env.reset(seed=0)[0].shape
        (512,)
    """  # noqa: E501  (a row of the table)

    possible_agents: Sequence[Any]
    metadata: dict[str, Any] = {}
    render_mode: str | None = None

    @abc.abstractmethod
    def observation_space(self, agent: Any) -> gymnasium.Space[Any]:
        """Describes what an agent sees.

        Args:
            agent: One of `possible_agents`.

        Returns:
            Its observation space in one copy.
        """

    @abc.abstractmethod
    def action_space(self, agent: Any) -> gymnasium.Space[Any]:
        """Describes what an agent may do.

        Args:
            agent: One of `possible_agents`.

        Returns:
            Its action space in one copy.
        """

    @abc.abstractmethod
    def allocate(self, copies: int) -> None:
        """Makes the game's arrays. It is called once, in the process where the game runs.

        Args:
            copies: How many copies this object is to hold. It knows them as 0, 1, 2...
        """

    @abc.abstractmethod
    def reset(
        self, copies: NDArray[np.intp], generators: Sequence[np.random.Generator], options: Any
    ) -> None:
        """Starts new episodes in some copies, and leaves the others as they are.

        Args:
            copies: The indices of those copies.
            generators: `generators[k]` belongs to `copies[k]`, and lasts from episode to episode.
                After the vector env's `reset(seed=seed)`, that of its copy `i` is
                `default_rng(seed + i)`. Unseeded, each has fresh entropy.
            options: The reset's options. Copies with different options get separate calls.
        """

    @abc.abstractmethod
    def step(self, actions: Mapping[Any, Any]) -> tuple[Mapping[Any, Any], ArrayLike, ArrayLike]:
        """Steps every copy.

        Under next-step resets, a copy whose episode has ended is stepped once more, with legal
        actions, before it is reset. The results of that step are dropped.

        Args:
            actions: By agent, an array over copies. The game may keep or change them.

        Returns:
            `rewards`, a dict of such arrays; and `terminated` and `truncated`, each with one flag
            for each copy.
        """

    @abc.abstractmethod
    def observe(self) -> Mapping[Any, Any]:
        """Reads the observations, and changes nothing.

        Returns:
            By agent, an array over copies.
        """
