"""A tile's compiled program."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from qlucb_jax import planning
from qlucb_jax._recent import Recent
from qlucb_jax.agents.protocol import Entries
from qlucb_jax.engine import checkpoint, xla
from qlucb_jax.engine.checkpoint import Arrays
from qlucb_jax.engine.episodes import Engine
from qlucb_jax.engine.hardware import Device
from qlucb_jax.engine.pace import Pace
from qlucb_jax.engine.sizing import Shape
from qlucb_jax.engine.state import Inputs, TileState
from qlucb_jax.engine.tile import Tile
from qlucb_jax.mdps import MDP
from qlucb_jax.plain.faults import Faults

# A program holds up to about a thousand memory maps, and Linux allows a process 65,530.
PROGRAMS = Recent[Any](40)


class Buffers(NamedTuple):
    """What stays on the device between calls."""

    state: list[Array]  # the leaves of a TileState
    q_star: Array


class Call(NamedTuple):
    """The episodes that one call plays."""

    episode: np.int32  # those played before it
    stops: NDArray[np.int32]  # where it reports, padded
    num_stops: np.int32
    is_first: np.bool_  # whether the tile is new to this device, and its MDPs not yet solved


class Result(NamedTuple):
    buffers: Buffers
    reports: Entries  # each [stop, N, ...]
    finals: Entries  # each [N, ...]
    faults: Faults


class Program:
    """Starts or continues a tile. Its arguments are flat lists, so equal code can share it."""

    def __init__(self, shape: Shape, inputs: Inputs, device: Device) -> None:
        self.pace = Pace(shape.tile.block)
        self._stops = shape.stops
        self._device = device
        self._layout = jax.eval_shape(lambda given: Engine(shape.tile, given).begin(), inputs)
        self._structure = jax.tree.structure(self._layout)
        self._q_star = jax.eval_shape(planning.optimal_q, inputs.mdps)
        options = xla.compiler_options(device.platform)
        try:
            self.compiled = self._compile(shape.tile, inputs, options)
        except jax.errors.JaxRuntimeError:  # this XLA may lack an option or the kernel attribute
            tile = dataclasses.replace(
                shape.tile, owns_compiler=False, in_one_kernel=False, evaluates_lazily=False
            )
            self.compiled = self._compile(tile, inputs, xla.accepted(options))

    def advance(
        self,
        buffers: Buffers,
        leaves: list[Array],
        episode: int,
        stops: NDArray[np.int64],
        is_first: bool,
    ) -> Result:
        """Play from `episode` to the last of `stops`, on the inputs whose leaves these are."""
        result: Result = self.compiled(buffers, leaves, self._call(episode, stops, is_first))
        return result

    def bytes(self) -> int:
        """Those on the device at the peak of a call, or 0 if the compiler does not say."""
        if (memory := self.compiled.memory_analysis()) is None:
            return 0
        results = memory.output_size_in_bytes - memory.alias_size_in_bytes
        return int(memory.argument_size_in_bytes + memory.temp_size_in_bytes + results)

    def load(self, stored: Arrays, mdps: MDP) -> Buffers:
        """Buffers that hold each run's stored state or, if there is none, anything."""
        state: TileState = jax.tree.map(
            lambda x: np.broadcast_to(x.dtype.type(0), x.shape), self._layout
        )
        if stored:
            state = checkpoint.restore(stored, state, mdps)
        q_star: Any = np.zeros(self._q_star.shape)
        buffers = Buffers(jax.tree.leaves(state), q_star)
        return Buffers(*jax.device_put(buffers, self._device, may_alias=False))

    def unload(self, buffers: Buffers, mdps: MDP) -> Arrays:
        """Each run's state, under public names."""
        state = jax.tree.unflatten(self._structure, map(np.asarray, buffers.state))
        return checkpoint.export(state, mdps)

    def _call(self, episode: int, stops: NDArray[np.int64], is_first: bool) -> Call:
        return Call(
            episode=np.int32(episode),
            stops=np.resize(stops, self._stops).astype(np.int32),
            num_stops=np.int32(len(stops)),
            is_first=np.bool_(is_first),
        )

    def _compile(self, tile: Tile, inputs: Inputs, options: xla.Options) -> jax.stages.Compiled:
        leaves, input_structure = jax.tree.flatten(inputs)

        def advance(buffers: Buffers, leaves: list[Array], call: Any) -> Result:
            inputs = jax.tree.unflatten(input_structure, leaves)
            q_star = xla.when(
                call.is_first, lambda _: planning.optimal_q(inputs.mdps), buffers.q_star
            )
            engine = Engine(tile, inputs, q_star)
            stored = jax.tree.unflatten(self._structure, buffers.state)
            state = xla.when(call.episode == 0, lambda _: engine.begin(), stored)
            state, reports = engine.advance(state, call.episode, call.stops, call.num_stops)
            _, finals, faults = engine.finish(state, call.stops[call.num_stops - 1])
            return Result(Buffers(jax.tree.leaves(state), q_star), reports, finals, faults)

        jitted = jax.jit(
            advance,
            in_shardings=jax.sharding.make_single_device_sharding(self._device),
            donate_argnums=0,
            compiler_options=options,
        )
        buffers = Buffers(jax.tree.leaves(self._layout), self._q_star)
        return jitted.lower(buffers, leaves, self._call(0, np.ones(1, int), True)).compile()


def program_for(key: str, shape: Shape, inputs: Inputs, device: Device) -> Program:
    """A kept program if one serves. JAX's own cache would not notice edited code."""
    types = tuple((np.shape(leaf), np.result_type(leaf)) for leaf in jax.tree.leaves(inputs))
    program: Program = PROGRAMS.get(
        (key, shape.tile, shape.stops, types, device), lambda: Program(shape, inputs, device)
    )
    return program
