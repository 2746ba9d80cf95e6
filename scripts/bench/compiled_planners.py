"""The speed baseline for agents that plan: UCBVI, RLSVI and PSRL with exact regret, in Numba.

The settings are the library's defaults. Counts are kept only for the outcomes that a row can have,
so an episode of UCBVI or RLSVI costs H x S x A x outcomes. Change it only to make it faster.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from bench.compiled_loop import _gaps, _uniform

AGENTS = UCBVI, RLSVI, PSRL = 0, 1, 2
_TIE = 1e-9


def final_regret(
    transitions: NDArray[np.float64],  # [1, 1 or H, S, A, S]
    rewards: NDArray[np.float64],  # [1, 1 or H, S, A], in [0, 1]
    horizon: int,
    *,
    episodes: int,
    seeds: int,
    agent: int,
) -> NDArray[np.float64]:
    """Return the regret after `episodes` episodes from state 0, shaped [seeds]."""
    (p,), (r,) = transitions, rewards
    successors = np.argsort(-p, axis=-1, kind="stable")[..., : int((p > 0).sum(-1).max())]
    probs = np.take_along_axis(p, successors, axis=-1)
    return _simulate(
        np.ascontiguousarray(successors, np.uint32),
        probs.astype(np.float32),
        probs.cumsum(-1).astype(np.float32),
        np.ascontiguousarray(r),
        _gaps(transitions, rewards, horizon)[0],
        episodes,
        seeds,
        agent,
    )


@numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True)
def _simulate(successors, probs, cdf, rewards, gaps, episodes, seeds, agent):
    horizon, num_states, num_actions = gaps.shape
    width, last_layer = successors.shape[-1], len(rewards) - 1
    totals = np.zeros(seeds)
    for run in numba.prange(seeds):
        counter = np.full(1, np.uint64(run) << np.uint64(40))
        moves = np.zeros((horizon, num_states, num_actions, width))
        visits, earned = np.zeros(gaps.shape), np.zeros(gaps.shape)
        inverse, base, spread = np.zeros(gaps.shape), np.zeros(gaps.shape), np.zeros(gaps.shape)
        for h in range(horizon):
            base[h], spread[h] = (horizon - h) * (agent == UCBVI), 1 + horizon - h
        v, q = np.zeros((horizon + 1, num_states)), np.zeros(num_actions)
        policy = np.zeros((horizon, num_states), np.uint8)
        loss = np.zeros((horizon + 1, num_states), np.float32)
        stale, total = True, 0.0
        for _ in range(episodes):
            for h in range(horizon - 1, -1, -1):
                layer, mean = min(h, last_layer), v[h + 1].mean()
                for s in range(num_states):
                    for a in range(num_actions):
                        n, ahead = visits[h, s, a], 0.0
                        if agent == PSRL:
                            ahead, mass = _prior_share(v[h + 1], counter)
                            for j in range(width):
                                if moves[h, s, a, j]:
                                    weight = _gamma(moves[h, s, a, j], counter)
                                    ahead += weight * v[h + 1, successors[layer, s, a, j]]
                                    mass += weight
                            wins = _gamma(1 + earned[h, s, a], counter)
                            losses = _gamma(1 + n - earned[h, s, a], counter)
                            q[a] = wins / (wins + losses) + ahead / mass
                            continue
                        for j in range(width):
                            ahead += moves[h, s, a, j] * v[h + 1, successors[layer, s, a, j]]
                        q[a] = base[h, s, a] + (ahead * inverse[h, s, a] if n else mean)
                        if agent == RLSVI:
                            q[a] += spread[h, s, a] * _normal(counter)
                    top, best = q[0], 0
                    for a in range(1, num_actions):
                        if q[a] > top + _TIE:
                            top, best = q[a], a
                    v[h, s] = top if agent == PSRL else min(top, horizon)
                    stale |= best != policy[h, s]
                    policy[h, s] = best
                if stale:
                    for s in range(num_states):
                        a = policy[h, s]
                        w = gaps[h, s, a]
                        for j in range(width):
                            w += probs[layer, s, a, j] * loss[h + 1, successors[layer, s, a, j]]
                        loss[h, s] = w
            total += loss[0, 0]
            stale, x = False, np.uint32(0)
            for h in range(horizon):
                layer, a, u, pick = min(h, last_layer), policy[h, x], _draw(counter), 0
                for j in range(width - 1):
                    pick += u >= cdf[layer, x, a, j]
                reward = rewards[layer, x, a]
                moves[h, x, a, pick] += 1
                visits[h, x, a] += 1
                earned[h, x, a] += 1.0 * (_draw(counter) < reward) if agent == PSRL else reward
                n, cap = visits[h, x, a], horizon - h
                inverse[h, x, a] = 1 / n
                bonus = min(1 / np.sqrt(n) + cap / n, cap) if agent == UCBVI else 0.0
                base[h, x, a] = earned[h, x, a] / n + bonus
                spread[h, x, a] = 1 / np.sqrt(n + 1) + cap / (n + 1)
                x = successors[layer, x, a, pick]
        totals[run] = total
    return totals


@numba.njit(inline="always")
def _draw(counter):
    """A float32 strictly between 0 and 1, to 23 bits."""
    counter[0] += np.uint64(1)
    return _uniform(counter[0]) * np.float32(1 - 2.0**-23) + np.float32(2.0**-24)


@numba.njit(inline="always")
def _normal(counter):
    radius = np.sqrt(np.float32(-2) * np.log(_draw(counter)))
    return radius * np.cos(np.float32(2 * np.pi) * _draw(counter))


@numba.njit(fastmath=True, error_model="numpy")
def _gamma(shape, counter):
    """Marsaglia and Tsang's method, for shapes of at least 1."""
    if shape == 1:
        return -np.float64(np.log(_draw(counter)))
    d = shape - 1 / 3
    while True:
        z, u = _normal(counter), _draw(counter)
        cube = (1 + z / np.sqrt(9 * d)) ** 3
        if cube > 0 and (
            u < 1 - 0.0331 * z**4 or np.log(u) < z * z / 2 + d * (1 - cube + np.log(cube))
        ):
            return d * cube


@numba.njit(fastmath=True, error_model="numpy")
def _prior_share(values, counter):
    """The sums of g * values and of g, for g ~ Gamma(1/S) at each state, by breaking a stick."""
    mass = left = _gamma(1.0, counter)
    total = 0.0
    while left > 1e-7 * mass:
        piece = left * _draw(counter)
        total += piece * values[min(int(_draw(counter) * len(values)), len(values) - 1)]
        left -= piece
    return total, mass - left
