"""Random streams, and the Gamma, Beta and Dirichlet draws that posterior sampling needs."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from qlucb_jax._checks import whole

STREAM_VERSION = 1  # raise it with any change to which number a draw takes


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


def episode_key(origin: Array, purpose: int) -> Array:
    """A JAX key for an agent's or a start's own randomness in one episode."""
    key = jax.random.wrap_key_data(jnp.stack(halves(origin)), impl="philox4x32")
    return jax.random.fold_in(key, purpose)


def draws(start: Array, index: Any) -> Array:
    """Element `index` of the SplitMix64 sequence from `start`, at a tenth of Philox's cost."""
    z = start + (jnp.asarray(index, jnp.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def halves(bits: Array) -> tuple[Array, Array]:
    return (bits >> 32).astype(jnp.uint32), bits.astype(jnp.uint32)


def log_gamma(key: Array, shape: Array) -> Array:
    """The logarithms of independent Gamma(shape) draws, in float32.

    This is Marsaglia and Tsang's (2000) rejection method with all draws advancing together,
    where `jax.random.gamma` loops over them. Logarithms keep tiny shapes from underflowing.
    """
    size = math.prod(shape.shape)
    start, index = jax.random.bits(key, (), jnp.uint64), jnp.arange(size, dtype=jnp.uint64)
    alpha = shape.astype(jnp.float32).ravel()
    d = alpha + 2 / 3  # for Gamma(alpha + 1), which is rejected less often

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        number, accepted = carry
        u, v = map(_uniform, halves(draws(start, number * size + index)))
        y = lax.erf_inv(2 * u - 1) * jnp.sqrt(2 / (9 * d))
        log_root = jnp.log1p(y)
        passes = jnp.log(v) < 3 * d * (log_root - y * (1 - y * (1 / 2 - y / 3)))
        return number + 1, jnp.where(jnp.isnan(accepted) & passes, log_root, accepted)

    pending = jnp.where(d > 0, jnp.float32(jnp.nan), 0)
    _, log_root = lax.while_loop(lambda c: jnp.isnan(c[1]).any(), attempt, (jnp.uint64(1), pending))
    shrink = jnp.log(_uniform(halves(draws(start, index))[0])) / alpha
    return (jnp.log(d) + 3 * log_root + shrink).reshape(shape.shape)


def dirichlet(key: Array, concentration: Array) -> Array:
    """Dirichlet draws along the last axis."""
    logs = log_gamma(key, concentration)
    weights = jnp.exp(logs - logs.max(-1, keepdims=True)).astype(float)
    return weights / weights.sum(-1, keepdims=True)


def beta(key: Array, a: Array, b: Array) -> Array:
    logs = log_gamma(key, jnp.stack(jnp.broadcast_arrays(a, b)))
    return jax.nn.sigmoid((logs[0] - logs[1]).astype(float))


def _uniform(bits: Array) -> Array:
    """Float32 values strictly between 0 and 1."""
    return ((bits >> 9).astype(jnp.float32) + 0.5) * 2.0**-23
