"""Workers as Ray actors. Imported only when ``backend="ray"`` asks for it."""

import importlib

from ..._errors import MissingPackageError

try:
    importlib.import_module("ray")
except ImportError as error:
    raise MissingPackageError(
        f'backend="ray" needs Ray, which cannot be imported ({error}). Run: pip install ray'
    ) from error

from .backend import RayBackend

__all__ = ["RayBackend"]
