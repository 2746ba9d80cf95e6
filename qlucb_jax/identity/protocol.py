"""Trace each method of a rule, as written for one run, and check that it keeps to its protocol."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qlucb_jax import sampling
from qlucb_jax.agents.cell_protocol import CellAgent, Row, Visit
from qlucb_jax.agents.model import ModelAgent
from qlucb_jax.agents.phases import PhasedAgent, learner_of
from qlucb_jax.agents.protocol import (
    Agent,
    AgentState,
    Entries,
    EpisodeAgent,
    Problem,
    Trajectory,
    as_entries,
)
from qlucb_jax.agents.warm_start import WarmStart
from qlucb_jax.identity.computation import Recorder
from qlucb_jax.identity.released import is_built_in
from qlucb_jax.plain.cells import CellState
from qlucb_jax.plain.state import named_leaves

T = TypeVar("T")


class ProtocolError(ValueError):
    """Its message completes "it ...", of a method."""


def require_agent(agent: object) -> None:
    """Require one agent: not a class, and not a built-in one with a list for a hyperparameter."""
    if isinstance(agent, type) and issubclass(agent, Agent):
        raise ValueError(f"pass an agent, not its class: write {agent.__name__}()")
    learner = learner_of(agent) if isinstance(agent, Agent) else agent
    if not isinstance(learner, CellAgent | EpisodeAgent):
        raise ValueError(f"an agent must be a CellAgent or an EpisodeAgent, got {learner!r:.80}")
    for name, value in vars(learner).items():
        if (isinstance(value, list | tuple) or np.ndim(value)) and is_built_in(learner):
            raise ValueError(f"{name} must be one value: use ql.grid, or jax.vmap, for several")


def has_default(agent: Agent, method: str, base: type = CellAgent) -> bool:
    """Whether the agent has this method from `base`."""
    return getattr(type(agent), method, None) is getattr(base, method)


def trace_agent(recorder: Recorder, agent: Agent, problem: Problem) -> tuple[Agent, AgentState]:
    """The shapes of the agent that learns, and of its state."""
    agent = jax.tree.map(lambda x: shaped(np.shape(x), x.dtype if np.ndim(x) else float), agent)
    recorder.note(samples_policy=learner_of(agent).samples_policy)
    warm_states = []
    while isinstance(agent, PhasedAgent):
        if isinstance(agent, WarmStart):
            warm_states.append(agent.state)
        agent = _trace_phases(recorder, agent, problem)
    if isinstance(agent, CellAgent):
        state = _trace_cells(recorder, agent, problem)
    else:
        state = _trace_episodes(recorder, cast(EpisodeAgent, agent), problem)
    with blaming(agent, "report_counters"):
        counters = _call(recorder, agent, "report_counters", _entries, state=state, problem=problem)
        require(all(x.ndim == 0 for x in counters.values()), "must return one number for each name")
    for warm_state in warm_states:
        _require_same_tables(warm_state, state, agent)
    return agent, state


def _require_same_tables(given: AgentState, own: AgentState, agent: Agent) -> None:
    def shapes(state: AgentState) -> dict[str, tuple[int, ...]]:
        found = {name: table.shape for name, table in named_leaves(state).items()}
        if isinstance(own, CellState):
            del found["policy"]  # which is formed anew
        return found

    found = shapes(given)
    needed = shapes(own)
    for name in needed | found:
        if found.get(name) != needed.get(name):
            raise ValueError(
                f"the state in WarmStart does not suit {type(agent).__name__} on this MDP: its "
                f"table {name!r} is {found.get(name, 'absent')} and should be "
                f"{needed.get(name, 'absent')}. Take one run's state of that agent, at these sizes"
            )


def _trace_phases(recorder: Recorder, agent: PhasedAgent, problem: Problem) -> Agent:
    episode = shaped((), jnp.int32)
    with blaming(agent, "restarts"):
        restarts = _call(recorder, agent, "restarts", jnp.asarray, episode=episode)
        require(restarts.shape == () and restarts.dtype == bool, "must return one boolean")
    with blaming(agent, "episode_in_phase"):
        number = _call(recorder, agent, "episode_in_phase", jnp.asarray, episode=episode)
        require(number.shape == (), "must return one number")
    with blaming(agent, "phase"):
        return _call(recorder, agent, "phase", _inner_agent, episode=episode, problem=problem)


def _trace_cells(recorder: Recorder, agent: CellAgent, problem: Problem) -> CellState:
    index = shaped((), jnp.int32)
    number = shaped((), float)
    key = shaped_key()
    # A wider method calls the narrower one by default, and the one that was written is blamed.
    with blaming(agent, _written(agent, "initial_cell_at", "initial_cell")):
        place = {"step": index, "state": index, "action": index}
        cell = _call(recorder, agent, "initial_cell_at", _entries, **place, problem=problem)
        require("q" in cell and cell["q"].ndim == 0, 'must return a scalar under "q"')
    with blaming(agent, "initial_entries"):
        entries = _call(recorder, agent, "initial_entries", _entries, step=index, problem=problem)
    row = Row(
        problem=problem,
        step=index,
        state=index,
        cells={name: shaped((problem.num_actions, *x.shape), float) for name, x in cell.items()},
        visits=shaped((problem.num_actions,), float),
        entries=entries,
    )
    visit = Visit(
        problem=problem,
        step=index,
        state=index,
        action=index,
        reward=number,
        next_state=index,
        t=number,
        next_value=number,
        next_values=shaped((problem.num_states,), float),
        entries=entries,
        next_entries=entries,
        key=key,
        episode=index,
        is_last=shaped((), bool),
        row=row,
    )
    with blaming(agent, "pass_back"):
        passed = {"entries": entries, "reward": number, "next_entries": entries}
        require_like(_call(recorder, agent, "pass_back", _entries, **passed), entries)
    with blaming(agent, "update_cell"):
        require_like(_call(recorder, agent, "update_cell", _entries, cell=cell, visit=visit), cell)
    with blaming(agent, _written(agent, "update_from_row", "update_entries")):
        new = _call(recorder, agent, "update_from_row", _entries, row=row, visit=visit)
        require_like(new, entries)
    with blaming(agent, "value"):
        state = {"best_q": number, "entries": entries, "step": index, "problem": problem}
        require_like(_call(recorder, agent, "value", jnp.asarray, **state), number)
    with blaming(agent, _written(agent, "act_on_row", "act")):
        recorder.note(acts_by_episode=agent.acts_by_episode)
        row = row._replace(episode=index if agent.acts_by_episode else None)
        choice = _call(recorder, agent, "act_on_row", jnp.asarray, row=row, key=key)
        _require_policy(choice, (), problem)

    states = (problem.horizon, problem.num_states)
    cells = (*states, problem.num_actions)
    return CellState(
        policy=shaped(cells, float) if choice.ndim else shaped(states, jnp.int32),
        q=shaped(cells, float),
        v=shaped((problem.horizon + 1, problem.num_states), float),
        visits=shaped(cells, jnp.int32),
        cells={name: shaped(cells + x.shape, float) for name, x in cell.items() if name != "q"},
        entries={name: shaped(states + x.shape, float) for name, x in entries.items()},
    )


def _written(agent: CellAgent, wide: str, narrow: str) -> str:
    return narrow if has_default(agent, wide) else wide


def _trace_episodes(recorder: Recorder, agent: EpisodeAgent, problem: Problem) -> AgentState:
    key = shaped_key()
    with blaming(agent, "init"):
        state = _call(recorder, agent, "init", lambda state: state, problem=problem, key=key)
        require(hasattr(state, "policy"), "must return a NamedTuple with a field `policy`")
        _require_policy(state.policy, (problem.horizon, problem.num_states), problem)
        has_key = any(jnp.issubdtype(x.dtype, jax.dtypes.prng_key) for x in jax.tree.leaves(state))
        require(not has_key, "may not keep a random key in the state: `update` is given a new one")
    indices = shaped((problem.horizon,), jnp.int32)
    trajectory = Trajectory(indices, indices, shaped((problem.horizon,), float), indices)
    with blaming(agent, "update"):
        arguments = {"state": state, "trajectory": trajectory, "problem": problem, "key": key}
        require_like(_call(recorder, agent, "update", lambda new: new, **arguments), state)
    if not has_default(agent, "start_from", ModelAgent):  # whose own only plans, as `init` does
        with blaming(agent, "start_from"):
            del arguments["trajectory"]
            require_like(_call(recorder, agent, "start_from", lambda new: new, **arguments), state)
    return state


def _call(
    recorder: Recorder, agent: Agent, method: str, convert: Callable[[Any], T], **arguments: object
) -> T:
    """Trace a method. It gets `arguments` by position, since its author may rename them."""

    def call(agent: Agent, **given: object) -> T:
        return convert(getattr(agent, method)(*(given[name] for name in arguments)))

    return recorder.trace(method, call, agent=agent, **arguments)


def shaped(shape: tuple[int, ...], dtype: Any) -> Array:
    """What stands for any array of this shape and type in a trace."""
    stand_in: Any = jax.ShapeDtypeStruct(shape, dtype)
    return stand_in  # type: ignore[no-any-return]


def shaped_key() -> Array:
    key: Array = jax.eval_shape(sampling.init_key, shaped((), jnp.uint64))
    return key


@contextlib.contextmanager
def blaming(owner: object, method: str) -> Iterator[None]:
    """Turn an error inside a user's method into one that names the method."""
    where = f"{type(owner).__name__}.{method}"
    try:
        yield
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as error:
        raise ValueError(
            f"{where} treats a traced value as a Python or NumPy one: use jax.numpy, jnp.where "
            "in place of `if`, and ql.agents.static for a field that sets a size"
        ) from error
    except ProtocolError as error:
        raise ValueError(f"{where} breaks the protocol: it {error}") from None
    except Exception as error:
        raise ValueError(f"{where} raised {type(error).__name__}: {error}") from error


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise ProtocolError(complaint)


def require_like(new: object, old: object) -> None:
    """Require the same structure, shapes and types, as the state of a loop must keep."""
    got = jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", new)
    wanted = jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", old)
    require(got == wanted, f"must return the same types as at first, {wanted}, and not {got}")


def _entries(entries: object) -> Entries:
    if not isinstance(entries, dict):
        raise ProtocolError(f"must return a dict, not {type(entries).__name__}")
    return as_entries(entries)


def _inner_agent(agent: object) -> Agent:
    if not isinstance(agent, CellAgent | EpisodeAgent | PhasedAgent):
        raise ProtocolError(f"must return an agent, not {agent!r:.60}")
    require(agent.planning_for(1) is agent, f"must set planned_episodes of {type(agent).__name__}")
    return agent


def _require_policy(policy: Array, shape: tuple[int, ...], problem: Problem) -> None:
    weights = (*shape, problem.num_actions)
    require(
        policy.shape == (shape if jnp.issubdtype(policy.dtype, jnp.integer) else weights),
        f"must give integer actions of shape {shape} or float probabilities of shape {weights}, "
        f"not {policy.dtype} of shape {policy.shape}",
    )
