"""Drive the two kinds of agent for a whole tile."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from qlucb_jax import sampling
from qlucb_jax._loops import row_max, row_sum
from qlucb_jax._settings import is_built_in
from qlucb_jax.agents import CellAgent, EpisodeAgent, Trajectory, Visit
from qlucb_jax.agents.contract import as_entries
from qlucb_jax.agents.protocol import Entries
from qlucb_jax.engine.tile import Tile, next_step, runs_first
from qlucb_jax.engine.world import Play


class CellState(NamedTuple):
    """One run's state of a CellAgent, on the agent's scale."""

    policy: Array  # actions [H, S] or probabilities [H, S, A]
    q: Array  # [H, S, A]
    v: Array  # [H + 1, S]
    visits: Array  # [H, S, A]
    cells: Entries  # the cells' other entries, each [H, S, A, ...]
    entries: Entries  # the states' entries, each [H, S, ...]


class CellTables(NamedTuple):
    """The same for a tile. The runs of one (h, x) are adjacent, and so share cache lines."""

    policy: Array  # [H, S, N] or [H, A, S, N]
    cells: Entries  # each [H, S, N, A, ...]
    visits: Array  # [H, S, N, A]
    entries: Entries  # each [H, S, N, ...]


class CellUpdate(NamedTuple):
    """What a CellAgent did at each step. Every field is `[H, N]`."""

    cell: Array  # the position in a table [H, S, N, A]
    t: Array
    new_q: Array
    new_v: Array
    v: Array


class Learned(NamedTuple):
    state: Any
    changed: Array  # [..., N]: the entries of the policy that changed
    is_invalid: Array | bool  # [N]: whether the new policy is not one
    update: CellUpdate | None


class CellLearner:
    """Updates the H visited cells at once. Each lies in its own layer, so the order is free."""

    def __init__(self, tile: Tile) -> None:
        self._tile, self._problem = tile, tile.problem

    def init(self, agents: CellAgent, keys: Array) -> CellTables:
        tile, problem = self._tile, self._problem

        def initial(step: Array, run: tuple[CellAgent, Array], _: Any) -> Any:
            agent, key = run
            cell = as_entries(agent.initial_cell(step, problem))
            state_keys = jax.random.split(jax.random.fold_in(key, step), problem.num_states)
            policy = jax.vmap(agent.act, (None, 0))(
                jnp.full(problem.num_actions, cell["q"]), state_keys
            )
            return cell, as_entries(agent.initial_entries(step, problem)), policy

        cell, entries, policy = tile.each_step(initial, (agents, keys))
        cells = tile.fill(cell, problem.num_actions)
        policy = _as_table(policy.swapaxes(0, 1), tile)
        return CellTables(policy, cells, jnp.zeros(cells["q"].shape, jnp.int32), tile.fill(entries))

    def policy(self, tables: CellTables) -> Array:
        return tables.policy

    def learn(self, agents: CellAgent, tables: CellTables, play: Play, origins: Array) -> Learned:
        tile, problem = self._tile, self._problem
        row = tile.apart(tile.row(tile.step_index(), play.states))
        index = tile.apart(row * problem.num_actions + play.actions)
        cell, count = tile.read((tables.cells, tables.visits), index, 4)
        entries = tile.read(tables.entries, row, 3)
        is_greedy = type(agents).act is CellAgent.act  # then the cell played holds max_a Q
        best_q = cell["q"] if is_greedy else row_max(tile.read(tables.cells["q"], row, 3))
        v = self._values(agents, best_q, entries)
        steps = tile.step_index().astype(jnp.uint64)
        visit_keys, act_keys = (sampling.key_at(origins, 2 * steps + i) for i in range(2))
        visits = Visit(
            problem,
            jnp.broadcast_to(tile.step_index(), row.shape).astype(jnp.int32),
            play.states.astype(jnp.int32),
            play.actions.astype(jnp.int32),
            play.rewards,
            play.next_states.astype(jnp.int32),
            (count + 1).astype(float),
            tile.apart(next_step(v)),
            self._value_table(agents, tables)[1:].swapaxes(1, 2),
            entries,
            next_step(entries),
            visit_keys,
        )

        def update_cell(step: Array, agent: CellAgent, seen: tuple[Entries, Visit]) -> Entries:
            return as_entries(agent.update_cell(dict(seen[0]), seen[1]._replace(step=step)))

        def update_state(step: Array, agent: CellAgent, seen: tuple[Array, Visit, Array]) -> Any:
            q, visit, key = seen
            return as_entries(agent.update_entries(row_max(q), visit)), agent.act(q, key)

        cell = tile.apart(tile.each_step(update_cell, agents, (cell, visits)))
        cells, counts = tile.write((tables.cells, tables.visits), index, 4, (cell, count + 1))
        q = tile.read(cells["q"], row, 3)
        entries, choice = tile.apart(tile.each_step(update_state, agents, (q, visits, act_keys)))
        is_invalid = (
            False
            if is_built_in(agents) or is_greedy
            else _is_invalid(choice.swapaxes(0, 1), 2, problem.num_actions)
        )
        policy, changed = self._set_policy(tables.policy, play, row, choice)
        return Learned(
            CellTables(policy, cells, counts, tile.write(tables.entries, row, 3, entries)),
            changed,
            is_invalid,
            CellUpdate(index, visits.t, cell["q"], self._values(agents, row_max(q), entries), v),
        )

    def view(self, agents: CellAgent, tables: CellTables) -> CellState:
        cells, visits, entries = runs_first(tables[1:], 2)
        v = runs_first(self._value_table(agents, tables), 2)
        return CellState(policies_by_run(tables.policy), cells.pop("q"), v, visits, cells, entries)

    def run_axes(self, tables: CellTables) -> CellTables:
        axes: CellTables = jax.tree.map(lambda _: 2, tables)
        return axes._replace(policy=tables.policy.ndim - 1)  # type: ignore[arg-type]

    def _values(self, agents: CellAgent, best_q: Array, entries: Entries) -> Array:
        def value(step: Array, agent: CellAgent, state: tuple[Array, Entries]) -> Array:
            return agent.value(*state, step, self._problem)

        return self._tile.each_step(value, agents, (best_q, entries))

    def _value_table(self, agents: CellAgent, tables: CellTables) -> Array:
        """V `[H + 1, S, N]`. XLA drops it unless an agent or a measure reads it."""
        over_states = jax.vmap(self._values, (None, 1, 1), 1)
        v = over_states(agents, tables.cells["q"].max(-1), tables.entries)
        return jnp.concatenate([v, jnp.zeros_like(v[:1])])

    def _set_policy(
        self, policy: Array, play: Play, row: Array, choice: Array
    ) -> tuple[Array, Array]:
        tile, actions = self._tile, self._problem.num_actions
        if policy.ndim == 3:
            return tile.write(policy, row, 3, choice), choice.astype(jnp.uint32) != play.actions
        layers = jnp.arange(len(policy) * actions, dtype=jnp.uint32).reshape(-1, actions, 1)
        index, weights = tile.row(layers, play.states[:, None]), choice.swapaxes(1, 2)
        changed = (tile.read(policy, index, 4) != weights).any(1)
        index, changed = lax.optimization_barrier((index, changed))  # read first, or XLA copies
        return tile.write(policy, index, 4, weights), changed


class EpisodeLearner:
    """Maps an EpisodeAgent over the runs."""

    def __init__(self, tile: Tile) -> None:
        self._tile, self._problem = tile, tile.problem

    def init(self, agents: EpisodeAgent, keys: Array) -> Any:
        return jax.vmap(lambda agent, key: agent.init(self._problem, key))(agents, keys)

    def policy(self, state: Any) -> Array:
        return self._tile.apart(_as_table(state.policy, self._tile))

    def learn(self, agents: EpisodeAgent, state: Any, play: Play, origins: Array) -> Learned:
        x, a, y = (
            index.T.astype(jnp.int32) for index in (play.states, play.actions, play.next_states)
        )
        new = jax.vmap(type(agents).update, (0, 0, 0, None, 0))(
            agents,
            state,
            Trajectory(x, a, play.rewards.T, y),
            self._problem,
            sampling.key_at(origins, 0),
        )
        changed = differences(self.policy(state), self.policy(new))
        return Learned(
            new,
            changed,
            False if is_built_in(agents) else _is_invalid(new.policy, 3, self._problem.num_actions),
            None,
        )

    def view(self, agents: EpisodeAgent, state: Any) -> Any:
        return state

    def run_axes(self, state: Any) -> Any:
        return jax.tree.map(lambda _: 0, state)


def differences(policy: Array, other: Array) -> Array:
    """The entries `[H, S, N]` in which two tables of policies differ."""
    return (policy != other).any(1) if policy.ndim == 4 else policy != other


def policies_by_run(policy: Array) -> Array:
    """A table of policies as `[N, H, S]` or `[N, H, S, A]`."""
    if policy.ndim == 4:
        return policy.transpose(3, 0, 2, 1)
    return policy.transpose(2, 0, 1).astype(jnp.int32)


def _as_table(policies: Array, tile: Tile) -> Array:
    """The reverse of `policies_by_run`, with actions in the narrowest type."""
    if policies.ndim == 4:
        return policies.transpose(1, 3, 2, 0).astype(float)
    return policies.transpose(1, 2, 0).astype(np.min_scalar_type(tile.problem.num_actions - 1))


def _is_invalid(policies: Array, rank_of_actions: int, actions: int) -> Array:
    if policies.ndim == rank_of_actions:
        is_valid = (policies >= 0) & (policies <= actions - 1)
    else:
        is_valid = (row_max(-policies) <= 0) & (abs(row_sum(policies) - 1) < 1e-5)
    return ~is_valid.reshape(len(policies), -1).all(1)
