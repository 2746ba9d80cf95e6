"""What goes into the engine, and what it carries between episodes."""

from typing import NamedTuple

from jax import Array

from qlucb_jax.agents.protocol import AgentState
from qlucb_jax.mdps import MDP
from qlucb_jax.plain.faults import Faults
from qlucb_jax.plain.state import MeasureState, Rules, SeenPolicy


class Inputs(NamedTuple):
    rules: Rules  # the agent's leaves are [N, ...]
    key_words: Array  # [N, words]
    mdps: MDP  # leaves [M, ...]


class TileState(NamedTuple):
    """A `RunState` for each of N runs, in the engine's layout, and their faults."""

    agent: AgentState
    measures: dict[str, MeasureState]
    regret: Array
    episode_gap: Array
    previous: SeenPolicy | None
    faults: Faults


class Play(NamedTuple):
    """One episode of each run. Every field is `[H, N]`."""

    states: Array
    actions: Array
    rewards: Array  # on the agent's scale
    next_states: Array
    user_rewards: Array
