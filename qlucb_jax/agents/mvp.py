"""Monotonic value propagation."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from qlucb_jax.agents.model import ModelAgent, ModelState, at, backward_induction
from qlucb_jax.agents.protocol import Entries, Problem, Trajectory
from qlucb_jax.theory.bounds import log_term


@dataclass(frozen=True)
class MVP(ModelAgent):
    """Zhang, Chen, Lee and Du (2024): plan on each cell's latest batch, with a variance bonus.

    When a cell's visits reach 1, 2, 4, ..., its model is rebuilt from only the samples since the
    last rebuild. Regret is Õ(√(H³SAK)) for every K. The defaults are the theorem's, and keep Q at
    H for the first 60L visits to each cell, so experiments need a `bonus_scale` far below 1.

    Attributes:
        bonus_scale: Multiplies the whole bonus.
        delta: The δ in L = ln(200 SAH²K²/δ).
        planned_episodes: The K in L. By default, the run's `episodes`.
    """

    bonus_scale: float = 1.0
    delta: float = 0.05
    planned_episodes: int | None = None

    standard_fields = ("bonus_scale", "delta")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pooled:
            raise ValueError("MVP keeps its batches for each step: use pooled=False")

    def extend_tables(self, blank: ModelState) -> ModelState:
        """Each total is also kept as it was at the last rebuild, and over the batch before that."""
        sums = [
            f"{part}_{name}" for part in ("used", "batch") for name in ("n", "rewards", "squares")
        ]
        return blank._replace(
            reward_squares=blank.reward_sums,
            own_counts=dict.fromkeys(("used_counts", "batch_counts"), blank.counts),
            own_sums=dict.fromkeys(sums, blank.reward_sums),
        )

    def count_episode(
        self, state: ModelState, trajectory: Trajectory, problem: Problem
    ) -> ModelState:
        state = super().count_episode(state, trajectory, problem)
        h = jnp.arange(problem.horizon, dtype=jnp.int32)
        cell = trajectory.states * problem.num_actions + trajectory.actions
        visits = state.visits[h, trajectory.states, trajectory.actions]
        # A cell that is not due is put outside the tables, as those after an ending are.
        due = jnp.where(visits & (visits - 1) == 0, cell, state.reward_sums.shape[1])
        slots = jnp.arange(state.counts.shape[1], dtype=jnp.int32)[:, None]
        sums = {
            "n": state.model.visits,
            "rewards": state.reward_sums,
            "squares": state.reward_squares,
        }
        return state._replace(
            own_counts=_rebuilt(state.own_counts, {"counts": state.counts}, (h, slots, due)),
            own_sums=_rebuilt(state.own_sums, sums, (h, due)),
        )

    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        batch = state.model._replace(
            counts=state.own_counts["batch_counts"],
            reward_sums=state.own_sums["batch_rewards"],
            visits=state.own_sums["batch_n"],
        )
        horizon = float(problem.horizon)
        episodes = jnp.asarray(self.planned_episodes, float)
        log = log_term(problem, 200 * horizon * episodes**2, self.delta, jnp)

        def q_at(step: Array, values: Array) -> Array:
            over_n = batch.inverse_root(step) ** 2
            reward = batch.mean_rewards(step)
            reward_variance = at(state.own_sums["batch_squares"], step) * over_n - reward**2
            mean = batch.expect(step, values, unseen=0)
            variance = batch.expect(step, values, unseen=0, of=lambda value: (value - mean) ** 2)
            bonus = (
                460 / 9 * jnp.sqrt(variance * log * over_n)
                + jnp.sqrt(8 * jnp.maximum(reward_variance, 0) * log * over_n)
                + 544 / 9 * horizon * log * over_n
            )
            q = jnp.minimum(reward + mean + self.bonus_scale * bonus, horizon)
            return jnp.where(at(batch.visits, step) > 0, q, horizon)

        return backward_induction(q_at, problem)


def _rebuilt(tables: Entries, totals: Entries, places: tuple[Array, ...]) -> Entries:
    """At `places`, make a batch of what has been added to each total since the last."""
    new = {}
    for name, total in totals.items():
        batch = total[places] - tables[f"used_{name}"][places]
        new[f"batch_{name}"] = tables[f"batch_{name}"].at[places].set(batch, mode="drop")
        new[f"used_{name}"] = tables[f"used_{name}"].at[places].add(batch, mode="drop")
    return new
