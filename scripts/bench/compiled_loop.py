"""The speed baseline: UCB-Hoeffding with exact regret as a hand-tuned Numba loop.

It uses every core, float64 tables, an inline generator and sparse or vectorised backups, and
re-evaluates only the layers whose policy changed. Change it only to make it faster.
"""

import numba
import numpy as np
from numpy.typing import NDArray


def final_regret(
    transitions: NDArray[np.float64],  # [M, 1 or H, S, A, S]
    rewards: NDArray[np.float64],  # [M, 1 or H, S, A]
    horizon: int,
    *,
    episodes: int,
    seeds: int,
    c1: float,
    delta: float = 0.05,
) -> NDArray[np.float64]:
    """Return the regret after `episodes` episodes from state 0, shaped [M, seeds]."""
    num_mdps, _, num_states, num_actions, _ = transitions.shape
    if transitions.shape[:-1] != rewards.shape or num_actions > 256:
        raise ValueError(
            "transitions and rewards must have the same layers, and at most 256 actions"
        )
    width = int((transitions > 0).sum(-1).max())
    dense = 3 * width > num_states
    successors = np.argsort(-transitions, axis=-1, kind="stable")[..., :width]
    probs = np.take_along_axis(transitions, successors, axis=-1)
    iota = np.log(num_states * num_actions * horizon * episodes / delta)
    return _simulate(
        np.ascontiguousarray(successors, np.uint32),
        np.ascontiguousarray(transitions if dense else probs, np.float32),
        probs.cumsum(-1).astype(np.float32),
        np.ascontiguousarray(rewards),
        _gaps(transitions, rewards, horizon),
        episodes,
        seeds,
        c1 * np.sqrt(2 * horizon**3 * iota),
        dense,
    ).reshape(num_mdps, seeds)


def _gaps(
    transitions: NDArray[np.float64], rewards: NDArray[np.float64], horizon: int
) -> NDArray[np.float32]:
    """Return V* - Q*, shaped [M, H, S, A]."""
    value = np.zeros((len(rewards), rewards.shape[2]))
    gaps = []
    for h in reversed(range(horizon)):
        layer = min(h, rewards.shape[1] - 1)
        q = rewards[:, layer] + np.einsum("msay,my->msa", transitions[:, layer], value)
        value = q.max(-1)
        gaps.append(value[..., None] - q)
    return np.stack(gaps[::-1], axis=1).astype(np.float32)


@numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True)
def _simulate(successors, probs, cdf, rewards, gaps, episodes, seeds, beta1, dense):
    num_mdps, horizon, num_states, num_actions = gaps.shape
    width, last_layer = successors.shape[-1], rewards.shape[1] - 1
    totals = np.zeros(num_mdps * seeds)
    for run in numba.prange(num_mdps * seeds):
        m = run // seeds
        counter = np.uint64(run) << np.uint64(40)
        q = np.empty((horizon, num_states, num_actions))
        v = np.zeros((horizon + 1, num_states))
        visits = np.zeros((horizon, num_states, num_actions), np.int32)
        policy = np.zeros((horizon, num_states), np.uint8)
        loss = np.zeros((horizon + 1, num_states), np.float32)  # V* - V^policy
        for h in range(horizon):
            q[h] = horizon - h
            v[h] = horizon - h
        stale, total = horizon - 1, 0.0
        for _ in range(episodes):
            for h in range(stale, -1, -1):
                layer = min(h, last_layer)
                for s in range(num_states):
                    a = policy[h, s]
                    w = gaps[m, h, s, a]
                    if dense:
                        for y in range(num_states):
                            w += probs[m, layer, s, a, y] * loss[h + 1, y]
                    else:
                        for j in range(width):
                            w += (
                                probs[m, layer, s, a, j]
                                * loss[h + 1, successors[m, layer, s, a, j]]
                            )
                    loss[h, s] = w
            total += loss[0, 0]
            stale, x = -1, np.uint32(0)
            for h in range(horizon):
                layer, a = min(h, last_layer), policy[h, x]
                counter += np.uint64(1)
                u = _uniform(counter)
                pick = 0
                for j in range(width - 1):
                    pick += u >= cdf[m, layer, x, a, j]
                following = successors[m, layer, x, a, pick]
                visits[h, x, a] += 1
                t = visits[h, x, a]
                target = rewards[m, layer, x, a] + v[h + 1, following] + beta1 / np.sqrt(t)
                q[h, x, a] += (horizon + 1) / (horizon + t) * (target - q[h, x, a])
                best, top = 0, q[h, x, 0]
                for b in range(1, num_actions):
                    if q[h, x, b] > top:
                        best, top = b, q[h, x, b]
                v[h, x] = min(top, horizon - h)
                policy[h, x] = best
                if best != a:
                    stale = h
                x = following
        totals[run] = total
    return totals


@numba.njit(inline="always")
def _uniform(counter):
    """SplitMix64 of `counter`, as a float32 in [0, 1)."""
    z = counter * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float32(z >> np.uint64(40)) * np.float32(2.0**-24)
