"""What each actor is started with: Ray's options, and the caller's variables and paths."""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray

from ...._base.options import Options
from ...._base.variables import users_variables, worker_variables
from ...._base.version import __version__
from ...._errors import ArgumentError, ArgumentTypeError
from .cluster import started_here

PACKAGE = Path(__file__).parents[3]

_IN_ORDER = "an actor must run its commands one at a time, in order"
_OWN_ACTORS = "each vector env needs actors of its own"
_REFUSED = {
    "max_restarts": "Ray would restart an actor without its games. marlvec's own option "
    "max_restarts, outside ray_options, rebuilds them",
    "max_task_retries": "Ray would play a step twice. marlvec's own option max_restarts, outside "
    "ray_options, survives a lost actor",
    "max_concurrency": _IN_ORDER,
    "concurrency_groups": _IN_ORDER,
    "allow_out_of_order_execution": _IN_ORDER,
    "max_pending_calls": "Ray would drop the commands beyond that number",
    "lifetime": "the actors must end with the program that started them",
    "name": _OWN_ACTORS,
    "namespace": _OWN_ACTORS,
    "get_if_exists": _OWN_ACTORS,
    "address": "it is not an option of an actor. Connect first, with ray.init(address=...)",
}
_LIMITS = ("_NUM_THREADS", "_MAXIMUM_THREADS")
_BRINGS_CODE = ("working_dir", "py_modules", "pip", "uv", "conda", "image_uri", "container")


def check_ray_options(options: Options) -> None:
    """Runs before Ray is started, which takes seconds."""
    given = options.ray_options or {}
    for name in given:
        if name in _REFUSED:
            raise ArgumentError(f"leave {name!r} out of ray_options: {_REFUSED[name]}.")
    runtime_env = given.get("runtime_env") or {}
    if not isinstance(runtime_env, Mapping) or not isinstance(_variables(runtime_env), Mapping):
        raise ArgumentTypeError(
            "the runtime_env in ray_options, and its env_vars, must be dicts, but it is "
            f"{runtime_env!r}."
        )
    for name, value in (options.worker_env or {}).items():
        if _variables(runtime_env).get(name, value) != value:
            raise ArgumentError(
                f"worker_env and the env_vars in ray_options give {name} different values. "
                "Set it in one of them."
            )


def actor_settings(options: Options) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments for ``Actor.options``, and the one for ``Actor.start``."""
    given = dict(options.ray_options or {})
    given_env = dict(given.get("runtime_env") or {})
    inherited = ray.get_runtime_context().runtime_env
    chosen = {**_variables(inherited), **_variables(given_env)}
    # Thread limits that the user has set overrule ours, and a node would not inherit them.
    limits = {name: value for name, value in users_variables().items() if name.endswith(_LIMITS)}
    ours = {**limits, **worker_variables(options)}
    ours = {name: value for name, value in ours.items() if name not in chosen}
    ours |= options.worker_env or {}
    # A runtime_env doubles the time that an actor takes to start, and a Ray that this process
    # started has its variables already.
    needless = started_here() and not options.worker_env and ours.items() <= os.environ.items()
    if ours and not needless:
        given["runtime_env"] = {**given_env, "env_vars": {**_variables(given_env), **ours}}
    defaults: dict[str, Any] = {"num_cpus": 1, "enable_task_events": False}
    if "placement_group" not in given and ray.util.get_current_placement_group() is None:
        defaults["scheduling_strategy"] = "SPREAD"
    runtime_env = {**inherited, **given_env}
    front, back = _users_path()
    if any(runtime_env.get(key) for key in _BRINGS_CODE):  # what Ray sends comes first
        front, back = [], front + back
    surroundings = {
        "variables": ours,
        "directory": None if runtime_env.get("working_dir") else os.getcwd(),
        "front": front,
        "back": back,
        "version": __version__,
    }
    return {**defaults, **given}, surroundings


def _variables(runtime_env: Mapping[str, Any]) -> Any:
    return runtime_env.get("env_vars") or {}


def _users_path() -> tuple[list[str], list[str]]:
    """The entries of ``sys.path`` before the standard library, and those after it.

    What is installed in this interpreter is left out, as a node has an interpreter of its own.
    """
    library = Path(sysconfig.get_path("stdlib"))
    installed = [library, *map(Path, [*site.getsitepackages(), site.getusersitepackages()])]
    front: list[str] = []
    back: list[str] = []
    side = front
    for entry in [*sys.path, str(PACKAGE.parent)]:
        path = Path(os.path.abspath(entry))
        if path == library:
            side = back
        if not any(path.is_relative_to(folder) for folder in installed):
            side.append(str(path))
    return front, back
