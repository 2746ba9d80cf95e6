"""What tracing a run's rules reveals before it starts: their identity, and what they produce."""

import uuid
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qlucb_jax._recent import Recent
from qlucb_jax.agents.cell_protocol import CellAgent
from qlucb_jax.agents.protocol import Agent, AgentState, Entries, Problem, as_entries
from qlucb_jax.identity import protocol
from qlucb_jax.identity.computation import Code, Recorder
from qlucb_jax.identity.protocol import blaming, require, require_like, shaped
from qlucb_jax.identity.released import is_released
from qlucb_jax.identity.values import digest
from qlucb_jax.mdps import MDP
from qlucb_jax.measures import CellMeasure, Context, Episode, Measure, Step
from qlucb_jax.plain import observing
from qlucb_jax.plain.state import MeasureState, Rules, RunState, SeenPolicy
from qlucb_jax.starts import Start, StartView

_PROBE_WIDTH = 2  # outcomes in a row, so that identity does not depend on any MDP's padding


class Inspection(NamedTuple):
    agent_code: Code
    observer_code: Code  # that of the measures and the start
    program_key: str  # equal for rules that may share a compiled program
    operations: frozenset[str]  # JAX's primitives in any of the rules
    calls: frozenset[str]  # the jitted functions in the agent
    state: RunState  # this and the next two hold one run's shapes
    reports: Entries  # the variables kept at each recorded episode
    finals: Entries  # those kept once
    dims: dict[str, tuple[str, ...]]  # of both


_OF_RELEASED_RULES = Recent[Inspection](256)


def inspect(rules: Rules, problem: Problem) -> Inspection:
    """Check and identify the rules. All but released ones are traced anew, as they may change."""
    if not is_released(rules._asdict()):
        return _inspect(rules, problem)
    key = signature(rules), problem
    return _OF_RELEASED_RULES.get(key, lambda: _inspect(rules, problem))


def signature(tree: object) -> Hashable:
    """A pytree without its values."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((np.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)


def _inspect(rules: Rules, problem: Problem) -> Inspection:
    of_agent = Recorder()
    agent, agent_state = protocol.trace_agent(of_agent, rules.agent, problem)
    context = _context(agent, agent_state, problem)

    of_observers = Recorder()
    measure_states = {}
    variables: dict[str, Entries] = {"report": {}, "finish": {}}
    dims: dict[str, tuple[str, ...]] = {}
    for name, measure in rules.measures.items():
        of_observers.note(
            measure=name,
            dims=measure.dims,
            needs_regret=measure.needs_regret,
            needs_losses=measure.needs_losses,
        )
        measure_states[name] = _trace_measure(of_observers, measure, context, rules.needs_losses)
        for method, earlier in variables.items():
            found = _trace_variables(of_observers, measure, method, measure_states[name], context)
            if clash := earlier.keys() & found:
                raise ValueError(f"two measures report {clash.pop()!r}: rename one")
            earlier |= found
            dims |= {name: measure.dims_of(name, x.ndim) for name, x in found.items()}
    seen = SeenPolicy(agent_state.policy, shaped((problem.num_states,), float))
    if rules.start is not None:
        _trace_start(of_observers, rules.start, seen)

    agent_code = of_agent.code()._replace(is_released=is_released(rules.agent))
    observer_code = of_observers.code()._replace(
        is_released=is_released(rules.measures) and is_released(rules.start)
    )
    holds_python = agent_code.prints or observer_code.prints
    inputs = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(rules)]
    return Inspection(
        agent_code=agent_code,
        observer_code=observer_code,
        program_key=digest(agent_code, observer_code, inputs, holds_python and uuid.uuid4()),
        operations=frozenset(of_agent.operations | of_observers.operations),
        calls=frozenset(of_agent.calls),
        state=RunState(
            agent=agent_state,
            measures=measure_states,
            regret=context.regret,
            episode_gap=context.episode_gap,
            previous=seen if rules.start_sees_previous else None,
        ),
        reports=variables["report"],
        finals=variables["finish"],
        dims=dims,
    )


def _trace_measure(
    recorder: Recorder, measure: Measure, context: Context, has_losses: bool
) -> MeasureState:
    """The shapes of the measure's state."""
    if isinstance(measure, CellMeasure):
        _trace_visit(recorder, measure, context)
        return jax.eval_shape(observing.init, measure, context)
    indices = shaped((context.problem.horizon,), jnp.int32)
    numbers = shaped((context.problem.horizon,), float)
    episode = Episode(
        states=indices,
        actions=indices,
        rewards=numbers,
        next_states=indices,
        gaps=numbers,
        policy=context.agent_state.policy,
        switches=shaped((), jnp.int32),
        learned_q=numbers if isinstance(context.agent, CellAgent) else None,
        losses=numbers if has_losses else None,
    )
    shared = {"measure": measure, "context": context}
    with blaming(measure, "init"):
        state = recorder.trace("init", observing.init, **shared)
    with blaming(measure, "update"):
        new = recorder.trace("update", observing.update, state=state, episode=episode, **shared)
        require_like(new, state)
    return state


def _trace_visit(recorder: Recorder, measure: CellMeasure, context: Context) -> None:
    if not isinstance(context.agent, CellAgent):
        raise ValueError(f"the measure {type(measure).__name__} needs a CellAgent")

    def initial(measure: CellMeasure) -> tuple[Entries, ...]:
        return tuple(map(as_entries, measure.initial()))

    def visit(
        measure: CellMeasure, sums: tuple[Entries, Entries], step: Step, agent: Agent
    ) -> tuple[Entries, ...]:
        return tuple(map(as_entries, measure.visit(*sums, step, agent, context.problem)))

    step = Step._make([shaped((), float)] * len(Step._fields))._replace(
        step=context.episode, episode=context.episode, restarted=shaped((), bool)
    )
    with blaming(measure, "initial"):
        sums = recorder.trace("initial", initial, measure=measure)
    with blaming(measure, "visit"):
        arguments = {"measure": measure, "sums": sums, "step": step, "agent": context.agent}
        require_like(recorder.trace("visit", visit, **arguments), sums)


def _trace_variables(
    recorder: Recorder, measure: Measure, method: str, state: MeasureState, context: Context
) -> Entries:
    collect = partial(observing.collect, method=method)
    with blaming(measure, method):
        found = recorder.trace(method, collect, measure=measure, state=state, context=context)
        require(
            isinstance(found, dict) and all(hasattr(value, "shape") for value in found.values()),
            "must return a dict of arrays; `context.regret` needs needs_regret",
        )
    return found


def _trace_start(recorder: Recorder, start: Start, seen: SeenPolicy) -> None:
    view = StartView(
        episode=shaped((), jnp.int32),
        policy=seen.policy,
        losses=seen.losses,
        reward_scale=shaped((), float),
        key=protocol.shaped_key(),
    )
    recorder.note(watches_policy=start.watches_policy)
    with blaming(start, "start"):
        state: Array = recorder.trace(
            "start", lambda start, view: start.choose(view), start=start, view=view
        )
    if state.shape or not jnp.issubdtype(state.dtype, jnp.integer):
        raise ValueError(f"start must return one integer, not {state.dtype}{list(state.shape)}")


def _context(agent: Agent, agent_state: AgentState, problem: Problem) -> Context:
    cells = (problem.horizon, problem.num_states, problem.num_actions)
    outcomes = (1 if problem.stationary else problem.horizon, *cells[1:], _PROBE_WIDTH)
    number = shaped((), float)
    mdp = MDP(
        next_states=shaped(outcomes, jnp.int32),
        probabilities=shaped(outcomes, float),
        rewards=shaped(outcomes, float),
        thresholds=shaped(outcomes, jnp.uint32),
        start_states=shaped((_PROBE_WIDTH,), jnp.int32),
        start_probabilities=shaped((_PROBE_WIDTH,), float),
        start_thresholds=shaped((_PROBE_WIDTH,), jnp.uint32),
        reward_offset=number,
        reward_scale=number,
        fingerprint=shaped((2,), jnp.uint32),
        horizon=problem.horizon,
        reward_noise=number if problem.noisy_rewards else None,
    )
    return Context(
        problem=problem,
        agent=agent,
        agent_state=agent_state,
        mdp=mdp,
        q_star=shaped(cells, float),
        v_star=shaped((problem.horizon + 1, problem.num_states), float),
        episode=shaped((), jnp.int32),
        regret=number,
        episode_gap=number,
    )
