"""Drive the measures for a whole tile."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax.agents.contract import as_entries, blaming, require_like
from qlucb_jax.agents.protocol import Entries
from qlucb_jax.engine.learners import CellUpdate, policies_by_run
from qlucb_jax.engine.tile import next_step, runs_first
from qlucb_jax.engine.world import Play, World
from qlucb_jax.measures import CellMeasure, Context, Episode, Measure, Step


class Observers:
    """Offers each measure everything; XLA drops the work behind what none of them reads.

    A `context` here has a leading axis of runs on each field that differs between them.
    """

    def __init__(self, measures: dict[str, Measure], world: World) -> None:
        self._measures, self._world, self._tile = measures, world, world.tile

    def init(self, context: Context) -> dict[str, Any]:
        return {
            name: self._init_cells(measure)
            if isinstance(measure, CellMeasure)
            else self._each_run(measure.init, context)
            for name, measure in self._measures.items()
        }

    def update(
        self,
        states: dict[str, Any],
        context: Context,
        play: Play,
        policy: Array,
        losses: Array | None,
        switches: Array,
        restarted: Array,
        update: CellUpdate | None,
    ) -> dict[str, Any]:
        scale = self._world.reward_scale[:, None]
        x, a, y = (
            index.T.astype(jnp.int32) for index in (play.states, play.actions, play.next_states)
        )
        episode = Episode(
            x,
            a,
            play.user_rewards.T,
            y,
            self._world.along(self._world.gaps, play).T * scale,
            policies_by_run(policy),
            switches,
            None if update is None else update.new_q.T,
            None if losses is None else losses.T * scale,
        )
        new = {}
        for name, measure in self._measures.items():
            if not isinstance(measure, CellMeasure):
                new[name] = self._each_run(
                    partial(_update, measure), context, states[name], episode
                )
            elif update is None:
                raise ValueError(f"measure {name!r} needs a CellAgent")
            else:
                steps = self._steps(context, play, losses, restarted, update)
                new[name] = self._visit(measure, states[name], context, steps, update.cell)
        return new

    def collect(self, method: str, states: dict[str, Any], context: Context) -> Entries:
        """The variables, each `[N, ...]`, of every measure's `report` or `finish`."""
        variables: Entries = {}
        for name, measure in self._measures.items():
            state = (
                runs_first(states[name][1], 1) if isinstance(measure, CellMeasure) else states[name]
            )
            found = self._each_run(partial(_collect, measure, method), context, state)
            if clash := variables.keys() & found:
                raise ValueError(f"two measures report {clash.pop()!r}: rename one")
            variables |= found
        return variables

    def run_axes(self, states: dict[str, Any]) -> dict[str, Any]:
        return {
            name: (2, dict.fromkeys(states[name][1], 1))
            if isinstance(measure, CellMeasure)
            else jax.tree.map(lambda _: 0, states[name])
            for name, measure in self._measures.items()
        }

    def _each_run(self, rule: Callable[..., Any], context: Context, *more: Any) -> Any:
        def one_run(of_mdp: dict[str, Any], of_run: tuple[dict[str, Any], Any]) -> Any:
            return rule(context._replace(**of_mdp, **of_run[0]), *of_run[1])

        per_mdp = {name: getattr(context, name) for name in ("mdp", "q_star", "v_star")}
        per_run = {
            n: getattr(context, n) for n in ("agent", "agent_state", "regret", "episode_gap")
        }
        return self._tile.each_run(one_run, per_mdp, (per_run, more))

    def _init_cells(self, measure: CellMeasure) -> tuple[Array, Entries]:
        cell, totals = self._tile.each_step(
            lambda *_: tuple(map(as_entries, measure.initial())), ()
        )
        side_by_side = jnp.stack([cell[name] for name in sorted(cell)], -1)  # one cache line a cell
        return self._tile.fill(side_by_side, self._tile.problem.num_actions), totals

    def _steps(
        self,
        context: Context,
        play: Play,
        losses: Array | None,
        restarted: Array,
        update: CellUpdate,
    ) -> Step:
        world = self._world
        q_star, v_star = world.along(world.q_star, play), world.along(world.v_star, play)
        loss = jnp.full_like(v_star, jnp.nan) if losses is None else losses
        next_v, next_v_star, next_loss = self._tile.apart(next_step((update.v, v_star, loss)))
        step, episode, restarted = (
            jnp.broadcast_to(x, loss.shape)
            for x in (self._tile.step_index().astype(jnp.int32), context.episode, restarted)
        )
        return Step(
            step, episode, restarted, update.t, play.rewards, update.new_q, update.new_v, update.v,
            next_v, q_star, v_star, next_v_star, loss, next_loss,
        )  # fmt: skip

    def _visit(
        self, measure: CellMeasure, state: Any, context: Context, steps: Step, index: Array
    ) -> tuple[Array, Entries]:
        def visit(_: Array, agent: Any, seen: Any) -> Any:
            cell, totals, step = seen
            return tuple(map(as_entries, measure.visit(cell, totals, step, agent, context.problem)))

        tile, (table, totals), names = self._tile, state, sorted(measure.initial()[0])
        rows = tile.read(table, index, 4)
        cell = {name: rows[..., i] for i, name in enumerate(names)}
        cell, totals = tile.each_step(visit, context.agent, (cell, totals, steps))
        rows = jnp.stack([tile.apart(cell[name]) for name in names], -1)
        return tile.write(table, index, 4, rows), totals


def _update(measure: Measure, context: Context, state: Any, episode: Episode) -> Any:
    with blaming(measure, "update"):
        new = measure.update(state, episode, context._replace(regret=None, episode_gap=None))
        require_like(new, state)
    return new


def _collect(measure: Measure, method: str, context: Context, state: Any) -> Entries:
    if not measure.needs_regret:
        context = context._replace(regret=None, episode_gap=None)
    with blaming(measure, method):
        found = getattr(measure, method)(state, context)
        if not isinstance(found, dict) or any(value is None for value in found.values()):
            raise ValueError("it must return a dict of arrays; `context.regret` needs needs_regret")
    return found
