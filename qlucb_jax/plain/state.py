"""What decides a run, and what it carries between episodes. A checkpoint holds the latter."""

import math
from collections.abc import Container
from typing import Any, NamedTuple
from urllib.parse import quote

import jax
from jax import Array

from qlucb_jax.agents.phases import learner_of
from qlucb_jax.agents.protocol import Agent, AgentState, Entries, Problem
from qlucb_jax.mdps import MDP
from qlucb_jax.measures import Measure
from qlucb_jax.starts import Start

MeasureState = Any  # CellSums, or whichever pytree a Measure keeps

_CELL = ("step", "state", "action")
_DIMENSIONS = {
    **dict.fromkeys(("policy", "q", "visits", "cells"), _CELL),
    **dict.fromkeys(("totals", "trajectories"), ("step",)),
    "v": ("step_or_end", "state"),
    "entries": ("step", "state"),
    "losses": ("state",),
    "arrivals": ("step", "next_state"),
    **dict.fromkeys(("counts", "successors", "own_counts"), ("layer", "slot", "cell")),
    **dict.fromkeys(("reward_sums", "reward_squares", "own_sums"), ("layer", "cell")),
}


class Rules(NamedTuple):
    """The code of a run. With an MDP and a key, it decides every number."""

    agent: Agent
    measures: dict[str, Measure]
    start: Start | None

    def check(self, mdp: MDP, episodes: int) -> None:
        """Raise a ValueError if the agent or a measure does not suit this MDP."""
        self.agent.check(problem_of(mdp), episodes)
        for measure in self.measures.values():
            measure.check(self.agent, mdp)

    @property
    def needs_losses(self) -> bool:
        return any(measure.needs_losses for measure in self.measures.values())

    @property
    def start_sees_policy(self) -> bool:
        return self.start is not None and self.start.watches_policy

    @property
    def start_sees_previous(self) -> bool:
        """A start may not see the agent's random draw, so it gets the last episode's policy."""
        return self.start_sees_policy and learner_of(self.agent).samples_policy


class CellSums(NamedTuple):
    """The state of a CellMeasure."""

    cells: Entries  # each [H, S, A]
    totals: Entries  # each [H]


class SeenPolicy(NamedTuple):
    policy: Array  # actions [H, S] or probabilities [H, S, A]
    losses: Array  # [S]: V* − V^π at the first step, in the MDP's units


class RunState(NamedTuple):
    """With the seed and the number of episodes played, this is all that a run needs to go on."""

    agent: AgentState
    measures: dict[str, MeasureState]
    regret: Array  # on the agent's scale, as is the next
    episode_gap: Array
    previous: SeenPolicy | None  # if `Rules.start_sees_previous`


def problem_of(mdp: MDP) -> Problem:
    return Problem(
        horizon=mdp.horizon,
        num_states=mdp.num_states,
        num_actions=mdp.num_actions,
        stationary=mdp.stationary,
        noisy_rewards=mdp.reward_noise is not None,
    )


def size_in_bytes(tree: object) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def named_leaves(tree: object) -> dict[str, Any]:
    """Each array of a pytree under its path, such as "agent.cells.average"."""
    return {
        quote(jax.tree_util.keystr(path, simple=True, separator="."), safe=" #"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def dimensions(name: str, shape: tuple[int, ...], problem: Problem) -> tuple[str, ...]:
    """The axes of one run's array of this name. Those with no known meaning are numbered."""
    lengths: dict[str, Container[int]] = {
        "step": [problem.horizon],
        "step_or_end": [problem.horizon + 1],
        "layer": [1, problem.horizon],
        "state": [problem.num_states],
        "next_state": [problem.num_states],
        "slot": range(2**31),
        "action": [problem.num_actions],
        "cell": [problem.num_states * problem.num_actions],
    }
    known = next((_DIMENSIONS[part] for part in name.split(".") if part in _DIMENSIONS), ())
    known = known[: len(shape)]
    if any(length not in lengths[dim] for dim, length in zip(known, shape, strict=False)):
        known = ()
    return (*known, *(f"{name}_{axis}" for axis in range(len(known), len(shape))))
