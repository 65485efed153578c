"""Stepping PettingZoo's ``aec_to_parallel`` without the observations that it throws away.

Before each agent's move, the conversion calls ``last()``, which computes an observation, and drops
the result. It then computes them all again. For many games that is half of the step.

The obvious cure, a faster conversion in its place, fails twice. The conversion usually lies under
wrappers that hold it, and the user may hold any of these objects too. And a loop of our own would
drift from PettingZoo's. So PettingZoo's own ``step`` runs, on a stand-in for the game whose
``last`` does nothing, and the conversion is lent that step only while one of ours is under way.
"""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from gymnasium.spaces import Discrete

from ..._errors import log
from .. import attributes
from ..adapters.base import Infos, Rules
from ..adapters.parallel import ParallelCopy
from .pure_observers import Known, is_listed_game


def parallel_copy(env: Any, index: int, rules: Rules) -> ParallelCopy:
    """The copy for a parallel game, with a shortcut wherever ``pure_observe`` allows one."""
    if rules.pure_observe or (rules.pure_observe is None and find_shortcuts(env, False, Known())):
        return ShortcutCopy(env, index, rules)
    if index == 0 and rules.pure_observe is None:  # the other copies would say the same
        for game in filter(is_listed_game, attributes.layers(env)):
            log.info(
                "%s computes each observation twice, as marlvec does not know this version of it "
                "or of PettingZoo, one of its options or wrappers, or a method that was replaced. "
                "marlvec.check tests whether pure_observe=True is safe, and times the gain.",
                type(game).__module__,
            )
    return ParallelCopy(env, index, rules)


def find_shortcuts(env: Any, vouched: bool, known: Known) -> list[Shortcut]:
    """A shortcut for each ``aec_to_parallel`` among the layers that can safely have one.

    ``vouched`` is the user's word that observing changes nothing. Without it, all that lies
    beneath the conversion must be ``known``.
    """
    layers, found = attributes.layers(env), []
    for place, layer in enumerate(layers):
        inner = layers[place + 1 :]
        if inner and known.conversion(layer) and (vouched or known.pure(inner)):
            holder = next((beneath for beneath in inner if not known.passive(beneath)), inner[0])
            found.append(Shortcut(layer, holder))
    return found


class ShortcutCopy(ParallelCopy):
    """Replaces the ``step`` of each conversion with its shortcut, for the length of each step."""

    def __init__(self, env: Any, index: int, rules: Rules) -> None:
        super().__init__(env, index, rules)
        self._vouched = bool(rules.pure_observe)
        self._known = Known()
        self._shortcuts: list[Shortcut] = []
        if self._vouched and not find_shortcuts(env, True, self._known):
            self.warnings += (
                "pure_observe=True has no effect, as this game does not go through an "
                "aec_to_parallel conversion that marlvec knows. Leave the option out.",
            )

    def reset(self, seed: int | None, options: Any) -> Infos:
        self._restore()  # in case Ctrl-C struck in the last step's `finally`
        infos = super().reset(seed, options)
        # Afresh for each episode, as a wrapper may rebuild or alter what lies beneath it.
        self._shortcuts = find_shortcuts(self.env, self._vouched, self._known)
        return infos

    def step(self, actions: Iterator[Any]) -> Infos:
        try:
            for shortcut in self._shortcuts:
                shortcut.conversion.step = shortcut
            return super().step(actions)
        finally:
            self._restore()

    def _restore(self) -> None:
        for shortcut in self._shortcuts:
            vars(shortcut.conversion).pop("step", None)


class Shortcut:
    """Runs one conversion's own ``step``, and stands in for the AEC game during it.

    Observations go through every wrapper. The bookkeeping, and moves that are plainly legal, go
    straight to ``holder``, the first layer that does more than pass them on. The conversion reads
    the bookkeeping for each pair of agents, and each wrapper would forward each read in Python.
    """

    agents = property(attrgetter("holder.agents"))
    agent_selection = property(attrgetter("holder.agent_selection"))
    rewards = property(attrgetter("holder.rewards"))
    terminations = property(attrgetter("holder.terminations"))
    truncations = property(attrgetter("holder.truncations"))
    infos = property(attrgetter("holder.infos"))
    observe = property(attrgetter("conversion.aec_env.observe"))

    def __init__(self, conversion: Any, holder: Any) -> None:
        self.conversion = conversion
        self.holder = holder

    def __call__(self, actions: Any) -> Any:
        stand_in = SimpleNamespace(aec_env=self)
        result = type(self.conversion).step(stand_in, actions)
        self.conversion.agents = stand_in.agents
        return result

    def last(self) -> tuple[None, ...]:
        return (None,) * 5

    def step(self, action: Any) -> None:
        holder = self.holder
        if type(action) is int and holder.agents:
            space = holder.action_space(holder.agent_selection)
            if type(space) is Discrete and space.start <= action < space.start + space.n:
                holder.step(action)
                return
        self.conversion.aec_env.step(action)  # for the wrappers to clip, or to refuse
