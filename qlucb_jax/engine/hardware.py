"""The devices that tiles run on."""

from typing import Any, NamedTuple

import jax

from qlucb_jax import _machine
from qlucb_jax._checks import one_of
from qlucb_jax._precision import FLOAT64_PLATFORMS

Device = Any  # jax.Device, which has no type stub
DeviceChoice = str | Device | None

_ASSUMED_GPU_MEMORY = 2**32


class Hardware(NamedTuple):
    platform: str
    name: str
    slots: int  # tiles that can run at once
    memory: float  # free bytes, for each of them
    most_memory: float  # the same for a tile that runs alone


def devices(device: DeviceChoice) -> list[Device]:
    """The local devices that the argument `device=` asks for."""
    if isinstance(device, jax.Device):
        if device.platform not in FLOAT64_PLATFORMS:
            raise ValueError(f'the device {device} lacks float64: pass device="cpu"')
        return [device]
    if device is None:
        found = list(jax.local_devices())
        return found if found[0].platform in FLOAT64_PLATFORMS else devices("cpu")
    one_of("device", device, ("cpu", "gpu"))
    try:
        return list(jax.local_devices(backend=device))
    except RuntimeError:
        raise ValueError(
            f"device={device!r}, but JAX finds none: leave device out, or install the extra "
            "`cuda` (`cuda12` for CUDA 12)"
        ) from None


def survey(device: DeviceChoice) -> Hardware:
    found = devices(device)
    platform = found[0].platform
    name = found[0].device_kind
    if platform == "cpu":
        slots = max(_machine.cores(), len(found))
        return Hardware(platform, name, slots, _machine.memory() / slots, _machine.memory())
    statistics = [each.memory_stats() or {} for each in found]
    if not all("bytes_limit" in each for each in statistics):
        # Some allocators keep no count. Tiles then stay small, and a large run gets its chance.
        return Hardware(platform, name, len(found), _ASSUMED_GPU_MEMORY, _machine.memory())
    free = min(each["bytes_limit"] - each.get("bytes_in_use", 0) for each in statistics)
    return Hardware(platform, name, len(found), free, free)
