"""Drive the measures for a whole tile."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax.agents.protocol import Agent, Entries, as_entries
from qlucb_jax.engine.cell_tables import RUN_AXIS
from qlucb_jax.engine.learning import CellUpdate, trajectories
from qlucb_jax.engine.policies import Policies
from qlucb_jax.engine.state import Play
from qlucb_jax.engine.tile import Axes, move_axis
from qlucb_jax.engine.world import World
from qlucb_jax.measures import CellMeasure, Context, Episode, Measure, Step
from qlucb_jax.plain import observing
from qlucb_jax.plain.state import CellSums, MeasureState

T = TypeVar("T")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class CellColumns:
    """A CellSums for each run, with a cell's entries side by side in one cache line."""

    table: Array  # [H, S, N, A, column]
    totals: Entries  # each [H, N]
    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})  # of the columns

    @classmethod
    def of(cls, sums: CellSums) -> "CellColumns":
        """The reverse of `by_run`."""
        names = _column_names(sums.cells)
        columns = [sums.cells[name] for name in names]
        table = columns[0].__array_namespace__().stack(columns, axis=-1)
        return cls(move_axis(table, 0, RUN_AXIS), move_axis(sums.totals, 0, 1), names)

    def by_run(self) -> CellSums:
        cells = {name: self.table[..., i] for i, name in enumerate(self.names)}
        return CellSums(move_axis(cells, RUN_AXIS, 0), move_axis(self.totals, 1, 0))


class Observed(NamedTuple):
    """What happened in one episode of each run."""

    play: Play
    policies: Policies  # those that were followed
    losses: Array | None  # [H, N], if a measure needs them
    switches: Array  # [N]
    restarted: Array  # [N]
    update: CellUpdate | None


class Observers:
    """Offers each measure everything; XLA drops the work behind what none of them reads.

    A `context` here has a leading axis of runs on each field that differs between them.
    """

    def __init__(self, measures: dict[str, Measure], world: World) -> None:
        self._measures = measures
        self._world = world
        self._tile = world.tile

    def init(self, context: Context) -> dict[str, MeasureState]:
        return {
            name: self._init_cells(measure)
            if isinstance(measure, CellMeasure)
            else self._each_run(partial(observing.init, measure), context)
            for name, measure in self._measures.items()
        }

    def update(
        self, states: dict[str, MeasureState], context: Context, observed: Observed
    ) -> dict[str, MeasureState]:
        episode = self._episode(observed)
        return {
            name: self._visit(measure, states[name], context, observed)
            if isinstance(measure, CellMeasure)
            else self._each_run(partial(observing.update, measure), context, states[name], episode)
            for name, measure in self._measures.items()
        }

    def collect(self, method: str, states: dict[str, MeasureState], context: Context) -> Entries:
        """The variables, each `[N, ...]`, of every measure's "report" or "finish"."""
        variables: Entries = {}
        for name, measure in self._measures.items():
            state = states[name].by_run() if isinstance(measure, CellMeasure) else states[name]
            variables |= self._each_run(partial(observing.collect, measure, method), context, state)
        return variables

    def _each_run(self, rule: Callable[..., T], context: Context, *arguments: object) -> T:
        """`rule(*arguments, context)` for each run."""

        def one_run(of_mdp: dict[str, Any], of_run: tuple[dict[str, Any], tuple[object]]) -> T:
            own_fields, own_arguments = of_run
            return rule(*own_arguments, context._replace(**of_mdp, **own_fields))

        fields = context._asdict()
        per_mdp = {name: fields[name] for name in ("mdp", "q_star", "v_star")}
        per_run = {name: fields[name] for name in ("agent", "agent_state", "regret", "episode_gap")}
        return self._tile.each_run(one_run, per_mdp, (per_run, arguments))

    def _episode(self, observed: Observed) -> Episode:
        scale = self._world.reward_scale[:, None]
        played = trajectories(observed.play)
        return Episode(
            states=played.states,
            actions=played.actions,
            rewards=observed.play.user_rewards.T,
            next_states=played.next_states,
            gaps=self._world.at_cells(self._world.gaps, observed.play).T * scale,
            policy=observed.policies.by_run(),
            switches=observed.switches,
            learned_q=None if observed.update is None else observed.update.new_q.T,
            losses=None if observed.losses is None else observed.losses.T * scale,
        )

    def _init_cells(self, measure: CellMeasure) -> CellColumns:
        cell, totals = self._tile.each_step(
            lambda *_: tuple(map(as_entries, measure.initial())), ()
        )
        names = _column_names(cell)
        row = jnp.stack([cell[name] for name in names], -1)
        return CellColumns(self._tile.fill(row, self._tile.problem.num_actions), totals, names)

    def _visit(
        self, measure: CellMeasure, state: CellColumns, context: Context, observed: Observed
    ) -> CellColumns:
        def visit(_: Array, agent: Agent, seen: tuple[Entries, Entries, Step]) -> list[Entries]:
            return list(map(as_entries, measure.visit(*seen, agent, context.problem)))

        assert observed.update is not None
        tile = self._tile
        index = observed.update.cell
        steps = self._steps(context, observed, observed.update)
        rows = tile.read(state.table, index, Axes.CELL)
        cell = {name: rows[..., i] for i, name in enumerate(state.names)}
        cell, totals = tile.each_step(visit, context.agent, (cell, state.totals, steps))
        rows = jnp.stack([tile.apart(cell[name]) for name in state.names], -1)
        return CellColumns(tile.write(state.table, index, Axes.CELL, rows), totals, state.names)

    def _steps(self, context: Context, observed: Observed, update: CellUpdate) -> Step:
        world = self._world
        v_star = world.at_states(world.v_star, observed.play)
        loss = jnp.full_like(v_star, jnp.nan) if observed.losses is None else observed.losses
        next_v, next_v_star, next_loss = self._tile.apart(
            self._tile.next_step((update.v, v_star, loss))
        )
        return Step(
            step=jnp.broadcast_to(self._tile.step_index().astype(jnp.int32), loss.shape),
            episode=jnp.broadcast_to(context.episode, loss.shape),
            restarted=jnp.broadcast_to(observed.restarted, loss.shape),
            t=update.t,
            reward=observed.play.rewards,
            new_q=update.new_q,
            new_v=update.new_v,
            v=update.v,
            next_v=next_v,
            q_star=world.at_cells(world.q_star, observed.play),
            v_star=v_star,
            next_v_star=next_v_star,
            loss=loss,
            next_loss=next_loss,
        )


def _column_names(cell: Entries) -> tuple[str, ...]:
    return tuple(sorted(cell))
