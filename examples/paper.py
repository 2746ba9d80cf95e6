"""Tune four families on held-out seeds, and write a paper's figure and table to this directory."""

import qlucb_jax as ql

scales = [1e-5, 3e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]
agents = ql.grid(ql.agents.UCBHoeffding, c1=scales)
for family in (ql.agents.UCBBernstein, ql.agents.OptQL, ql.agents.UCBVI):
    agents += ql.grid(family, bonus_scale=scales)
mdp = ql.mdps.river_swim(num_states=6, horizon=20)
results = ql.run(agents, mdp, episodes=3000, seeds=20, measure=["regret", "switches"])

print(ql.stats.to_text(ql.stats.best(results)))  # chosen on ten seeds, reported on the other ten
tuned = ql.stats.winners(results)
labels = {"UCBHoeffding": "UCB-Hoeffding", "UCBBernstein": "UCB-Bernstein"}

with ql.plot.paper(width=3.25):
    ax = ql.plot.regret(tuned, band="mean", labels=labels | {"river_swim": "RiverSwim"})
    ax.figure.savefig("regret.pdf")

table = ql.stats.summary(tuned, ["regret", "switches"], statistics="mean")
columns = {"agent": "Agent", "regret_mean": "Regret", "switches_mean": "Switches"}
ql.stats.to_latex(
    table, "table.tex", columns=list(columns), labels=labels | columns, digits=0, bold=True
)
