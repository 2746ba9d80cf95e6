"""The random streams: which number each run draws at each episode and step."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qlucb_jax._checks import whole

STREAM_VERSION = 1  # raise it with any change to which number a draw takes

# Positions among an episode's draws, far past those of its steps.
UPDATE_KEY, START_KEY, INIT_KEY = range(2**40, 2**40 + 3)


def key(seed: Any) -> Array:
    """The key with which `simulate` repeats seed `seed` of `run`."""
    if not isinstance(seed, Array):
        seed = np.uint32(whole("seed", seed, 0, 2**32 - 1))
    return jax.random.key(seed.astype(np.uint32), impl="threefry2x32")


def run_stream(key_words: Array, fingerprint: Array) -> Array:
    """The 128 bits that seed one run: a Philox hash of the user's key and the MDP's fingerprint."""
    stream = jax.random.wrap_key_data(fingerprint, impl="philox4x32")
    for word in key_words:
        stream = jax.random.fold_in(stream, word)
    return jax.random.bits(stream, (2,), jnp.uint64)


def episode_origin(stream: Array, episode: Array) -> Array:
    """Where an episode's `draws` start. The second word parts runs whose first words are close."""
    return draws(stream[0], episode) + stream[1]


def key_at(start: Array, index: Any) -> Any:
    """One of `draws` as a JAX key, for an agent's or a start's own randomness."""
    return jax.random.wrap_key_data(jnp.stack(halves(draws(start, index)), -1), impl="philox4x32")


def draws(start: Array, index: Any) -> Array:
    """Element `index` of the SplitMix64 sequence from `start`, at a tenth of Philox's cost."""
    z = start + (jnp.asarray(index, jnp.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def halves(bits: Array) -> tuple[Array, Array]:
    return (bits >> 32).astype(jnp.uint32), bits.astype(jnp.uint32)
