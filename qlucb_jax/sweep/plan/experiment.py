"""An experiment: the arguments of `run`, checked and indexed."""

from dataclasses import dataclass
from typing import Literal

import jax
import numpy as np
import xarray as xr

from qlucb_jax import sampling
from qlucb_jax._checks import whole
from qlucb_jax._precision import own_settings
from qlucb_jax._version import __version__
from qlucb_jax.agents import Agent
from qlucb_jax.agents.phases import learner_of
from qlucb_jax.identity.values import describe, digest, mdp_id
from qlucb_jax.mdps import MDP
from qlucb_jax.measures.registry import MeasureChoice, as_measures
from qlucb_jax.plain.state import Rules, problem_of
from qlucb_jax.record import RecordChoice, recorded_episodes
from qlucb_jax.starts import StartChoice, as_start
from qlucb_jax.sweep.plan import arguments, coordinates, identities
from qlucb_jax.sweep.plan.arguments import AgentChoice, MDPChoice, SeedChoice
from qlucb_jax.sweep.plan.groups import Group, form_groups
from qlucb_jax.sweep.plan.outline import AXES, Outline, Setting, Shard, Variable

_WHOLE = Shard(part=0, parts=1, axis="seed")


@dataclass(frozen=True)
class Experiment:
    outline: Outline  # of this shard alone
    groups: list[Group]  # their pairs index the whole experiment's agents and MDPs
    mdps: list[MDP]

    @property
    def share(self) -> Shard:
        return self.outline.setting.shard or _WHOLE


@own_settings()
def define(
    agents: AgentChoice,
    mdps: MDPChoice,
    *,
    episodes: int,
    seeds: SeedChoice,
    measure: MeasureChoice = ("regret",),
    record: RecordChoice = None,
    start: StartChoice = None,
    shard: tuple[int, int] | None = None,
) -> Experiment:
    """Check everything that can be checked before any run starts."""
    recorded = recorded_episodes(episodes, record)
    episodes = int(recorded[-1])
    seed_list = arguments.as_seeds(seeds)
    measures = as_measures(measure)
    labelled_mdps = arguments.labelled_mdps(mdps)
    mdp_list = list(labelled_mdps.values())
    start_rule = as_start(start, min(mdp.num_states for mdp in mdp_list))
    labelled_agents = arguments.labelled_agents(agents, mdp_list)
    table = [_planning_for(row, episodes) for row in labelled_agents.values()]
    for row in table:
        for agent, mdp in zip(row, mdp_list, strict=True):
            Rules(agent, measures, start_rule).check(mdp, episodes)
    groups = form_groups(table, mdp_list, measures, start_rule)

    variables = _widest_variables(groups)
    mdp_ids = [mdp_id(mdp) for mdp in mdp_list]
    ids = identities.identify(table, mdp_ids, groups)
    hardness = {}
    if "hardness" in measures:
        hardness = coordinates.of_hardness(table, mdp_list, episodes, start_rule is not None)
    every_run = coordinates.of_pairs(
        dict(zip(labelled_agents, table, strict=True)),
        labelled_mdps,
        agent_ids=ids.agent_ids,
        mdp_ids=mdp_ids,
        variables=variables,
        hardness=hardness,
    ).assign_coords(seed=seed_list, episode=recorded)
    provenance = {
        "qlucb_jax_version": __version__,
        "jax_version": jax.__version__,
        "numpy_version": np.__version__,
        "measure_code": identities.observers(groups),
    }
    notes = {learner_of(g.rules.agent).note(problem_of(g.widest)) for g in groups} - {""}
    if notes:
        provenance["notes"] = ". ".join(sorted(notes))
    own_shard = None if shard is None else _shard(every_run, shard)
    if own_shard:
        provenance["sweep"] = digest(ids.keys.tolist(), seed_list.tolist(), recorded.tolist())
    part = {axis: (own_shard or _WHOLE).along(axis) for axis in AXES}
    outline = Outline(
        coordinates=every_run.isel(part),
        variables=variables,
        setting=Setting(tuple(measures), describe(start_rule), sampling.STREAM_VERSION, own_shard),
        keys=ids.keys[part["agent"], part["mdp"]],
        trace_keys=ids.trace_keys[part["agent"], part["mdp"]],
        code=_least_known_code(groups),
        provenance=provenance,
    )
    return Experiment(outline, groups, mdp_list)


def _planning_for(row: list[Agent], episodes: int) -> list[Agent]:
    distinct = {id(agent): agent for agent in row}
    planned = {key: agent.planning_for(episodes) for key, agent in distinct.items()}
    return [planned[id(agent)] for agent in row]


def _widest_variables(groups: list[Group]) -> dict[str, Variable]:
    """Every variable, with each of its dimensions as long as any group needs."""
    found = [item for group in groups for item in group.variables().items()]
    lengths: dict[str, int] = {}
    dims: dict[str, tuple[str, ...]] = {}
    for name, variable in found:
        if dims.setdefault(name, variable.dims) != variable.dims:
            raise ValueError(f"{name!r} has other axes for different agents: rename one's entry")
        for dim, length in zip(variable.dims, variable.shape, strict=True):
            lengths[dim] = max(lengths.get(dim, 0), length)
    return {name: v._replace(shape=tuple(lengths[dim] for dim in v.dims)) for name, v in found}


def _least_known_code(groups: list[Group]) -> Literal["released", "traced", "unknown"]:
    inspections = [group.inspection for group in groups]
    codes = [code for each in inspections for code in (each.agent_code, each.observer_code)]
    if all(code.is_released for code in codes):
        return "released"
    return "traced" if all(code.is_known for code in codes) else "unknown"


def _shard(every_run: xr.Dataset, shard: tuple[int, int]) -> Shard:
    """Split the seeds if they are enough, or else the MDPs, or else the agents."""
    if np.shape(shard) != (2,):
        raise ValueError(f"shard must be a pair (i, n), got {shard!r}")
    parts = whole("the n of shard", shard[1], 1, max(every_run.sizes[axis] for axis in AXES))
    part = whole("the i of shard", shard[0], 0, parts) % parts
    return Shard(part, parts, next(a for a in reversed(AXES) if every_run.sizes[a] >= parts))
