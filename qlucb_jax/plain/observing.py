"""Show one run to its measures."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax.agents.protocol import Entries, Trajectory, as_entries
from qlucb_jax.measures import CellMeasure, Context, Episode, Measure, Step
from qlucb_jax.plain import cells
from qlucb_jax.plain.learner import Phase
from qlucb_jax.plain.state import CellSums, MeasureState


def init(measure: Measure, context: Context) -> MeasureState:
    if not isinstance(measure, CellMeasure):
        return jax.tree.map(jnp.asarray, measure.init(context))
    cell, totals = map(as_entries, measure.initial())
    return CellSums(
        cells={name: jnp.full(context.q_star.shape, value) for name, value in cell.items()},
        totals={name: jnp.full(context.problem.horizon, value) for name, value in totals.items()},
    )


def update(
    measure: Measure, state: MeasureState, episode: Episode, context: Context
) -> MeasureState:
    return measure.update(state, episode, context._replace(regret=None, episode_gap=None))


def visit(
    measure: CellMeasure, sums: CellSums, played: Trajectory, steps: Step, context: Context
) -> CellSums:
    """Show a CellMeasure each of an episode's `steps`."""

    def visit_one(h: Array, sums: CellSums) -> CellSums:
        where = h, played.states[h], played.actions[h]
        cell, totals = measure.visit(
            cells.read(sums.cells, *where),
            cells.read(sums.totals, h),
            cells.read(steps, h),
            context.agent,
            context.problem,
        )
        return CellSums(cells.write(sums.cells, cell, *where), cells.write(sums.totals, totals, h))

    visited: CellSums = lax.fori_loop(0, context.problem.horizon, visit_one, sums)
    return visited


def steps_of(played: Trajectory, before: Phase, losses: Array | None, context: Context) -> Step:
    """Every step of a CellAgent's episode, given the `losses` `[H + 1, S]` of its policy."""
    x, a, r, y = played
    h = jnp.arange(context.problem.horizon, dtype=jnp.int32)
    after = context.agent_state
    if losses is None:
        losses = jnp.full_like(context.v_star, jnp.nan).at[-1].set(0)
    return Step(
        step=h,
        episode=jnp.full(len(h), context.episode),
        restarted=jnp.full(len(h), before.restarted),
        t=after.visits[h, x, a].astype(float),
        reward=r,
        new_q=after.q[h, x, a],
        new_v=after.v[h, x],
        v=before.state.v[h, x],
        next_v=before.state.v[h + 1, y],
        q_star=context.q_star[h, x, a],
        v_star=context.v_star[h, x],
        next_v_star=context.v_star[h + 1, y],
        loss=losses[h, x],
        next_loss=losses[h + 1, y],
    )


def collect(measure: Measure, method: str, state: MeasureState, context: Context) -> Entries:
    """The variables of the measure's "report" or "finish"."""
    if not measure.needs_regret:
        context = context._replace(regret=None, episode_gap=None)
    found: Entries = getattr(measure, method)(
        state.totals if isinstance(measure, CellMeasure) else state, context
    )
    return found
