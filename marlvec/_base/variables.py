"""The environment variables that the options set in a worker. The user's own overrule them."""

from __future__ import annotations

import os
import sys

from .._errors import warn
from .options import Options

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)


def worker_variables(options: Options) -> dict[str, str]:
    """The environment variables that a worker has and the caller has not."""
    variables = {}
    given = {**users_variables(), **(options.worker_env or {})}
    threads, users = options.worker_threads, given.get("OMP_NUM_THREADS")
    # Most libraries fall back on OMP_NUM_THREADS, so setting their own would overrule the user.
    if threads is not None and users is None:
        variables = {name: str(threads) for name in _THREAD_VARIABLES if name not in given}
    elif threads not in (None, Options.worker_threads) and str(threads) != users:
        warn(
            f"worker_threads={threads} has no effect, since OMP_NUM_THREADS is {users}. Unset "
            f'that, or pass worker_env={{"OMP_NUM_THREADS": "{threads}"}}.'
        )
    if options.allow_duplicate_omp:
        variables["KMP_DUPLICATE_LIB_OK"] = "TRUE"
    return {**variables, **(options.worker_env or {})}


def users_variables() -> dict[str, str]:
    """The environment variables, less the ``OMP_NUM_THREADS`` that is only Ray's default.

    In a task or an actor, Ray sets it to the CPUs that were reserved, unless the user has set it
    (``ray/_private/utils.py``). That is a budget for the whole task, and not for each worker.
    """
    variables = dict(os.environ)
    ray = sys.modules.get("ray")
    if ray is not None and hasattr(ray, "WORKER_MODE") and ray.is_initialized():
        context = ray.get_runtime_context()
        if getattr(context.worker, "mode", None) == ray.WORKER_MODE:  # a Ray Client has none
            default = str(max(1, int(context.get_assigned_resources().get("CPU", 1))))
            asked = context.runtime_env.get("env_vars") or {}
            if variables.get("OMP_NUM_THREADS") == default and "OMP_NUM_THREADS" not in asked:
                del variables["OMP_NUM_THREADS"]
    return variables
