"""Normal, Gamma, Beta and Dirichlet draws in bulk, to float32 precision.

Those of `jax.random` loop over Gamma draws one by one, and use functions that XLA does not
vectorise on a CPU. These need only logarithms, roots and polynomials.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax._loops import fold
from qlucb_jax.sampling import draws

_SINE = [(-1) ** i / math.factorial(2 * i + 1) for i in range(7)]  # sin(x)/x, in powers of x²
_LOG_TAIL = [(-1) ** (i + 1) / (i + 4) for i in range(5)]  # ln(1 + y) from y⁴ on, over y⁴
_COLUMN = 16  # draws that share one retry at a time


def normal(key: Array, shape: tuple[int, ...]) -> Array:
    bits = draws(_start(key), jnp.arange(math.prod(shape)))
    return _apart(_gaussian(bits)).astype(float).reshape(shape)


def log_gamma(key: Array, shape: Array) -> Array:
    """The logarithms of independent Gamma(shape) draws. Tiny shapes do not underflow in them."""
    unit = _COLUMN**2 if shape.size > _COLUMN**2 else _COLUMN  # whole vectors, where that is cheap
    ones = _apart(jnp.ones(math.ceil(shape.size / unit) * unit, jnp.float32))
    start, shapes = _start(key), _flat(shape.astype(jnp.float32))
    alpha = _apart(lax.dynamic_update_slice(ones, shapes, (0,)))
    logs = _attempt(start, 0, alpha).reshape(_COLUMN, -1)
    alpha, rows = alpha.reshape(logs.shape), jnp.arange(_COLUMN, dtype=jnp.int32)[:, None]

    def first_rejected(logs: Array) -> Array:
        none = jnp.full(logs.shape[1], _COLUMN, jnp.int32)
        return fold(_COLUMN, lambda i, row: jnp.where(logs[i] == jnp.inf, i, row), none)

    # At most one draw in twenty is rejected, so a retry serves one draw in each column.
    def retry(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        used, logs, row = carry
        wanted = fold(_COLUMN, lambda i, found: jnp.where(row == i, alpha[i], found), alpha[0])
        again = _attempt(start, used, _apart(wanted))
        logs = _apart(jnp.where(rows == row, again, logs))
        return used + len(row), logs, first_rejected(logs)

    carry = jnp.uint64(alpha.size), logs, first_rejected(logs)
    if alpha.size > _COLUMN**2:  # these rounds are nearly certain, and asking would cost more
        carry = lax.fori_loop(0, 3, lambda _, carry: retry(carry), carry)
    logs = lax.while_loop(lambda carry: carry[2].min() < _COLUMN, retry, carry)[1]
    return logs.ravel()[: shape.size].reshape(shape.shape)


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
    y = _apart(_gaussian(bits, variance=1 / (9 * d)))
    log_root = jnp.log(1 + y)
    tail = jnp.where(
        abs(y) < 0.1, y**4 * _polynomial(_LOG_TAIL, y), log_root - y * (1 - y * (1 / 2 - y / 3))
    )
    # Once accepted, what is left of the uniform is again uniform, and serves as that U.
    log_u = jnp.log(_uniform(bits, 41, 23)) - 3 * d * tail
    is_rejected = (y <= -1) | (log_u >= 0)
    return _apart(jnp.where(is_rejected, jnp.inf, jnp.log(d) + 3 * log_root + log_u / alpha))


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
