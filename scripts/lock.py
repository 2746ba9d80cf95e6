"""Episodes until a combination lock is learned: exponential in H for ε-greedy, and not for UCB."""

import qlucb_jax as ql

AGENTS = {"ε-greedy": ql.agents.EpsilonGreedy(), "UCB-Hoeffding": ql.agents.UCBHoeffding(c1=1e-4)}


def learning_times(horizon, episodes, seeds=64):
    """Each agent's median episodes until its policy opens the lock at least a tenth of the time."""
    lock = ql.mdps.combination_lock(horizon)
    results = ql.run(AGENTS, lock, episodes=episodes, seeds=seeds, measure="episode_gap")
    return ql.stats.episodes_to_gap(results, 0.9).median("seed").values[:, 0]


if __name__ == "__main__":
    print(f"| H | {' | '.join(AGENTS)} |\n|---|---|---|")
    for horizon in (4, 8, 12, 16):
        print("| {} | {:,.0f} | {:,.0f} |".format(horizon, *learning_times(horizon, 200_000)))
