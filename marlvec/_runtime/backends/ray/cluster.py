"""Connecting to the cluster, and explaining when it has too few resources for the actors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import ray

from ...._errors import BackendError, log

_CURE = "Lower num_cpus, ask for less for each actor in ray_options, or add nodes."


def connect() -> None:
    if ray.is_initialized():
        return
    try:
        ray.init()
    except Exception as error:
        raise BackendError(
            f"Ray did not start ({type(error).__name__}: {error}).\n"
            "Check RAY_ADDRESS, or call ray.init(...) yourself before making the vector env."
        ) from error


class Demand:
    """The resources that a vector env's actors ask for."""

    def __init__(self, actor_options: Mapping[str, Any], actors: int) -> None:
        names = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}
        each = {resource: actor_options.get(option) for resource, option in names.items()}
        each |= actor_options.get("resources") or {}
        self._each = {resource: amount for resource, amount in each.items() if amount}
        self._actors = actors

    def check(self) -> None:
        """Refuses a cluster that is too small, unless an autoscaler may yet add nodes to it."""
        if not self._each:
            return
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        room = sum(map(self._room, nodes))
        if room >= self._actors:
            return
        shortage = f"the Ray cluster has room for {room} of the actors: {self._compare()}"
        if started_here():
            raise BackendError(f"{shortage}.\n{_CURE}")
        log.warning("Waiting, up to start_timeout, for more nodes, as %s.", shortage)

    def explain_wait(self) -> str:
        return (
            f"{self._compare()}.\n{_CURE} If nodes or a runtime_env are only slow to come up, "
            "raise start_timeout."
        )

    def _room(self, node: Mapping[str, float]) -> int:
        return int(min(node.get(name, 0) / amount for name, amount in self._each.items()) + 1e-6)

    def _compare(self) -> str:
        total, free = ray.cluster_resources(), ray.available_resources()
        return (
            f"{self._actors} wanted, each with {self._amounts(self._each)}, and the cluster has "
            f"{self._amounts(total)} in all, with {self._amounts(free)} free"
        )

    def _amounts(self, resources: Mapping[str, float]) -> str:
        return ", ".join(f"{resources.get(name, 0):g} {name}" for name in self._each or ["CPU"])


def started_here() -> bool:
    """Whether this process started a Ray of one node. Ray tells that in no public way."""
    node = getattr(ray._private.worker, "_global_node", None)
    return getattr(node, "head", False) is True
