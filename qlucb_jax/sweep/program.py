"""A tile's compiled program, kept for as long as the process lives."""

import threading
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from qlucb_jax.engine import xla
from qlucb_jax.engine.episodes import Engine
from qlucb_jax.engine.state import Inputs, Runs
from qlucb_jax.engine.world import optimal_q
from qlucb_jax.sweep.pace import Pace
from qlucb_jax.sweep.results import Arrays
from qlucb_jax.sweep.tiling import Shape

_MOST_PROGRAMS = 256
_spare = threading.local()


class Buffers(NamedTuple):
    """What stays on the device between calls."""

    state: list[Array]  # the leaves of `Runs`
    q_star: Array


class Stretch(NamedTuple):
    """The episodes that one call plays."""

    episode: Any  # those played before it
    stops: Any  # where it reports, padded
    num_stops: Any
    is_first: Any  # whether the tile is new to this device, and its MDPs not yet solved


class Program:
    """Starts or continues a tile. Its arguments are flat lists, so equal code can share it."""

    def __init__(self, shape: Shape, inputs: Inputs, device: Any) -> None:
        leaves, structure = jax.tree.flatten(inputs)
        self._shape, self._device, self._axes = shape, device, list[int]()
        self.pace = Pace(shape.tile.block)

        def begin(inputs: Inputs) -> tuple[Runs, Array]:
            q_star = optimal_q(inputs.mdps)
            engine = Engine(shape.tile, inputs, q_star)
            runs = engine.begin()
            self._axes = jax.tree.leaves(engine.run_axes(runs))
            return runs, q_star

        runs, q_star = jax.eval_shape(begin, inputs)
        paths, state_structure = jax.tree.flatten_with_path(runs)
        self._names = [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in paths]
        self._blank = Buffers(jax.tree.leaves(runs), q_star)

        def advance(buffers: Buffers, leaves: list[Array], stretch: Stretch) -> Any:
            inputs = jax.tree.unflatten(structure, leaves)
            stored = jax.tree.unflatten(state_structure, buffers.state)
            q_star = xla.when(stretch.is_first, lambda _: optimal_q(inputs.mdps), buffers.q_star)
            engine = Engine(shape.tile, inputs, q_star)
            runs = jax.tree.map(partial(jnp.where, stretch.episode == 0), engine.begin(), stored)
            runs, reports = engine.advance(runs, stretch.episode, stretch.stops, stretch.num_stops)
            _, finals, faults = engine.finish(runs, stretch.stops[stretch.num_stops - 1])
            return Buffers(jax.tree.leaves(runs), q_star), reports, finals, faults

        jitted = jax.jit(
            advance,
            in_shardings=jax.sharding.SingleDeviceSharding(device),
            donate_argnums=0,
            compiler_options=xla.compiler_options(device.platform),
        )
        example = self.stretch(0, np.ones(1, int), is_first=True)
        self.advance = jitted.lower(self._blank, leaves, example).compile()

    def stretch(self, episode: int, stops: NDArray[np.int64], *, is_first: bool) -> Stretch:
        padded = np.resize(stops, self._shape.stops).astype(np.int32)
        return Stretch(np.int32(episode), padded, np.int32(len(stops)), np.bool_(is_first))

    def load(self, stored: Arrays) -> Buffers:
        """Buffers that hold this runs-first state or, if it is empty, anything."""
        spare, _spare.kept = getattr(_spare, "kept", None), None
        if not stored and spare and spare[0] is self:
            return Buffers(*spare[1])
        buffers = jax.tree.map(lambda blank: np.zeros(blank.shape, blank.dtype), self._blank)
        if stored:
            named = zip(self._names, self._axes, strict=True)
            buffers = buffers._replace(
                state=[np.moveaxis(stored[name], 0, axis) for name, axis in named]
            )
        return Buffers(*jax.device_put(buffers, self._device, may_alias=False))

    def unload(self, buffers: Buffers, runs: Any) -> Arrays:
        named = zip(self._names, buffers.state, self._axes, strict=True)
        return {name: np.moveaxis(np.asarray(array), axis, 0)[runs] for name, array, axis in named}

    def recycle(self, buffers: Buffers) -> None:
        """Keep spent buffers for this thread's next tile: fresh memory costs a fault a page."""
        _spare.kept = self, buffers


_programs: dict[Any, Program] = {}
_compiling = threading.Lock()


def program_for(program_id: str, shape: Shape, inputs: Inputs, device: Any) -> Program:
    types = tuple((np.shape(leaf), np.result_type(leaf)) for leaf in jax.tree.leaves(inputs))
    key = program_id, shape.tile, shape.stops, types, device
    if found := _programs.get(key):
        return found
    with _compiling:
        if key not in _programs:
            if len(_programs) >= _MOST_PROGRAMS:
                del _programs[next(iter(_programs))]
            _programs[key] = Program(shape, inputs, device)
        return _programs[key]
