"""Statistics of results, with honest uncertainty. Each takes a Dataset or a selection of one."""

from qlucb_jax.stats.comparison import best, compare
from qlucb_jax.stats.distribution import mean, quantile, summary, tail_probability
from qlucb_jax.stats.export import readable, to_csv, to_latex
from qlucb_jax.stats.growth import episodes_to_gap, exponent, scaling
from qlucb_jax.stats.guarantees import bound, proof_checks, proof_steps

__all__ = [
    "best",
    "bound",
    "compare",
    "episodes_to_gap",
    "exponent",
    "mean",
    "proof_checks",
    "proof_steps",
    "quantile",
    "readable",
    "scaling",
    "summary",
    "tail_probability",
    "to_csv",
    "to_latex",
]
