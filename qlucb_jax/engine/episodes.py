"""The loop over episodes."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import sampling
from qlucb_jax._settings import is_built_in
from qlucb_jax.agents.protocol import Agent, CellAgent, Entries, PhasedAgent, learner_of
from qlucb_jax.engine import xla
from qlucb_jax.engine.evaluation import Evaluator
from qlucb_jax.engine.learners import CellLearner, EpisodeLearner, differences
from qlucb_jax.engine.observers import Observers
from qlucb_jax.engine.regret import Backlog, BlockRegret
from qlucb_jax.engine.starting import Starter
from qlucb_jax.engine.state import Fault, Inputs, Runs
from qlucb_jax.engine.tile import Tile
from qlucb_jax.engine.world import World
from qlucb_jax.measures import Context


class _Loop(NamedTuple):
    runs: Runs
    episode: Array  # episodes played
    last_change: Array  # the latest episode after which any policy changed
    backlog: Backlog | None


class Engine:
    """Build one under a trace, then `begin` or take stored `Runs`, `advance`, and `finish`."""

    def __init__(self, tile: Tile, inputs: Inputs, q_star: Array | None = None) -> None:
        self._tile, self._agents = tile, inputs.agents
        self._world = world = World(inputs.mdps, tile, q_star)
        learner, measures = learner_of(inputs.agents), inputs.measures.values()
        is_cellular = isinstance(learner, CellAgent)
        self._learner: Any = CellLearner(tile) if is_cellular else EpisodeLearner(tile)
        self._starter = Starter(inputs.start, world, learner.samples_policy)
        self._observers = Observers(inputs.measures, world)
        fingerprints = jnp.repeat(inputs.mdps.fingerprint, tile.lanes, 0)
        streams = jax.vmap(sampling.run_stream, out_axes=1)(inputs.key_words, fingerprints)
        self._streams = tile.apart(streams)

        # Policies are evaluated before they are played if anything reads their losses, later and
        # in blocks if only the regret is wanted, and otherwise never.
        self._needs_losses = any(measure.needs_losses for measure in measures)
        self._precise, self._blocks = None, None
        if self._needs_losses or self._starter.watches_policy:
            self._precise = Evaluator(world, float)
        elif any(measure.needs_regret for measure in measures):
            self._blocks = BlockRegret(world, uses_own_start=inputs.start is None)

    def begin(self) -> Runs:
        first, zeros = jnp.int32(1), jnp.zeros(self._tile.runs)
        keys = sampling.key_at(self._origins(first), sampling.INIT_KEY)
        state = self._learner.init(self._phase(first), keys)
        last_seen = self._starter.blank(self._learner.policy(state))
        runs = Runs(state, {}, zeros, zeros, zeros.astype(jnp.uint8), last_seen)
        return runs._replace(measures=self._observers.init(self._context(runs, jnp.int32(0))))

    def advance(self, runs: Runs, episode: Array, stops: Array, count: Any) -> tuple[Runs, Entries]:
        """Play on from `episode`, reporting `[stop, N, ...]` at the first `count` of `stops`."""

        def to_stop(i: Array, carry: tuple[_Loop, Entries]) -> tuple[_Loop, Entries]:
            stop = stops[i]
            loop = lax.while_loop(
                lambda at: at.episode < stop, lambda at: self._block(at, stop), carry[0]
            )
            row = self.report(loop.runs, stop)
            return loop, {
                k: lax.dynamic_update_index_in_dim(carry[1][k], row[k], i, 0) for k in row
            }

        rows = jax.eval_shape(self.report, runs, episode)
        reports = {k: jnp.zeros((len(stops), *row.shape), row.dtype) for k, row in rows.items()}
        backlog = self._blocks.empty(self._learner.policy(runs.agent)) if self._blocks else None
        loop, reports = lax.fori_loop(
            0, count, to_stop, (_Loop(runs, episode, episode, backlog), reports)
        )
        return loop.runs, reports

    def report(self, runs: Runs, episode: Array) -> Entries:
        return self._observers.collect("report", runs.measures, self._context(runs, episode))

    def finish(self, runs: Runs, episode: Array) -> tuple[Any, Entries, Array]:
        """Each run's agent state, final variables and faults."""
        axes = jax.tree.leaves(self._learner.run_axes(runs.agent))
        for table, axis in zip(jax.tree.leaves(runs.agent), axes, strict=True):
            if jnp.issubdtype(table.dtype, jnp.floating) and not is_built_in(self._agents):
                total = abs(table).sum([other for other in range(table.ndim) if other != axis])
                runs = runs.flagged(jnp.isnan(total), Fault.NAN)
        context = self._context(runs, episode)
        finals = self._observers.collect("finish", runs.measures, context)
        return context.agent_state, finals, runs.faults

    def run_axes(self, runs: Runs) -> Runs:
        """The axis of each leaf along which the runs lie."""
        axes: Runs = jax.tree.map(lambda _: 0, runs)
        agent, measures = (
            self._learner.run_axes(runs.agent),
            self._observers.run_axes(runs.measures),
        )
        return axes._replace(agent=agent, measures=measures)

    def _block(self, loop: _Loop, stop: Array) -> _Loop:
        if self._tile.block == 1 or self._blocks is None:
            count, loop = jnp.uint32(1), self._episode(jnp.uint32(0), loop)
        else:
            count = jnp.minimum(stop - loop.episode, self._tile.block).astype(jnp.uint32)
            loop = lax.fori_loop(jnp.uint32(0), count, self._episode, loop)
        if self._blocks is None or loop.backlog is None:
            return loop
        backlog, terms = self._blocks.settle(loop.backlog, count, loop.episode, loop.last_change)
        runs = loop.runs._replace(
            regret=loop.runs.regret + terms.sum(0), episode_gap=terms[count - 1]
        )
        return loop._replace(runs=runs, backlog=backlog)

    def _episode(self, slot: Array, loop: _Loop) -> _Loop:
        tile, runs, backlog, number = self._tile, loop.runs, loop.backlog, loop.episode + 1
        agents, origins = self._phase(number), self._origins(number)
        state, restarted, forgotten = self._restart(runs.agent, agents, origins, number)
        policy = self._learner.policy(state)

        losses = self._evaluate(policy)
        runs, start = self._starter.choose(runs, policy, losses, origins, number)
        if self._blocks is not None and backlog is not None:
            backlog = self._blocks.add(backlog, slot, policy, start)
        # Unless all that reads this policy comes before its update, XLA copies it to be safe.
        start, losses, backlog = lax.optimization_barrier((start, losses, backlog))
        play = self._world.play(policy, start, origins)
        learned = self._learner.learn(
            agents, state, play, sampling.draws(origins, sampling.UPDATE_KEY)
        )
        runs = runs._replace(agent=learned.state).flagged(learned.is_invalid, Fault.POLICY)

        met = None
        if losses is not None:
            met = tile.read(losses, tile.row(tile.step_index(), play.states)[: len(losses)], 3)
            runs = runs._replace(regret=runs.regret + met[0], episode_gap=met[0])
        switches = forgotten + learned.changed.reshape(-1, tile.runs).sum(0, dtype=jnp.int32)
        measures = self._observers.update(
            runs.measures, self._context(runs, number, agents), play, policy,
            met if self._needs_losses else None, switches, restarted, learned.update,
        )  # fmt: skip
        # Among a GPU's many runs some policy always changes, and asking costs kernels.
        has_changed = restarted | learned.changed.any() if tile.platform == "cpu" else True
        last_change = jnp.where(has_changed, number, loop.last_change)
        return _Loop(runs._replace(measures=measures), number, last_change, backlog)

    def _restart(
        self, state: Any, agents: Agent, origins: Array, number: Array
    ) -> tuple[Any, Array, Any]:
        """The agent's state, whether it is new, and how many policy entries that changed."""
        if not isinstance(self._agents, PhasedAgent):
            return state, jnp.bool_(False), 0

        def forget(carry: tuple[Any, Array]) -> tuple[Any, Array]:
            new = self._learner.init(agents, sampling.key_at(origins, sampling.INIT_KEY))
            changed = differences(self._learner.policy(carry[0]), self._learner.policy(new))
            return new, changed.sum((0, 1), dtype=jnp.int32)

        restarted = self._agents.restarts(number)
        state, switches = xla.when(
            restarted, forget, (state, jnp.zeros(self._tile.runs, jnp.int32))
        )
        return state, restarted, switches

    def _evaluate(self, policy: Array) -> Array | None:
        """Float64 losses `[H, S, N]`, or `[1, S, N]` if only the start needs them."""
        if self._precise is None:
            return None
        by_mdp = policy.reshape(*policy.shape[:-2], -1, self._tile.lanes)
        evaluate = (
            self._precise.at_every_step if self._needs_losses else self._precise.at_first_step
        )
        return evaluate(by_mdp).reshape(-1, *policy.shape[-2:])

    def _phase(self, number: Array) -> Agent:
        if not isinstance(self._agents, PhasedAgent):
            return self._agents
        rule = partial(type(self._agents).phase, episode=number, problem=self._tile.problem)
        agents: Agent = jax.vmap(rule, axis_size=self._tile.runs)(self._agents)
        return self._tile.apart(agents)

    def _origins(self, number: Array) -> Array:
        return self._tile.apart(sampling.episode_origin(self._streams, number))

    def _context(self, runs: Runs, episode: Array, agents: Agent | None = None) -> Context:
        world, agents = self._world, agents or self._phase(jnp.maximum(episode, 1))
        regret, gap = runs.regret * world.reward_scale, runs.episode_gap * world.reward_scale
        state, truth = self._learner.view(agents, runs.agent), (world.q_star, world.v_star)
        return Context(self._tile.problem, agents, state, world.mdps, *truth, episode, regret, gap)
