"""Grids of agents, and their labels."""

import dataclasses
import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from qlucb_jax._checks import one_of
from qlucb_jax.agents.protocol import Agent, AgentState

A = TypeVar("A", bound=Agent)


def grid(agent_class: Callable[..., A], /, **values: Any) -> list[A]:
    """One agent for each combination of the listed values.

    Args:
        agent_class: A class of agents, or any function that makes one.
        **values: For each hyperparameter, a list of values, or one that all the agents share.
    """
    axes = {}
    for name, value in values.items():
        if dataclasses.is_dataclass(agent_class):
            known = [field.name for field in dataclasses.fields(agent_class)]
            one_of(f"parameter of {agent_class.__name__}", name, known)
        axes[name] = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
        if not axes[name]:
            raise ValueError(f"{name} is empty: give it at least one value")
    return [
        agent_class(**dict(zip(axes, row, strict=True)))
        for row in itertools.product(*axes.values())
    ]


def family(agent: Agent) -> str:
    """The agent's class, and that of any agent inside it."""
    inner = [family(value) for value in vars(agent).values() if isinstance(value, Agent)]
    return type(agent).__name__ + (f"({', '.join(inner)})" if inner else "")


def hyperparameters(agent: Agent, *, changed_only: bool = False) -> dict[str, float | str]:
    """The agent's fields that are set, and those of any agent inside it, as numbers and text."""
    found: dict[str, float | str] = {}
    for field in dataclasses.fields(agent):
        value = getattr(agent, field.name)
        if isinstance(value, Agent):
            found |= hyperparameters(value, changed_only=changed_only)
        elif hasattr(value, "policy"):
            found[field.name] = _short_hash(value)
        elif value is not None and not (changed_only and _plain(value) == _plain(field.default)):
            found[field.name] = _plain(value)
    return found


def labels(agents: Sequence[Agent]) -> list[str]:
    """Name each agent by what varies in its family or, if it is alone, by what is not default."""
    settings, relatives = [hyperparameters(agent) for agent in agents], defaultdict(list)
    for agent, setting in zip(agents, settings, strict=True):
        relatives[family(agent)].append(setting)
    varying = {
        name: {key for key in set().union(*rows) if len({row.get(key) for row in rows}) > 1}
        for name, rows in relatives.items()
    }
    names = []
    for agent, setting in zip(agents, settings, strict=True):
        keys = varying[family(agent)] or hyperparameters(agent, changed_only=True)
        shown = ", ".join(f"{key}={_short(value)}" for key, value in setting.items() if key in keys)
        stem = family(agent).rstrip(")")
        names.append(stem + (f"({shown})" if shown else "") + family(agent)[len(stem) :])
    return distinct(names)


def distinct(names: Sequence[str]) -> list[str]:
    """Number the names that repeat, passing over any number that would give another's name."""
    totals = Counter(names)

    def numbered(name: str) -> Iterator[str]:
        candidates = (f"{name} #{number}" for number in itertools.count(1))
        return (candidate for candidate in candidates if totals[candidate] != 1)

    free = {name: numbered(name) for name, total in totals.items() if total > 1}
    return [next(free[name]) if name in free else name for name in names]


def _plain(value: Any) -> float | str:
    if callable(value):
        return str(getattr(value, "__qualname__", type(value).__name__)).split(".<locals>")[0]
    is_number = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iuf"
    return float(value) if is_number else str(value)


def _short_hash(state: AgentState) -> str:
    content = b"".join(np.asarray(table).tobytes() for table in jax.tree.leaves(state))
    return hashlib.sha256(content).hexdigest()[:6]


def _short(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"
