"""What a rule can get wrong that shows only while it runs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from qlucb_jax._loops import row_max, row_sum
from qlucb_jax.agents.protocol import AgentState
from qlucb_jax.plain.state import named_leaves

NEVER = np.iinfo(np.int32).max


class Faults(NamedTuple):
    """The first episode after which each fault was seen in a run, or NEVER."""

    start: Array  # it chose a state that the MDP lacks
    policy: Array  # an action is out of range, or probabilities are none
    nan: dict[str, Array]  # by entry of the agent's state

    def first(self) -> Array:
        return jnp.stack(jax.tree.leaves(self)).min(0)

    def joined(self, other: "Faults") -> "Faults":
        earliest: Faults = jax.tree.map(jnp.minimum, self, other)
        return earliest

    def explain(self) -> str:
        """The first fault of one run that has any."""
        episode = min(map(int, jax.tree.leaves(self)))
        when = f"after episode {episode:,}" if episode else "from the start"
        if self.start == episode:
            return f"start returned a state that the MDP lacks, in episode {episode:,}"
        if entries := [repr(name) for name, first in self.nan.items() if first == episode]:
            return (
                f"its state holds NaN in {', '.join(entries)} {when}: "
                "look for 0/0, inf − inf or the root of a negative"
            )
        return f"it chooses an action out of range, or probabilities that do not sum to 1, {when}"


def find(state: AgentState, num_actions: int, episode: ArrayLike) -> Faults:
    """The faults in one run's agent state."""
    return find_in(state.policy, state, num_actions, episode)


def find_in(choices: Array, tables: object, num_actions: int, episode: ArrayLike) -> Faults:
    """The same in part of a state. A NaN among the probabilities is the policy's fault."""
    return Faults(
        start=jnp.int32(NEVER),
        policy=seen_if(~_is_choice(choices, num_actions).all(), episode),
        nan={
            name: seen_if(jnp.isnan(table).any(), episode)
            for name, table in named_leaves(tables).items()
            if jnp.issubdtype(table.dtype, jnp.floating) and name != "policy"
        },
    )


def seen_if(is_faulty: Array, episode: ArrayLike) -> Array:
    return jnp.where(is_faulty, episode, NEVER).astype(jnp.int32)


def _is_choice(choices: Array, num_actions: int) -> Array:
    """Whether each action, or each row of probabilities along the last axis, is one."""
    if jnp.issubdtype(choices.dtype, jnp.integer):
        return (choices >= 0) & (choices <= num_actions - 1)
    return (row_max(-choices) <= 0) & (abs(row_sum(choices) - 1) < 1e-5)
