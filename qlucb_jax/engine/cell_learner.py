"""Update a tile of CellAgents, at all H visited cells at once."""

from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import sampling
from qlucb_jax._loops import row_max
from qlucb_jax.agents.cell_protocol import CellAgent, Row, Visit
from qlucb_jax.agents.protocol import Entries, as_entries
from qlucb_jax.engine import xla
from qlucb_jax.engine.cell_tables import RUN_AXIS, CellTables
from qlucb_jax.engine.learning import CellUpdate, Learned
from qlucb_jax.engine.passing_back import passed_back
from qlucb_jax.engine.policies import Actions, Policies, as_policies
from qlucb_jax.engine.runs_last import map_runs
from qlucb_jax.engine.state import Play
from qlucb_jax.engine.tile import Axes, Tile, move_axis, where_runs
from qlucb_jax.identity.protocol import has_default
from qlucb_jax.identity.released import package_is_unchanged
from qlucb_jax.plain import faults
from qlucb_jax.plain.cells import CellState, choice_of, next_episode


class _Seen(NamedTuple):
    """The visits, and their cells before and after the update. Every leaf is `[H, N, ...]`."""

    visit: Visit
    key: Array  # of the state's new choice
    row: Array  # the position in a table [H, S, N]
    position: Array  # and in one [H, S, N, A]
    old_cell: Entries
    new_cell: Entries
    new_count: Array


class _Settled(NamedTuple):
    """The new tables, and what they hold for the visited states, as `[H, N, ...]`."""

    tables: CellTables
    entries: Entries
    choices: Array
    changed: Array


class CellLearner:
    """Each visited cell lies in its own layer, so the order of an episode's updates is free.

    A rule is offered all that the protocol names, and XLA drops the work behind what it ignores.
    """

    def __init__(self, tile: Tile) -> None:
        self._tile = tile
        self._problem = tile.problem
        self._map_runs = partial(map_runs, runs=tile.runs, in_kernel=tile.in_one_kernel)

    def init(self, agents: CellAgent, origins: Array) -> CellTables:
        problem = self._problem

        def initial(step: Array, agent: CellAgent, _: object) -> tuple[Entries, Entries]:
            def cell(state: Array, action: Array) -> Entries:
                return as_entries(agent.initial_cell_at(step, state, action, problem))

            over_cells = jax.vmap(jax.vmap(cell, (None, 0)), (0, None))
            cells = over_cells(_indices(problem.num_states), _indices(problem.num_actions))
            return cells, as_entries(agent.initial_entries(step, problem))

        cells, entries = self._tile.each_step(initial, agents)
        cells = move_axis(cells, 1, RUN_AXIS)
        tables = cells, jnp.zeros(cells["q"].shape, jnp.int32), self._tile.fill(entries)
        return self._with_choices(agents, *tables, sampling.init_key(origins))

    def start_from(self, agents: CellAgent, stored: CellState, origins: Array) -> CellTables:
        return self._with_choices(agents, *CellTables.of(stored)[1:], sampling.init_key(origins))

    def policies(self, state: CellTables) -> Policies:
        return state.policies

    def learn(
        self, agents: CellAgent, state: CellTables, play: Play, origins: Array, episode: Array
    ) -> Learned:
        tile = self._tile
        chex.assert_shape(play, (self._problem.horizon, tile.runs))
        row = tile.apart(tile.row(tile.step_index(), play.states))
        index = tile.apart(row * self._problem.num_actions + play.actions)
        cell, count = tile.read((state.cells, state.visits), index, Axes.CELL)
        old_rows = self._rows(state, row, play)
        is_greedy = has_default(agents, "act") and has_default(agents, "act_on_row")
        played_best = is_greedy and package_is_unchanged()
        best_q = cell["q"] if played_best else row_max(old_rows.cells["q"])
        v = self._values(agents, best_q, old_rows.entries)
        visit_keys, act_keys = sampling.step_keys(origins, tile.step_index().astype(jnp.uint64))
        visits = Visit(
            problem=self._problem,
            step=old_rows.step,
            state=old_rows.state,
            action=play.actions.astype(jnp.int32),
            reward=play.rewards,
            next_state=play.next_states.astype(jnp.int32),
            t=(count + 1).astype(float),
            next_value=tile.apart(tile.next_step(v)),
            next_values=self._value_table(agents, state)[1:].swapaxes(1, 2),
            entries=old_rows.entries,
            next_entries=tile.next_step(passed_back(tile, agents, old_rows.entries, play.rewards)),
            key=visit_keys,
            episode=jnp.broadcast_to(_next_episodes(state.visits), row.shape),
            is_last=old_rows.step == self._problem.horizon - 1,
            row=old_rows,
        )

        new_cell = tile.apart(tile.each_step(_update_cell, agents, (cell, visits)))
        seen = _Seen(visits, act_keys, row, index, cell, new_cell, count + 1)
        settle = self._settle_in_turn if tile.in_one_kernel else self._settle_at_once
        tables, entries, choices, changed = settle(agents, state, seen, play, origins)
        new_best_q = row_max(tile.read(tables.cells["q"], row, Axes.STATE))
        return Learned(
            state=tables,
            changed=changed,
            faults=self._faults(new_cell, entries, choices, episode),
            update=CellUpdate(
                cell=index,
                t=visits.t,
                new_q=new_cell["q"],
                new_v=self._values(agents, new_best_q, entries),
                v=v,
            ),
        )

    def _settle_at_once(
        self, agents: CellAgent, old: CellTables, seen: _Seen, play: Play, origins: Array
    ) -> _Settled:
        """Write the new cells, and then the entries and choices of their states."""
        tile = self._tile
        cells, counts = tile.write(
            (old.cells, old.visits), seen.position, Axes.CELL, (seen.new_cell, seen.new_count)
        )
        new = old._replace(cells=cells, visits=counts)
        rows = self._rows(new, seen.row, play)._replace(entries=seen.visit.entries)
        entries, choices = tile.apart(tile.each_step(_update_state, agents, (rows, seen)))
        new = new._replace(entries=tile.write(old.entries, seen.row, Axes.STATE, entries))
        if choices is None:
            new = self._with_choices(agents, *new[1:], sampling.choices_key(origins))
            changed = old.policies.differences(new.policies).sum(1, dtype=jnp.int32)
            return _Settled(new, entries, new.policies.by_run().swapaxes(0, 1), changed)
        policies, changed = old.policies.choose(tile, play, seen.row, choices)
        return _Settled(new._replace(policies=policies), entries, choices, changed)

    def _settle_in_turn(
        self, agents: CellAgent, old: CellTables, seen: _Seen, play: Play, _: Array
    ) -> _Settled:
        """The same in one loop over the visits, since a kernel can hold no scatter."""
        tile = self._tile
        actions = self._problem.num_actions
        by_visit = jax.tree.map(lambda x: lax.collapse(x, 0, 2), seen)
        tables = (old.cells, old.visits), (old.entries, old.policies.table)
        flat = jax.tree.map(
            lambda axes, part: jax.tree.map(lambda x: lax.collapse(x, 0, axes), part),
            (Axes.CELL, Axes.STATE),
            tables,
        )

        def settle(i: Array, flat: Any) -> Any:
            own = xla.item(by_visit, i)
            of_cells = xla.set_item(flat[0], own.position, (own.new_cell, own.new_count))
            by_row = jax.tree.map(lambda x: x.reshape(-1, actions, *x.shape[1:]), of_cells)
            cells, counts = xla.item(by_row, own.row)
            row = own.visit.row._replace(cells=cells, visits=counts.astype(float))
            chosen = _update_state(row.step, xla.item(agents, i % tile.runs), (row, own))
            return of_cells, xla.set_item(flat[1], own.row, chosen)

        flat = lax.fori_loop(jnp.uint32(0), jnp.uint32(seen.row.size), settle, flat)
        (cells, counts), (entries, chosen) = jax.tree.map(
            lambda x, like: x.reshape(like.shape), flat, tables
        )
        own_entries, choices = tile.read((entries, chosen), seen.row, Axes.STATE)
        settled = CellTables(Actions(chosen), cells, counts, entries)
        return _Settled(settled, own_entries, choices, choices != play.actions)

    def _rows(self, state: CellTables, row: Array, play: Play) -> Row:
        """Those of the visited states, as `[H, N, ...]`."""
        cells, counts, entries = self._tile.read(state[1:], row, Axes.STATE)
        return Row(
            problem=self._problem,
            step=jnp.broadcast_to(self._tile.step_index(), row.shape).astype(jnp.int32),
            state=play.states.astype(jnp.int32),
            cells=cells,
            visits=counts.astype(float),
            entries=entries,
        )

    def _with_choices(
        self, agents: CellAgent, cells: Entries, visits: Array, entries: Entries, keys: Array
    ) -> CellTables:
        """The tables, with every state's choice made anew."""
        problem = self._problem

        episodes = _next_episodes(visits) if agents.acts_by_episode else None
        of_runs = move_axis(agents, 0, -1), episodes

        def choose(of_run: Any, place: tuple[Array, Array]) -> Array:
            (agent, episode), key, (cells, counts, own) = of_run
            row = Row(problem, *place, cells, counts.astype(float), own, episode)
            return choice_of(agent, row, key)

        def at_state(step: Array, x: Array, keys: Array, tables: object) -> Array:
            per_run = of_runs, keys, move_axis(tables, 0, -1)
            return self._map_runs(choose, per_run=per_run, shared=(step, x))

        def at_step(step: Array, tables: object) -> Array:
            def split(key: Array) -> Array:
                return jax.random.split(jax.random.fold_in(key, step), problem.num_states)

            state_keys = jax.vmap(split, out_axes=1)(keys)
            states = _indices(problem.num_states)
            return jax.vmap(at_state, (None, 0, 0, 0))(step, states, state_keys, tables)

        choices = jax.vmap(at_step)(_indices(problem.horizon), (cells, visits, entries))
        policies = as_policies(jnp.moveaxis(choices, -1, 0), problem.num_actions)
        return CellTables(policies, cells, visits, entries)

    def view(self, agents: CellAgent, state: CellTables) -> CellState:
        return state.by_run()._replace(v=move_axis(self._value_table(agents, state), RUN_AXIS, 0))

    def select(self, is_new: Array, new: CellTables, old: CellTables) -> CellTables:
        policies = where_runs(is_new, new.policies, old.policies, axis=-1)
        return CellTables(policies, *where_runs(is_new, new[1:], old[1:], axis=RUN_AXIS))

    def _values(self, agents: CellAgent, best_q: Array, entries: Entries) -> Array:
        def value(step: Array, agent: CellAgent, state: tuple[Array, Entries]) -> Array:
            return agent.value(*state, step, self._problem)

        return self._tile.each_step(value, agents, (best_q, entries))

    def _value_table(self, agents: CellAgent, state: CellTables) -> Array:
        """V `[H + 1, S, N]`. XLA drops it unless an agent or a measure reads it."""
        over_states = jax.vmap(self._values, (None, 1, 1), 1)
        v = over_states(agents, state.cells["q"].max(-1), state.entries)
        return jnp.concatenate([v, jnp.zeros_like(v[:1])])

    def _faults(
        self, cell: Entries, entries: Entries, choices: Array, episode: Array
    ) -> faults.Faults:
        """Those in the entries `[H, N, ...]` that an episode wrote."""
        others = {name: values for name, values in cell.items() if name != "q"}
        written = {"q": cell["q"], "cells": others, "entries": entries}

        def find(own: tuple[Array, Entries], _: None) -> faults.Faults:
            return faults.find_in(*own, self._problem.num_actions, episode)

        return self._map_runs(find, per_run=move_axis((choices, written), 1, -1))


def _update_cell(step: Array, agent: CellAgent, seen: tuple[Entries, Visit]) -> Entries:
    cell, visit = seen
    return as_entries(agent.update_cell(dict(cell), visit._replace(step=step)))


def _update_state(
    step: Array, agent: CellAgent, given: tuple[Row, _Seen]
) -> tuple[Entries, Array | None]:
    row, seen = given
    # The old row is rebuilt from the new one, since reading it now would make XLA copy its table.
    is_visited = _indices(len(row.visits)) == seen.visit.action
    old_cells = {
        name: jnp.where(is_visited, seen.old_cell[name][None].T, cells.T).T
        for name, cells in row.cells.items()
    }
    old_row = row._replace(cells=old_cells, visits=row.visits - is_visited)
    entries = as_entries(agent.update_from_row(row, seen.visit._replace(row=old_row)))
    if agent.acts_by_episode:  # every state chooses later
        return entries, None
    return entries, choice_of(agent, row._replace(entries=entries), seen.key)


def _next_episodes(visits: Array) -> Array:
    return jax.vmap(next_episode, RUN_AXIS)(visits)


def _indices(count: int) -> Array:
    return jnp.arange(count, dtype=jnp.int32)
