"""Statistics of results, with honest uncertainty. Each takes a Dataset or a selection of one."""

from qlucb_jax.stats.comparison import compare
from qlucb_jax.stats.distribution import mean, quantile, summary, tail_probability
from qlucb_jax.stats.export import readable, to_csv, to_text
from qlucb_jax.stats.growth import episodes_to_gap, exponent, scaling
from qlucb_jax.stats.guarantees import bound, bound_summary, proof_checks, proof_steps
from qlucb_jax.stats.latex import to_latex
from qlucb_jax.stats.runs import final_values
from qlucb_jax.stats.tuning import best, winners
from qlucb_jax.stats.unfinished import so_far

__all__ = [
    "best",
    "bound",
    "bound_summary",
    "compare",
    "episodes_to_gap",
    "exponent",
    "final_values",
    "mean",
    "proof_checks",
    "proof_steps",
    "quantile",
    "readable",
    "scaling",
    "so_far",
    "summary",
    "tail_probability",
    "to_csv",
    "to_latex",
    "to_text",
    "winners",
]
