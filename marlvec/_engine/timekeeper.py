"""Holding workers to their time limits, and saying what a long wait is for."""

from __future__ import annotations

import time

from .._backends.base import Link
from .._errors import WorkerTimeoutError, log, name_copies
from .._options import Options
from .jobs import Job

_LOG_EVERY = 30.0
_ACTIVITIES = {"build": "construction", "attach": "construction", "visit": "a call"}


class Timekeeper:
    def __init__(self, options: Options, shards: int) -> None:
        self._options = options
        self._heard = [0.0] * shards
        self._logged = [-_LOG_EVERY] * shards

    def note_reply(self, shard: int) -> None:
        """A job's time starts no sooner than the end of the one before it."""
        self._heard[shard] = time.monotonic()

    def check(self, job: Job, link: Link) -> None:
        """Kills the worker of an overdue job, and raises."""
        activity = _ACTIVITIES.get(job.command, job.command)
        option = "start_timeout" if activity == "construction" else "timeout"
        limit = getattr(self._options, option)
        waited = time.monotonic() - max(job.posted, self._heard[job.shard])
        worker = f"the worker for {name_copies(link.copies)} (pid {link.pid})"
        if limit is not None and waited > limit:
            place = link.whereabouts()
            link.kill()
            raise WorkerTimeoutError(
                f"{worker} did not finish {activity} within {option}={limit} s, and was killed.\n"
                + (f"It was at (innermost first):\n{place}\n" if place else "")
                + f"If the game is only slow, raise {option}."
            )
        if waited > _LOG_EVERY and time.monotonic() - self._logged[job.shard] > _LOG_EVERY:
            self._logged[job.shard] = time.monotonic()
            log.warning("Still waiting, after %d s, for %s to finish %s.", waited, worker, activity)
