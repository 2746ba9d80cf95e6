"""Update a tile of CellAgents, at all H visited cells at once."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import sampling
from qlucb_jax._loops import row_max
from qlucb_jax.agents.protocol import CellAgent, Entries, Visit, as_entries
from qlucb_jax.engine import xla
from qlucb_jax.engine.learning import CellUpdate, Learned
from qlucb_jax.engine.policies import Actions, Policies, as_policies
from qlucb_jax.engine.state import Play
from qlucb_jax.engine.tile import Axes, Tile, move_axis, where_runs
from qlucb_jax.identity.released import package_is_unchanged
from qlucb_jax.plain import faults
from qlucb_jax.plain.cells import CellState, choice_of

RUN_AXIS = 2


class CellTables(NamedTuple):
    """A CellState for each run. The runs of one (h, x) are adjacent, and so share cache lines."""

    policies: Policies
    cells: Entries  # each [H, S, N, A, ...], with "q" among them
    visits: Array  # [H, S, N, A]
    entries: Entries  # each [H, S, N, ...]

    @classmethod
    def of(cls, state: CellState) -> "CellTables":
        """The reverse of `by_run`."""
        tables = state.cells | {"q": state.q}, state.visits, state.entries
        policies = as_policies(state.policy, actions=state.q.shape[-1])
        return cls(policies, *move_axis(tables, 0, RUN_AXIS))

    def by_run(self) -> CellState:
        """With the runs on the first axis, and without V, which follows from the rest."""
        cells, visits, entries = move_axis((self.cells, self.visits, self.entries), RUN_AXIS, 0)
        return CellState(
            policy=self.policies.by_run(),
            q=cells.pop("q"),
            v=None,  # type: ignore[arg-type]
            visits=visits,
            cells=cells,
            entries=entries,
        )


class _Written(NamedTuple):
    """The visited cells after their update. Every leaf is `[H, N, ...]`."""

    row: Array  # the position in a table [H, S, N]
    position: Array  # and in one [H, S, N, A]
    cell: Entries
    visits: Array


class _Settled(NamedTuple):
    """The new tables, and what they hold for the visited states, as `[H, N, ...]`."""

    tables: CellTables
    q: Array
    entries: Entries
    choices: Array
    changed: Array


class CellLearner:
    """Each visited cell lies in its own layer, so the order of an episode's updates is free."""

    def __init__(self, tile: Tile) -> None:
        self._tile = tile
        self._problem = tile.problem

    def init(self, agents: CellAgent, origins: Array) -> CellTables:
        tile = self._tile
        problem = self._problem

        def initial(
            step: Array, run: tuple[CellAgent, Array], _: object
        ) -> tuple[Entries, Entries, Array]:
            agent, key = run
            cell = as_entries(agent.initial_cell(step, problem))
            state_keys = jax.random.split(jax.random.fold_in(key, step), problem.num_states)
            q = jnp.full(problem.num_actions, cell["q"])
            choices = jax.vmap(agent.act, (None, 0))(q, state_keys)
            return cell, as_entries(agent.initial_entries(step, problem)), choices

        cell, entries, choices = tile.each_step(initial, (agents, sampling.init_key(origins)))
        cells = tile.fill(cell, problem.num_actions)
        return CellTables(
            policies=as_policies(choices.swapaxes(0, 1), problem.num_actions),
            cells=cells,
            visits=jnp.zeros(cells["q"].shape, jnp.int32),
            entries=tile.fill(entries),
        )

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
        entries = tile.read(state.entries, row, Axes.STATE)
        if type(agents).act is CellAgent.act and package_is_unchanged():
            best_q = cell["q"]  # since a greedy agent played this cell
        else:
            best_q = row_max(tile.read(state.cells["q"], row, Axes.STATE))
        v = self._values(agents, best_q, entries)
        visit_keys, act_keys = sampling.step_keys(origins, tile.step_index().astype(jnp.uint64))
        visits = Visit(
            problem=self._problem,
            step=jnp.broadcast_to(tile.step_index(), row.shape).astype(jnp.int32),
            state=play.states.astype(jnp.int32),
            action=play.actions.astype(jnp.int32),
            reward=play.rewards,
            next_state=play.next_states.astype(jnp.int32),
            t=(count + 1).astype(float),
            next_value=tile.apart(tile.next_step(v)),
            next_values=self._value_table(agents, state)[1:].swapaxes(1, 2),
            entries=entries,
            next_entries=tile.next_step(entries),
            key=visit_keys,
        )

        cell = tile.apart(tile.each_step(_update_cell, agents, (cell, visits)))
        written = _Written(row, index, cell, count + 1)
        settle = self._settle_in_turn if tile.in_one_kernel else self._settle_at_once
        settled = settle(agents, state, written, play, visits, act_keys)
        return Learned(
            state=settled.tables,
            changed=settled.changed,
            faults=self._faults(cell, settled.entries, settled.choices, episode),
            update=CellUpdate(
                cell=index,
                t=visits.t,
                new_q=cell["q"],
                new_v=self._values(agents, row_max(settled.q), settled.entries),
                v=v,
            ),
        )

    def _settle_at_once(
        self,
        agents: CellAgent,
        old: CellTables,
        new: _Written,
        play: Play,
        visits: Visit,
        keys: Array,
    ) -> _Settled:
        """Write the new cells, and then the entries and choices of their states."""
        tile = self._tile
        cells, counts = tile.write(
            (old.cells, old.visits), new.position, Axes.CELL, (new.cell, new.visits)
        )
        q = tile.read(cells["q"], new.row, Axes.STATE)
        entries, choices = tile.apart(tile.each_step(_update_state, agents, (q, visits, keys)))
        policies, changed = old.policies.choose(tile, play, new.row, choices)
        tables = CellTables(
            policies, cells, counts, tile.write(old.entries, new.row, Axes.STATE, entries)
        )
        return _Settled(tables, q, entries, choices, changed)

    def _settle_in_turn(
        self,
        agents: CellAgent,
        old: CellTables,
        new: _Written,
        play: Play,
        visits: Visit,
        keys: Array,
    ) -> _Settled:
        """The same in one loop over the visits, since a kernel can hold no scatter."""
        tile = self._tile
        by_visit = jax.tree.map(lambda x: lax.collapse(x, 0, 2), (new, visits, keys))
        tables = (old.cells, old.visits), (old.entries, old.policies.table)
        flat = jax.tree.map(
            lambda axes, part: jax.tree.map(lambda x: lax.collapse(x, 0, axes), part),
            (Axes.CELL, Axes.STATE),
            tables,
        )

        def settle(i: Array, flat: Any) -> Any:
            own, visit, key = xla.item(by_visit, i)
            of_cells = xla.set_item(flat[0], own.position, (own.cell, own.visits))
            q = xla.item(of_cells[0]["q"].reshape(-1, self._problem.num_actions), own.row)
            chosen = _update_state(visit.step, xla.item(agents, i % tile.runs), (q, visit, key))
            return of_cells, xla.set_item(flat[1], own.row, chosen)

        flat = lax.fori_loop(jnp.uint32(0), jnp.uint32(new.row.size), settle, flat)
        (cells, counts), (entries, actions) = jax.tree.map(
            lambda x, like: x.reshape(like.shape), flat, tables
        )
        q, own_entries, choices = tile.read((cells["q"], entries, actions), new.row, Axes.STATE)
        settled = CellTables(Actions(actions), cells, counts, entries)
        return _Settled(settled, q, own_entries, choices, choices != play.actions)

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

        def find(choices: Array, written: Entries) -> faults.Faults:
            return faults.find_in(choices, written, self._problem.num_actions, episode)

        return jax.vmap(find, 1)(choices, written)


def _update_cell(step: Array, agent: CellAgent, seen: tuple[Entries, Visit]) -> Entries:
    cell, visit = seen
    return as_entries(agent.update_cell(dict(cell), visit._replace(step=step)))


def _update_state(
    step: Array, agent: CellAgent, seen: tuple[Array, Visit, Array]
) -> tuple[Entries, Array]:
    q, visit, key = seen
    return as_entries(agent.update_entries(row_max(q), visit)), choice_of(agent, q, key)
