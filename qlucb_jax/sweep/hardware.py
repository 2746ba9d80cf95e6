"""The devices that tiles run on."""

import os
from typing import Any, NamedTuple

import jax

from qlucb_jax._checks import host_memory, one_of


class Hardware(NamedTuple):
    platform: str
    name: str
    slots: int  # tiles that can run at once
    memory: float  # free bytes, for each of them


def devices(device: Any) -> list[Any]:
    """The local devices that the argument `device=` asks for."""
    if isinstance(device, jax.Device):
        return [device]
    if device is None:
        return list(jax.local_devices())
    one_of("device", device, ("cpu", "gpu"))
    try:
        return list(jax.local_devices(backend=device))
    except RuntimeError:
        raise ValueError(
            f"device={device!r}, but JAX finds none: leave device out, or install 'jax[cuda13]'"
        ) from None


def survey(device: Any) -> Hardware:
    found = devices(device)
    platform, name = found[0].platform, found[0].device_kind
    if platform == "cpu":
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        slots = max(cores or 1, len(found))
        return Hardware(platform, name, slots, host_memory() / slots)
    statistics = [each.memory_stats() for each in found]
    free = min(stats["bytes_limit"] - stats["bytes_in_use"] for stats in statistics)
    return Hardware(platform, name, len(found), free)
