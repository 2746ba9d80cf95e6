"""Play one run under the caller's own `jit` and `vmap`, whose axes become those of a tile."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax._precision import own_settings
from qlucb_jax.agents import Agent
from qlucb_jax.engine.episodes import Engine
from qlucb_jax.engine.state import Inputs
from qlucb_jax.engine.tile import Tile, move_axis
from qlucb_jax.mdps import MDP
from qlucb_jax.measures import Measure
from qlucb_jax.plain.learner import with_float_fields
from qlucb_jax.plain.run import Played
from qlucb_jax.plain.state import Rules, problem_of
from qlucb_jax.starts import Start

_SIDE_BY_SIDE = 32  # policies in one evaluation: with few runs, those of several episodes


class _Runs(NamedTuple):
    """Leaves are `[M, L, ...]`."""

    agents: Agent
    key_words: Array


class _Shared(NamedTuple):
    measures: dict[str, Measure]
    start: Start | None
    record: Array


_Play = Callable[[_Runs, MDP, _Shared], Played]


@own_settings()
def play_one(
    rules: Rules, mdp: MDP, key_words: Array, record: Array, *, gap: int, is_closed: bool
) -> Played:
    """What `plain.run.run` returns.

    Args:
        gap: The usual number of episodes between those in `record`.
        is_closed: Whether the rules use no traced value but their own fields. A `vmap` over any
            other would be hidden from the rule that widens the tile.
    """
    play: _Play = functools.partial(_play, gap=gap)
    if is_closed:
        play = _widened_by_vmap(play)
    played = play(
        jax.tree.map(lambda x: x[None, None], _Runs(with_float_fields(rules.agent), key_words)),
        jax.tree.map(lambda x: x[None], mdp),
        _Shared(rules.measures, rules.start, record.astype(jnp.int32)),
    )
    one: Played = jax.tree.map(lambda x: x[0, 0], played)
    return one


@own_settings()
def _play(runs: _Runs, mdps: MDP, shared: _Shared, gap: int) -> Played:
    count, lanes = runs.key_words.shape[:2]
    block = 1 << (min(gap, math.ceil(_SIDE_BY_SIDE / lanes)) - 1).bit_length()
    tile = Tile(problem_of(mdps), count, lanes, block, jax.default_backend())
    runs = jax.tree.map(lambda x: lax.collapse(x, 0, 2), runs)
    rules = Rules(runs.agents, shared.measures, shared.start)
    engine = Engine(tile, Inputs(rules, runs.key_words, mdps))
    ended, reports = engine.advance(engine.begin(), jnp.int32(0), shared.record, len(shared.record))
    state, finals, faults = engine.finish(ended, shared.record[-1])
    played = Played(state, move_axis(reports, 1, 0) | finals, faults)
    by_mdp: Played = jax.tree.map(lambda x: x.reshape(count, lanes, *x.shape[1:]), played)
    return by_mdp


def _widened_by_vmap(play: _Play) -> _Play:
    """Make each of the caller's vmaps add MDPs or lanes to the tile, in the engine's layout."""
    widened = jax.custom_batching.custom_vmap(play)

    def rule(size: int, is_batched: Any, runs: _Runs, mdps: MDP, shared: _Shared) -> Any:
        all_runs, all_mdps, all_shared = jax.tree.map(
            lambda x, batched: x if batched else jnp.broadcast_to(x, (size, *x.shape)),
            (runs, mdps, shared),
            tuple(is_batched),
        )
        _, by_mdp, by_shared = (any(jax.tree.leaves(part)) for part in is_batched)
        if by_shared:
            played = jax.vmap(play)(all_runs, all_mdps, all_shared)
        else:
            axis = 0 if by_mdp else 1

            def merge(x: Array) -> Array:
                return lax.collapse(jnp.moveaxis(x, 0, axis), axis, axis + 2)

            def split(x: Array) -> Array:
                apart = x.reshape(*x.shape[:axis], size, -1, *x.shape[axis + 1 :])
                return jnp.moveaxis(apart, axis, 0)

            mdps = jax.tree.map(merge, all_mdps) if by_mdp else mdps
            played = jax.tree.map(split, widened(jax.tree.map(merge, all_runs), mdps, shared))
        return played, jax.tree.map(lambda _: True, played)

    widened.def_vmap(rule)
    return widened
