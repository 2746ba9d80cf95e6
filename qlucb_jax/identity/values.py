"""The identity of settings and of MDPs."""

import dataclasses
import hashlib

import jax
import numpy as np

from qlucb_jax._settings import Settings
from qlucb_jax.mdps import MDP


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def array_digest(array: np.ndarray) -> str:
    return digest(array.shape, hashlib.sha256(array.tobytes()).digest())


def mdp_id(mdp: MDP) -> str:
    exact = [mdp.fingerprint, mdp.probabilities, mdp.start_probabilities]
    exact += jax.tree.leaves((mdp.tail, mdp.reward_noise))
    return hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in exact)).hexdigest()[:24]


def describe(value: object) -> object:
    """The classes and values in `value`, as plain data. Code is identified by its trace instead."""
    if isinstance(value, Settings):
        fields = {
            field.name: describe(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if not (field.metadata.get("added_later") and vars(value)[field.name] == field.default)
        }
        return {type(value).__name__: fields}
    if callable(value):
        return "function"
    if value is None or isinstance(value, str | bool):
        return value
    if jax.tree_util.all_leaves([value]):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            return type(value).__name__
        return array_digest(array) if array.ndim else float(array)
    leaves = jax.tree.leaves_with_path(value, is_leaf=lambda x: isinstance(x, Settings))
    return {jax.tree_util.keystr(path): describe(leaf) for path, leaf in leaves}
