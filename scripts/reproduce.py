"""Set published results beside ours, as the table of docs/reproductions.md. Takes some minutes."""

import numpy as np

import qlucb_jax as ql
from qlucb_jax.agents import PSRL, UCBMQ, UCBVI, GreedyUCBVI, OptQL, RandQL

# K·V* − reward on RiverSwim after 500 episodes with rlberry 0.6.0: mean and standard error.
RLBERRY = {
    "OptQL": (OptQL(), 1401, 5),
    "OptQL, bonus outside": (OptQL(bonus_outside=True), 1389, 6),
    "UCBVI": (UCBVI(), 962, 7),
}


def mean_and_error(values):
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(values.size))


def shortfall(agent, seeds=4096):
    """K·V* − reward on RiverSwim after 500 episodes, which is what the sources report."""
    results = ql.run(agent, ql.mdps.river_swim(), episodes=500, seeds=seeds, measure="reward")
    return mean_and_error(500 * results.v_star - results.reward.sel(episode=500))


def final_regrets(agents, mdp, episodes):
    regret = ql.run(agents, mdp, episodes=episodes, seeds=8, record=1).regret
    found = {name: mean_and_error(regret.sel(agent=name)) for name in agents}
    ranked = sorted(found.items(), key=lambda item: item[1])
    return " < ".join(f"{name} {mean:,.0f} ± {error:,.0f}" for name, (mean, error) in ranked)


def main():
    print("| Source | Theirs | Ours |\n|---|---|---|")
    for name, (agent, theirs, their_error) in RLBERRY.items():
        ours, error = shortfall(agent)
        distance = abs(ours - theirs) / np.hypot(error, their_error)
        print(f"| rlberry, {name} | {theirs} ± {their_error} ", end="")
        print(f"| {ours:.1f} ± {error:.1f}, {distance:.1f} standard errors away |")
    ours, error = shortfall(PSRL(pooled=True))
    print(f"| Osband et al., PSRL | 68.8; rlberry 37 ± 12 | {ours:.1f} ± {error:.1f} |")

    agents = {"UCBVI": UCBVI(), "Greedy-UCBVI": GreedyUCBVI(), "UCBMQ": UCBMQ()}
    ours = final_regrets(
        agents | {"OptQL": OptQL(bonus_outside=True)}, ql.mdps.grid_world(), 50_000
    )
    print(f"| Ménard et al. | UCBVI < Greedy-UCBVI < UCBMQ < OptQL | {ours} |")
    room = ql.mdps.grid_world(10, 10, success=0.8, horizon=50)
    ours = final_regrets({"RandQL": RandQL(), "OptQL": OptQL()}, room, 30_000)
    print(f"| Tiapkin et al. | RandQL < OptQL | {ours} |")


if __name__ == "__main__":
    main()
