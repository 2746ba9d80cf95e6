"""`CellAgent.pass_back` for a tile: the one part of an update that is sequential in the steps."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax.agents.cell_protocol import CellAgent
from qlucb_jax.agents.protocol import Entries, as_entries
from qlucb_jax.engine.tile import Tile
from qlucb_jax.engine.xla import IN_A_KERNEL
from qlucb_jax.identity.computation import Recorder
from qlucb_jax.identity.protocol import has_default
from qlucb_jax.identity.released import package_is_unchanged


def passed_back(tile: Tile, agents: CellAgent, entries: Entries, rewards: Array) -> Entries:
    """What each step passes to the one before it. Every leaf is `[H, N, ...]`."""
    if not entries or (has_default(agents, "pass_back") and package_is_unchanged()):
        return entries

    @jax.vmap
    def one_step(agent: CellAgent, own: tuple[Entries, Array], next_entries: Entries) -> Entries:
        return as_entries(agent.pass_back(*own, next_entries))

    def every_step(agents: CellAgent, steps: tuple[Entries, Array]) -> Entries:
        def back(next_entries: Entries, own: tuple[Entries, Array]) -> tuple[Entries, Entries]:
            passed = one_step(agents, own, next_entries)
            return passed, passed

        nothing = jax.tree.map(lambda table: jnp.zeros_like(table[0]), entries)
        unroll = 1 if tile.on_cpu else 32  # a GPU pays a launch for each iteration
        return lax.scan(back, nothing, steps, reverse=True, unroll=unroll)[1]

    recorder = Recorder()
    recorder.trace("pass_back", every_step, agents=agents, steps=(entries, rewards))
    if recorder.operations - {"scan"} <= IN_A_KERNEL:
        return tile.kernel(lambda: every_step(agents, (entries, rewards)))
    return every_step(agents, (entries, rewards))
