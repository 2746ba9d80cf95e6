"""`ql.simulate`: one run as a pure function."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qlucb_jax import engine, sampling
from qlucb_jax._precision import own_settings, require_64_bit_mode
from qlucb_jax.agents import Agent
from qlucb_jax.identity.inspection import inspect, signature
from qlucb_jax.identity.protocol import require_agent
from qlucb_jax.mdps import MDP
from qlucb_jax.measures.registry import MeasureChoice, as_measures
from qlucb_jax.plain import run as plain
from qlucb_jax.plain.faults import NEVER
from qlucb_jax.plain.learner import LearnerState
from qlucb_jax.plain.state import Rules, problem_of
from qlucb_jax.record import RecordChoice, recorded_episodes
from qlucb_jax.starts import StartChoice, as_start


class Simulation(NamedTuple):
    state: LearnerState  # after the last update; its values are for rewards in [0, 1]
    measures: dict[str, Array]  # the variables of `run`, and "episode", the episodes recorded


def simulate(
    agent: Agent,
    mdp: MDP,
    key: Array,
    episodes: int,
    *,
    measure: MeasureChoice = ("regret",),
    record: RecordChoice = None,
    start: StartChoice = None,
) -> Simulation:
    """Play one run. It works under `jit`, and under `vmap` over keys, MDPs and hyperparameters.

    It needs 64-bit mode. Under `jax.disable_jit()` it plays step by step on plain numbers, so
    `print` and a debugger work inside an agent. Where `run` would raise an error while running,
    such as for NaN in the agent's state, every floating-point measure here is NaN.

    Args:
        agent: One agent.
        mdp: One MDP.
        key: A random key. `ql.key(seed)` repeats that seed of `ql.run`.
        episodes: The length of the run, K.
        measure: What to keep, as in `ql.run`.
        record: The episodes at which to keep it, as in `ql.run`.
        start: What replaces the MDP's start, as in `ql.run`.
    """
    require_64_bit_mode("simulate")
    require_agent(agent)
    if not isinstance(mdp, MDP) or np.ndim(mdp.reward_scale):
        raise ValueError(f"mdp must be one MDP, got {mdp!r:.80}: use jax.vmap over a stack")
    if mdp.rewards.dtype != np.float64:
        raise ValueError("mdp was rounded to float32 by JAX: enable 64-bit mode before passing it")
    key_words = sampling.key_words(key)
    recorded = recorded_episodes(episodes, record)
    episodes = int(recorded[-1])
    rules = Rules(
        agent.planning_for(episodes), as_measures(measure), as_start(start, mdp.num_states)
    )
    rules.check(mdp, episodes)
    sampling.require_known_streams()
    with own_settings():
        if jax.config.values["jax_disable_jit"]:
            stops = jnp.asarray(recorded)
            return _simulation(plain.run(rules, mdp, key_words, stops, episodes), stops)
        arguments = rules, mdp, key_words, recorded
        return _program(rules, mdp, episodes // len(recorded), signature(arguments))(*arguments)


def _program(rules: Rules, mdp: MDP, gap: int, types: object) -> Callable[..., Simulation]:
    """A jitted function, kept under the rules' identity since JAX's cache would miss an edit."""
    inspection = inspect(rules, problem_of(mdp))
    is_closed = inspection.agent_code.is_known and inspection.observer_code.is_known

    def play(rules: Rules, mdp: MDP, key_words: Array, record: Array) -> Simulation:
        played = engine.play_one(rules, mdp, key_words, record, gap=gap, is_closed=is_closed)
        return _simulation(played, record)

    if not is_closed:  # it could never serve again, and may hold the caller's traced values
        return jax.jit(play)
    kept: Callable[..., Simulation] = engine.PROGRAMS.get(
        (inspection.program_key, types, gap), lambda: jax.jit(play)
    )
    return kept


def _simulation(played: plain.Played, record: Array) -> Simulation:
    is_faulty = played.faults.first() < NEVER
    variables = {
        name: jnp.where(is_faulty, jnp.nan, x) if jnp.issubdtype(x.dtype, jnp.floating) else x
        for name, x in played.variables.items()
    }
    return Simulation(played.state, variables | {"episode": record})
