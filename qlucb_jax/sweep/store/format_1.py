"""Read format 1 as format 2. Its files are translated as they are read, and never rewritten."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from qlucb_jax.engine import Arrays
from qlucb_jax.sweep.store.files import RESULTS

_PROVENANCE = ("qlucb_jax_version", "jax_version", "numpy_version", "own_code", "sweep")
_PROOF_COLUMNS = ("bonus", "noise", "phi", "weight")
_RENAMED = {
    "agent.cells.q": "agent.q",
    "agent.model.moves": "agent.counts",
    "agent.model.reward_sums": "agent.reward_sums",
    "last_seen.0": "previous.policy",
    "last_seen.1": "previous.losses",
}


def manifest(body: dict[str, Any], folder: Path) -> dict[str, Any]:
    attrs = body["frame"]["attrs"]
    shard = None
    if "shard" in attrs:
        shard = [*map(int, attrs["shard"].split("/")), attrs["shard_axis"]]
    return {
        "is_finished": _is_finished(body["frame"], folder),
        "coordinates": body["frame"] | {"attrs": {}},
        "variables": body["variables"],
        "setting": {
            "measure": json.loads(attrs["measure"]),
            "start": json.loads(attrs["start"]),
            "stream_version": attrs["stream_version"],
            "shard": shard,
        },
        "keys": body["keys"],
        "trace_keys": None,
        "code": "traced" if "own_code" in attrs else "released",
        "provenance": {name: attrs[name] for name in _PROVENANCE if name in attrs},
    }


def state(stored: Arrays) -> Arrays:
    """The states of built-in rules, which format 1 kept in the engine's layout of that time."""
    arrays = {
        _RENAMED.get(name, name).replace("measures.proof.1.", "measures.proof.totals."): values
        for name, values in stored.items()
    }
    if "agent.cells.q" in stored and stored["agent.policy"].dtype.kind == "f":
        arrays["agent.policy"] = stored["agent.policy"].swapaxes(2, 3)  # it was [run, H, A, S]
    if (columns := arrays.pop("measures.proof.0", None)) is not None:
        for i, name in enumerate(_PROOF_COLUMNS):
            arrays[f"measures.proof.cells.{name}"] = columns[..., i]
    if arrays.pop("agent.model.n", None) is not None:  # it follows from the visits
        counts = arrays["agent.counts"]
        next_states = np.arange(counts.shape[2], dtype=np.int32)[:, None]
        arrays["agent.successors"] = np.broadcast_to(next_states, counts.shape)
    arrays.pop("faults")  # a run with any was never stored
    return arrays


def results_sizes(folder: Path) -> dict[str, int] | None:
    """The runs and episodes in the folder's results.nc, if format 1 wrote one."""
    try:
        with xr.open_dataset(folder / RESULTS, engine="h5netcdf") as results:
            if results.attrs.get("format_version") != 1:
                return None
            sizes = {axis: results.sizes[axis] for axis in ("agent", "mdp", "seed")}
            return sizes | {"episodes": int(results.attrs["episodes"])}
    except (OSError, KeyError, ValueError):
        return None


def _is_finished(frame: dict[str, Any], folder: Path) -> bool:
    """A call wrote the manifest as it began, and results.nc as it ended."""
    sizes = results_sizes(folder)
    described = frame["dims"] | {"episodes": frame["attrs"]["episodes"]}
    return sizes is not None and sizes.items() <= described.items()
