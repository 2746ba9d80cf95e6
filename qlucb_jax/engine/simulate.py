"""One run as a pure function."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qlucb_jax.agents import Agent, Problem
from qlucb_jax.agents.contract import check_protocol, require_agent
from qlucb_jax.engine import xla
from qlucb_jax.engine.episodes import Engine, Inputs
from qlucb_jax.engine.record import recorded_episodes
from qlucb_jax.engine.tile import Tile
from qlucb_jax.mdps import MDP
from qlucb_jax.measures.registry import as_measures
from qlucb_jax.starts import as_start

_LONGEST_BLOCK = 32  # one run's policies fill the vectors that a tile fills with runs


class Simulation(NamedTuple):
    state: Any  # the agent's, after the last update; its values are for rewards in [0, 1]
    measures: dict[str, Array]  # the variables of `run`, and "episode", the episodes recorded


def problem_of(mdp: MDP) -> Problem:
    return Problem(mdp.horizon, mdp.num_states, mdp.num_actions, mdp.stationary)


def simulate(
    agent: Agent,
    mdp: MDP,
    key: Array,
    episodes: int,
    *,
    measure: Any = ("regret",),
    record: Any = None,
    start: Any = None,
) -> Simulation:
    """Play one run. It works under `jit`, and under `vmap` over keys, MDPs and hyperparameters.

    It needs 64-bit mode. With `ql.key(seed)` it repeats that seed of `ql.run`, whose arguments
    these are. Where `run` would raise an error while running, such as for a start function that
    returns no state, every floating-point measure here is NaN.
    """
    if jax.dtypes.canonicalize_dtype(float) != np.float64:
        raise ValueError(
            "simulate needs 64-bit mode, because Q-learning stalls in float32: wrap your outermost "
            'call in `with jax.enable_x64():`, or set jax.config.update("jax_enable_x64", True)'
        )
    require_agent(agent)
    if not isinstance(mdp, MDP) or np.ndim(mdp.reward_scale):
        raise ValueError(f"mdp must be one MDP, got {mdp!r:.80}: use jax.vmap over a stack")
    if not isinstance(key, Array | np.ndarray) or jax.random.key_data(key).ndim != 1:
        raise ValueError(f"key must be one random key, such as ql.key(0); got {key!r:.80}")
    if mdp.rewards.dtype != np.float64:
        raise ValueError("mdp was rounded to float32 by JAX: enable 64-bit mode before passing it")
    stops, measures, problem = (
        recorded_episodes(episodes, record),
        as_measures(measure),
        problem_of(mdp),
    )
    agent = agent.planning_for(int(episodes))
    agent.check(problem, int(episodes))
    for each in measures.values():
        each.check(agent, mdp)
    inputs = Inputs(agent, jax.random.key_data(key), mdp, measures, as_start(start, mdp.num_states))
    block = min(1 << (int(episodes) // len(stops) - 1).bit_length(), _LONGEST_BLOCK)
    tile = Tile(problem, block=block, platform=jax.default_backend())
    result: Simulation = _simulate(tile, inputs, stops)
    return result


@functools.partial(jax.jit, static_argnums=0)
@xla.own_settings()
def _simulate(tile: Tile, inputs: Inputs, episodes: Array) -> Simulation:
    agents = jax.tree.map(lambda x: x if x.ndim else x.astype(float), inputs.agents)
    check_protocol(agents, tile.problem)
    batched = jax.tree.map(lambda x: x[None], (agents, inputs.key_words, inputs.mdps))
    engine, stops = Engine(tile, Inputs(*batched, *inputs[3:])), episodes.astype(jnp.int32)  # type: ignore[call-arg]
    runs, reports = engine.advance(engine.begin(), jnp.int32(0), stops, len(stops))
    state, finals, faults = jax.tree.map(lambda x: x[0], engine.finish(runs, stops[-1]))
    variables = {name: rows[:, 0] for name, rows in reports.items()} | finals
    for name, value in variables.items():
        if jnp.issubdtype(value.dtype, jnp.floating):
            variables[name] = jnp.where(faults > 0, jnp.nan, value)
    return Simulation(state, variables | {"episode": episodes})
