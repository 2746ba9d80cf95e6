"""Identity by content: what makes two runs the same run."""

import dataclasses
import hashlib
from typing import Any

import jax
import numpy as np

from qlucb_jax._settings import Settings
from qlucb_jax.mdps import MDP


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def mdp_id(mdp: MDP) -> str:
    exact = (
        np.asarray(p).tobytes()
        for p in (mdp.fingerprint, mdp.probabilities, mdp.start_probabilities)
    )
    return hashlib.sha256(b"".join(exact)).hexdigest()[:24]


def describe(value: Any) -> Any:
    """The classes and values in `value`, as plain data. Code is identified by its trace instead."""
    if isinstance(value, Settings):
        fields = {f.name: describe(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {type(value).__name__: fields}
    if callable(value):
        return "function"
    if value is None or isinstance(value, str | bool):
        return value
    if jax.tree_util.all_leaves([value]):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            return type(value).__name__
        return (
            digest(array.shape, hashlib.sha256(array.tobytes()).digest())
            if array.ndim
            else float(array)
        )
    return {
        jax.tree_util.keystr(path): describe(leaf)
        for path, leaf in jax.tree.leaves_with_path(
            value, is_leaf=lambda x: isinstance(x, Settings)
        )
    }
