"""Choose each run's first state."""

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax import sampling
from qlucb_jax.engine.policies import Policies
from qlucb_jax.engine.state import TileState
from qlucb_jax.engine.world import World
from qlucb_jax.plain.faults import seen_if
from qlucb_jax.plain.state import Rules, SeenPolicy
from qlucb_jax.starts import StartView


class Starter:
    def __init__(self, rules: Rules, world: World) -> None:
        self._rules = rules
        self._world = world
        self._tile = world.tile

    def blank(self, policies: Policies) -> SeenPolicy | None:
        """What stands for the previous policy in the first episode."""
        if not self._rules.start_sees_previous:
            return None
        losses = jnp.zeros((self._tile.runs, self._tile.problem.num_states))
        return SeenPolicy(jnp.zeros_like(policies.by_run()), losses)

    def choose(
        self,
        state: TileState,
        policies: Policies,
        losses: Array | None,
        origins: Array,
        episode: Array,
    ) -> tuple[TileState, Array]:
        if self._rules.start is None:
            return state, self._world.draw_start(origins)
        scale = self._world.reward_scale
        view = StartView(
            episode=jnp.full(self._tile.runs, episode),
            policy=policies.by_run(),
            losses=None if losses is None else losses[0].T * scale[:, None],
            reward_scale=scale,
            key=sampling.start_key(origins),
        )
        if (previous := state.previous) is not None:
            state = state._replace(previous=SeenPolicy(view.policy, view.losses))
            view = view._replace(policy=previous.policy, losses=previous.losses)
        chosen = jax.vmap(self._rules.start.choose)(view).astype(jnp.int64)
        start = chosen.clip(0, self._tile.problem.num_states - 1)
        first_fault = jnp.minimum(state.faults.start, seen_if(start != chosen, episode))
        faults = state.faults._replace(start=first_fault)
        return state._replace(faults=faults), start.astype(jnp.uint32)
