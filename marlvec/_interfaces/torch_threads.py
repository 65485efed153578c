"""Torch's threads spin after each forward pass, on the cores that the workers need."""

from __future__ import annotations

import torch

from .._engine.crew import Crew
from .._errors import log
from .._machine import usable_cores


class TorchThreads:
    def __init__(self, crew: Crew) -> None:
        self._shards = len(crew.spans) if crew.has_workers else 0
        self._hinted = not self._shards

    def step_began(self) -> None:
        if self._hinted:
            return
        self._hinted = True
        threads, cores = torch.get_num_threads(), usable_cores()
        if threads > 1 and threads - 1 + self._shards > cores:
            log.warning(
                "torch's %d threads and marlvec's workers compete for %d cores. Training is "
                "usually faster with model.learn(..., callback=marlvec.sb3.RolloutThreads()).",
                threads,
                cores,
            )
