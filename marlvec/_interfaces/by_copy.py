"""What AgileRL and TorchRL have in common: to them an env is a whole game, and not a row."""

from __future__ import annotations

from gymnasium import spaces

from .._batch.spaces import Space, mask_width
from .._games.adapters.masks import KEY
from .game_access import Indices
from .pettingzoo import PettingZooVecEnv
from .rows import read_indices
from .torch_threads import TorchThreads


class ByCopy(PettingZooVecEnv):
    """``num_envs`` counts copies, indices are copies, and masks are not part of observations."""

    def _describe(self) -> None:
        super()._describe()
        self.num_envs = self.num_copies
        self._masked = self._access.has_masks()
        self._torch_threads = TorchThreads(self._engine, "torch.set_num_threads(1)")
        for agent, space in self.observation_spaces.items():
            if mask_width(self.action_spaces[agent]):
                self.observation_spaces[agent] = _without_mask(space)

    def _copies_at(self, indices: Indices) -> list[int]:
        return read_indices(indices, self.num_copies, "copies")


def _without_mask(space: Space) -> Space:
    if not (isinstance(space, spaces.Dict) and KEY in space.spaces):
        return space
    return spaces.Dict([(key, part) for key, part in space.spaces.items() if key != KEY])
