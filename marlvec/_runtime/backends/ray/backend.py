"""The caller's side of the actors."""

from __future__ import annotations

import atexit
import contextlib
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...._base.forks import disown_in_forked_children
from ...._base.options import Options
from ...._base.version import __version__
from ...._errors import (
    ArgumentError,
    BackendError,
    MissingPackageError,
    WorkerDiedError,
    WorkerTimeoutError,
    name_copies,
)
from ...._games.commands import Close, Command
from ..base import Backend, Link, Reply
from ..inheritance import Inheritance
from ..messages import decode_error
from ..relay import Listener
from ..remote import RemoteLink
from ..workers.postmortem import game_frames
from . import actor as on_the_node
from . import cluster
from .parcels import Failure, WithRelayed, set_aside, unwrap, wrap
from .settings import PACKAGE, actor_settings, check_ray_options

ray.cloudpickle.register_pickle_by_value(on_the_node)
_Actor: Any = ray.remote(on_the_node.Actor)
_read_stack: Any = ray.remote(on_the_node.read_stack)

_STACK_PATIENCE = 10.0  # seconds, as the node may have to start a process to read a stack
_EXIT_PATIENCE = 1.0
_DISCONNECTED = "This process has left the cluster: call ray.shutdown() only after close()."


class RayBackend(Backend):
    """Guarantees:

    - A command is one actor call, which Ray neither repeats nor reorders.
    - The actors end with ``close()``, or with the caller, however it ends.
    - Ray is started if the caller has no connection, and is never shut down or started again.
    """

    def __init__(self, options: Options, workers: int, cores_to_spare: bool) -> None:
        check_ray_options(options)
        self.inheritance = Inheritance(options)
        self.listener = Listener()
        self.start_timeout = options.start_timeout
        self.links: set[ActorLink] = set()  # those not yet killed
        cluster.connect()
        actor_options, self.surroundings = actor_settings(options)
        try:
            self._actor_class = _Actor.options(**actor_options)
        except (TypeError, ValueError) as error:
            raise _rejected(error) from error
        self.demand = cluster.Demand(actor_options, workers)
        self.demand.check()
        atexit.register(self._close_at_exit)
        disown_in_forked_children(self)

    def launch(self, copies: range) -> Link:
        if not ray.is_initialized():
            raise WorkerDiedError(f"cannot start a worker. {_DISCONNECTED}")
        try:
            actor = self._actor_class.remote()
        except (TypeError, ValueError) as error:
            raise _rejected(error) from error
        return ActorLink(self, copies, actor)

    def wait(self, links: Sequence[Link], timeout: float) -> Sequence[Link]:
        ours = [link for link in links if isinstance(link, ActorLink)]
        if lost := [link for link in ours if not link.reachable()]:
            return lost
        awaited = {ref: link for link in ours if (ref := link.awaited()) is not None}
        if not awaited:
            time.sleep(timeout)
        if not (awaited and ray.wait(list(awaited), timeout=timeout)[0]):
            return []
        return [awaited[ref] for ref in _wait_for_all(list(awaited), 0)]

    def close(self, timeout: float) -> None:
        atexit.unregister(self._close_at_exit)
        try:
            until = time.monotonic() + timeout
            for link in list(self.links):
                link.release(until - time.monotonic())
        finally:
            for link in list(self.links):
                link.kill()

    def _close_at_exit(self) -> None:
        """Runs before Ray's own exit handler, which the engine's finalizer may not."""
        for link in list(self.links):
            link.post(0, link.copies, Close())
        self.close(_EXIT_PATIENCE)

    def disown(self) -> None:
        atexit.unregister(self._close_at_exit)


def _rejected(error: Exception) -> ArgumentError:
    return ArgumentError(f"Ray does not accept these ray_options for an actor: {error}")


def _wait_for_all(refs: list[Any], timeout: float) -> list[Any]:
    if not refs:
        return []
    ready: list[Any] = ray.wait(refs, num_returns=len(refs), timeout=max(timeout, 0))[0]
    return ready


class ActorLink(RemoteLink):
    """Most of Ray's functions would start a new Ray after ``ray.shutdown()``: hence the checks."""

    shared = False

    def __init__(self, backend: RayBackend, copies: range, actor: Any) -> None:
        super().__init__(copies, backend.inheritance, backend.listener)
        self._backend = backend
        self._actor = actor
        self._closing = False
        self._death: str | None = None
        self._location: dict[str, Any] | None = None  # the actor's node and pid, once it runs
        self._calls: deque[tuple[int, Any]] = deque()  # the number and the reference of each
        backend.links.add(self)
        self._starting = actor.start.remote(backend.surroundings, copies)

    def post(self, number: int, copies: range, command: Command[Any]) -> None:
        payload = self.pack_actions(copies, command)
        large = set_aside(payload)
        body = self.encode(copies, command, payload)
        if self.reachable():
            try:
                self._calls.append((number, self._actor.run.remote(wrap(body, large))))
                self._closing = isinstance(command, Close)
            except Exception as error:
                self._lose(str(error))

    def awaited(self) -> Any:
        """The reference that :meth:`receive` would wait for, if any."""
        if self._death is not None or not self._calls:
            return None
        if self._location is None:
            return self._starting
        return self._calls[0][1]

    def receive(self, timeout: float) -> Reply | None:
        if self._location is None and not self._wait_for_start(timeout):
            return None
        if self._death is None and not self._calls:  # an interrupt swallowed the command
            time.sleep(timeout)
            return None
        if (parcel := self._fetch(self.awaited(), timeout)) is None:
            return None
        number = self._calls.popleft()[0]
        if isinstance(parcel, WithRelayed):
            for body in parcel.relayed:
                self.listener.hear(body)
            parcel = parcel.reply
        if isinstance(parcel, Failure):
            return Reply(number, error=decode_error(parcel.error))
        return self.decode(number, *unwrap(parcel))

    def death(self) -> WorkerDiedError | None:
        """Ray reports a death through a call, so an idle actor's is seen at its next command."""
        try:
            if self._death is not None or self._calls:
                self._fetch(self.awaited(), 0)
        except WorkerDiedError as error:
            return error
        return None

    def stack_trace(self) -> str:
        """Raises for an actor that never started: then the cluster is at fault, not the game."""
        if self._location is None and not self._wait_for_start(0):
            self.kill()
            raise WorkerTimeoutError(
                f"Ray did not start the actor for {name_copies(self.copies)} within start_timeout="
                f"{self._backend.start_timeout} s. Actors: {self._backend.demand.explain_wait()}"
            )
        location = self._location
        if not (location and location["notes"] and self.reachable()):
            return ""
        there = NodeAffinitySchedulingStrategy(location["node"], soft=False)
        task = _read_stack.options(num_cpus=0, max_retries=0, scheduling_strategy=there)
        with contextlib.suppress(ray.exceptions.RayError):
            dump = ray.get(
                task.remote(location["pid"], *location["notes"]), timeout=_STACK_PATIENCE
            )
            return game_frames(dump.replace(location["package"], str(PACKAGE)))
        return ""

    def release(self, timeout: float) -> None:
        """Drops the handle of an actor that has closed its games, so that Ray ends it in peace.

        Unlike a kill, that runs the game's exit handlers. ``__ray_terminate__`` would too, but an
        actor that is ended again while it exits can abort.
        """
        if self._closing and self._location is not None and self.reachable():
            refs = [ref for _, ref in self._calls]
            with contextlib.suppress(Exception):  # it may belong to an earlier connection
                if len(_wait_for_all(refs, timeout)) == len(refs):
                    self._forget()

    def kill(self) -> None:
        if self._actor is not None and ray.is_initialized():
            with contextlib.suppress(Exception):  # it may belong to an earlier connection
                ray.kill(self._actor)
        self._forget()

    def _forget(self) -> None:
        self._death = self._death or f"{self._name()} has been ended."
        self._actor = self._starting = None
        self._calls.clear()
        self._backend.links.discard(self)
        self.batch = None

    def _wait_for_start(self, timeout: float) -> bool:
        """Whether the actor has started."""
        if (location := self._fetch(self._starting, timeout)) is None:
            return False
        if "trouble" in location:
            self.kill()
            raise MissingPackageError(
                f"the Ray node {location['host']} cannot load marlvec {__version__} "
                f"({location['trouble']}). Install that version on every node."
            )
        self.pid, self._location = location["pid"], location
        return True

    def _fetch(self, ref: Any, timeout: float) -> Any:
        """The result of a call, or None if it has not come yet."""
        if self.reachable():
            try:
                return ray.get(ref, timeout=timeout)
            except GetTimeoutError:
                # A get that times out drops its transfer, so a large reply from another node
                # might never arrive. One that a wait has asked for goes on.
                ray.wait([ref], timeout=0)
                return None
            except RuntimeEnvSetupError as error:
                self.kill()
                raise BackendError(
                    f"Ray could not set up the runtime_env for {self._name()}. Correct it in "
                    f"ray_options or ray.init(). Ray says:\n{error}"
                ) from None
            except Exception as error:
                self._lose(f"Ray says: {error}")
        raise WorkerDiedError(self._death)

    def reachable(self) -> bool:
        if self._death is None and not ray.is_initialized():
            self._lose(_DISCONNECTED)
        return self._death is None

    def _lose(self, reason: str) -> None:
        self._death = f"{self._name()} was lost.\n{reason}"
        self.kill()  # Ray may only have lost touch with it

    def _name(self) -> str:
        name = f"the worker for {name_copies(self.copies)}"
        if self._location:
            name += f" (pid {self.pid} on {self._location['host']})"
        return name
