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
from qlucb_jax.sampling import draws, halves

_SINE = [(-1) ** i / math.factorial(2 * i + 1) for i in range(7)]  # sin(x)/x, in powers of x²
_LOG_TAIL = [(-1) ** (i + 1) / (i + 4) for i in range(5)]  # ln(1 + y) from y⁴ on, over y⁴
_COLUMN = 16  # draws that share one retry at a time


def normal(key: Array, shape: tuple[int, ...]) -> Array:
    bits = draws(_start(key), jnp.arange(math.prod(shape)))
    return lax.optimization_barrier(_gaussian(bits)).astype(float).reshape(shape)


def log_gamma(key: Array, shape: Array) -> Array:
    """The logarithms of independent Gamma(shape) draws. Tiny shapes do not underflow in them."""
    start, size = _start(key), -(-shape.size // _COLUMN) * _COLUMN
    alpha = jnp.pad(shape.astype(jnp.float32).ravel(), (0, size - shape.size), constant_values=1)
    alpha = lax.optimization_barrier(alpha)
    logs = _attempt(start, 0, alpha).reshape(_COLUMN, -1)
    alpha, rows = alpha.reshape(logs.shape), jnp.arange(_COLUMN, dtype=jnp.int32)[:, None]

    def first_rejected(logs: Array) -> Array:
        none = jnp.full(logs.shape[1], _COLUMN, jnp.int32)
        return fold(_COLUMN, lambda i, row: jnp.where(logs[i] == jnp.inf, i, row), none)

    # At most one draw in twenty is rejected, so a retry serves one draw in each column.
    def retry(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        used, logs, row = carry
        wanted = fold(_COLUMN, lambda i, found: jnp.where(row == i, alpha[i], found), alpha[0])
        again = _attempt(start, used, lax.optimization_barrier(wanted))
        logs = lax.optimization_barrier(jnp.where(rows == row, again, logs))
        return used + len(row), logs, first_rejected(logs)

    carry = jnp.uint64(size), logs, first_rejected(logs)
    logs = lax.while_loop(lambda carry: carry[2].min() < _COLUMN, retry, carry)[1]
    return logs.ravel()[: shape.size].reshape(shape.shape)


def dirichlet(key: Array, concentration: Array) -> Array:
    """Dirichlet draws along the last axis but one."""
    logs = log_gamma(key, concentration)
    top = fold(logs.shape[-2], lambda i, top: jnp.maximum(top, logs[..., i, :]), logs[..., 0, :])
    weights = jnp.exp(lax.optimization_barrier(logs - top[..., None, :]).ravel()).reshape(
        logs.shape
    )
    weights = lax.optimization_barrier(weights).astype(float)
    total = fold(logs.shape[-2], lambda i, total: total + weights[..., i, :], jnp.zeros(top.shape))
    return weights * (1 / total)[..., None, :]


def beta(key: Array, a: Array, b: Array) -> Array:
    logs = log_gamma(key, jnp.stack(jnp.broadcast_arrays(a, b)))
    return lax.optimization_barrier(jax.nn.sigmoid(logs[0] - logs[1])).astype(float)


def _attempt(start: Array, used: Any, alpha: Array) -> Array:
    """One try of Marsaglia and Tsang's (2000) method for each shape; infinity where it rejects."""
    index = 2 * (used + jnp.arange(len(alpha), dtype=jnp.uint64))
    d = alpha + 2 / 3  # this draws Gamma(alpha + 1), which times U^(1/alpha) is Gamma(alpha)
    y = lax.optimization_barrier(_gaussian(draws(start, index)) / jnp.sqrt(9 * d))
    log_root = jnp.log(1 + y)
    tail = jnp.where(
        abs(y) < 0.1, y**4 * _polynomial(_LOG_TAIL, y), log_root - y * (1 - y * (1 / 2 - y / 3))
    )
    # Once accepted, what is left of the uniform is again uniform, and serves as that U.
    log_u = jnp.log(_uniform(halves(draws(start, index + 1))[0])) - 3 * d * tail
    is_rejected = (y <= -1) | (log_u >= 0)
    return lax.optimization_barrier(
        jnp.where(is_rejected, jnp.inf, jnp.log(d) + 3 * log_root + log_u / alpha)
    )


def _gaussian(bits: Array) -> Array:
    """The Box-Muller transform."""
    u, v = map(_uniform, halves(bits))
    angle = math.pi * (v - 0.5)
    return jnp.sqrt(-2 * jnp.log(u)) * angle * _polynomial(_SINE, angle**2)


def _polynomial(coefficients: list[float], x: Array) -> Any:
    return coefficients[0] + (x * _polynomial(coefficients[1:], x) if coefficients[1:] else 0)


def _uniform(bits: Array) -> Array:
    """Values strictly between 0 and 1."""
    return ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def _start(key: Array) -> Array:
    return lax.optimization_barrier(jax.random.bits(key, (), jnp.uint64))
