"""Writing what an array game shows into the batch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._batch.batch import Batch
from ..._batch.field import Index
from ..._batch.spaces import Array
from ..._errors import AbsentAgentError
from ..adapters.base import Rules
from ..adapters.masks import absent_observation
from ..report import LastStep
from .calls import CheckedGame
from .placement import Place, Placement
from .standing import Standing


class BatchWriter:
    def __init__(
        self,
        game: CheckedGame,
        placement: Placement,
        standing: Standing,
        batch: Batch,
        span: range,
        rules: Rules,
    ) -> None:
        self._game, self._placement, self._standing = game, placement, standing
        self._batch, self._span, self._rules = batch, span, rules
        self._opposed = batch.episode_seeds.active
        # Views of the batch, with the shape (copies, rows of a copy).
        self._rewards = placement.by_copy(batch.rewards)
        self._terminations = placement.by_copy(batch.terminations)
        self._truncations = placement.by_copy(batch.truncations)
        self._acting = placement.by_copy(batch.alive)
        self._died = placement.by_copy(batch.causes)[..., 0]
        self._row_copies = np.indices(placement.rows.shape)[0]

    def write_rewards(self, rewards: Array) -> None:
        self._rewards[...] = self._placement.by_row(rewards)

    def write_flags(self, terminated: Array, truncated: Array, ended: Array) -> None:
        """Takes a flag of each kind for each copy, and adds the agents' deaths."""
        if not self._game.has_deaths:
            self._terminations[...] = terminated.take(self._row_copies)  # quicker than broadcasting
            self._truncations[...] = truncated.take(self._row_copies)
            return
        standing, rules = self._standing, self._rules
        terminations = terminated | (ended & ~standing.alive)
        if not (rules.black_death and rules.holds_flags):
            terminations |= standing.died
        self._terminations[...] = self._placement.by_row(terminations)
        self._truncations[...] = self._placement.by_row(truncated & standing.present)

    def clear_rewards_and_flags(self, copies: Array) -> None:
        self._rewards[copies] = self._terminations[copies] = self._truncations[copies] = 0

    def write_deaths(self) -> None:
        self._died[...] = self._placement.by_row(self._standing.died)

    def write_who_acts(self) -> None:
        placement = self._placement
        acting = self._standing.alive & ~self._standing.over
        self._acting[...] = placement.by_row(acting)
        if self._game.has_deaths and not self._rules.black_death:
            self._refuse_absence()
        if not self._opposed:
            return
        if self._rules.shuffle_seats:  # a deal leaves some opponents' seats empty
            for group in self._batch.groups:
                placement.by_copy(group.on_turn).fill(False)
        for agent, group, copies, seats in placement.places:
            group.on_turn.array[seats] = acting[agent, copies]

    def write_observations(self) -> None:
        observations, has_deaths = self._game.observe(), self._game.has_deaths
        for place in self._placement.places:
            agent, group, copies, seats = place
            for part, column in zip(observations[agent], group.observations.columns):
                column.array[seats] = part[copies]
            if has_deaths:
                self._blank_the_absent(place)

    def write_masks(self) -> None:
        """Does nothing unless the caller or an opponent wants the masks."""
        if not (self._opposed or "masks" in self._batch.tracked):
            return
        masks, out_of_play = self._game.masks(), self._standing.out_of_play()
        for agent, group, copies, seats in self._placement.places:
            if not group.masks.active:
                continue
            mask = masks[agent]
            if mask is None:
                group.masks.array[seats] = True
            else:  # for an agent that is out of play, any action will do
                group.masks.array[seats] = (mask | out_of_play[agent, :, None])[copies]

    def write_state(self) -> None:
        """Does nothing unless the caller wants the state."""
        if "state" in self._batch.tracked:
            for part, column in zip(self._game.state(), self._batch.states.columns):
                self._placement.by_copy(column)[:, 0] = part

    def keep_last_values(self, copies: Index) -> None:
        """Saves these copies' observations and state, which a reset is about to overwrite."""
        by_copy = self._placement.by_copy
        for field, last_values in self._batch.last_values():
            for column, kept in zip(field.columns, last_values.columns):
                by_copy(kept)[copies] = by_copy(column)[copies]

    def cut_short(self, ended: Array) -> list[LastStep]:
        """The step that each copy shows, changed to truncate the episodes that had not ended."""
        cut = ~ended[:, None]
        terminations = self._terminations | (cut & self._died)
        truncations = self._truncations | (cut & ~terminations)
        return list(map(LastStep, self._rewards.copy(), terminations, truncations))

    def write_last_steps(self, copies: slice, steps: Sequence[LastStep]) -> None:
        self._rewards[copies], self._terminations[copies], self._truncations[copies] = zip(*steps)
        if not self._rules.same_step_reset:
            self._acting[copies] = False

    def _blank_the_absent(self, place: Place) -> None:
        present = self._standing.present[place.agent, place.copies]
        if np.count_nonzero(present) == len(present):
            return
        field = place.group.observations
        empty_seats = np.arange(field.size)[place.seats][~present]
        blank = absent_observation(field.space)
        for leaf, column in zip(field.leaves, field.columns):
            column.array[empty_seats] = leaf.pick(blank)

    def _refuse_absence(self) -> None:
        absent = ~(self._acting | self._standing.over[:, None])
        if np.count_nonzero(absent):
            copy, row = np.argwhere(absent)[0].tolist()
            agent = self._game.agents[self._placement.row_agents[copy, row]]
            raise AbsentAgentError(
                f"agent {agent!r} in copy {self._span.start + copy} is not alive, while the game "
                "goes on. Pass black_death=True to let agents leave and join."
            )
