"""The argument and the result of an actor call.

Ray passes ``bytes`` through untouched, and takes longer over any other object than pickle takes
over a few small arrays. So those ride in the bytes, as raw buffers. A large array goes beside the
bytes, where Ray's object store saves three copies of it.
"""

from __future__ import annotations

from typing import NamedTuple

from ..._data.batch import Cargo

Parcel = bytes | tuple[bytes, Cargo]

_LARGE = 1 << 16  # bytes


class Failure(NamedTuple):
    error: bytes


def set_aside(cargo: Cargo) -> Cargo:
    """Takes the large arrays out of the cargo."""
    large = [n for n, part in cargo.items() if part.nbytes >= _LARGE and not part.dtype.hasobject]
    return {number: cargo.pop(number) for number in large}


def wrap(body: bytes, large: Cargo) -> Parcel:
    return (body, large) if large else body


def unwrap(parcel: Parcel) -> tuple[bytes, Cargo]:
    return (parcel, {}) if isinstance(parcel, bytes) else parcel
