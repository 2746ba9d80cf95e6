"""Check, by tracing it, that an agent keeps to the protocol."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qlucb_jax._settings import is_built_in
from qlucb_jax.agents.protocol import (
    Agent,
    CellAgent,
    Entries,
    EpisodeAgent,
    PhasedAgent,
    Problem,
    Trajectory,
    Visit,
    learner_of,
)


def as_entries(entries: Entries) -> Entries:
    """Entries are stored as float64, whatever the agent returns."""
    return {name: jnp.asarray(value, float) for name, value in entries.items()}


def require_agent(agent: Any) -> None:
    """Require one agent: not a class, and not a built-in one with a list for a hyperparameter."""
    if isinstance(agent, type) and issubclass(agent, Agent):
        raise ValueError(f"pass an agent, not its class: write {agent.__name__}()")
    if not isinstance(agent, CellAgent | EpisodeAgent | PhasedAgent):
        raise ValueError(f"an agent must be a CellAgent or an EpisodeAgent, got {agent!r:.80}")
    learner = learner_of(agent)
    for name, value in vars(learner).items():
        if is_built_in(learner) and (isinstance(value, list | tuple) or np.ndim(value)):
            raise ValueError(f"{name} must be one value: use ql.grid, or jax.vmap, for several")


def check_protocol(agent: Agent, problem: Problem) -> None:
    """Raise a ValueError that says how the agent breaks the protocol, if it does."""
    jax.eval_shape(lambda traced: _check(traced, problem), agent)


def _check(agent: Agent, problem: Problem) -> None:
    if isinstance(agent, PhasedAgent):
        with blaming(agent, "phase"):
            agent = agent.phase(jnp.int32(1), problem)
    key = jax.random.key(0, impl="philox4x32")
    if isinstance(agent, CellAgent):
        _check_cells(agent, problem, key)
    elif isinstance(agent, EpisodeAgent):
        _check_episodes(agent, problem, key)


def _check_cells(agent: CellAgent, problem: Problem, key: Array) -> None:
    index, number = jnp.int32(0), jnp.float64(1)
    with blaming(agent, "initial_cell"):
        cell = _entries(agent.initial_cell(index, problem))
        _require("q" in cell and cell["q"].ndim == 0, 'must return a scalar under "q"')
    with blaming(agent, "initial_entries"):
        entries = _entries(agent.initial_entries(index, problem))
    visit = Visit(
        problem, index, index, index, number, index, number, number,
        jnp.zeros(problem.num_states), entries, entries, key,
    )  # fmt: skip
    with blaming(agent, "update_cell"):
        require_like(_entries(agent.update_cell(dict(cell), visit)), cell)
    with blaming(agent, "update_entries"):
        require_like(_entries(agent.update_entries(number, visit)), entries)
    with blaming(agent, "value"):
        require_like(agent.value(number, entries, index, problem), number)
    with blaming(agent, "act"):
        _require_policy(agent.act(jnp.zeros(problem.num_actions), key), (), problem)


def _check_episodes(agent: EpisodeAgent, problem: Problem, key: Array) -> None:
    with blaming(agent, "init"):
        state = agent.init(problem, key)
        _require(hasattr(state, "policy"), "must return a NamedTuple with a field `policy`")
        _require_policy(state.policy, (problem.horizon, problem.num_states), problem)
        has_key = any(jnp.issubdtype(jnp.result_type(x), key.dtype) for x in jax.tree.leaves(state))
        _require(not has_key, "may not keep a random key in the state: `update` is given a new one")
    indices = jnp.zeros(problem.horizon, jnp.int32)
    trajectory = Trajectory(indices, indices, jnp.zeros(problem.horizon), indices)
    with blaming(agent, "update"):
        require_like(agent.update(state, trajectory, problem, key), state)


@contextlib.contextmanager
def blaming(agent: Any, method: str) -> Iterator[None]:
    """Turn an error inside a user's method into one that names the method."""
    where = f"{type(agent).__name__}.{method}"
    try:
        yield
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as error:
        raise ValueError(
            f"{where} treats a traced value as a Python or NumPy one: use jax.numpy, jnp.where "
            "in place of `if`, and ql.agents.static for a field that sets a size"
        ) from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{where} breaks the protocol: {error}") from error


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise ValueError(f"it {complaint}")


def _entries(entries: Any) -> Entries:
    _require(isinstance(entries, dict), f"must return a dict, not {type(entries).__name__}")
    return as_entries(entries)


def require_like(new: Any, old: Any) -> None:
    """Require the same structure, shapes and types, as the state of a loop must keep."""
    got, wanted = (
        jax.tree.map(lambda x: f"{jnp.result_type(x)}{list(jnp.shape(x))}", tree)
        for tree in (new, old)
    )
    _require(got == wanted, f"must return the same types as at first, {wanted}, and not {got}")


def _require_policy(policy: Any, shape: tuple[int, ...], problem: Problem) -> None:
    policy, weights = jnp.asarray(policy), (*shape, problem.num_actions)
    _require(
        policy.shape == (shape if jnp.issubdtype(policy.dtype, jnp.integer) else weights),
        f"must give integer actions of shape {shape} or float probabilities of shape {weights}, "
        f"not {policy.dtype} of shape {policy.shape}",
    )
