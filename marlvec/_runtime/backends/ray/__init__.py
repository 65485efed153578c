"""Workers as Ray actors. Imported only when ``backend="ray"`` asks for it."""

from ...._errors import MissingPackageError

try:
    from .backend import RayBackend
except ImportError as error:
    raise MissingPackageError(
        f'backend="ray" needs Ray, which cannot be imported ({error}). Run: pip install ray'
    ) from error

__all__ = ["RayBackend"]
