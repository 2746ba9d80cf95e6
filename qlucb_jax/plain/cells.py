"""The tables of a CellAgent, and how one episode changes them."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import sampling
from qlucb_jax.agents.protocol import CellAgent, Entries, Problem, Trajectory, Visit, as_entries

T = TypeVar("T")


class CellState(NamedTuple):
    """One run's state of a CellAgent, on the agent's scale."""

    policy: Array  # actions [H, S] or probabilities [H, S, A]
    q: Array  # [H, S, A]
    v: Array  # [H + 1, S]
    visits: Array  # [H, S, A]
    cells: Entries  # the cells' other entries, each [H, S, A, ...]
    entries: Entries  # the states' entries, each [H, S, ...]


def init(agent: CellAgent, problem: Problem, key: Array, q: Array | None = None) -> CellState:
    """The tables before any episode. `q` replaces the agent's own initial Q."""
    steps = jnp.arange(problem.horizon, dtype=jnp.int32)
    cells = lax.map(lambda h: as_entries(agent.initial_cell(h, problem)), steps)
    cells = repeat(repeat(cells, problem.num_actions), problem.num_states)
    entries = lax.map(lambda h: as_entries(agent.initial_entries(h, problem)), steps)
    entries = repeat(entries, problem.num_states)
    own_q = cells.pop("q")
    table = own_q if q is None else q

    def choose(h: Array) -> Array:
        keys = jax.random.split(jax.random.fold_in(key, h), problem.num_states)
        return jnp.asarray(lax.map(lambda state: choice_of(agent, *state), (table[h], keys)))

    return CellState(
        policy=lax.map(choose, steps),
        q=table,
        v=values(agent, problem, table, entries),
        visits=jnp.zeros(table.shape, jnp.int32),
        cells=cells,
        entries=entries,
    )


def update(
    agent: CellAgent,
    problem: Problem,
    state: CellState,
    trajectory: Trajectory,
    length: Array,
    origin: Array,
) -> CellState:
    """Learn from the first `length` steps in order, so that layer h + 1 is read before it moves."""

    def learn(h: Array, state: CellState) -> CellState:
        h = jnp.int32(h)
        x, a, r, y = read(trajectory, h)
        is_last = h + 1 == length
        next_value = jnp.where(is_last, problem.end_value(h + 1), state.v[h + 1, y])
        next_entries = read(state.entries, h + 1, y)
        visit_key, act_key = sampling.step_keys(origin, h)
        visit = Visit(
            problem=problem,
            step=h,
            state=x,
            action=a,
            reward=r,
            next_state=y,
            t=state.visits[h, x, a].astype(float) + 1,
            next_value=next_value,
            next_values=state.v[h + 1].at[y].set(next_value),
            entries=read(state.entries, h, x),
            next_entries=jax.tree.map(lambda entry: jnp.where(is_last, 0, entry), next_entries),
            key=visit_key,
        )
        old_cell = read(state.cells | {"q": state.q}, h, x, a)
        cell = as_entries(agent.update_cell(old_cell, visit))
        q = state.q.at[h, x, a].set(cell.pop("q"))
        best_q = q[h, x].max()
        entries = as_entries(agent.update_entries(best_q, visit))
        return CellState(
            policy=state.policy.at[h, x].set(choice_of(agent, q[h, x], act_key)),
            q=q,
            v=state.v.at[h, x].set(agent.value(best_q, entries, h, problem)),
            visits=state.visits.at[h, x, a].add(1),
            cells=write(state.cells, cell, h, x, a),
            entries=write(state.entries, entries, h, x),
        )

    learned: CellState = lax.fori_loop(jnp.int32(0), length, learn, state)
    return learned


def values(agent: CellAgent, problem: Problem, q: Array, entries: Entries) -> Array:
    """V `[H + 1, S]`."""

    def layer(h: Array) -> Array:
        def value(x: Array) -> Array:
            return agent.value(q[h, x].max(), read(entries, h, x), h, problem)

        return jnp.asarray(lax.map(value, jnp.arange(problem.num_states)), float)

    v = lax.map(layer, jnp.arange(problem.horizon, dtype=jnp.int32))
    return jnp.pad(v, ((0, 1), (0, 0)))


def read(tables: T, *index: Array) -> T:
    found: T = jax.tree.map(lambda table: table[index], tables)
    return found


def write(tables: Entries, entries: Entries, *index: Array) -> Entries:
    return {name: table.at[index].set(entries[name]) for name, table in tables.items()}


def repeat(tables: Entries, times: int) -> Entries:
    """Give each table a second axis, along which it repeats."""
    return {name: jnp.repeat(table[:, None], times, 1) for name, table in tables.items()}


def choice_of(agent: CellAgent, q: Array, key: Array) -> Array:
    """The agent's action as int32, or its probabilities as floats."""
    choice = jnp.asarray(agent.act(q, key))
    return choice.astype(float if choice.ndim else jnp.int32)
