"""The argument and the result of an actor call.

Ray passes ``bytes`` through untouched, and takes longer over any other object than pickle takes
over a few small arrays. So those ride in the bytes, as raw buffers. A large array goes beside the
bytes, where Ray's object store saves three copies of it.
"""

from __future__ import annotations

from typing import NamedTuple

from ...._batch.batch import Payload

Parcel = bytes | tuple[bytes, Payload]

_LARGE = 1 << 16  # bytes


class Failure(NamedTuple):
    error: bytes  # from encode_error


class WithRelayed(NamedTuple):
    """An actor can only reply, so its log records and warnings are sent with its next reply."""

    relayed: list[bytes]
    reply: Parcel | Failure


def set_aside(payload: Payload) -> Payload:
    """Takes the large arrays out of the payload."""
    large = [n for n, part in payload.items() if part.nbytes >= _LARGE and not part.dtype.hasobject]
    return {number: payload.pop(number) for number in large}


def wrap(body: bytes, large: Payload) -> Parcel:
    return (body, large) if large else body


def unwrap(parcel: Parcel) -> tuple[bytes, Payload]:
    return (parcel, {}) if isinstance(parcel, bytes) else parcel
