"""What an actor runs, once it has imported marlvec."""

from __future__ import annotations

import faulthandler
import gc
import os
import socket

from .... import _pickling
from ...._errors import add_note
from ...._games.commands import Close
from ..messages import encode_error, encode_result
from ..remote import RemoteShard
from ..workers.system import kill_descendants
from .parcels import Failure, Parcel, WithRelayed, set_aside, unwrap, wrap

_GRACE = 5.0  # seconds for the process to exit, which a game's own threads may hold up


class Server:
    def __init__(self, copies: range) -> None:
        self._relayed: list[bytes] = []
        self._remote = RemoteShard(copies, None, self._relayed.append)

    def run(self, request: Parcel) -> Parcel | Failure | WithRelayed:
        reply, relayed = self._run(request), self._relayed[:]
        del self._relayed[: len(relayed)]  # the game's threads may be adding more
        return WithRelayed(relayed, reply) if relayed else reply

    def _run(self, request: Parcel) -> Parcel | Failure:
        """Returns an error rather than raising it, as Ray would change its type and its text."""
        command = None
        try:
            body, large = unwrap(request)
            copies, command, payload, *more = _pickling.loads(body)
            result, rows = self._remote.run(copies, command, payload | large, *more)
            large = set_aside(rows.payload) if rows else {}
            return wrap(encode_result(copies, command, result, rows, self._remote.batch), large)
        except SystemExit:
            raise
        except BaseException as error:
            if isinstance(error, ModuleNotFoundError):
                add_note(
                    error,
                    f"The actor runs on the Ray node {socket.gethostname()}. Ray can send code "
                    'there: ray.init(runtime_env={"py_modules": [module]}).',
                )
            return Failure(encode_error(error))
        finally:
            if isinstance(command, Close):
                _prepare_to_exit()


def _prepare_to_exit() -> None:
    gc.collect()  # flushes the files that games left open
    kill_descendants(os.getpid())
    faulthandler.dump_traceback_later(_GRACE, file=os.open(os.devnull, os.O_WRONLY), exit=True)
