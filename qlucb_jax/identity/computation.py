"""The identity of code: a hash of what it computes when JAX traces it.

Each result is hashed from the operations and constants that lead to it, back to the inputs' names.
So a comment, a new name for a variable, an unused input or a `print` changes nothing.
"""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from qlucb_jax.identity.values import array_digest, digest

T = TypeVar("T")

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call")
_PRINTS = ("debug_print", "debug_callback")
_FOREIGN = ("pure_callback", "io_callback", "ffi_call")


class Code(NamedTuple):
    """The identity of an agent's code, or of that of the measures and the start."""

    trace: str  # random if it is not known
    is_known: bool  # false if the code leaves JAX, or closes over a value of an outer trace
    prints: bool  # if so, it holds Python functions that change no result and are not hashed
    is_released: bool = False  # whether it is this package's own, unedited

    @property
    def name(self) -> str:
        """What stored results call it. Unlike a trace, "" holds in every version of JAX."""
        return "" if self.is_released else self.trace

    def matches(self, other: "Code") -> bool:
        return self.name == other.name or self.trace == other.trace


class Recorder:
    """Traces functions, and hashes all that they compute."""

    def __init__(self) -> None:
        self._parts: list[object] = []
        self._is_known = True
        self._prints = False
        self.operations: set[str] = set()  # the primitives that were traced
        self.calls: set[str] = set()  # the names of the jitted functions

    def code(self) -> Code:
        trace = digest(*self._parts) if self._is_known else uuid.uuid4().hex
        return Code(trace, self._is_known, self._prints)

    def note(self, **facts: object) -> None:
        """Add what decides a run without being computed, such as a class's flags."""
        self._parts.append(facts)

    def trace(self, name: str, function: Callable[..., T], **arguments: object) -> T:
        """The shapes of `function(**arguments)`. The arguments may be shapes too."""
        traced = jax.make_jaxpr(lambda given: function(**given), return_shape=True)
        jaxpr, shapes = traced(arguments)
        outputs = self._outputs(jaxpr, _paths(arguments))
        self._parts.append((name, sorted(zip(_paths(shapes), outputs, strict=True))))
        result: T = shapes
        return result

    def _outputs(self, closed: Any, inputs: Sequence[str]) -> list[str]:
        """The hash of each output of a jaxpr, given those of its inputs."""
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = map(self._constant, getattr(closed, "consts", ()))
        hashes = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

        def hash_of(atom: Any) -> str:
            found = self._constant(atom.val) if isinstance(atom, core.Literal) else hashes[atom]
            return f"{found} {atom.aval.dtype}{atom.aval.shape}"

        for equation in jaxpr.eqns:
            results = self._results(equation, list(map(hash_of, equation.invars)))
            hashes.update(zip(equation.outvars, results, strict=True))
        return list(map(hash_of, jaxpr.outvars))

    def _results(self, equation: core.JaxprEqn, operands: list[str]) -> list[str]:
        name = equation.primitive.name
        parameters = equation.params
        if (body := body_of(equation)) is not None:
            self.calls.add(parameters.get("name", ""))
            return self._outputs(body, operands)
        self.operations.add(name)
        if name in _PRINTS:
            self._prints = True
            return []
        has_body = bool(list(core.jaxprs_in_params(parameters)))
        if name in _FOREIGN or (equation.effects and not has_body):
            self._is_known = False
        described = {
            key: self._parameter(value)
            for key, value in sorted(parameters.items())
            if value is not None and not (has_body and callable(value))  # the body is its trace
        }
        operation = digest(name, described, operands)
        return [f"{operation}.{i}" for i in range(len(equation.outvars))]

    def _parameter(self, value: Any) -> object:
        if hasattr(value, "eqns"):
            count = len(getattr(value, "jaxpr", value).invars)
            return self._outputs(value, [f"argument {i}" for i in range(count)])
        if hasattr(value, "random_bits"):
            return value.name  # a generator of random numbers
        if isinstance(value, tuple | list):
            return [self._parameter(item) for item in value]
        if isinstance(value, np.ndarray | jax.Array):
            return self._constant(value)
        if " at 0x" in repr(value):  # an object that does not say what it holds
            self._is_known = False
        return repr(value)

    def _constant(self, value: Any) -> str:
        if isinstance(value, jax.core.Tracer | jax.Ref):
            self._is_known = False
            return ""
        if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        return array_digest(np.asarray(value))


def body_of(equation: core.JaxprEqn) -> Any:
    """The jaxpr that an operation only wraps, or None."""
    if equation.primitive.name not in _CALLS:
        return None
    return equation.params.get("call_jaxpr") or equation.params["jaxpr"]


def _paths(tree: object) -> list[str]:
    return [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]
