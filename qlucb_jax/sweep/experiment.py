"""An experiment: the arguments of `run`, checked and indexed."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qlucb_jax import sampling
from qlucb_jax._checks import fits, whole
from qlucb_jax._settings import is_built_in
from qlucb_jax.agents import Agent
from qlucb_jax.engine import xla
from qlucb_jax.engine.record import recorded_episodes
from qlucb_jax.engine.simulate import problem_of
from qlucb_jax.mdps import MDP
from qlucb_jax.measures.registry import as_measures
from qlucb_jax.starts import as_start
from qlucb_jax.sweep import coordinates
from qlucb_jax.sweep.arguments import as_seeds, labelled_agents, labelled_mdps
from qlucb_jax.sweep.group import Group, Variable, form_groups
from qlucb_jax.sweep.identity import describe, digest
from qlucb_jax.sweep.results import AXES, Outline


@dataclass(frozen=True)
class Experiment:
    outline: Outline  # of this shard alone
    groups: list[Group]  # their pairs index the whole experiment's agents and MDPs
    mdps: list[MDP]
    part: dict[str, slice]  # this shard's share of each axis

    @property
    def steps(self) -> int:
        agents, _, seeds = self.outline.shape
        return agents * seeds * self.outline.episodes * int(self.outline.frame["H"].sum())


@xla.own_settings()
def define(
    agents: Any,
    mdps: Any,
    *,
    episodes: int,
    seeds: Any,
    measure: Any = ("regret",),
    record: Any = None,
    start: Any = None,
    shard: tuple[int, int] | None = None,
) -> Experiment:
    """Check everything that can be checked before any run starts."""
    recorded, seeds, measures = (
        recorded_episodes(episodes, record),
        as_seeds(seeds),
        as_measures(measure),
    )
    episodes, mdps = int(recorded[-1]), labelled_mdps(mdps)
    mdp_list = list(mdps.values())
    rule = as_start(start, min(mdp.num_states for mdp in mdp_list))
    labelled = labelled_agents(agents, mdp_list)
    table = [_planning_for(row, episodes) for row in labelled.values()]
    for row in table:
        for agent, mdp in zip(row, mdp_list, strict=True):
            agent.check(problem_of(mdp), episodes)
            for each in measures.values():
                each.check(agent, mdp)
    groups = form_groups(table, mdp_list, measures, rule)
    variables = _widest_variables(groups)
    for group in groups:
        fits("one run's tables", 3 * group.footprint.state_bytes, "use a smaller MDP or agent")

    setting = {"measure": json.dumps(list(measures)), "start": json.dumps(describe(rule))}
    frame = coordinates.frame(list(labelled), table, mdps, groups, variables)
    frame = frame.assign_coords(seed=seeds, episode=recorded).assign_attrs(
        setting, episodes=episodes
    )
    keys = _run_keys(frame, groups, (describe(measures), describe(rule), sampling.STREAM_VERSION))
    if not all(map(is_built_in, (*measures.values(), rule))):  # for `combine` to compare
        frame.attrs["own_code"] = digest(
            describe(measures), sorted({group.code for group in groups})
        )
    part = _shard(frame, shard)
    if shard is not None:
        whole_sweep = digest(keys.tolist(), seeds.tolist(), recorded.tolist())
        frame = frame.isel(part).assign_attrs(
            shard=f"{shard[0] % shard[1]}/{shard[1]}",
            shard_axis=max(reversed(AXES), key=lambda axis: part[axis].step),
            sweep=whole_sweep,
        )
    outline = Outline(frame, variables, keys[part["agent"], part["mdp"]])
    return Experiment(outline, groups, mdp_list, part)


def _planning_for(row: list[Agent], episodes: int) -> list[Agent]:
    distinct = {id(agent): agent for agent in row}
    planned = {key: agent.planning_for(episodes) for key, agent in distinct.items()}
    return [planned[id(agent)] for agent in row]


def _widest_variables(groups: list[Group]) -> dict[str, Variable]:
    """Every variable, with each of its dimensions as long as any group needs."""
    found = [item for group in groups for item in group.footprint.variables.items()]
    lengths: dict[str, int] = {}
    for _, variable in found:
        for dim, length in zip(variable.dims, variable.shape, strict=True):
            lengths[dim] = max(lengths.get(dim, 0), length)
    return {name: v._replace(shape=tuple(lengths[dim] for dim in v.dims)) for name, v in found}


def _run_keys(frame: xr.Dataset, groups: list[Group], setting: Any) -> NDArray[np.str_]:
    """For each agent and MDP, a hash of all that decides a run but its seed and length."""
    agent_ids, mdp_ids = (
        np.broadcast_to(
            frame[name].values.reshape(shape), (frame.sizes["agent"], frame.sizes["mdp"])
        ).tolist()
        for name, shape in (("agent_id", (frame.sizes["agent"], -1)), ("mdp_id", (1, -1)))
    )
    keys, shared = np.empty((frame.sizes["agent"], frame.sizes["mdp"]), "U24"), digest(setting)
    for group in groups:
        for a, m in group.pairs.tolist():
            keys[a, m] = digest(agent_ids[a][m], mdp_ids[a][m], group.code, shared)
    return keys


def _shard(frame: xr.Dataset, shard: tuple[int, int] | None) -> dict[str, slice]:
    """A shard's share of each axis: every n-th seed, or else MDP, or else agent.

    A run then stays in its shard when the axis grows.
    """
    part = dict.fromkeys(AXES, slice(0, None, 1))
    if shard is None:
        return part
    if np.shape(shard) != (2,):
        raise ValueError(f"shard must be a pair (i, n), got {shard!r}")
    count = whole("the n of shard", shard[1], 1, max(frame.sizes[axis] for axis in AXES))
    index = whole("the i of shard", shard[0], 0, count) % count
    axis = next(axis for axis in reversed(AXES) if frame.sizes[axis] >= count)
    return part | {axis: slice(index, None, count)}
