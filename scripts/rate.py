"""Show the √K rate at the certified c1 beside the bound, and the hard family beside its own.

On one MDP regret turns logarithmic, so the rate is that of the worst of 25 reward gaps, with a
separate run for each K.
"""

import numpy as np

import qlucb_jax as ql

EPISODES = np.geomspace(1e3, 1e6, 7).round().astype(int)
SEEDS = 64


def bandit(gap):
    rewards = [[(1 - gap) / 2, (1 + gap) / 2]]
    return ql.mdps.from_arrays(np.ones((1, 2, 1)), rewards, horizon=2, name=f"{gap:.3g}")


def worst_regrets(episodes=EPISODES):
    """The largest regret over the gaps, for each K. Nothing is random, so one seed is enough."""
    mdps, agent = [bandit(gap) for gap in np.geomspace(0.001, 1, 25)], ql.agents.UCBHoeffding()
    runs = (ql.run(agent, mdps, episodes=k, seeds=1, record=1) for k in episodes)
    return np.array([float(results.regret.max()) for results in runs])


def exponent(episodes, regrets):
    return np.polyfit(np.log(episodes), np.log(regrets), 1)[0]


def main():
    regrets, bounds = worst_regrets(), ql.theory.regret_bound(bandit(1), EPISODES)
    print("| K | Worst regret | Theorem 2 |\n|---|---|---|")
    for row in zip(EPISODES, regrets, bounds, strict=True):
        print("| {:,} | {:,.0f} | {:,.0f} |".format(*row))
    print(f"| Exponent | {exponent(EPISODES, regrets):.3f} | {exponent(EPISODES, bounds):.3f} |")

    print("\n| K | Certified c1 | c1 = 0.01 | Family's bound | Theorem 9 |")
    print("|---|---|---|---|---|")
    agents = ql.grid(ql.agents.UCBHoeffding, c1=[ql.theory.C1, 0.01])
    for k in (1_000, 10_000, 100_000):
        family = ql.mdps.hard_family(episodes=k)
        means = ql.run(agents, family, episodes=k, seeds=SEEDS, record=1).regret.mean(
            ["mdp", "seed"]
        )
        lower = ql.theory.hard_family_bound(family[0], k), ql.theory.lower_bound(family[0], k)
        print(f"| {k:,} | " + " | ".join(f"{x:,.1f}" for x in (*means.values[:, 0], *lower)) + " |")


if __name__ == "__main__":
    main()
