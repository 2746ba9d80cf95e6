"""The measures of an agent's own tables and counters."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from qlucb_jax.agents.model import ModelState
from qlucb_jax.agents.protocol import AgentState, Entries, as_entries
from qlucb_jax.measures.protocol import Context, Measure

_CELL = ("step", "state", "action")
_STATE = ("step", "state")


@dataclass(frozen=True)
class Tables(Measure):
    """The agent's tables after the last update, in the MDP's units."""

    dims: ClassVar = {"q": _CELL, "v": _STATE, "visits": _CELL}

    def finish(self, state: object, context: Context) -> Entries:
        return _in_user_units(context, "tables")


@dataclass(frozen=True)
class TableHistory(Measure):
    """The same at each recorded episode, with the agent's own entries on its own scale."""

    def dims_of(self, name: str, rank: int) -> tuple[str, ...]:
        kind = name.split("_")[0]
        known = (Tables.dims | {"cell": _CELL, "state": _STATE}).get(kind, ())
        return known + super().dims_of(name, rank)[len(known) :]

    def report(self, state: object, context: Context) -> Entries:
        tables = _in_user_units(context, "table_history") | _own_tables(context.agent_state)
        return {f"{name}_history": table for name, table in tables.items()}


@dataclass(frozen=True)
class Counters(Measure):
    """Whatever the agent's `report_counters` gives."""

    def report(self, state: object, context: Context) -> Entries:
        return as_entries(context.agent.report_counters(context.agent_state, context.problem))


def table_of(context: Context, name: str, measure: str) -> Array:
    if not hasattr(context.agent_state, name):
        owner = type(context.agent).__name__
        raise ValueError(f'measure "{measure}" needs a field `{name}` in the state of {owner}')
    table: Array = getattr(context.agent_state, name)
    return table


def _in_user_units(context: Context, measure: str) -> Entries:
    steps = context.problem.horizon
    scale = context.mdp.reward_scale
    shift = context.mdp.reward_offset * context.problem.cap(jnp.arange(steps, dtype=float))
    return {
        "q": table_of(context, "q", measure) * scale + shift[:, None, None],
        "v": table_of(context, "v", measure)[:steps] * scale + shift[:, None],
        "visits": table_of(context, "visits", measure),
    }


def _own_tables(state: AgentState) -> Entries:
    """A model-free agent's entries, a planner's sums for each cell, or a state's other arrays."""
    if isinstance(state, ModelState):
        sums = {"reward_sums": state.reward_sums, **state.own_sums}
        return {
            f"cell_{name}": jnp.broadcast_to(table.reshape(-1, *state.q.shape[1:]), state.q.shape)
            for name, table in sums.items()
        }
    if isinstance(getattr(state, "cells", None), dict) and hasattr(state, "entries"):
        cells = {f"cell_{name}": table for name, table in state.cells.items()}
        return cells | {f"state_{name}": table for name, table in state.entries.items()}
    return {
        f"own_{name}": getattr(state, name)
        for name in getattr(state, "_fields", ())
        if name not in ("policy", *Tables.dims) and isinstance(getattr(state, name), Array)
    }
