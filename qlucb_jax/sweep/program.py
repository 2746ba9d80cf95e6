"""A tile's compiled program, kept for as long as the process lives."""

import threading
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qlucb_jax.engine import xla
from qlucb_jax.engine.episodes import Engine, Inputs, Runs
from qlucb_jax.sweep.results import Arrays
from qlucb_jax.sweep.tiling import Shape

_MOST_PROGRAMS = 256
_spare = threading.local()


class Program:
    """Starts or continues a tile. Its arguments are flat lists, so equal code can share it."""

    def __init__(self, shape: Shape, inputs: Inputs, device: Any) -> None:
        leaves, structure = jax.tree.flatten(inputs)
        self._device, self._axes = device, list[int]()
        self.span = 1  # episodes in one call; workers adapt it to the time that a call takes
        self.fastest_call = float("inf")

        def begin(inputs: Inputs) -> Runs:
            engine = Engine(shape.tile, inputs)
            runs = engine.begin()
            self._axes = jax.tree.leaves(engine.run_axes(runs))
            return runs

        paths, state_structure = jax.tree.flatten_with_path(jax.eval_shape(begin, inputs))
        self._blank = {
            jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in paths
        }

        def advance(
            state: list[Array], leaves: list[Array], episode: Array, stops: Array, count: Array
        ) -> Any:
            engine = Engine(shape.tile, jax.tree.unflatten(structure, leaves))
            runs = jax.tree.unflatten(state_structure, state)
            runs = jax.tree.map(partial(jnp.where, episode == 0), engine.begin(), runs)
            runs, reports = engine.advance(runs, episode, stops, count)
            return jax.tree.leaves(runs), reports, *engine.finish(runs, stops[count - 1])[1:]

        options, number = xla.compiler_options(device.platform), np.int32(0)
        arguments = (
            list(self._blank.values()),
            leaves,
            number,
            np.zeros(shape.stops, np.int32),
            number,
        )
        sharding = jax.sharding.SingleDeviceSharding(device)
        jitted = jax.jit(advance, in_shardings=sharding, donate_argnums=0, compiler_options=options)
        self.advance = jitted.lower(*arguments).compile()

    def load(self, stored: Arrays) -> list[Array]:
        """The tile's state on the device, from runs-first arrays; anything if there are none."""
        spare, _spare.state = getattr(_spare, "state", None), None
        if not stored and spare and spare[0] is self:
            return list(spare[1])
        state: list[Array] = []
        for (name, blank), axis in zip(self._blank.items(), self._axes, strict=True):
            array = (
                np.moveaxis(stored[name], 0, axis) if stored else np.zeros(blank.shape, blank.dtype)
            )
            state.append(jax.device_put(array, self._device, may_alias=False))
        return state

    def recycle(self, state: list[Array]) -> None:
        """Keep spent buffers for this thread's next tile: fresh memory costs a fault a page."""
        _spare.state = self, state

    def unload(self, state: list[Array], runs: Any) -> Arrays:
        named = zip(self._blank, state, self._axes, strict=True)
        return {name: np.moveaxis(np.asarray(array), axis, 0)[runs] for name, array, axis in named}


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
