"""Normal, Gamma, Beta and Dirichlet draws in bulk, to float32 precision.

Those of `jax.random` loop over Gamma draws one by one, and use functions that XLA does not
vectorise on a CPU. These need only logarithms, roots and polynomials.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax._loops import fold
from qlucb_jax.sampling import draws

_SINE = [(-1) ** i / math.factorial(2 * i + 1) for i in range(7)]  # sin(x)/x, in powers of x²
_LOG_TAIL = [(-1) ** (i + 1) / (i + 4) for i in range(5)]  # ln(1 + y) from y⁴ on, over y⁴
_COLUMN = 16  # draws that share one retry at a time
_SURE_ROUNDS = 24  # of retries. A column needs more with a probability below 10^-20
_PIECES = 16  # of a stick. The last takes what is left, which changes a variance by 3^-15 of itself

_Retries = tuple[Array, Array, Array]  # the draws, each column's rejected row, and a count of tries


def normal(key: Array, shape: tuple[int, ...]) -> Array:
    bits = draws(_start(key), jnp.arange(math.prod(shape)))
    return _apart(_gaussian(bits)).astype(float).reshape(shape)


@jax.jit
def log_gamma(key: Array, shape: Array) -> Array:
    """The logarithms of independent Gamma(shape) draws. Tiny shapes do not underflow in them."""
    unit = _COLUMN**2 if shape.size > _COLUMN**2 else _COLUMN  # whole vectors, where that is cheap
    ones = _apart(jnp.ones(math.ceil(shape.size / unit) * unit, jnp.float32))
    start, shapes = _start(key), _flat(shape.astype(jnp.float32))
    alpha = _apart(lax.dynamic_update_slice(ones, shapes, (0,)))
    logs = _attempt(start, 0, alpha).reshape(_COLUMN, -1)
    alpha = alpha.reshape(logs.shape)
    rows = jnp.arange(_COLUMN, dtype=jnp.int32)[:, None]

    def retry(carry: _Retries) -> _Retries:
        logs, row, used = carry
        again = _attempt(start, used, _in_row(alpha, row))
        logs = _apart(jnp.where(rows == row, again, logs))
        return logs, _rejected_row(logs), used + len(row)

    carry = logs, _rejected_row(logs), jnp.uint64(alpha.size)
    return _retried(retry, carry, alpha.size).ravel()[: shape.size].reshape(shape.shape)


@jax.jit
def gamma(key: Array, shape: Array, names: Array) -> Array:
    """Gamma(shape) draws for whole shapes, and 0 for a shape of 0.

    Each depends only on the key, its shape and its name, a number below 2^48.
    """
    start = _start(key)
    padding = -shape.size % _COLUMN

    def columns(array: Array) -> Array:
        flat = _flat(jnp.broadcast_to(array, shape.shape))
        return _apart(jnp.concatenate([flat, jnp.zeros(padding, flat.dtype)])).reshape(_COLUMN, -1)

    alpha = columns(shape.astype(jnp.float32))
    names = columns(names)
    rows = jnp.arange(_COLUMN, dtype=jnp.int32)[:, None]

    def retry(carry: _Retries) -> _Retries:
        drawn, row, tries = carry
        name = _in_row(names, row) + (tries << 48)
        again = _whole_attempt(draws(start, name), _in_row(alpha, row))
        drawn = _apart(jnp.where(rows == row, again, drawn))
        next_row = _rejected_row(drawn)
        return drawn, next_row, jnp.where(next_row == row, tries + 1, 1)

    drawn = _whole_attempt(draws(start, names), alpha)
    carry = drawn, _rejected_row(drawn), jnp.ones(alpha.shape[1], jnp.uint64)
    return _retried(retry, carry, alpha.size).ravel()[: shape.size].reshape(shape.shape)


def exponential(key: Array, names: Array) -> Array:
    """Gamma(1) draws, named as those of `gamma` are."""
    return _apart(-jnp.log(_uniform(draws(_start(key), names), 0, 23))).astype(float)


def uniform_dirichlet_mean(key: Array, names: Array, values: Array) -> Array:
    """For each name, the mean of `values` `[S]` under a draw from Dirichlet(1/S, ..., 1/S).

    Such a draw breaks a stick at uniform points, and gives each piece to a uniform state.
    """
    start = _start(key)

    def add_piece(piece: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        left, mean = carry
        bits = draws(start, names + (jnp.asarray(piece, jnp.uint64) << 48))
        state = _apart((((bits >> 32) * len(values)) >> 32).astype(jnp.int32))
        value = _apart(values.at[state].get(mode="promise_in_bounds", wrap_negative_indices=False))
        share = jnp.where(piece == _PIECES - 1, left, left * _uniform(bits, 0, 23))
        return left - share, mean + share * value

    whole = jnp.ones(names.shape, jnp.float32), jnp.zeros(names.shape)
    return jnp.asarray(lax.fori_loop(0, _PIECES, add_piece, whole, unroll=4)[1])


def dirichlet(logs: Array) -> tuple[Array, Array]:
    """Dirichlet draws along the first axis, from draws of `log_gamma`, as weights and their sum."""
    top = fold(len(logs), lambda i, top: jnp.maximum(top, logs[i]), logs[0])
    weights = _apart(jnp.exp(logs - _apart(top)))
    total = fold(len(logs), lambda i, total: total + weights[i].astype(float), jnp.zeros(top.shape))
    return weights, _apart(total)


def beta(log_a: Array, log_b: Array) -> Array:
    """Beta draws, from two draws of `log_gamma`."""
    return _apart(jax.nn.sigmoid(log_a - log_b)).astype(float)


def _attempt(start: Array, used: Any, alpha: Array) -> Array:
    """One try of Marsaglia and Tsang's (2000) method for each shape; infinity where it rejects."""
    bits = draws(start, used + jnp.arange(len(alpha), dtype=jnp.uint64))
    d = alpha + 2 / 3  # this draws Gamma(alpha + 1), which times U^(1/alpha) is Gamma(alpha)
    y, log_u = _proposal(bits, d)
    # Once accepted, what is left of the uniform is again uniform, and serves as that U.
    drawn = jnp.log(d) + 3 * jnp.log(1 + y) + log_u / alpha
    return _apart(jnp.where((y <= -1) | (log_u >= 0), jnp.inf, drawn))


def _whole_attempt(bits: Array, alpha: Array) -> Array:
    """The same for shapes of 0 or at least 1, and not in logarithms."""
    d = jnp.maximum(alpha, 1) - 1 / 3
    y, log_u = _proposal(bits, d)
    drawn = jnp.where((y <= -1) | (log_u >= 0), jnp.inf, d * (1 + y) ** 3)
    return _apart(jnp.where(alpha > 0, drawn, 0))


def _proposal(bits: Array, d: Array) -> tuple[Array, Array]:
    """A y, for which d(1 + y)³ is Gamma(d + 1/3) if the second result is below 0."""
    y = _apart(_gaussian(bits, variance=1 / (9 * d)))
    series = y**4 * _polynomial(_LOG_TAIL, y)
    tail = jnp.where(abs(y) < 0.1, series, jnp.log(1 + y) - y * (1 - y * (1 / 2 - y / 3)))
    return y, jnp.log(_uniform(bits, 41, 23)) - 3 * d * tail


def _retried(retry: Callable[[_Retries], _Retries], carry: _Retries, size: int) -> Array:
    """At most one draw in twenty is rejected, so each round serves one draw in each column."""

    def after(rounds: int) -> _Retries:
        retried: _Retries = lax.fori_loop(0, rounds, lambda _, carry: retry(carry), carry)
        return retried

    def until_all_are_accepted() -> Array:
        # The first rounds are nearly certain, and asking would cost more.
        begun = after(round(math.log(size) / 2)) if size > _COLUMN**2 else carry
        return lax.while_loop(lambda carry: carry[1].min() < _COLUMN, retry, begun)[0]

    # A GPU would wait on the host to ask. A needless round changes nothing.
    drawn: Array = lax.platform_dependent(
        cpu=until_all_are_accepted, default=lambda: after(_SURE_ROUNDS)[0]
    )
    return drawn


def _rejected_row(drawn: Array) -> Array:
    """The last row of each column that was rejected, or _COLUMN if none was."""
    none = jnp.full(drawn.shape[1], _COLUMN, jnp.int32)
    return fold(_COLUMN, lambda i, row: jnp.where(drawn[i] == jnp.inf, i, row), none)


def _in_row(table: Array, row: Array) -> Array:
    return _apart(fold(_COLUMN, lambda i, found: jnp.where(row == i, table[i], found), table[0]))


def _gaussian(bits: Array, variance: Any = 1) -> Array:
    """The Box-Muller transform of the lowest 41 bits."""
    u, v = _uniform(bits, 0, 23), _uniform(bits, 23, 18)
    angle = math.pi * (v - 0.5)
    return jnp.sqrt(-2 * variance * jnp.log(u)) * angle * _polynomial(_SINE, angle**2)


def _polynomial(coefficients: list[float], x: Array) -> Array:
    value = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        value = value * x + coefficient
    return value


def _uniform(bits: Array, first: int, count: int) -> Array:
    """Values strictly between 0 and 1, from `count` bits."""
    field = (bits >> first).astype(jnp.int32) & (2**count - 1)
    return jnp.asarray((field.astype(jnp.float32) + 0.5) * 2.0**-count)


def _apart(array: Array) -> Array:
    """End a stage, so that each is one flat loop, which vectorises."""
    return jnp.asarray(lax.optimization_barrier(array))


def _flat(array: Array) -> Array:
    return _apart(_apart(array).ravel())


def _start(key: Array) -> Array:
    return _apart(jax.random.bits(key, (), jnp.uint64))
