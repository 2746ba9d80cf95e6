"""The constants, weights and bounds of the analysis."""

from qlucb_jax.theory.alpha import lemma9, step_size, weights
from qlucb_jax.theory.bounds import (
    C1,
    C2,
    Sizes,
    azuma,
    doubling_bound,
    hard_family_bound,
    lower_bound,
    nontrivial_from,
    pac,
    regret_bound,
    regret_terms,
    trivial_bound,
)
from qlucb_jax.theory.gaps import gap_bound

__all__ = [
    "C1",
    "C2",
    "Sizes",
    "azuma",
    "doubling_bound",
    "gap_bound",
    "hard_family_bound",
    "lemma9",
    "lower_bound",
    "nontrivial_from",
    "pac",
    "regret_bound",
    "regret_terms",
    "step_size",
    "trivial_bound",
    "weights",
]
