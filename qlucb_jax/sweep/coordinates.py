"""The coordinates that describe each agent and MDP in the results."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qlucb_jax import planning, sampling
from qlucb_jax._version import __version__
from qlucb_jax.agents import Agent, naming
from qlucb_jax.mdps import MDP, stack
from qlucb_jax.sweep.group import Group, Variable
from qlucb_jax.sweep.identity import describe, digest, mdp_id

_SOLVED_AT_ONCE = 2**20  # outcomes


def frame(
    agent_labels: list[str],
    agents: list[list[Agent]],
    mdps: dict[str, MDP],
    groups: list[Group],
    variables: dict[str, Variable],
) -> xr.Dataset:
    """A Dataset of coordinates alone. `agents` is [agent][MDP]."""
    coords: dict[str, Any] = {
        "agent": agent_labels,
        "mdp": list(mdps),
        "order": ("agent", np.arange(len(agents))),
    }
    coords |= _of_mdps(list(mdps.values()))
    for variable in variables.values():
        coords |= {dim: np.arange(n) for dim, n in zip(variable.dims, variable.shape, strict=True)}
    if "action" in coords and "state" in coords:
        coords["state_label"] = _labels(
            mdps, "state", coords, lambda mdp: mdp.labels.states or range(mdp.num_states)
        )
        coords["action_label"] = _labels(
            mdps, "action", coords, lambda mdp: mdp.labels.actions or range(mdp.num_actions)
        )
    if taken := sorted(variables.keys() & {*coords, "family", "guarantee", "agent_id"}):
        raise ValueError(f"a measure may not call its variable {taken[0]!r}: rename it")
    reserved = {*coords, *variables, "seed", "episode"}
    of_agents = _of_agents(agents, groups)
    if (of_agents["guarantee"] != "").any():
        of_agents["guarantee"][:, [mdp.has_random_rewards for mdp in mdps.values()]] = ""
    for name, values in of_agents.items():
        first = np.broadcast_to(values[:, :1], values.shape)
        is_shared = np.array_equal(values, first, equal_nan=values.dtype.kind == "f")
        coords[f"agent_{name}" if name in reserved else name] = (
            ("agent", values[:, 0]) if is_shared else (("agent", "mdp"), values)
        )
    versions = {"qlucb_jax": __version__, "jax": jax.__version__, "numpy": np.__version__}
    attrs = {f"{name}_version": version for name, version in versions.items()}
    return xr.Dataset(coords=coords, attrs=attrs | {"stream_version": sampling.STREAM_VERSION})


def _of_agents(agents: list[list[Agent]], groups: list[Group]) -> dict[str, NDArray[Any]]:
    """Each hyperparameter as `[agent, MDP]`: NaN, or empty text, for an agent that lacks it."""
    rows: list[dict[str, Any]] = []
    row_of = np.empty((len(agents), len(agents[0])), int)
    for group in groups:
        seen: dict[int, int] = {}
        for a, m in group.pairs.tolist():
            agent = agents[a][m]
            if id(agent) not in seen:
                seen[id(agent)] = len(rows)
                rows.append(
                    naming.hyperparameters(agent)
                    | {"family": naming.family(agent), "guarantee": agent.guarantee()}
                    | {"agent_id": digest(describe(agent), group.agent_code)}
                )
            row_of[a, m] = seen[id(agent)]
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        is_text = any(isinstance(row.get(name), str) for row in rows)
        column = [str(row.get(name, "")) if is_text else row.get(name, np.nan) for row in rows]
        columns[name] = np.array(column)[row_of]
    return columns


def _of_mdps(mdps: list[MDP]) -> dict[str, Any]:
    columns = {
        "S": [mdp.num_states for mdp in mdps],
        "A": [mdp.num_actions for mdp in mdps],
        "H": [mdp.horizon for mdp in mdps],
        "v_star": _optimal_values(mdps),
        "reward_scale": [float(mdp.reward_scale) for mdp in mdps],
        "mdp_id": [mdp_id(mdp) for mdp in mdps],
    }
    return {name: ("mdp", np.array(column)) for name, column in columns.items()}


def _optimal_values(mdps: list[MDP]) -> NDArray[np.float64]:
    alike, values = defaultdict(list), np.empty(len(mdps))
    for index, mdp in enumerate(mdps):
        alike[mdp.horizon, mdp.rewards.shape, mdp.start_states.shape].append(index)
    for (horizon, shape, _), indices in alike.items():
        size = max(1, _SOLVED_AT_ONCE // max(int(np.prod(shape)), horizon * shape[1]))
        for batch in (indices[i : i + size] for i in range(0, len(indices), size)):
            values[batch] = planning.optimal_value(stack([mdps[i] for i in batch]))
    return values


def _labels(
    mdps: dict[str, MDP], dim: str, coords: dict[str, Any], of: Callable[[MDP], Any]
) -> Any:
    rows = [list(map(str, of(mdp))) for mdp in mdps.values()]
    return ("mdp", dim), np.array([row + [""] * (len(coords[dim]) - len(row)) for row in rows])
