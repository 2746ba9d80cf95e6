"""Set published results beside ours, as the table of docs/reproductions.md. Takes some minutes."""

import numpy as np

import qlucb_jax as ql
from qlucb_jax.agents import (
    OPSRL,
    PSRL,
    UCBMQ,
    UCBVI,
    UCRL2,
    GreedyUCBVI,
    OptQL,
    RandQL,
)

# K·V* − reward on RiverSwim after 500 episodes with rlberry 0.6.0: mean and standard error.
RLBERRY = {
    "OptQL": (OptQL(), 1401, 5),
    "OptQL, bonus outside": (OptQL(bonus_outside=True), 1389, 6),
    "UCBVI": (UCBVI(), 962, 7),
}
# Exact regret in the same setting, with pooled counts.
KNOWN_REGRETS = {
    "PSRL, Beta rewards": (PSRL(pooled=True), 50.8, 1.1),
    "PSRL, normal-gamma rewards": (PSRL(reward_prior="normal_gamma", pooled=True), 56.1, 0.3),
    "OPSRL": (OPSRL(pooled=True), 172.6, 2.2),
}


def mean_and_error(values):
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(values.size))


def shortfall(agent, seeds=4096):
    """K·V* − reward on RiverSwim after 500 episodes, which is what the sources report."""
    results = ql.run(agent, ql.mdps.river_swim(), episodes=500, seeds=seeds, measure="reward")
    return mean_and_error(500 * results.v_star - results.reward.sel(episode=500))


def exact_regret(agent, seeds=4096):
    results = ql.run(agent, ql.mdps.river_swim(), episodes=500, seeds=seeds, record=1)
    return mean_and_error(results.regret)


def compare(source, found, theirs, their_error):
    ours, error = found
    distance = abs(ours - theirs) / np.hypot(error, their_error)
    print(f"| {source} | {theirs} ± {their_error} ", end="")
    print(f"| {ours:.1f} ± {error:.1f}, {distance:.1f} standard errors away |", flush=True)


def final_regrets(agents, mdp, episodes):
    regret = ql.run(agents, mdp, episodes=episodes, seeds=8, record=1).regret
    found = {name: mean_and_error(regret.sel(agent=name)) for name in agents}
    ranked = sorted(found.items(), key=lambda item: item[1])
    return " < ".join(f"{name} {mean:,.0f} ± {error:,.0f}" for name, (mean, error) in ranked)


def main():
    print("| Source | Theirs | Ours |\n|---|---|---|")
    for name, (agent, *known) in RLBERRY.items():
        compare(f"rlberry, {name}", shortfall(agent), *known)
    for name, (agent, *known) in KNOWN_REGRETS.items():
        compare(name, exact_regret(agent), *known)
    osbands = PSRL(reward_prior="normal_gamma", pooled=True)
    compare("Osband et al., PSRL", shortfall(osbands), 68.8, 14)
    ours, error = exact_regret(UCRL2(pooled=True))
    print(f"| Osband et al., UCRL2 | 1,260 | {ours:,.1f} ± {error:.1f} |")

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
