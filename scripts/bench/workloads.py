"""The benchmark's workloads as plain arrays."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Tables = tuple[NDArray[np.float64], NDArray[np.float64]]  # [M, 1 or H, S, A, S], [M, 1 or H, S, A]


@dataclass(frozen=True)
class Workload:
    transitions: NDArray[np.float64]
    rewards: NDArray[np.float64]
    horizon: int
    episodes: int
    seeds: int
    c1: float

    @property
    def steps(self) -> int:
        return len(self.rewards) * self.seeds * self.episodes * self.horizon


def river(states: int) -> Tables:
    p, r = np.zeros((states, 2, states)), np.zeros((states, 2))
    for s in range(states):
        p[s, 0, max(s - 1, 0)] = 1
    for s in range(1, states - 1):
        p[s, 1, s - 1 : s + 2] = 0.05, 0.6, 0.35
    p[0, 1, :2] = p[-1, 1, -2:] = 0.4, 0.6
    r[0, 0], r[-1, 1] = 0.005, 1
    return p[None, None], r[None, None]


def grid(rows: int, columns: int, success: float) -> Tables:
    states = rows * columns
    p, r = np.zeros((states, 4, states)), np.zeros((states, 4))
    for s in range(states):
        row, column = divmod(s, columns)
        cells = [(row, column - 1), (row, column + 1), (row + 1, column), (row - 1, column)]
        open_moves = {
            a: i * columns + j
            for a, (i, j) in enumerate(cells)
            if 0 <= i < rows and 0 <= j < columns
        }
        for a in range(4):
            if a in open_moves:
                p[s, a, list(open_moves.values())] = (1 - success) / (len(open_moves) - 1)
                p[s, a, open_moves[a]] = success
            else:
                p[s, a, s] = 1
    r[-1] = 1
    return p[None, None], r[None, None]


def random(mdps: int, layers: int, states: int, actions: int, branching: int, seed: int) -> Tables:
    rng = np.random.default_rng(seed)
    cells = (mdps, layers, states, actions)
    p = np.zeros((*cells, states))
    successors = rng.random(p.shape).argsort(-1)[..., :branching]
    np.put_along_axis(p, successors, rng.dirichlet(np.ones(branching), cells), axis=-1)
    return p, rng.random(cells)


WORKLOADS = {
    "river": Workload(*river(6), horizon=20, episodes=2000, seeds=4096, c1=0.002),
    "grid": Workload(*grid(10, 5, 0.85), horizon=100, episodes=1000, seeds=256, c1=0.0002),
    "dense": Workload(
        *random(1, 10, 15, 10, 15, 0), horizon=10, episodes=4000, seeds=1024, c1=0.005
    ),
    "sparse": Workload(*random(1, 1, 200, 4, 3, 1), horizon=20, episodes=500, seeds=512, c1=0.002),
    "many-mdps": Workload(
        *random(256, 1, 20, 4, 3, 2), horizon=10, episodes=2000, seeds=8, c1=0.005
    ),
    "few-seeds": Workload(*river(6), horizon=20, episodes=500_000, seeds=8, c1=0.002),
}


# Ten long runs on one small step-dependent MDP, as papers have them. The bonus is about √(H³/t).
TEN_SEEDS = {
    f"H={h} S={s} A={a}": Workload(*random(1, h, s, a, s, 5), h, episodes, seeds=10, c1=0.15)
    for h, s, a, episodes in (
        (2, 3, 3, 1_000_000),
        (5, 5, 5, 600_000),
        (7, 8, 6, 500_000),
        (10, 15, 10, 300_000),
    )
}

# For compiled_planners.py, which ignores c1. PSRL plays a quarter of the episodes.
PLANNERS = {
    name: replace(WORKLOADS[name], episodes=episodes, seeds=seeds)
    for name, episodes, seeds in (
        ("river", 400, 256),
        ("grid", 60, 32),
        ("sparse", 40, 32),
        ("dense", 400, 64),
    )
}


def drawn(seed: int) -> Workload:
    """A workload of random shape, with a bonus that learns and about a second of work."""
    rng = np.random.default_rng(seed)
    ranges = (2, 300), (2, 12), (2, 60), (256, 8192)
    states, actions, horizon, runs = (round(np.exp(rng.uniform(*np.log(r)))) for r in ranges)
    small = states <= 40
    branching = states if small and rng.random() < 0.5 else min(states, int(rng.integers(2, 6)))
    layers = horizon if small and rng.random() < 0.3 else 1
    mdps = 64 if small and rng.random() < 0.3 else 1
    episodes = max(100, round(1e9 / (runs * horizon * (20 + states))))
    iota = np.log(states * actions * horizon * episodes / 0.05)
    c1 = float(1 / np.sqrt(2 * horizon**3 * iota))  # a bonus of 1/sqrt(t)
    tables = random(mdps, layers, states, actions, branching, seed)
    return Workload(*tables, horizon, episodes, seeds=runs // mdps, c1=c1)


def extreme(seed: int) -> Workload:
    """As `drawn`, over S to 1,000, A to 20, H from 1 to 200, and 1 to 100,000 runs."""
    rng = np.random.default_rng(seed)
    ranges = (2, 1000), (2, 20), (1, 200), (1, 100_000)
    states, actions, horizon, runs = (round(np.exp(rng.uniform(*np.log(r)))) for r in ranges)
    branching = states if rng.random() < 0.3 else min(states, int(rng.integers(2, 6)))
    size = states * actions * states
    layers = horizon if size * horizon < 2e6 and rng.random() < 0.3 else 1
    mdps = min(runs, 64) if size * layers < 1e5 and rng.random() < 0.3 else 1
    episode_cost = horizon * (20 + states * min(branching, 3 + branching / 16) / 3)
    runs = max(mdps, min(runs, int(4e7 / episode_cost)))
    episodes = max(50, round(1e9 / (max(runs, 2) * episode_cost)))
    iota = np.log(states * actions * horizon * episodes / 0.05)
    c1 = float(1 / np.sqrt(2 * horizon**3 * iota))
    tables = random(mdps, layers, states, actions, branching, seed)
    return Workload(*tables, horizon, episodes, seeds=runs // mdps, c1=c1)
