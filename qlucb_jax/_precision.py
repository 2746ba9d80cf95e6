"""Float64, without a change to the user's JAX settings."""

import contextlib
from collections.abc import Iterator

import jax
import numpy as np

FLOAT64_PLATFORMS = ("cpu", "gpu", "cuda", "rocm")


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """The JAX settings that the package assumes, for this thread and this block alone."""
    with contextlib.ExitStack() as settings:
        settings.enter_context(jax.enable_x64(True))
        settings.enter_context(jax.numpy_rank_promotion("allow"))
        settings.enter_context(jax.numpy_dtype_promotion("standard"))
        if jax.default_backend() not in FLOAT64_PLATFORMS:
            settings.enter_context(jax.default_device(jax.local_devices(backend="cpu")[0]))
        yield


def in_64_bit_mode() -> bool:
    return bool(jax.dtypes.canonicalize_dtype(float) == np.float64)


def require_64_bit_mode(what: str) -> None:
    if not in_64_bit_mode():
        raise ValueError(
            f"{what} needs 64-bit mode, because Q-learning stalls in float32: wrap your outermost "
            'call in `with jax.enable_x64():`, or set jax.config.update("jax_enable_x64", True)'
        )


def is_traced(*trees: object) -> bool:
    """Whether any value stands for one that JAX will supply later, under `jit` or `vmap`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))
