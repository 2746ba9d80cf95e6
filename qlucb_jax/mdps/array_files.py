"""The arrays in a NumPy or a MATLAB file."""

import contextlib
import math
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from qlucb_jax._checks import fits
from qlucb_jax.mdps.layouts import ArrayForm, is_list_of_matrices

_SHORT_NAMES = {"p": "transitions", "r": "rewards"}
_NAMES = ("transitions", "rewards", "transition_rewards", "horizon", "start")


def read_npz(path: Path) -> dict[str, ArrayForm]:
    fix = "save plain numeric arrays with np.savez"
    with path.open("rb") as file:
        with reading(fix):
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
        keys = _keys(path, archive.files)
        sizes = {
            info.filename.removesuffix(".npy"): info.file_size
            for info in zipfile.ZipFile(file).filelist
        }
        require_room(sum(sizes[key] for key in keys.values()))
        with reading(fix):
            return {name: archive[key] for name, key in keys.items()}


def read_mat(path: Path) -> dict[str, ArrayForm]:
    import scipy.io

    fix = "save it in MATLAB with save(..., '-v7')"
    with path.open("rb") as file:
        with reading(fix):
            listing = {key: (shape, kind) for key, shape, kind in scipy.io.whosmat(file)}
        keys = _keys(path, list(listing))
        full = [
            shape for shape, kind in map(listing.__getitem__, keys.values()) if kind != "sparse"
        ]
        require_room(8 * sum(map(math.prod, full)))
        with reading(fix):
            found = scipy.io.loadmat(file, variable_names=list(keys.values()), spmatrix=False)
            for value in map(found.__getitem__, keys.values()):
                for matrix in value.flat if is_list_of_matrices(value) else [value]:
                    if hasattr(matrix, "check_format"):
                        matrix.check_format(full_check=True)  # a bad index would crash SciPy
    # MATLAB has no arrays of fewer than two axes.
    return {
        name: np.squeeze(found[key]) if name in ("horizon", "start") else found[key]
        for name, key in keys.items()
    }


def require_room(size: float) -> None:
    """Refuse a file whose content is `size` bytes, if working on that would not fit."""
    fits("reading it", 3 * size, "use a machine with more memory, or a sparse form")


def unpacked_size(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return sum(info.file_size for info in archive.filelist)


@contextlib.contextmanager
def reading(fix: str) -> Iterator[None]:
    """Libraries raise errors of many kinds on a damaged file."""
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"[:200]
        raise ValueError(f"it is damaged or of another kind ({cause}): {fix}") from None


def _keys(path: Path, found: list[str]) -> dict[str, str]:
    """The file's own name for each argument of `from_arrays`."""
    keys = {_SHORT_NAMES.get(key.lower(), key.lower()): key for key in found}
    has_rewards = keys.keys() & {"rewards", "transition_rewards"}
    if "transitions" not in keys or not has_rewards or len(keys) < len(found):
        raise ValueError(
            f"it must hold `transitions` and `rewards`, or `P` and `R`, and holds {found}"
        )
    if ignored := [key for name, key in keys.items() if name not in _NAMES]:
        warnings.warn(f"{path}: ignoring {ignored}; the names read are {_NAMES}", stacklevel=5)
    return {name: key for name, key in keys.items() if name in _NAMES}
