"""One run: a scan over episodes, each of which is evaluated, played, learned from and measured."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import planning, sampling
from qlucb_jax.agents.cell_protocol import CellAgent
from qlucb_jax.agents.phases import in_episode
from qlucb_jax.agents.protocol import Entries, Trajectory
from qlucb_jax.mdps import MDP
from qlucb_jax.measures import CellMeasure, Context, Episode
from qlucb_jax.plain import faults, learner, observing
from qlucb_jax.plain.faults import Faults
from qlucb_jax.plain.learner import LearnerState
from qlucb_jax.plain.state import Rules, RunState, SeenPolicy, problem_of
from qlucb_jax.starts import StartView


class Played(NamedTuple):
    state: LearnerState  # after the last update
    variables: Entries  # those of every measure
    faults: Faults


def run(rules: Rules, mdp: MDP, key_words: Array, record: Array, episodes: int) -> Played:
    """Play `episodes` episodes, and keep the measures' reports at those in `record`."""
    mdp = jax.tree.map(jnp.asarray, mdp)
    plain = _Run(rules, mdp, sampling.run_stream(key_words, mdp.fingerprint))
    numbers = jnp.arange(1, episodes + 1, dtype=jnp.int32)
    state, outputs = lax.scan(plain.episode, plain.begin(), numbers)
    reports, found = outputs
    variables = {name: values[record - 1] for name, values in reports.items()}
    return Played(
        state=LearnerState(state.agent, numbers[-1], plain.stream),
        variables=variables | plain.collect("finish", state, numbers[-1]),
        faults=jax.tree.map(jnp.min, found),
    )


class _Run:
    def __init__(self, rules: Rules, mdp: MDP, stream: Array) -> None:
        self.rules = rules
        self.agent = learner.with_float_fields(rules.agent)
        self.mdp = mdp
        self.stream = stream
        self.problem = problem_of(mdp)
        self.q_star, self.v_star, self.gaps = planning.optimal(mdp, planning.optimal_q(mdp))

    def begin(self) -> RunState:
        agent_state = learner.init(self.agent, self.problem, self.stream).agent_state
        nothing = SeenPolicy(jnp.zeros_like(agent_state.policy), jnp.zeros(self.mdp.num_states))
        state = RunState(
            agent=agent_state,
            measures={},
            regret=jnp.zeros(()),
            episode_gap=jnp.zeros(()),
            previous=nothing if self.rules.start_sees_previous else None,
        )
        context = self.context(state, jnp.int32(0))
        measures = {name: observing.init(m, context) for name, m in self.rules.measures.items()}
        return state._replace(measures=measures)

    def episode(self, state: RunState, number: Array) -> tuple[RunState, tuple[Entries, Faults]]:
        origin = sampling.episode_origin(self.stream, number)
        known = LearnerState(state.agent, number - 1, self.stream)
        phase = learner.next_phase(self.agent, self.problem, known)
        losses = self.evaluate(phase.state.policy)
        seen = SeenPolicy(phase.state.policy, losses[0] * self.mdp.reward_scale)
        chosen = self.first_state(state.previous or seen, number, origin)
        first = chosen.clip(0, self.mdp.num_states - 1).astype(jnp.int32)

        played = self.play(phase.state.policy, first, origin)
        scaled = played._replace(rewards=self.mdp.on_agents_scale(played.rewards))
        length = jnp.int32(self.mdp.horizon)
        after = state._replace(
            agent=learner.update(self.agent, self.problem, known, scaled, length).agent_state,
            regret=state.regret + losses[0, first],
            episode_gap=losses[0, first],
            previous=state.previous and seen,
        )

        context = self.context(after, number)
        shown = losses if self.rules.needs_losses else None
        measures = {}
        for name, measure in self.rules.measures.items():
            if isinstance(measure, CellMeasure):
                steps = observing.steps_of(scaled, phase, shown, context)
                new = observing.visit(measure, state.measures[name], scaled, steps, context)
            else:
                summary = self.summary(played, seen.policy, shown, context)
                new = observing.update(measure, state.measures[name], summary, context)
            measures[name] = new
        after = after._replace(measures=measures)
        found = faults.find(after.agent, self.mdp.num_actions, number)
        found = found._replace(start=faults.seen_if(chosen != first, number))
        return after, (self.collect("report", after, number), found)

    def evaluate(self, policy: Array) -> Array:
        """The losses V* − V^π `[H + 1, S]`, which add up the gaps that the policy will meet."""
        if jnp.issubdtype(policy.dtype, jnp.integer):
            policy = jax.nn.one_hot(policy, self.mdp.num_actions)

        def back(following: Array, h: Array) -> tuple[Array, Array]:
            layer = 0 if self.mdp.stationary else h
            ahead = self.mdp.probabilities[layer] * following[self.mdp.next_states[layer]]
            by_action = self.gaps[h] + ahead.sum(-1)
            if (tail := self.mdp.tail) is not None:
                by_action += planning.tail_means(self.mdp, layer, following[tail.next_states], jnp)
            losses = (policy[h] * by_action).sum(-1)
            return losses, losses

        end = jnp.zeros(self.mdp.num_states)
        _, losses = lax.scan(back, end, jnp.arange(self.mdp.horizon), reverse=True)
        return jnp.vstack([losses, end])

    def first_state(self, seen: SeenPolicy, number: Array, origin: Array) -> Array:
        if self.rules.start is None:
            draw, _ = sampling.step_draws(origin, self.mdp.horizon)
            return jnp.asarray(self.mdp.start_states[(draw > self.mdp.start_thresholds).sum()])
        view = StartView(
            episode=number,
            policy=seen.policy,
            losses=seen.losses,
            reward_scale=self.mdp.reward_scale,
            key=sampling.start_key(origin),
        )
        return self.rules.start.choose(view)

    def play(self, policy: Array, first: Array, origin: Array) -> Trajectory:
        """One episode, with rewards in the MDP's units."""

        def step(x: Array, h: Array) -> tuple[Array, Trajectory]:
            outcome_draw, action_draw = sampling.step_draws(origin, h)
            a = learner.act(policy, h, x, action_draw)
            y, reward = self.outcome((0 if self.mdp.stationary else h, x, a), outcome_draw)
            if self.mdp.reward_noise is not None:
                reward += self.mdp.reward_noise * sampling.reward_noise(origin, h)
            return y, Trajectory(x, a, reward, y)

        return lax.scan(step, first, jnp.arange(self.mdp.horizon))[1]

    def outcome(self, cell: tuple[Array | int, Array, Array], draw: Array) -> tuple[Array, Array]:
        """The next state and the reward of the first outcome whose threshold reaches `draw`."""
        is_enough = self.mdp.thresholds[cell] >= draw
        next_states = self.mdp.next_states[cell]
        rewards = self.mdp.rewards[cell]
        if (tail := self.mdp.tail) is not None:
            layer, x, a = cell
            is_own = tail.cells == (layer * self.mdp.num_states + x) * self.mdp.num_actions + a
            is_enough = jnp.append(is_enough, is_own & (tail.thresholds >= draw))
            next_states = jnp.append(next_states, tail.next_states)
            rewards = jnp.append(rewards, tail.rewards)
        return next_states[is_enough.argmax()], rewards[is_enough.argmax()]

    def summary(
        self, played: Trajectory, policy: Array, losses: Array | None, context: Context
    ) -> Episode:
        """The episode as measures see it."""
        x, a, r, y = played
        h = jnp.arange(self.mdp.horizon)
        after = context.agent_state
        known = LearnerState(after, context.episode, self.stream)
        following = learner.next_phase(self.agent, self.problem, known).state.policy
        return Episode(
            states=x,
            actions=a,
            rewards=r,
            next_states=y,
            gaps=self.gaps[h, x, a] * self.mdp.reward_scale,
            policy=policy,
            switches=_switches(policy, following),
            learned_q=after.q[h, x, a] if isinstance(context.agent, CellAgent) else None,
            losses=None if losses is None else losses[h, x] * self.mdp.reward_scale,
        )

    def collect(self, method: str, state: RunState, number: Array) -> Entries:
        context = self.context(state, number)
        variables: Entries = {}
        for name, measure in self.rules.measures.items():
            variables |= observing.collect(measure, method, state.measures[name], context)
        return variables

    def context(self, state: RunState, number: Array) -> Context:
        return Context(
            problem=self.problem,
            agent=in_episode(self.agent, self.problem, jnp.maximum(number, 1)),
            agent_state=state.agent,
            mdp=self.mdp,
            q_star=self.q_star,
            v_star=self.v_star,
            episode=number,
            regret=state.regret * self.mdp.reward_scale,
            episode_gap=state.episode_gap * self.mdp.reward_scale,
        )


def _switches(policy: Array, other: Array) -> Array:
    """The pairs (h, x) at which two policies differ."""
    return (policy != other).reshape(*policy.shape[:2], -1).any(-1).sum(dtype=jnp.int32)
