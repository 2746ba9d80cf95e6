"""Join Datasets of runs that belong to one experiment."""

import itertools
import json
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import xarray as xr

from qlucb_jax.sweep.plan.outline import AXES
from qlucb_jax.sweep.store.results import missing, with_specification


class _Observers(NamedTuple):
    """The identity of the measures and the start, which `identities.observers` wrote."""

    settings: str | None
    is_released: bool
    traces: dict[str, str]  # by the setting that each was taken in

    @classmethod
    def of(cls, results: xr.Dataset) -> "_Observers":
        if "measure_code" in results.attrs:
            return cls(**json.loads(results.attrs["measure_code"]))
        own_code = results.attrs.get("own_code")  # format 1 had this, if there was any
        return cls(None, own_code is None, {"format 1": own_code} if own_code else {})

    def match(self, other: "_Observers") -> bool:
        if self.is_released and other.is_released:
            return True
        if shared := self.traces.keys() & other.traces.keys():
            return all(self.traces[name] == other.traces[name] for name in shared)
        return not set(self.traces.values()).isdisjoint(other.traces.values())


def join(pieces: list[xr.Dataset], *, allow_gaps: bool) -> xr.Dataset:
    """Join along the one axis in which they differ. `allow_gaps` lets shards be missing."""
    pieces = [
        piece.expand_dims([a for a in AXES if a not in piece.dims]).transpose(*AXES, ...)
        for piece in pieces
    ]
    for name in ("episodes", "measure", "start", "stream_version", "sweep"):
        if len({piece.attrs.get(name) for piece in pieces}) > 1:
            raise ValueError(
                f"these results come from different experiments: they differ in {name}"
            )
    if not all(piece.indexes["episode"].equals(pieces[0].indexes["episode"]) for piece in pieces):
        raise ValueError("these results recorded different episodes: select the same ones in each")
    devices = {name for piece in pieces for name in piece.attrs["device"].split(", ") if name}
    attrs = pieces[0].attrs | {"device": ", ".join(sorted(devices))}
    if "shard" in attrs:
        axis = attrs.pop("shard_axis")
        del attrs["shard"], attrs["sweep"]
        joined = _join_shards(pieces, axis, allow_gaps)
    elif len(pieces) > 1:
        attrs |= _common_observers(pieces)
        axis = _axis_to_join(pieces)
        joined = _concatenate(pieces, axis)
    else:
        return pieces[0]
    if axis == "agent":
        joined = joined.assign_coords(order=("agent", np.arange(joined.sizes["agent"])))
    return with_specification(joined.drop_attrs(deep=False).assign_attrs(attrs))


def _common_observers(pieces: list[xr.Dataset]) -> dict[str, str]:
    """Require the same measures and start, and give the attribute that says so of the whole."""
    found = list({repr(each): each for each in map(_Observers.of, pieces)}.values())
    settings = {each.settings for each in found} - {None}
    if len(settings) > 1:
        raise ValueError("these results come from measures with different settings")
    if not all(one.match(other) for one, other in itertools.combinations(found, 2)):
        raise ValueError(
            "these results come from different code in a measure or a start, or from code that "
            "cannot be compared: it calls back into Python, or ran on other versions of JAX or "
            "qlucb_jax. If you know that it is the same, join them with xarray.concat"
        )
    whole = _Observers(
        settings=min(map(str, settings), default=None),
        is_released=any(each.is_released for each in found),
        traces={name: trace for each in found for name, trace in each.traces.items()},
    )
    return {"measure_code": json.dumps(whole._asdict(), sort_keys=True)}


def _join_shards(pieces: list[xr.Dataset], axis: str, allow_gaps: bool) -> xr.Dataset:
    indices, counts = zip(
        *(map(int, piece.attrs["shard"].split("/")) for piece in pieces), strict=True
    )
    if len(set(counts)) > 1 or len(set(indices)) < len(indices):
        raise ValueError(f"these shards overlap: {[piece.attrs['shard'] for piece in pieces]}")
    if not allow_gaps and (gaps := sorted(set(range(counts[0])) - set(indices))):
        raise ValueError(f"shards {gaps} of {counts[0]} are missing: run them first")
    places = [
        i + counts[0] * np.arange(p.sizes[axis]) for i, p in zip(indices, pieces, strict=True)
    ]
    return _concatenate(pieces, axis).isel({axis: np.argsort(np.concatenate(places))})


def _axis_to_join(pieces: list[xr.Dataset]) -> str:
    differing = [
        a for a in AXES if any(set(p.indexes[a]) != set(pieces[0].indexes[a]) for p in pieces)
    ]
    if len(differing) > 1:
        raise ValueError(
            f"these results differ in both {differing[0]} and {differing[1]}, which may leave "
            "gaps: combine along one at a time"
        )
    axis = differing[0] if differing else "seed"
    _require_same_content(pieces, axis)
    labels = pieces[0].indexes[axis].append([piece.indexes[axis] for piece in pieces[1:]])
    if labels.has_duplicates:
        raise ValueError(
            f"these results overlap: {axis} {labels[labels.duplicated()][0]} appears twice"
        )
    return axis


def _require_same_content(pieces: list[xr.Dataset], axis: str) -> None:
    """What is shared must be the same thing, and not only have the same label."""
    for name in {"seed": ["mdp_id", "agent_id"], "agent": ["mdp_id"], "mdp": []}[axis]:
        ids = [
            piece[name].sel({dim: pieces[0][dim].values for dim in piece[name].dims})
            for piece in pieces
        ]
        if not all(each.variable.equals(ids[0].variable) for each in ids):
            raise ValueError(
                f"one {name[:-3]} label stands for different things in these results: "
                f"rename it with assign_coords({name[:-3]}=...)"
            )


def _with_like_prefixes(pieces: list[xr.Dataset]) -> list[xr.Dataset]:
    """An MDP's parameter is "mdp_NAME" where an agent has NAME too, and so must be everywhere."""
    prefixed = {str(name) for piece in pieces for name in piece.coords if "mdp_" in str(name)}

    def renamed(piece: xr.Dataset) -> xr.Dataset:
        of_mdps = [name for name, values in piece.coords.items() if values.dims == ("mdp",)]
        lacking = prefixed - set(piece.coords)
        return piece.rename({name: f"mdp_{name}" for name in of_mdps if f"mdp_{name}" in lacking})

    return list(map(renamed, pieces))


def _concatenate(pieces: list[xr.Dataset], axis: str) -> xr.Dataset:
    order = {other: pieces[0][other].values for other in AXES if other != axis}
    pieces = _with_like_prefixes([piece.sel(order) for piece in pieces])
    every = {name: coord for piece in pieces for name, coord in piece.coords.items()}
    blank = {name: "" if coord.dtype.kind in "UO" else np.nan for name, coord in every.items()}

    def stand_in(name: Hashable, piece: xr.Dataset) -> object:
        """For a coordinate that only other pieces have, as when a later release added it."""
        if axis not in every[name].dims:
            return every[name].variable
        return xr.Variable(axis, [blank[name]] * piece.sizes[axis])

    pieces = [
        piece.assign_coords({n: stand_in(n, piece) for n in every if n not in piece.coords})
        for piece in pieces
    ]
    fill = blank | {name: missing(values.dtype) for name, values in pieces[0].data_vars.items()}
    joined = xr.concat(pieces, axis, "all", "different", "equals", fill_value=fill, join="outer")
    return joined.transpose(*AXES, ...)
