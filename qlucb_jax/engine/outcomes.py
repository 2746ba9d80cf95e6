"""Pick the outcomes of many rows at once, by binary search in flat tables."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from qlucb_jax.engine import xla
from qlucb_jax.mdps import MDP


class Sampler:
    """Rows of ascending thresholds, padded to a power of two."""

    def __init__(self, thresholds: Array) -> None:
        self._used = thresholds.shape[-1]
        self.width = 1 << (self._used - 1).bit_length()
        self._thresholds = self.flatten(thresholds, int(np.iinfo(thresholds.dtype).max))

    def flatten(self, table: Array, padding: int = 0) -> Array:
        """A table shaped as the thresholds are, for `pick` to index."""
        widths = [(0, 0)] * (table.ndim - 1) + [(0, self.width - self._used)]
        return jnp.pad(table, widths, constant_values=table.dtype.type(padding)).ravel()

    def pick(self, row: Array, draw: Array) -> Array:
        """The flat position in `row` of the first threshold that `draw` does not exceed."""
        outcome = row * self.width
        stride = self.width // 2
        while stride:
            is_later = draw > xla.take(self._thresholds, outcome + (stride - 1))
            outcome += is_later.astype(jnp.uint32) * stride
            stride //= 2
        return outcome

    def is_past_the_end(self, row: Array, draw: Array) -> Array:
        return draw > xla.take(self._thresholds, row * self.width + (self._used - 1))


class Outcomes:
    """The outcomes of a stack of MDPs, end to end. Any tails come after all the rows."""

    def __init__(self, mdps: MDP) -> None:
        self._rows = Sampler(mdps.thresholds)
        self._tails: Sampler | None = None
        self._rows_per_mdp = mdps.thresholds[0, ..., 0].size
        self.next_states = self._rows.flatten(mdps.next_states.astype(jnp.uint32))
        self.user_rewards = self._rows.flatten(mdps.rewards)
        self.rewards = self._rows.flatten(mdps.on_agents_scale(mdps.rewards))
        self._first_tail = len(self.rewards)
        if (tail := mdps.tail) is not None:
            self._tails = tails = Sampler(_joined(tail.cells, tail.thresholds))
            scaled = mdps.on_agents_scale(tail.rewards)
            states = tail.next_states.astype(jnp.uint32)
            self.next_states = jnp.append(self.next_states, tails.flatten(states))
            self.user_rewards = jnp.append(self.user_rewards, tails.flatten(tail.rewards))
            self.rewards = jnp.append(self.rewards, tails.flatten(scaled))

    def pick(self, row: Array, draw: Array) -> Array:
        """The outcome of each row, which counts over (MDP, layer, state, action)."""
        outcome = self._rows.pick(row, draw)
        if self._tails is None:
            return outcome
        mdp, cell = jnp.divmod(row, np.uint32(self._rows_per_mdp))
        in_tail = self._first_tail + self._tails.pick(mdp, _joined(cell, draw))
        return jnp.where(self._rows.is_past_the_end(row, draw), in_tail, outcome)

    def note(self, row: Array, outcome: Array) -> Array:
        """The least from which `unpack` recovers both."""
        return outcome if self._tails is None else jnp.stack([row, outcome], -1)

    def unpack(self, note: Array) -> tuple[Array, Array]:
        return (
            (note // self._rows.width, note)
            if self._tails is None
            else (note[..., 0], note[..., 1])
        )


def _joined(cell: Array, threshold: Array) -> Array:
    """One number that sorts by cell, and then by threshold."""
    return cell.astype(jnp.uint64) << 32 | threshold.astype(jnp.uint64)
