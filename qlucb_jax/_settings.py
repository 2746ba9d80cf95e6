"""The base of agents, measures and starts: frozen dataclasses that are pytrees."""

import dataclasses
from typing import Any, Self, TypeVar

import jax
import numpy as np

T = TypeVar("T")


def static(default: T) -> T:
    """Declare a field that sets a size, so that each of its values is compiled apart.

    Args:
        default: The field's default.
    """
    return dataclasses.field(default=default, metadata={"static": True})


def added_later(default: T) -> T:
    """Declare a field that a release lacked. At its default, stored runs keep their identity."""
    return dataclasses.field(default=default, metadata={"added_later": True})


@dataclasses.dataclass(frozen=True)
class Settings:
    """Numbers are traced leaves; strings, booleans, functions and `static` fields are structure.

    Subclasses register themselves. JAX rebuilds them without `__init__`, so `__post_init__`
    validates what the user passed and never sees JAX's placeholders.
    """

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_with_keys(cls, cls._flatten, cls._unflatten)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            declared: Any = field.default
            default = getattr(type(self), field.name, declared)
            if default is not declared and not np.array_equal(default, declared):
                raise ValueError(
                    f"{type(self).__name__}'s own default for {field.name} would be ignored: "
                    "annotate it, and decorate the class with @dataclass(frozen=True)"
                )

    def _flatten(self) -> tuple[list[tuple[Any, Any]], Any]:
        leaves, structure = [], []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            # Booleans go by their declaration, since JAX also puts them in place of leaves.
            is_flag = field.type in (bool, "bool") or isinstance(field.default, bool)
            if field.metadata.get("static") or is_flag or isinstance(value, str) or callable(value):
                structure.append((field.name, value))
            else:
                leaves.append((jax.tree_util.GetAttrKey(field.name), value))
        return leaves, (tuple(key.name for key, _ in leaves), tuple(structure))

    @classmethod
    def _unflatten(cls, aux: Any, leaves: Any) -> Self:
        names, structure = aux
        rebuilt = object.__new__(cls)
        for name, value in (*zip(names, leaves, strict=True), *structure):
            object.__setattr__(rebuilt, name, value)
        return rebuilt
