"""Figures of results. Each returns Matplotlib Axes, or an array of them for several panels."""

from qlucb_jax.plot.curves import regret
from qlucb_jax.plot.distributions import ecdf, histogram, profile, tail
from qlucb_jax.plot.growth import scaling
from qlucb_jax.plot.guarantees import proof
from qlucb_jax.plot.layout import paper
from qlucb_jax.plot.maps import values, visits
from qlucb_jax.plot.shapes import distribution
from qlucb_jax.plot.tuning import sensitivity

__all__ = [
    "distribution",
    "ecdf",
    "histogram",
    "paper",
    "profile",
    "proof",
    "regret",
    "scaling",
    "sensitivity",
    "tail",
    "values",
    "visits",
]
