"""The tables of a CellAgent, and how one episode changes them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import sampling
from qlucb_jax.agents.cell_protocol import CellAgent, Row, Visit
from qlucb_jax.agents.protocol import Entries, Problem, Trajectory, as_entries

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
    shape = (problem.horizon, problem.num_states, problem.num_actions)
    cells = table_of(lambda h, x, a: as_entries(agent.initial_cell_at(h, x, a, problem)), shape)
    own_q = cells.pop("q")
    tables = CellState(
        policy=jnp.zeros(shape[:2], jnp.int32),
        q=own_q if q is None else q,
        v=jnp.zeros(()),
        visits=jnp.zeros(shape, jnp.int32),
        cells=cells,
        entries=table_of(lambda h, _: as_entries(agent.initial_entries(h, problem)), shape[:2]),
    )
    return start_from(agent, problem, tables, key)


def start_from(agent: CellAgent, problem: Problem, tables: CellState, key: Array) -> CellState:
    """The tables, with the policy and V that this agent forms from them."""
    return tables._replace(
        policy=choices(agent, problem, tables, key),
        v=values(agent, problem, tables.q, tables.entries),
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
    episode = next_episode(state.visits)
    next_entries = passed_back(agent, problem, state.entries, trajectory, length)

    def learn(h: Array, state: CellState) -> CellState:
        h = jnp.int32(h)
        x, a, r, y = read(trajectory, h)
        is_last = h + 1 == length
        next_value = jnp.where(is_last, problem.end_value(h + 1), state.v[h + 1, y])
        row = row_of(problem, state, h, x)
        visit_key, act_key = sampling.step_keys(origin, h)
        visit = Visit(
            problem=problem,
            step=h,
            state=x,
            action=a,
            reward=r,
            next_state=y,
            t=row.visits[a] + 1,
            next_value=next_value,
            next_values=state.v[h + 1].at[y].set(next_value),
            entries=row.entries,
            next_entries=read(next_entries, h),
            key=visit_key,
            episode=episode,
            is_last=is_last,
            row=row,
        )
        cell = as_entries(agent.update_cell(read(row.cells, a), visit))
        state = state._replace(
            q=state.q.at[h, x, a].set(cell.pop("q")),
            visits=state.visits.at[h, x, a].add(1),
            cells=write(state.cells, cell, h, x, a),
        )

        row = row_of(problem, state, h, x)
        entries = as_entries(agent.update_from_row(row, visit))
        state = state._replace(
            v=state.v.at[h, x].set(agent.value(state.q[h, x].max(), entries, h, problem)),
            entries=write(state.entries, entries, h, x),
        )
        if agent.acts_by_episode:
            return state
        choice = choice_of(agent, row._replace(entries=entries), act_key)
        return state._replace(policy=state.policy.at[h, x].set(choice))

    state = lax.fori_loop(jnp.int32(0), length, learn, state)
    if agent.acts_by_episode:
        return state._replace(policy=choices(agent, problem, state, sampling.choices_key(origin)))
    return state


def passed_back(
    agent: CellAgent, problem: Problem, entries: Entries, trajectory: Trajectory, length: Array
) -> Entries:
    """The `next_entries` `[H, ...]` of each step."""
    steps = jnp.arange(problem.horizon, dtype=jnp.int32)
    rewards = trajectory.rewards + jnp.where(steps + 1 == length, problem.end_value(steps + 1), 0)

    def back(of_next_step: Entries, h: Array) -> tuple[Entries, Entries]:
        own = read(entries, h + 1, trajectory.next_states[h])
        passed = as_entries(agent.pass_back(own, rewards[h + 1], of_next_step))
        passed = jax.tree.map(lambda entry: jnp.where(h + 1 < length, entry, 0), passed)
        return passed, passed

    nothing = jax.tree.map(lambda table: jnp.zeros_like(table[0, 0]), entries)
    return lax.scan(back, nothing, steps, reverse=True)[1]


def choices(agent: CellAgent, problem: Problem, state: CellState, key: Array) -> Array:
    """The policy, with every state's choice made anew."""
    episode = next_episode(state.visits) if agent.acts_by_episode else None

    def at_step(h: Array) -> Array:
        keys = jax.random.split(jax.random.fold_in(key, h), problem.num_states)

        def choose(x: Array) -> Array:
            return choice_of(agent, row_of(problem, state, h, x)._replace(episode=episode), keys[x])

        return table_of(choose, (problem.num_states,))

    return table_of(at_step, (problem.horizon,))


def next_episode(visits: Array) -> Array:
    """Its number among those that the agent remembers, each of which began with one visit."""
    return visits[0].sum(dtype=jnp.int32) + 1


def row_of(problem: Problem, state: CellState, h: Array, x: Array) -> Row:
    return Row(
        problem=problem,
        step=h,
        state=x,
        cells=read(state.cells | {"q": state.q}, h, x),
        visits=state.visits[h, x].astype(float),
        entries=read(state.entries, h, x),
    )


def values(agent: CellAgent, problem: Problem, q: Array, entries: Entries) -> Array:
    """V `[H + 1, S]`."""

    def value(h: Array, x: Array) -> Array:
        return jnp.asarray(agent.value(q[h, x].max(), read(entries, h, x), h, problem), float)

    return jnp.pad(table_of(value, q.shape[:2]), ((0, 1), (0, 0)))


def table_of(rule: Callable[..., T], shape: tuple[int, ...]) -> T:
    """`rule(*index)` at each index of `shape`."""
    if not shape:
        return rule()
    indices = jnp.arange(shape[0], dtype=jnp.int32)
    table: T = lax.map(lambda i: table_of(partial(rule, i), shape[1:]), indices)
    return table


def read(tables: T, *index: Array) -> T:
    found: T = jax.tree.map(lambda table: table[index], tables)
    return found


def write(tables: Entries, entries: Entries, *index: Array) -> Entries:
    return {name: table.at[index].set(entries[name]) for name, table in tables.items()}


def choice_of(agent: CellAgent, row: Row, key: Array) -> Array:
    """The agent's action as int32, or its probabilities as floats."""
    choice = jnp.asarray(agent.act_on_row(row, key))
    return choice.astype(float if choice.ndim else jnp.int32)
