"""`ql.learner`: an agent without the simulator, for episodes that you play or have logged."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from qlucb_jax import sampling
from qlucb_jax._checks import one_of, whole, within
from qlucb_jax._precision import in_64_bit_mode, is_traced, own_settings, require_64_bit_mode
from qlucb_jax.agents.cell_protocol import CellAgent
from qlucb_jax.agents.model import ModelState
from qlucb_jax.agents.phases import PhasedAgent, learner_of
from qlucb_jax.agents.protocol import Agent, Problem, Trajectory
from qlucb_jax.agents.warm_start import has_warm_start
from qlucb_jax.identity.computation import Recorder
from qlucb_jax.identity.protocol import require_agent, trace_agent
from qlucb_jax.mdps.mdp import agents_range
from qlucb_jax.plain import faults
from qlucb_jax.plain import learner as plain
from qlucb_jax.plain.cells import CellState
from qlucb_jax.plain.faults import NEVER, Faults
from qlucb_jax.plain.learner import LearnerState
from qlucb_jax.record import MAX_EPISODES

T = TypeVar("T")


def learner(
    agent: Agent,
    *,
    num_states: int,
    num_actions: int,
    horizon: int,
    episodes: int | None = None,
    stationary: bool = False,
    reward_range: tuple[float, float] = (0, 1),
) -> "Learner":
    """Any agent as `init`, `act` and `update`, for episodes that come from elsewhere.

    Args:
        agent: One agent.
        num_states: S. States count from 0.
        num_actions: A. Actions count from 0.
        horizon: The most steps in an episode, H.
        episodes: The K that the agent plans for, if its bonus has one.
        stationary: Whether every step has the same transitions and rewards, as `pooled` needs.
        reward_range: The least and the greatest reward of one step.

    Example:
        >>> learner = ql.learner(ql.agents.OptQL(), num_states=2, num_actions=2, horizon=1)
        >>> state = learner.init(ql.key(0))
        >>> action = learner.act(state, 0, 1)
        >>> state = learner.update(state, [1], [action], [0.5], [0])
    """
    require_agent(agent)
    one_of("stationary", stationary, (False, True))
    within("reward_range", reward_range, -np.inf)
    if np.shape(reward_range) != (2,) or reward_range[0] > reward_range[1]:
        raise ValueError(f"reward_range must be (least, greatest), got {reward_range!r}")
    problem = Problem(
        horizon=whole("horizon", horizon),
        num_states=whole("num_states", num_states),
        num_actions=whole("num_actions", num_actions),
        stationary=bool(stationary),
    )
    if episodes is not None:
        agent = agent.planning_for(whole("episodes", episodes, 1, MAX_EPISODES))
    elif agent.planning_for(1) is not agent:
        raise ValueError(f"the bonus of {type(agent).__name__} depends on K: pass episodes=")
    agent.check(problem, int(episodes or 1))
    return Learner(agent, problem, (float(reward_range[0]), float(reward_range[1])))


class Learner:
    """Checks its arguments, and calls the plain learner. Make one with `ql.learner`.

    Its methods work under `jit`, `vmap` and `lax.scan` in 64-bit mode. Outside that mode, states
    hold read-only NumPy arrays, since JAX would round its own.
    """

    def __init__(self, agent: Agent, problem: Problem, reward_range: tuple[float, float]) -> None:
        self._name = type(learner_of(agent)).__name__
        self._reward_range = reward_range
        self._offset, self._scale = agents_range(*reward_range)
        self._problem = dataclasses.replace(problem, zero_reward=-self._offset / self._scale)
        sampling.require_known_streams()
        with own_settings():
            self._agent = plain.with_float_fields(agent)
            if not jax.config.values["jax_disable_jit"]:
                trace_agent(Recorder(), self._agent, self._problem)
        # Each learner compiles for itself, so that it never runs the code of an earlier agent.
        self._init = jax.jit(partial(_init, self._problem))
        self._update = jax.jit(partial(_update, self._problem))
        self._policy = jax.jit(partial(_policy, self._problem))
        self._draw = jax.jit(_draw)

    def init(self, key: Array, q: ArrayLike | None = None) -> LearnerState:
        """The state before any episode.

        Args:
            key: The source of all the agent's own randomness.
            q: A table `[H, S, A]` that replaces a model-free agent's initial Q. Like `state.q`, it
                is for rewards mapped onto [0, 1].
        """
        if q is not None:
            q = self._checked_table(q)
        return self._sound(*self._call(self._init, self._agent, sampling.key_words(key), q))

    def policy(self, state: LearnerState) -> Array:
        """The next episode's policy: `state.policy`, unless the agent is about to restart.

        Args:
            state: The learner's state.
        """
        self._require_state(state)
        if isinstance(self._agent, PhasedAgent):
            return self._call(self._policy, self._agent, state)  # type: ignore[no-any-return]
        policy: Array = state.policy
        return policy

    def act(
        self, state: LearnerState, step: ArrayLike, x: ArrayLike, key: Array | None = None
    ) -> int | Array:
        """The action at `step` in state `x`. Outside `jit` and `vmap`, it is an int.

        Args:
            state: The learner's state.
            step: The step within the episode, from 0.
            x: The environment's state.
            key: A new random key for each call. Only a stochastic policy needs one.
        """
        policy = self.policy(state)
        step = _indices("step", step, self._problem.horizon, rank=0)
        x = _indices("the state x", x, self._problem.num_states, rank=0)
        is_stochastic = jnp.issubdtype(policy.dtype, jnp.floating)
        if is_stochastic and key is None:
            raise ValueError(f"{self._name} acts at random: pass act a new key for each step")
        if not (is_stochastic or is_traced(policy, step, x)):
            return int(np.asarray(policy)[step, x])
        action: Array = self._call(self._draw, policy, step, x, key if is_stochastic else None)
        return action if is_traced(action) else int(action)

    def update(
        self,
        state: LearnerState,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_states: ArrayLike,
        *,
        length: ArrayLike | None = None,
    ) -> LearnerState:
        """The state after learning from one episode, whose actions need not be the agent's own.

        An episode of fewer than H steps has ended: the value after it is 0 in your units. Traced
        values cannot be refused, so one that is out of range puts NaN in the tables.

        Args:
            state: The learner's state before the episode.
            states: The state at each step.
            actions: The action taken there.
            rewards: The reward that followed, in your units.
            next_states: The state that followed.
            length: The steps that count, if the four are padded, as for `lax.scan` or `vmap`.
        """
        self._require_state(state)
        given = Trajectory(*map(_as_array, (states, actions, rewards, next_states)))
        shapes = {name: x.shape for name, x in given._asdict().items()}
        if len(set(shapes.values())) > 1 or given.states.ndim != 1:
            raise ValueError(f"an episode needs one of each for every step, got shapes {shapes}")
        steps = whole(
            "the number of steps in an episode", len(given.states), 1, self._problem.horizon
        )
        if not is_traced(length):
            length = steps if length is None else whole("length", np.asarray(length), 1, steps)
            given = Trajectory(*(x[:length] for x in given))
        with own_settings():
            trajectory = self._checked_episode(given, length)
        may_end = is_traced(length) or length != self._problem.horizon
        if may_end and not plain.handles_endings(self._agent):
            raise ValueError(
                f"{self._name} cannot learn from an episode that ends early: let its `update` "
                "skip the state numbered S, and set handles_endings = True"
            )
        return self._sound(*self._call(self._update, self._agent, state, trajectory, length))

    def _checked_episode(self, given: Trajectory, length: ArrayLike | None) -> Trajectory:
        """The episode padded to H steps, on the agent's scale."""
        problem = self._problem
        low, high = self._reward_range
        slack = 1e-6 * self._scale  # for rewards that were stored as float32
        xp = jnp if is_traced(given, length) else np
        limits = {
            "states": problem.num_states,
            "actions": problem.num_actions,
            "next_states": problem.num_states,
        }
        is_valid = (given.rewards >= low - slack) & (given.rewards <= high + slack)
        if xp is np and not is_valid.all():
            step = int(is_valid.argmin())
            raise ValueError(
                f"the reward {given.rewards[step]} at step {step} is outside reward_range="
                f"({low:g}, {high:g}): give ql.learner the true range"
            )
        if length is not None:
            is_valid &= xp.isin(length, xp.arange(1, len(given.states) + 1))
        checked = {}
        for name, limit in limits.items():
            values = getattr(given, name)
            if not is_traced(length):
                _indices(name, values, limit, rank=1)
            values = values.astype(float)  # a narrow integer could not hold the limit
            is_valid &= (values >= 0) & (values < limit)
            checked[name] = xp.clip(values, 0, limit - 1).astype(np.int32)
        rewards = (given.rewards.astype(float) - self._offset) / self._scale
        checked["rewards"] = xp.where(is_valid, rewards, np.nan)
        padding = (0, problem.horizon - len(given.states))
        return Trajectory(**{name: xp.pad(x, padding) for name, x in checked.items()})

    def _checked_table(self, q: ArrayLike) -> Array:
        if not isinstance(learner_of(self._agent), CellAgent):
            raise ValueError(f"{self._name} keeps no Q to start from: update it on logged episodes")
        if has_warm_start(self._agent):
            raise ValueError("a WarmStart begins from its own state: leave out q")
        shape = (self._problem.horizon, self._problem.num_states, self._problem.num_actions)
        if np.shape(q) != shape:
            raise ValueError(f"q must have the shape [H, S, A] = {shape}, got {np.shape(q)}")
        if not is_traced(q) and np.isnan(q).any():
            raise ValueError("q holds NaN: give every cell a value")
        return _as_array(q).astype(float)

    def _require_state(self, state: LearnerState) -> None:
        sizes = (self._problem.horizon, self._problem.num_states, self._problem.num_actions)
        fits = isinstance(state, LearnerState) and state.policy.shape[:2] == sizes[:2]
        if fits and isinstance(state.agent_state, CellState | ModelState):
            fits = state.agent_state.q.shape == sizes
        if not fits:
            raise ValueError(
                f"state must come from this learner's init or update, with (H, S, A) = {sizes}"
            )

    def _call(self, function: Callable[..., T], *arguments: object) -> T:
        if is_traced(arguments):
            require_64_bit_mode("a learner under jit, vmap or scan")
        with own_settings():
            result = function(*arguments)
        if is_traced(result):
            require_64_bit_mode("a learner under jit, vmap or scan")
        return result if in_64_bit_mode() else jax.device_get(result)

    def _sound(self, state: LearnerState, found: Faults) -> LearnerState:
        if not is_traced(found) and min(map(int, jax.tree.leaves(found))) < NEVER:
            raise ValueError(f"the agent {self._name} went wrong: {found.explain()}")
        return state


def _init(
    problem: Problem, agent: Agent, key_words: Array, q: Array | None
) -> tuple[LearnerState, Faults]:
    no_fingerprint = jnp.zeros(2, jnp.uint32)
    state = plain.init(agent, problem, sampling.run_stream(key_words, no_fingerprint), q)
    return state, faults.find(state.agent_state, problem.num_actions, 0)


def _update(
    problem: Problem, agent: Agent, state: LearnerState, trajectory: Trajectory, length: Array
) -> tuple[LearnerState, Faults]:
    state, trajectory = jax.tree.map(jnp.asarray, (state, trajectory))
    if isinstance(planner := state.agent_state, ModelState):  # from `simulate`, it may be sparse
        state = dataclasses.replace(state, agent_state=planner.with_dense_counts())
    steps = jnp.maximum(jnp.int32(length), 1)  # so that a length of 0 leaves its NaN
    state = plain.update(agent, problem, state, trajectory, steps)
    return state, faults.find(state.agent_state, problem.num_actions, state.episodes_played)


def _policy(problem: Problem, agent: Agent, state: LearnerState) -> Array:
    return jnp.asarray(
        plain.next_phase(agent, problem, jax.tree.map(jnp.asarray, state)).state.policy
    )


def _draw(policy: Array, step: Array, x: Array, key: Array | None) -> Array:
    draw = jnp.uint32(0) if key is None else jax.random.bits(key, (), jnp.uint32)
    return plain.act(jnp.asarray(policy), step, x, draw)


def _as_array(values: ArrayLike) -> Array:
    """A NumPy array, unless it is traced: JAX would round float64 outside 64-bit mode."""
    array: Array = jnp.asarray(values) if is_traced(values) else np.asarray(values)  # type: ignore[assignment]
    if array.dtype.kind not in "biuf":
        raise ValueError(f"expected numbers, got {values!r:.60}")
    return array


def _indices(name: str, values: ArrayLike, limit: int, rank: int) -> Array:
    """Whole numbers below `limit`."""
    array = _as_array(values)
    if array.ndim != rank:
        raise ValueError(f"{name} must be one number, got shape {array.shape}: use jax.vmap")
    if not is_traced(array):
        for value in array[(array < 0) | (array >= limit) | (array % 1 != 0)].tolist()[:1]:
            whole(f"each of {name}" if rank else name, value, 0, limit - 1)
    return array.astype(np.int32)
