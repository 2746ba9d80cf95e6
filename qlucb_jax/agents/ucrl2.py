"""UCRL2 for a finite horizon."""

import functools
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from qlucb_jax._checks import one_of
from qlucb_jax._loops import Index, fold, row_max
from qlucb_jax.agents.counts import Model
from qlucb_jax.agents.model import ModelAgent, ModelState, at, backward_induction
from qlucb_jax.agents.protocol import Problem

_FEW_SLOTS = 16  # up to this, trying every threshold is faster than a sort


@dataclass(frozen=True)
class UCRL2(ModelAgent):
    """Jaksch, Ortner and Auer (2010): plan in the best MDP within L1 balls around the counts.

    With pooled counts and `widths="jaksch"`, regret is Õ(H^{3/2} S √(AK)). Those widths are
    unconfirmed: we could not check them against the paper. The default, "osband", is that of
    Osband, Russo and Van Roy's (2013) experiments, which also pool, and has no guarantee.

    Attributes:
        bonus_scale: Multiplies both widths.
        widths: With τ = H(k − 1) + 1 in episode k, and L = ln(2SAτ/δ), a mean reward may rise by
            √(3.5L/n). The ball's radius is √(14L/n), or for "jaksch" √(14S ln(2Aτ/δ)/n).
        delta: The δ in those.
    """

    bonus_scale: float = 1.0
    widths: str = "osband"
    delta: float = 0.05

    standard_fields = ("bonus_scale", "delta")

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("widths", self.widths, ("osband", "jaksch"))

    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        model = state.model
        states = problem.num_states
        tau = problem.horizon * state.visits[0].sum(dtype=float) + 1
        log = jnp.log(2 * states * problem.num_actions * tau / self.delta)
        reward_width = self.bonus_scale * jnp.sqrt(3.5 * log)
        spread = log if self.widths == "osband" else states * (log - jnp.log(states))
        radius = self.bonus_scale * jnp.sqrt(14 * spread)

        def q_at(step: Array, values: Array) -> Array:
            root = model.inverse_root(step)
            # Half the radius is moved from the worst next states to the best.
            moved = radius / 2 * root * at(model.visits, step)
            best = row_max(values)
            ahead = best - _shortfall(model, step, values, best, moved) * root**2
            return model.mean_rewards(step) + reward_width * root + ahead

        return backward_induction(q_at, problem)


def _shortfall(model: Model, step: Array, values: Array, best: Array, moved: Array) -> Array:
    """Σ (best − value) `[C]` over each cell's samples, without the `moved` worst of them."""
    counts = at(model.counts, step).astype(float)
    # With a slot for every state, all cells share one column of gaps, and so one sort.
    next_states = jnp.arange(len(values))[:, None]
    gaps = best - values[next_states if model.successors is None else at(model.successors, step)]
    if model.end_values is not None:
        counts = jnp.vstack([counts, at(model.endings(), step)])
        gaps = jnp.vstack([gaps, jnp.full_like(gaps[0], best - model.end_values[step])])

    if len(gaps) > _FEW_SLOTS:
        return _by_sorting(counts, gaps, moved)
    return _by_thresholds(counts, jnp.broadcast_to(gaps, counts.shape), moved)


def _by_sorting(counts: Array, gaps: Array, moved: Array) -> Array:
    order = jnp.argsort(-gaps, axis=0)
    gaps = jnp.take_along_axis(gaps, order, 0, mode="promise_in_bounds")
    counts = jnp.take_along_axis(counts, order, 0, mode="promise_in_bounds")

    def add_next(i: Index, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        so_far = sums[0] + counts[i]
        # An ending may be better than every state, and then it all stays.
        kept = jnp.where(gaps[i] < 0, counts[i], jnp.clip(so_far - moved, 0, counts[i]))
        return so_far, sums[1] + gaps[i] * kept

    return fold(len(gaps), add_next, (0 * moved, 0 * moved))[1]


def _by_thresholds(counts: Array, gaps: Array, moved: Array) -> Array:
    """By duality, the sum is the greatest Σ count · min(gap, τ) − moved · τ, for τ a gap or 0."""

    def at_threshold(tau: Array) -> Array:
        return sum((counts[i] * jnp.minimum(gaps[i], tau) for i in range(len(gaps))), -moved * tau)

    thresholds = (jnp.maximum(gaps[i], 0) for i in range(len(gaps)))
    return functools.reduce(jnp.maximum, map(at_threshold, thresholds), at_threshold(0 * moved))
