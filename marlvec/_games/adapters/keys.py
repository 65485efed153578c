"""The dicts that a PettingZoo game returns, and their keys that name no agent."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..._base.names import Agent
from ..._errors import GameDataError, GameDataWarning, warn

EVERYONE = "__all__"  # in the flags, as RLlib and Flatland have it

_DICT = frozenset({dict})


class Keys:
    """Checks the keys of one copy's dicts, and shares out the infos that name no agent."""

    def __init__(self, copy: int, everyone: Sequence[Agent]) -> None:
        self._copy = copy
        self._everyone = everyone
        self._agents = frozenset(everyone)
        self._flag_keys = self._agents | {EVERYONE}
        self._warned: set[str] = set()

    def are_plain(self, *parts: Any) -> bool:
        """Whether all are dicts that only agents key: a quick test that spares :meth:`check`."""
        return _DICT.issuperset(map(type, parts)) and all(map(self._agents.issuperset, parts))

    def check(self, call: str, expected: Collection[Agent], **parts: Any) -> None:
        """Looks for keys that name no agent, in the dicts that ``call`` returned.

        Such a key is an error if one of the ``expected`` agents has no entry, and else a warning.
        """
        for name, values in parts.items():
            if type(values) is not dict and not isinstance(values, Mapping):
                raise GameDataError(
                    f"the {name} from {call}() of copy {self._copy} must be a dict keyed by "
                    f"agent, but found a {type(values).__name__}: {values!r:.100}",
                    kind="keys",
                )
            known = self._flag_keys if name in ("terminations", "truncations") else self._agents
            if name == "infos" or known.issuperset(values):
                continue
            if not all(agent in values for agent in expected):
                raise GameDataError(
                    f"the {name} from {call}() of copy {self._copy} have the keys "
                    f"{list(values)!r:.200}, but its agents are {self._everyone!r:.200}. Key "
                    "them by the entries of possible_agents.",
                    kind="keys",
                )
            if name not in self._warned:
                self._warned.add(name)
                stray = [key for key in values if key not in known]
                warn(
                    f"the game's {name} have the keys {stray!r:.200}, which name no agent, so no "
                    "row gets their values. Put them in the infos to keep them.",
                    GameDataWarning,
                )

    def infos(self, infos: Mapping[Any, Any], agents: Sequence[Agent]) -> list[Any]:
        """Each agent's info, on top of the entries that are about the whole game."""
        found = [*map(infos.get, agents)]
        if self._agents.issuperset(infos):
            return found
        game_wide = {key: value for key, value in infos.items() if key not in self._agents}
        for place, info in enumerate(found):
            if info is None:
                found[place] = game_wide
            elif isinstance(info, Mapping):
                found[place] = {**game_wide, **info}
        return found
