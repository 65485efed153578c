"""``check(game, against=other)``: playing two games in step, to find where they first differ."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._api.concat import concat_vec_envs
from .._batch.spaces import alike
from .._errors import UnsupportedError
from .._games.adapters.masks import KEY
from .needs import Source
from .player import Limit, RandomPlay

COPIES = 8
_ENOUGH_EPISODES = 10  # for each copy
_RESULTS = "observation", "reward", "termination", "truncation", "info"


@dataclass
class Comparison:
    steps: int = 0
    episodes: int = 0
    difference: str | None = None
    left_out: set[str] = field(default_factory=set)  # what only one of the games gives


def compare(source: Source, other: Source, limit: Limit) -> Comparison:
    with (
        concat_vec_envs(source, COPIES, base_class="pettingzoo") as ours,
        concat_vec_envs(other, COPIES, base_class="pettingzoo") as theirs,
    ):
        found = Comparison(difference=next(_unlike_spaces(ours, theirs), None))
        if found.difference:
            return found
        ours._reward_dtype = theirs._reward_dtype = np.dtype(float)  # so that no bit is hidden
        play, first = RandomPlay(ours), theirs.reset(seed=0)
        values = zip(("observation", "info"), play.first_results, first)
        for steps, actions in enumerate(play.each_action(limit)):
            when = f"at step {steps}" if steps else "after reset(seed=0)"
            shown = zip(("alive flag", "action mask", "state"), _read(ours), _read(theirs))
            for name, one, another in (*values, *shown):
                if where := next(_differences(f"the {name}", one, another, found.left_out), None):
                    found.difference = f"{when}, {where}."
                    return found
            found.steps = steps
            found.episodes = int(ours._rows.endings[:: len(ours.possible_agents)].sum())
            if found.episodes >= _ENOUGH_EPISODES * COPIES:
                break
            values = zip(_RESULTS, ours.step(actions), theirs.step(actions))
        return found


def _unlike_spaces(ours: Any, theirs: Any) -> Iterator[str]:
    if ours.possible_agents != theirs.possible_agents:
        yield f"its agents are {ours.possible_agents}, against {theirs.possible_agents}."
    for kind in ("observation", "action"):
        for agent in ours.possible_agents:
            one, another = (getattr(env, f"{kind}_space")(agent) for env in (ours, theirs))
            if not alike(one, another):
                yield f"the {kind} space of agent {agent!r} is {one}, against {another}."


def _read(env: Any) -> list[Any]:
    """Who is to act, the masks and the state, by agent. None for what the game does not give."""
    masks = env.by_agent(env.action_masks()) if env.has_attr("action_masks") else None
    try:
        state = {None: env.state()}
    except UnsupportedError:
        state = None
    return [env.by_agent(env.alive), masks, state]


def _differences(name: str, ours: Any, theirs: Any, left_out: set[str]) -> Iterator[str]:
    """Between two dicts by agent of values over copies."""
    if ours is None or theirs is None:
        left_out.update([name] * (ours is not theirs))
        return
    for agent in ours:
        for copy in range(COPIES):
            whose = f" of agent {agent!r}" * (agent is not None) + f" in copy {copy}"
            for path, one, another in _pairs(_at(ours[agent], copy), _at(theirs[agent], copy)):
                if one is None or another is None:
                    left_out.update([name + path] * (one is not another))
                elif (how := _contrast(np.asarray(one), np.asarray(another))) is not None:
                    yield f"{name}{path}{whose} {how}"


def _at(batch: Any, copy: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _at(part, copy) for key, part in batch.items()}
    nested = isinstance(batch, tuple) and all(np.shape(part)[:1] == (COPIES,) for part in batch)
    return tuple(part[copy] for part in batch) if nested else batch[copy]


def _pairs(one: Any, another: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The leaves of two nested values. A mask is left to the comparison of masks."""
    sequences = isinstance(one, list | tuple) and isinstance(another, list | tuple)
    if sequences and len(one) != len(another):
        yield f"{path}'s length", len(one), len(another)
    elif sequences:
        yield from _pairs(dict(enumerate(one)), dict(enumerate(another)), path)
    elif isinstance(one, Mapping) and isinstance(another, Mapping):
        for key in [key for key in {**one, **another} if key != KEY]:
            yield from _pairs(one.get(key), another.get(key), f"{path}[{key!r}]")
    else:
        yield path, one, another


def _contrast(one: Any, another: Any) -> str | None:
    if one.shape != another.shape:
        return f"has the shape {one.shape}, against {another.shape}"
    unequal = (one != another) & ((one == one) | (another == another))  # NaN matches NaN
    if not np.any(unequal):
        return None
    place = tuple(np.argwhere(unequal)[0].tolist())
    where = f" at {list(place)}" * bool(place)
    return f"is {one.item(place)!r}{where}, against {another.item(place)!r}"
