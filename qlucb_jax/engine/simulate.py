"""One run as a pure function."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from qlucb_jax._settings import is_built_in
from qlucb_jax.agents import Agent, Problem
from qlucb_jax.agents.contract import check_protocol, require_agent
from qlucb_jax.engine import xla
from qlucb_jax.engine.episodes import Engine
from qlucb_jax.engine.record import recorded_episodes
from qlucb_jax.engine.state import Inputs
from qlucb_jax.engine.tile import Tile, runs_first
from qlucb_jax.mdps import MDP
from qlucb_jax.measures.registry import as_measures
from qlucb_jax.starts import as_start

_SIDE_BY_SIDE = 32  # policies in one evaluation: with few runs, those of several episodes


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
    result: Simulation = _simulate(inputs, stops, int(episodes) // len(stops))
    return result


@functools.partial(jax.jit, static_argnums=2)
@xla.own_settings()
def _simulate(inputs: Inputs, episodes: Array, gap: int) -> Simulation:
    agents = jax.tree.map(lambda x: x if x.ndim else x.astype(float), inputs.agents)
    check_protocol(agents, problem_of(inputs.mdps))
    runs = jax.tree.map(lambda x: x[None, None], (agents, inputs.key_words))
    mdps = jax.tree.map(lambda x: x[None], inputs.mdps)
    play: Any = functools.partial(_play, gap=gap)
    # A user's code may close over values that their vmap batches, which a custom rule cannot see.
    if all(map(is_built_in, (agents, *inputs.measures.values(), inputs.start))):
        play = _widened_by_vmap(play)
    played = play(runs, mdps, (inputs.measures, inputs.start, episodes.astype(jnp.int32)))
    state, variables, faults = jax.tree.map(lambda x: x[0, 0], played)
    for name, value in variables.items():
        if jnp.issubdtype(value.dtype, jnp.floating):
            variables[name] = jnp.where(faults > 0, jnp.nan, value)
    return Simulation(state, variables | {"episode": episodes})


@xla.own_settings()
def _play(runs: Any, mdps: MDP, shared: Any, gap: int) -> Any:
    """The states, variables and faults `[M, L, ...]` of agents and keys `[M, L, ...]`."""
    (measures, start, stops), (count, lanes) = shared, runs[1].shape[:2]
    block = 1 << (min(gap, math.ceil(_SIDE_BY_SIDE / lanes)) - 1).bit_length()
    tile = Tile(problem_of(mdps), count, lanes, block, jax.default_backend())
    agents, key_words = jax.tree.map(lambda x: x.reshape(tile.runs, *x.shape[2:]), runs)
    engine = Engine(tile, Inputs(agents, key_words, mdps, measures, start))
    ended, reports = engine.advance(engine.begin(), jnp.int32(0), stops, len(stops))
    state, finals, faults = engine.finish(ended, stops[-1])
    played = state, runs_first(reports, 1) | finals, faults
    return jax.tree.map(lambda x: x.reshape(count, lanes, *x.shape[1:]), played)


def _widened_by_vmap(play: Callable[..., Any]) -> Any:
    """Make each of the caller's vmaps add MDPs or lanes to the tile, in the engine's layout."""
    widened: Any = jax.custom_batching.custom_vmap(play)

    def rule(size: int, is_batched: Any, *arguments: Any) -> Any:
        runs, mdps, shared = jax.tree.map(
            lambda x, batched: x if batched else jnp.broadcast_to(x, (size, *x.shape)),
            arguments,
            tuple(is_batched),
        )
        by_mdp, by_start = (any(jax.tree.leaves(part)) for part in is_batched[1:])
        if by_start:
            played = jax.vmap(play)(runs, mdps, shared)
        else:
            axis = 0 if by_mdp else 1
            runs = jax.tree.map(
                lambda x: lax.collapse(jnp.moveaxis(x, 0, axis), axis, axis + 2), runs
            )
            mdps = jax.tree.map(lambda x: lax.collapse(x, 0, 2), mdps) if by_mdp else arguments[1]
            played = jax.tree.map(
                lambda x: jnp.moveaxis(
                    x.reshape(*x.shape[:axis], size, -1, *x.shape[axis + 1 :]), axis, 0
                ),
                widened(runs, mdps, arguments[2]),
            )
        return played, jax.tree.map(lambda _: True, played)

    widened.def_vmap(rule)
    return widened
