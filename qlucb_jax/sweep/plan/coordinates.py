"""The coordinates that describe each agent and MDP in the results."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qlucb_jax import instances, planning, theory
from qlucb_jax.agents import Agent, UCBHoeffding, naming
from qlucb_jax.instances import Hardness
from qlucb_jax.mdps import MDP, stack
from qlucb_jax.sweep.plan.outline import Variable

_SOLVED_AT_ONCE = 2**20  # outcomes
_OF_EVERY_AGENT = ("family", "guarantee", "agent_id")

_Coordinate = tuple[str | tuple[str, str], NDArray[Any]]


def of_pairs(
    agents: dict[str, list[Agent]],
    mdps: dict[str, MDP],
    *,
    agent_ids: NDArray[np.str_],
    mdp_ids: list[str],
    variables: dict[str, Variable],
    hardness: dict[str, _Coordinate],
) -> xr.Dataset:
    """A Dataset of coordinates alone. Each label of `agents` has one agent for each MDP."""
    mdp_list = list(mdps.values())
    coords: dict[str, _Coordinate] = {
        "agent": ("agent", np.array(list(agents))),
        "mdp": ("mdp", np.array(list(mdps))),
        "order": ("agent", np.arange(len(agents))),
        **_of_mdps(mdp_list, mdp_ids),
        **hardness,
        **_of_variables(variables, mdp_list),
    }
    if taken := sorted(variables.keys() & {*coords, *_OF_EVERY_AGENT}):
        raise ValueError(f"a measure may not call its variable {taken[0]!r}: rename it")
    reserved = {*coords, *variables, *_OF_EVERY_AGENT, "seed", "episode"}
    columns = _of_agents(list(agents.values()), reserved) | {"agent_id": agent_ids}
    if (columns["guarantee"] != "").any():
        columns["guarantee"][:, [mdp.has_random_rewards for mdp in mdp_list]] = ""
    for name, values in columns.items():
        first = np.broadcast_to(values[:, :1], values.shape)
        is_shared = np.array_equal(values, first, equal_nan=values.dtype.kind == "f")
        coords[name] = ("agent", values[:, 0]) if is_shared else (("agent", "mdp"), values)
    for name, values in _parameters(mdp_list).items():
        is_taken = name in reserved or name in columns or name == "episodes"
        coords[f"mdp_{name}" if is_taken else name] = "mdp", values
    return xr.Dataset(coords=coords)


def _parameters(mdps: list[MDP]) -> dict[str, NDArray[np.float64]]:
    """Each parameter of a family: NaN for an MDP that lacks it, and 1 or 0 for a flag."""
    rows = [mdp.labels.parameters for mdp in mdps]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.array([row.get(name, np.nan) for row in rows], float) for name in names}


def of_hardness(
    agents: list[list[Agent]], mdps: list[MDP], episodes: int, any_start: bool
) -> dict[str, _Coordinate]:
    """The columns of `ql.hardness`, and `theory.gap_bound` where it covers the agent."""

    def bound(agent: Agent, mdp: MDP) -> float:
        is_covered = agent.guarantee() == "regret_bound" and not mdp.has_random_rewards
        if not (is_covered and isinstance(agent, UCBHoeffding)):
            return np.nan
        planned = int(agent.planned_episodes or episodes)
        if planned < episodes:
            return np.nan
        found = theory.gap_bound(
            mdp, episodes, agent.delta, c1=agent.c1, planned_episodes=planned, any_start=any_start
        )
        return float(found)

    columns = np.array([instances.hardness_of(mdp, any_start=any_start) for mdp in mdps]).T
    bounds = np.array([list(map(bound, row, mdps)) for row in agents])
    coords: dict[str, _Coordinate] = {"gap_bound": (("agent", "mdp"), bounds)}
    return coords | {
        name: ("mdp", column) for name, column in zip(Hardness._fields, columns, strict=True)
    }


def _of_agents(agents: list[list[Agent]], reserved: set[str]) -> dict[str, NDArray[Any]]:
    """Each hyperparameter as `[agent, MDP]`: NaN, or empty text, for an agent that lacks it."""
    distinct = {id(agent): agent for row in agents for agent in row}
    position = {key: i for i, key in enumerate(distinct)}
    row_of = np.array([[position[id(agent)] for agent in row] for row in agents])
    rows = [
        {
            f"agent_{name}" if name in reserved else name: value
            for name, value in naming.hyperparameters(agent).items()
        }
        | {"family": naming.family(agent), "guarantee": agent.guarantee()}
        for agent in distinct.values()
    ]
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        is_text = any(isinstance(row.get(name), str) for row in rows)
        column = [str(row.get(name, "")) if is_text else row.get(name, np.nan) for row in rows]
        columns[name] = np.array(column)[row_of]
    return columns


def _of_mdps(mdps: list[MDP], ids: list[str]) -> dict[str, _Coordinate]:
    columns = {
        "S": [mdp.num_states for mdp in mdps],
        "A": [mdp.num_actions for mdp in mdps],
        "H": [mdp.horizon for mdp in mdps],
        "v_star": _optimal_values(mdps),
        "reward_scale": [float(mdp.reward_scale) for mdp in mdps],
        "mdp_id": ids,
    }
    return {name: ("mdp", np.array(column)) for name, column in columns.items()}


def _of_variables(variables: dict[str, Variable], mdps: list[MDP]) -> dict[str, _Coordinate]:
    lengths = {dim: n for v in variables.values() for dim, n in zip(v.dims, v.shape, strict=True)}
    coords: dict[str, _Coordinate] = {dim: (dim, np.arange(n)) for dim, n in lengths.items()}
    if "state" in lengths and "action" in lengths:
        states = [mdp.labels.states or range(mdp.num_states) for mdp in mdps]
        actions = [mdp.labels.actions or range(mdp.num_actions) for mdp in mdps]
        coords["state_label"] = ("mdp", "state"), _padded(states, lengths["state"])
        coords["action_label"] = ("mdp", "action"), _padded(actions, lengths["action"])
    return coords


def _optimal_values(mdps: list[MDP]) -> NDArray[np.float64]:
    alike = defaultdict(list)
    values = np.empty(len(mdps))
    for index, mdp in enumerate(mdps):
        alike[mdp.horizon, mdp.rewards.shape, mdp.start_states.shape].append(index)
    for (horizon, shape, _), indices in alike.items():
        size = max(1, _SOLVED_AT_ONCE // max(int(np.prod(shape)), horizon * shape[1]))
        for batch in (indices[i : i + size] for i in range(0, len(indices), size)):
            values[batch] = planning.optimal_value(stack([mdps[i] for i in batch]))
    return values


def _padded(labels: Sequence[Sequence[object]], length: int) -> NDArray[np.str_]:
    return np.array([[*map(str, row), *[""] * (length - len(row))] for row in labels])
