"""Arrays of numbers for each transition, dense or sparse, with their axes in any order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ArrayForm = Any  # an array, nested lists, a SciPy sparse array, or a list of matrices

NAMES = {0: "[A, S, S]", 1: "[S, A, S]", 2: "[S, S, A]"}  # by the position of the action axis


class Entries(NamedTuple):
    """The non-zero entries of an array of three axes, or of four with steps on the first."""

    shape: tuple[int, ...]
    positions: NDArray[np.intp]  # flat, ascending
    values: NDArray[np.float64]
    action_axis: int | None = None  # among the last three, if the array's form settles it

    def action_axes(self) -> list[int]:
        """The axes that could be the actions', by the shape alone."""
        if self.action_axis is not None:
            return [self.action_axis]
        if len(self.shape) not in (3, 4) or not all(self.shape):
            return []
        return [axis for axis in (1, 0, 2) if len(set(np.delete(self.shape[-3:], axis))) == 1]

    def read_as(self, action_axis: int) -> "Entries":
        """The same entries as `[..., S, A, S]`."""
        axis = action_axis if self.action_axis is None else self.action_axis
        if axis == 1:
            return self
        order = list(range(len(self.shape)))
        order.insert(len(order) - 2, order.pop(axis - 3))
        shape = tuple(self.shape[i] for i in order)
        coordinates = np.unravel_index(self.positions, self.shape)
        index = np.ravel_multi_index([coordinates[i] for i in order], shape)
        ascending = np.argsort(index)
        return Entries(shape, index[ascending], self.values[ascending], action_axis=1)


def is_list_of_matrices(value: ArrayForm) -> bool:
    """Whether it holds a matrix for each action, as pymdptoolbox and MATLAB's cells do."""
    if isinstance(value, np.ndarray):
        return value.dtype == object and value.size > 0 and np.ndim(value.flat[0]) == 2
    return isinstance(value, list | tuple) and any(hasattr(item, "tocoo") for item in value)


def dense(name: str, value: ArrayForm) -> NDArray[Any]:
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    except (TypeError, ValueError):
        array = np.array(None)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise ValueError(f"{name} must be a rectangular array of real numbers")
    return array


def entries(name: str, value: ArrayForm) -> Entries:
    """Read any form, without making a sparse one dense. `[S·A, S]` becomes `[S, A, S]`."""
    if is_list_of_matrices(value):
        import scipy.sparse

        matrices = list(value.flat if isinstance(value, np.ndarray) else value)
        if len(shapes := {np.shape(m) for m in matrices}) > 1 or len(set(min(shapes))) > 1:
            raise ValueError(f"{name} as a list needs one [S, S] matrix for each action")
        side_by_side = scipy.sparse.hstack([scipy.sparse.coo_array(m) for m in matrices])
        value = side_by_side.reshape(-1, side_by_side.shape[0])
    if hasattr(value, "tocoo"):
        sparse = value.tocoo()
        shape = sparse.shape
        index, position = np.unique(np.ravel_multi_index(sparse.coords, shape), return_inverse=True)
        values = np.bincount(position, dense(name, sparse.data).astype(float))
    else:
        array = dense(name, value)
        shape = array.shape
        index = np.flatnonzero(array)
        values = array.ravel()[index]
    if len(shape) == 2 and all(shape) and shape[0] % shape[1] == 0:
        rows, states = shape
        return Entries((states, rows // states, states), index, values.astype(float), action_axis=1)
    return Entries(shape, index, values.astype(float))
