"""One thread at a time: a second would mix its actions and results with the first's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._errors import ClosedError, OrderError

_Method = TypeVar("_Method", bound=Callable[..., Any])


def exclusive(method: _Method) -> _Method:
    """Makes a vector env's method raise `OrderError` while another thread is using the env."""

    @functools.wraps(method)
    def alone(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        lock = self._engine.in_use
        if not lock.acquire(False):
            raise OrderError(
                "another thread is in the middle of a call to this vector env. Give each thread a "
                "vector env of its own, or hold a threading.Lock around each use."
            )
        try:
            return method(self, *args, **kwargs)
        except Exception as error:  # close() takes no lock, so that it can end a call that hangs
            if vars(self).get("closed") and not isinstance(error, ClosedError):
                raise ClosedError("the vector env was closed, so this call cannot end.") from error
            raise
        finally:
            lock.release()

    return cast(_Method, alone)
