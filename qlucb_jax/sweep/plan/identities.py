"""The hashes by which stored runs are recognised."""

import contextlib
import json
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from qlucb_jax import sampling
from qlucb_jax.agents import Agent, Problem, UCBHoeffding
from qlucb_jax.identity.inspection import inspect
from qlucb_jax.identity.values import describe, digest
from qlucb_jax.plain.state import named_leaves, problem_of
from qlucb_jax.sweep.plan.groups import Group

_COMMON_AGENT = UCBHoeffding(planned_episodes=1)
_COMMON_PROBLEM = Problem(horizon=5, num_states=4, num_actions=3, stationary=True)


class Identities(NamedTuple):
    """Each is `[agent, MDP]`. `Outline` describes the keys."""

    agent_ids: NDArray[np.str_]
    keys: NDArray[np.str_]
    trace_keys: NDArray[np.str_]


def identify(agents: list[list[Agent]], mdp_ids: list[str], groups: list[Group]) -> Identities:
    found = Identities(*np.empty((3, len(agents), len(mdp_ids)), "U24"))
    rules = groups[0].rules
    shared = digest((describe(rules.measures), describe(rules.start), sampling.STREAM_VERSION))
    for group in groups:
        agent_code = group.inspection.agent_code
        observer_code = group.inspection.observer_code
        seen: dict[int, tuple[str, str]] = {}
        for a, m in group.pairs.tolist():
            agent = agents[a][m]
            if id(agent) not in seen:
                values = describe(agent)
                seen[id(agent)] = digest(values, agent_code.name), digest(values, agent_code.trace)
            by_name, by_trace = seen[id(agent)]
            found.agent_ids[a, m] = by_name
            found.keys[a, m] = digest(by_name, mdp_ids[m], observer_code.name, shared)
            found.trace_keys[a, m] = digest(by_trace, mdp_ids[m], observer_code.trace, shared)
    return found


def observers(groups: list[Group]) -> str:
    """The identity of the measures and the start, as JSON, for `combine` to compare.

    A trace depends on the sizes of the MDP and of the agent's state. So one more is taken in a
    setting that all results have in common, if the code can run there.
    """
    rules = groups[0].rules
    traces = {}
    for group in groups:
        state = jax.tree.map(np.shape, named_leaves(group.inspection.state.agent))
        traces[digest(problem_of(group.widest), state)] = group.inspection.observer_code.trace
    with contextlib.suppress(ValueError):
        common = inspect(rules._replace(agent=_COMMON_AGENT), _COMMON_PROBLEM)
        traces["common"] = common.observer_code.trace
    identity = {
        "settings": digest(describe(rules.measures)),
        "is_released": groups[0].inspection.observer_code.is_released,
        "traces": traces,
    }
    return json.dumps(identity, sort_keys=True)
