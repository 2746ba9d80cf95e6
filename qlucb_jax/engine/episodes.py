"""The loop over episodes."""

from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import sampling
from qlucb_jax.agents.cell_protocol import CellAgent
from qlucb_jax.agents.phases import learner_of
from qlucb_jax.agents.protocol import Agent, AgentState, Entries
from qlucb_jax.engine import xla
from qlucb_jax.engine.cell_learner import CellLearner
from qlucb_jax.engine.episode_learner import EpisodeLearner
from qlucb_jax.engine.evaluation import Evaluator
from qlucb_jax.engine.learning import Learner
from qlucb_jax.engine.observers import Observed, Observers
from qlucb_jax.engine.phases import Phases
from qlucb_jax.engine.policies import Policies
from qlucb_jax.engine.regret import Backlog, BlockRegret
from qlucb_jax.engine.starting import Starter
from qlucb_jax.engine.state import Inputs, TileState
from qlucb_jax.engine.tile import Axes, Tile
from qlucb_jax.engine.world import World
from qlucb_jax.identity.released import is_released
from qlucb_jax.measures import Context
from qlucb_jax.plain import faults
from qlucb_jax.plain.faults import Faults
from qlucb_jax.plain.learner import LearnerState


class _Loop(NamedTuple):
    state: TileState
    episode: Array  # episodes played
    backlog: Backlog | None


class Engine:
    """Build one under a trace, then `begin` or take a stored state, `advance`, and `finish`."""

    def __init__(self, tile: Tile, inputs: Inputs, q_star: Array | None = None) -> None:
        chex.assert_tree_shape_prefix((inputs.rules.agent, inputs.key_words), (tile.runs,))
        chex.assert_tree_shape_prefix(inputs.mdps, (tile.mdps,))
        self._tile = tile
        self._rules = rules = inputs.rules
        self._world = world = World(inputs.mdps, tile, q_star)
        is_cellular = isinstance(learner_of(rules.agent), CellAgent)
        self._learner: Learner = (
            CellLearner(tile) if is_cellular else EpisodeLearner(world, rules.agent)
        )
        self._phases = Phases(rules.agent, self._learner, tile)
        self._starter = Starter(rules, world)
        self._observers = Observers(rules.measures, world)
        fingerprints = jnp.repeat(inputs.mdps.fingerprint, tile.lanes, 0)
        streams = jax.vmap(sampling.run_stream, out_axes=1)(inputs.key_words, fingerprints)
        self._streams = lax.optimization_barrier(streams)
        # A released agent can go wrong only through its settings, and then does so at every step
        # for good. Any other is watched in each episode, since a NaN may be overwritten.
        self._is_watched = not is_released(rules.agent)

        # Policies are evaluated before they are played if anything reads their losses, later and
        # in blocks if only the regret is wanted, and otherwise never.
        self._precise: Evaluator | None = None
        self._blocks: BlockRegret | None = None
        if rules.needs_losses or rules.start_sees_policy:
            self._precise = Evaluator(world, tile, float)
        elif any(measure.needs_regret for measure in rules.measures.values()):
            blank = jax.eval_shape(lambda: self._learner.policies(self._blank_agents()))
            self._blocks = BlockRegret(
                world,
                is_stochastic=blank.is_stochastic,
                has_own_start=rules.start is None,
                is_planner=not is_cellular,
            )

    def begin(self) -> TileState:
        agent_state = self._blank_agents()
        state = TileState(
            agent=agent_state,
            measures={},
            regret=jnp.zeros(self._tile.runs),
            episode_gap=jnp.zeros(self._tile.runs),
            previous=self._starter.blank(self._learner.policies(agent_state)),
            faults=Faults(jnp.int32(0), jnp.int32(0), {}),
        )
        return state._replace(
            measures=self._observers.init(self._context(state, jnp.int32(0))),
            faults=self._find_faults(state, jnp.int32(0)),
        )

    def advance(
        self, state: TileState, episode: Array, stops: Array, count: Array | int
    ) -> tuple[TileState, Entries]:
        """Play on from `episode`, reporting `[stop, N, ...]` at the first `count` of `stops`."""

        def to_stop(i: Array, carry: tuple[_Loop, Entries]) -> tuple[_Loop, Entries]:
            loop, reports = carry
            stop = stops[i]

            loop = self._play_until(loop, stop)
            row = self._report(loop.state, stop)
            put_row = lax.dynamic_update_index_in_dim
            return loop, {name: put_row(reports[name], row[name], i, 0) for name in row}

        rows = jax.eval_shape(self._report, state, episode)
        reports = {name: jnp.zeros((len(stops), *x.shape), x.dtype) for name, x in rows.items()}
        backlog = self._blocks.empty(self._learner.policies(state.agent)) if self._blocks else None
        loop = _Loop(state=state, episode=episode, backlog=backlog)
        loop, reports = lax.fori_loop(0, count, to_stop, (loop, reports))
        return loop.state, reports

    def finish(self, state: TileState, episode: Array) -> tuple[LearnerState, Entries, Faults]:
        """Each run's learner state, final variables and faults."""
        context = self._context(state, episode)
        learned = LearnerState(
            agent_state=context.agent_state,
            episodes_played=jnp.full(self._tile.runs, episode),
            random_stream=self._streams.T,
        )
        finals = self._observers.collect("finish", state.measures, context)
        if self._is_watched:
            return learned, finals, state.faults
        return learned, finals, state.faults.joined(self._find_faults(state, episode))

    def _blank_agents(self) -> AgentState:
        return self._phases.beginning(jnp.int32(1), self._origins(jnp.int32(1)))

    def _report(self, state: TileState, episode: Array) -> Entries:
        return self._observers.collect("report", state.measures, self._context(state, episode))

    def _play_until(self, loop: _Loop, stop: Array) -> _Loop:
        tile = self._tile

        def remaining(loop: _Loop) -> Array:
            return (stop - loop.episode).astype(jnp.uint32)

        def next_block(loop: _Loop) -> _Loop:
            if self._blocks is None:
                return self._block(loop, remaining(loop) if tile.in_one_kernel else 1)
            if tile.block == 1:
                return self._block(loop, 1)
            return self._block(loop, jnp.minimum(remaining(loop), tile.block))

        if tile.on_cpu or tile.block == 1:
            return lax.while_loop(lambda at: at.episode < stop, next_block, loop)

        # A GPU waits on the host for each loop of unknown length and each branch, so it plays whole
        # blocks that have neither. On a CPU, that second copy would only take longer to compile.
        def is_uneventful(loop: _Loop) -> Array:
            numbers = loop.episode + jnp.arange(1, tile.block + 2, dtype=jnp.int32)
            return (remaining(loop) >= tile.block) & ~jax.vmap(self._phases.restarts)(numbers).any()

        def through_next_event(loop: _Loop) -> _Loop:
            whole_block = partial(self._block, count=tile.block, may_restart=False)
            loop = lax.while_loop(is_uneventful, whole_block, loop)
            return xla.when(loop.episode < stop, next_block, loop)

        return lax.while_loop(lambda at: at.episode < stop, through_next_event, loop)

    def _block(self, loop: _Loop, count: Array | int, may_restart: bool = True) -> _Loop:
        """Play `count` episodes, and add up their regret."""
        episode = partial(self._episode, may_restart=may_restart)
        if self._tile.in_one_kernel:
            loop = xla.loop_in_one_kernel(count, episode, loop)
        elif not isinstance(count, int):
            loop = lax.fori_loop(jnp.uint32(0), count, episode, loop)
        elif count == 1:
            loop = episode(jnp.uint32(0), loop)
        else:
            slots = jnp.arange(count, dtype=jnp.uint32)
            loop, _ = lax.scan(lambda loop, slot: (episode(slot, loop), None), loop, slots)
        if self._blocks is None or loop.backlog is None:
            return loop
        backlog, terms = self._blocks.settle(loop.backlog, jnp.uint32(count))
        state = loop.state._replace(
            regret=loop.state.regret + terms.sum(0), episode_gap=terms[count - 1]
        )
        return loop._replace(state=state, backlog=backlog)

    def _episode(self, slot: Array, loop: _Loop, may_restart: bool) -> _Loop:
        tile = self._tile
        number = loop.episode + 1
        agents = self._phases.agents(number)
        origins = self._origins(number)
        may_restart &= self._phases.may_restart
        restart = self._phases.before(number, loop.state.agent, origins, may_restart)
        policies = self._learner.policies(restart.agent_state)

        losses = self._evaluate(policies)
        state, start = self._starter.choose(loop.state, policies, losses, origins, number)
        backlog = loop.backlog
        if self._blocks is not None and backlog is not None:
            if may_restart:
                everywhere = jnp.broadcast_to(restart.restarted, (tile.problem.horizon, tile.runs))
                backlog = self._blocks.note(backlog, everywhere)
            backlog = self._blocks.add(backlog, slot, policies, start)
        # Unless all that reads this policy comes before its update, XLA copies it to be safe.
        start, (losses, backlog) = tile.after(start, (losses, backlog))
        play = self._world.play(policies, start, origins)
        learned = self._learner.learn(agents, restart.agent_state, play, origins, number)
        state = state._replace(agent=learned.state)
        if self._is_watched:
            state = state._replace(faults=state.faults.joined(learned.faults))

        visited_losses = None
        if losses is not None:
            rows = tile.row(tile.step_index(), play.states)[: len(losses)]
            visited_losses = tile.read(losses, rows, Axes.STATE)
            gap = visited_losses[0]
            state = state._replace(regret=state.regret + gap, episode_gap=gap)
        switches = learned.changed.reshape(-1, tile.runs).sum(0, dtype=jnp.int32)
        if may_restart:
            switches = self._phases.switches(
                number + 1, policies, switches, self._origins(number + 1)
            )
        observed = Observed(
            play=play,
            policies=policies,
            losses=visited_losses if self._rules.needs_losses else None,
            switches=switches,
            restarted=restart.restarted,
            update=learned.update,
        )
        context = self._context(state, number, agents)
        state = state._replace(measures=self._observers.update(state.measures, context, observed))
        if self._blocks is not None and backlog is not None:
            backlog = self._blocks.note(backlog, learned.changed)
        return _Loop(state=state, episode=number, backlog=backlog)

    def _evaluate(self, policies: Policies) -> Array | None:
        """Float64 losses `[H, S, N]`, or `[1, S, N]` if only the start needs them."""
        if self._precise is None:
            return None
        by_mdp = policies.map(lambda table: table.reshape(*table.shape[:-2], -1, self._tile.lanes))
        if self._rules.needs_losses:
            losses = self._precise.at_every_step(by_mdp)
        else:
            losses = self._precise.at_first_step(by_mdp)
        return losses.reshape(-1, self._tile.problem.num_states, self._tile.runs)

    def _find_faults(self, state: TileState, episode: Array) -> Faults:
        agent_states = state.agent.by_run()
        if not self._is_watched:
            agent_states = jax.tree.map(lambda table: table[:, :1], agent_states)  # at step 0
        actions = self._tile.problem.num_actions
        return jax.vmap(lambda one: faults.find(one, actions, episode))(agent_states)

    def _origins(self, number: Array) -> Array:
        return self._tile.apart(sampling.episode_origin(self._streams, number))

    def _context(self, state: TileState, episode: Array, agents: Agent | None = None) -> Context:
        agents = agents or self._phases.agents(jnp.maximum(episode, 1))
        return Context(
            problem=self._tile.problem,
            agent=agents,
            agent_state=self._learner.view(agents, state.agent),
            mdp=self._world.mdps,
            q_star=self._world.q_star,
            v_star=self._world.v_star,
            episode=episode,
            regret=state.regret * self._world.reward_scale,
            episode_gap=state.episode_gap * self._world.reward_scale,
        )
