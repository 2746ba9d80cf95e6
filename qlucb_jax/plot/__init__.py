"""Figures of results. Each returns Matplotlib Axes, or an array of them for several panels."""

from qlucb_jax.plot.curves import regret
from qlucb_jax.plot.distributions import ecdf, histogram, profile, tail
from qlucb_jax.plot.maps import values, visits
from qlucb_jax.plot.trends import proof, scaling, sensitivity

__all__ = [
    "ecdf",
    "histogram",
    "profile",
    "proof",
    "regret",
    "scaling",
    "sensitivity",
    "tail",
    "values",
    "visits",
]
