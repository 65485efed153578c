"""A forked child inherits every vector env of its parent, and must leave them alone."""

from __future__ import annotations

import os
import weakref
from typing import Protocol


class Owner(Protocol):
    def disown(self) -> None:
        """In the child: drops the parent's workers and sockets, without ending them."""


_owners: weakref.WeakSet[Owner] = weakref.WeakSet()


def disown_in_forked_children(owner: Owner) -> None:
    _owners.add(owner)


def _disown_all() -> None:
    for owner in _owners:
        owner.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
