"""Choose each run's first state."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax import sampling
from qlucb_jax.engine.learners import policies_by_run
from qlucb_jax.engine.state import Fault, Runs
from qlucb_jax.engine.world import World
from qlucb_jax.starts import Start, StartView


class Starter:
    def __init__(self, start: Start | None, world: World, samples_policy: bool) -> None:
        self._start, self._world = start, world
        self.watches_policy = start is not None and start.watches_policy
        self._sees_previous = self.watches_policy and samples_policy  # so not the agent's draw

    def blank(self, policy: Array) -> Any:
        """What stands for the previous policy and its losses in the first episode."""
        if not self._sees_previous:
            return None
        return jnp.zeros_like(policies_by_run(policy)), jnp.zeros(policy.shape[-2:]).T

    def choose(
        self, runs: Runs, policy: Array, losses: Any, origins: Array, episode: Array
    ) -> tuple[Runs, Array]:
        if self._start is None:
            return runs, self._world.draw_start(origins)
        scale, keys = self._world.reward_scale, sampling.key_at(origins, sampling.START_KEY)
        seen = policies_by_run(policy), None if losses is None else losses[0].T * scale[:, None]
        if self._sees_previous:
            seen, runs = runs.last_seen, runs._replace(last_seen=seen)
        view = StartView(jnp.full(len(scale), episode), seen[0], seen[1], scale, keys)
        chosen = jax.vmap(self._start.choose)(view).astype(jnp.int64)
        start = chosen.clip(0, self._world.tile.problem.num_states - 1)
        return runs.flagged(start != chosen, Fault.START), start.astype(jnp.uint32)
