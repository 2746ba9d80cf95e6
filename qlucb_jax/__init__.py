"""Exact regret of Q-learning with UCB and its rivals, over thousands of seeds and MDPs."""

import importlib
from typing import TYPE_CHECKING, Any

from qlucb_jax import agents, mdps, measures, theory
from qlucb_jax._version import __version__
from qlucb_jax.agents.naming import grid
from qlucb_jax.identity import released as _released  # noqa: F401 (it must see the rules unpatched)
from qlucb_jax.instances import occupancy
from qlucb_jax.planning import evaluate, solve
from qlucb_jax.sampling import key

if TYPE_CHECKING:
    from qlucb_jax import plot, report, stats
    from qlucb_jax.hardness_table import hardness
    from qlucb_jax.simulation import simulate
    from qlucb_jax.stepwise import learner
    from qlucb_jax.sweep.run import run
    from qlucb_jax.sweep.store.loading import combine, load

__all__ = [
    "__version__",
    "agents",
    "combine",
    "evaluate",
    "grid",
    "hardness",
    "key",
    "learner",
    "load",
    "mdps",
    "measures",
    "occupancy",
    "plot",
    "report",
    "run",
    "simulate",
    "solve",
    "stats",
    "theory",
]

# These import chex, xarray, SciPy or Matplotlib, so they wait until they are used.
_LAZY_MODULES = ("plot", "report", "stats")
_LAZY_FUNCTIONS = {
    "combine": "sweep.store.loading",
    "hardness": "hardness_table",
    "learner": "stepwise",
    "load": "sweep.store.loading",
    "run": "sweep.run",
    "simulate": "simulation",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _LAZY_FUNCTIONS:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY_FUNCTIONS[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
