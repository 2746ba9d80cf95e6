"""Agents that wrap another, and decide when it starts afresh."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
from jax import Array

from qlucb_jax.agents.protocol import Agent, Problem


@dataclass(frozen=True)
class PhasedAgent(Agent, ABC):
    """Restarts another agent on a schedule of episodes. That agent may be a phased one too."""

    agent: Agent

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.agent, Agent):
            raise ValueError(f"agent must be an agent such as UCBHoeffding(), got {self.agent!r}")

    def phase(self, episode: Array, problem: Problem) -> Agent:
        """The agent, with the hyperparameters that it has in `episode`, counted from 1."""
        return self.agent

    @abstractmethod
    def restarts(self, episode: Array) -> Array:
        """Whether the agent forgets everything just before `episode`."""

    def episode_in_phase(self, episode: Array) -> Array:
        """The number that `episode` has for the schedule of a phased agent inside this one."""
        return episode

    def planning_for(self, episodes: int) -> Self:
        return super().planning_for(episodes).around(self.agent.planning_for(episodes))

    def check(self, problem: Problem, episodes: int) -> None:
        self.agent.check(problem, episodes)

    def around(self, agent: Agent) -> Self:
        """The same schedule around another agent."""
        if agent is self.agent:
            return self
        changed = copy.copy(self)
        object.__setattr__(changed, "agent", agent)
        return changed


def layers_of(agent: Agent) -> list[Agent]:
    """The agent, and each one inside it."""
    return [agent, *layers_of(agent.agent)] if isinstance(agent, PhasedAgent) else [agent]


def learner_of(agent: Agent) -> Agent:
    """The agent that does the learning."""
    return layers_of(agent)[-1]


def layers_in(agent: Agent, problem: Problem, episode: Array) -> Iterator[tuple[Agent, Array]]:
    """`layers_of` the agent as they are in `episode`, each with its own number for that episode."""
    yield agent, episode
    if isinstance(agent, PhasedAgent):
        inner = agent.phase(episode, problem)
        yield from layers_in(inner, problem, jnp.int32(agent.episode_in_phase(episode)))


def in_episode(agent: Agent, problem: Problem, episode: Array) -> Agent:
    """The agent that learns in `episode`, with the hyperparameters that it has there."""
    *_, (learner, _) = layers_in(agent, problem, episode)
    return learner


def restarts_before(agent: Agent, problem: Problem, episode: Array) -> Array:
    """Whether any of the agent's schedules makes it forget everything just before `episode`."""
    restarts = jnp.bool_(False)
    for layer, own_episode in layers_in(agent, problem, episode):
        if isinstance(layer, PhasedAgent):
            restarts |= jnp.asarray(layer.restarts(own_episode), bool)
    return jnp.asarray(restarts)
