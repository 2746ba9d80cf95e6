"""The random streams: which number each run draws at each episode and step."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.random import define_prng_impl
from jax.typing import ArrayLike

from qlucb_jax._checks import whole
from qlucb_jax._precision import own_settings

STREAM_VERSION = 1  # raise it with any change to which number a draw takes

# Positions among an episode's draws, far past those of its steps.
_UPDATE, _START, _INIT, _CHOICES = range(2**40, 2**40 + 4)
_NOISE = 2**41
_KNOWN_ANSWER = [14334672343200274269, 3967187064058872, 1587251926]  # of `_sample`


def key(seed: int | np.integer | Array) -> Array:
    """The key with which `simulate` repeats a seed of `run`.

    Args:
        seed: An integer in [0, 2³²). It may be traced.
    """
    if not isinstance(seed, Array):
        seed = np.uint32(whole("seed", seed, 0, 2**32 - 1))
    return jax.random.key(seed.astype(np.uint32), impl="threefry2x32")


def key_words(given: object) -> Array:
    """The integers inside one random key."""
    if not isinstance(given, Array | np.ndarray) or jax.random.key_data(given).ndim != 1:
        raise ValueError(f"key must be one random key, such as ql.key(0); got {given!r:.80}")
    return jax.random.key_data(given)


def run_stream(words: Array, fingerprint: Array) -> Array:
    """The 128 bits that seed one run: a Philox hash of the user's key and the MDP's fingerprint."""
    stream = jax.random.wrap_key_data(fingerprint, impl=PHILOX)
    for word in words:
        stream = jax.random.fold_in(stream, word)
    return jax.random.bits(stream, (2,), jnp.uint64)


def episode_origin(stream: Array, episode: ArrayLike) -> Array:
    """Where an episode's draws start. The second word parts runs whose first words are close."""
    return draws(stream[0], episode) + stream[1]


def step_draws(origin: Array, step: ArrayLike) -> tuple[Array, Array]:
    """The draws for a step's outcome and for its action. That of step H picks the first state."""
    return _halves(draws(origin, step))


def reward_noise(origin: Array, step: Array) -> Array:
    """A standard normal draw for a step's reward, by inverting its distribution at 52 bits."""
    bits = draws(origin, step.astype(jnp.uint64) + _NOISE) >> 12
    return math.sqrt(2) * lax.erf_inv((bits.astype(float) + 0.5) * 2.0**-51 - 1)


def init_key(origin: Array) -> Array:
    return _key_at(origin, _INIT)


def choices_key(origin: Array) -> Array:
    """The key of a CellAgent that chooses anew in every state after the episode."""
    return _key_at(origin, _CHOICES)


def start_key(origin: Array) -> Array:
    return _key_at(origin, _START)


def update_key(origin: Array) -> Array:
    """The key of an EpisodeAgent's update."""
    return _key_at(draws(origin, _UPDATE), 0)


def step_keys(origin: Array, step: Array) -> tuple[Array, Array]:
    """The keys of a CellAgent's visit, and of its new choice in the visited state."""
    start = draws(origin, _UPDATE)
    return _key_at(start, 2 * step), _key_at(start, 2 * step + 1)


def draws(start: Array, index: ArrayLike) -> Array:
    """Element `index` of the SplitMix64 sequence from `start`, at a tenth of Philox's cost."""
    z = start + (jnp.asarray(index, jnp.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


@functools.cache
def require_known_streams() -> None:
    """Refuse a JAX that turns the same keys into other numbers. It is asked once in a process."""
    with own_settings(), jax.disable_jit(False):
        found = jax.jit(_sample).lower().compile()()  # this runs even under the caller's `jit`
    if np.asarray(found).tolist() != _KNOWN_ANSWER:
        raise RuntimeError(
            f"JAX {jax.__version__} draws other numbers than those of stream version "
            f"{STREAM_VERSION}, so seeds would not repeat: upgrade qlucb_jax, or use an earlier JAX"
        )


def _sample() -> Array:
    """Numbers that pass through each function of `jax.random` that a built-in agent uses."""
    seeded = jax.random.wrap_key_data(key_words(key(7)), impl=PHILOX)
    derived = jax.random.split(jax.random.fold_in(seeded, 3))[1]
    coins = jax.random.bernoulli(seeded, jnp.full(32, 0.5))
    return jnp.stack(
        [
            jax.random.bits(derived, (), jnp.uint64),
            (jax.random.uniform(seeded) * 2.0**52).astype(jnp.uint64),
            (coins * 2 ** np.arange(32, dtype=np.uint64)).sum(),
        ]
    )


def _halves(bits: Array) -> tuple[Array, Array]:
    return (bits >> 32).astype(jnp.uint32), bits.astype(jnp.uint32)


def _key_at(start: Array, index: ArrayLike) -> Array:
    words = jnp.stack(_halves(draws(start, index)), -1)
    wrapped: Array = jax.random.wrap_key_data(words, impl=PHILOX)
    return wrapped


@jax.jit
def _philox(words: Array, second: Array, fourth: Array) -> tuple[Array, Array, Array, Array]:
    """Philox4x32-10 of the counter (0, second, 0, fourth)."""
    low, high = words
    b, d = jnp.broadcast_arrays(second.astype(jnp.uint32), fourth.astype(jnp.uint32))
    a = c = jnp.zeros_like(b)
    m0 = np.uint32(0xD2511F53)
    m1 = np.uint32(0xCD9E8D57)
    for _ in range(10):
        a, b, c, d = lax.mulhi(m1, c) ^ b ^ low, m1 * c, lax.mulhi(m0, a) ^ d ^ high, m0 * a
        low += np.uint32(0x9E3779B9)
        high += np.uint32(0xBB67AE85)
    return a, b, c, d


def _count(shape: Sequence[int]) -> Array:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


def _fold_in(words: Array, data: ArrayLike) -> Array:
    return jnp.stack(_philox(words, np.uint32(0), data)[:2], -1)


def _bits(words: Array, width: int, shape: Sequence[int]) -> Array:
    a, b, c, d = _philox(words, _count(shape), np.uint32(0))
    if width == 64:
        return jnp.asarray(a.astype(jnp.uint64) << np.uint64(32) | b.astype(jnp.uint64))
    return jnp.asarray(a ^ b ^ c ^ d).astype(f"uint{width}")


# JAX has a Philox too, but its versions differ in how they turn the four words into bits.
PHILOX = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _fold_in(jnp.zeros(2, jnp.uint32), seed),
    split=lambda words, shape: _fold_in(words, _count(shape)),
    random_bits=_bits,
    fold_in=_fold_in,
    name="qlucb_philox",
    tag="qphx",
)
