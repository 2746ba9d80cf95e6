"""Read results back, and join them."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xarray as xr

from qlucb_jax.sweep import folder
from qlucb_jax.sweep.results import AXES, Results, missing, with_specification

Source = xr.Dataset | str | os.PathLike[str]


def load(path: str | os.PathLike[str], *, partial: bool = False) -> xr.Dataset:
    """The results in a folder that `run` wrote, joining any shards in it, or in a `results.nc`.

    An unfinished or damaged sweep is refused unless `partial` is set. Then what is missing is NaN,
    and the coordinate `finished` marks the runs that are whole.
    """
    path = Path(path).expanduser()
    if path.is_file():
        results = xr.load_dataset(path, engine="h5netcdf")
        results.attrs.pop("format_version", None)
        return results
    if shards := _shards_in(path):
        return _join([load(shard, partial=partial) for shard in shards], allow_gaps=partial)
    if not (path / folder.MANIFEST).exists():
        raise FileNotFoundError(f"{path} holds no results: give the folder that was passed as out")
    outline = folder.read_manifest(path)
    outline.require_room()
    found, locator, damaged = Results(outline), folder.Locator(outline), 0
    for part in folder.hashed_files(path, folder.PARTS):
        try:
            found.add(locator.piece(folder.read_file(part)))
        except folder.DamagedError:
            damaged += 1
    finished = found.is_known(outline.episodes)
    if partial:
        return found.dataset().assign_coords(finished=(AXES, finished.reshape(outline.shape)))
    if not finished.all():
        raise ValueError(
            f"{path} holds only {finished.sum():,} of {outline.runs:,} runs"
            + (f", and {damaged} damaged parts" if damaged else "")
            + ": run the same experiment again to finish it, or use ql.load(path, partial=True)"
        )
    return found.dataset()


def combine(results: Iterable[Source]) -> xr.Dataset:
    """Join shards, or results that differ only in their seeds, their MDPs or their agents.

    Each item is a Dataset or a folder. A run that appears twice, or a missing shard, is refused.
    """
    pieces: list[xr.Dataset] = []
    for item in [results] if isinstance(results, xr.Dataset | str | os.PathLike) else results:
        if isinstance(item, xr.Dataset):
            pieces.append(item)
        else:
            path = Path(item).expanduser()
            pieces += map(load, _shards_in(path) or [path])
    if not pieces:
        raise ValueError("results is empty: pass the Datasets or folders to join")
    return _join(pieces, allow_gaps=False)


def _shards_in(path: Path) -> list[Path]:
    return sorted(manifest.parent for manifest in path.glob(f"shard-*-of-*/{folder.MANIFEST}"))


def _join(pieces: list[xr.Dataset], allow_gaps: bool) -> xr.Dataset:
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
    attrs = pieces[0].attrs | {"device": ", ".join(sorted({p.attrs["device"] for p in pieces}))}
    if "shard" in attrs:
        joined = _join_shards(pieces, attrs.pop("shard_axis"), allow_gaps)
        del attrs["shard"], attrs["sweep"]
    else:
        joined = _concatenate(pieces, _axis_to_join(pieces)) if len(pieces) > 1 else pieces[0]
    return with_specification(joined.drop_attrs(deep=False).assign_attrs(attrs))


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
    joined = _concatenate(pieces, axis).isel({axis: np.argsort(np.concatenate(places))})
    return _renumbered(joined) if axis == "agent" else joined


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
    if axis == "seed" and len({piece.attrs.get("own_code") for piece in pieces}) > 1:
        raise ValueError("these results come from different code in a measure or a start")


def _concatenate(pieces: list[xr.Dataset], axis: str) -> xr.Dataset:
    order = {other: pieces[0][other].values for other in AXES if other != axis}
    pieces = [piece.sel(order) for piece in pieces]
    every = {name: coord for piece in pieces for name, coord in piece.coords.items()}
    blank = {name: "" if coord.dtype.kind in "UO" else np.nan for name, coord in every.items()}
    pieces = [
        piece.assign_coords(
            {
                n: ("agent", [blank[n]] * piece.sizes["agent"])
                for n in every
                if n not in piece.coords
            }
        )
        for piece in pieces
    ]
    fill = blank | {name: missing(values.dtype) for name, values in pieces[0].data_vars.items()}
    joined = xr.concat(pieces, axis, "all", "different", "equals", fill_value=fill, join="outer")
    joined = _renumbered(joined) if axis == "agent" else joined
    return joined.transpose(*AXES, ...)


def _renumbered(results: xr.Dataset) -> xr.Dataset:
    return results.assign_coords(order=("agent", np.arange(results.sizes["agent"])))
