"""The calls whose folders are kept from each release. They use public names alone."""

import re
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

import qlucb_jax as ql
from qlucb_jax import agents

STORED, CONTINUED = 20, 45  # episodes
MEASURES = ("regret", "reward", "switches", "optimism", "tables", "trajectories", "state")
HOEFFDING = agents.UCBHoeffding(0.01, planned_episodes=100)


def mdp():
    """S, A and H all differ, so that a swap of two axes cannot pass."""
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(4), (4, 3))
    rewards = rng.uniform(-1, 2, (4, 3))
    return ql.mdps.from_arrays(transitions, rewards, horizon=5, start=[0.5, 0, 0.2, 0.3])


@dataclass(frozen=True)
class Own(agents.CellAgent):
    def initial_cell(self, step, problem):
        return {"q": problem.cap(step)}

    def update_cell(self, cell, visit):
        return {"q": visit.reward + visit.next_value + 0.1 / jnp.sqrt(visit.t)}


BUILT_IN = {
    "UCBHoeffding": {"agents": agents.UCBHoeffding(0.01, planned_episodes=100, ties="random")},
    "UCBBernstein": {"agents": agents.UCBBernstein(0.01, planned_episodes=100)},
    "EpsilonGreedy": {"agents": agents.EpsilonGreedy(0.3)},
    "OptQL": {"agents": agents.OptQL(0.3, bonus_outside=True)},
    "UCBMQ": {"agents": agents.UCBMQ(0.3)},
    "RandQL": {"agents": agents.RandQL(ensemble=2)},
    "UCBVI": {"agents": agents.UCBVI(0.005, "bernstein", planned_episodes=100)},
    "GreedyUCBVI": {"agents": agents.GreedyUCBVI(0.3, pooled=True)},
    "PSRL": {"agents": agents.PSRL(), "start": "adversarial"},
    "RLSVI": {"agents": agents.RLSVI(ties="random"), "start": [1, 3, 0]},
    "Doubling": {"agents": agents.Doubling(agents.UCBHoeffding(0.01))},
    "proof": {"agents": HOEFFDING, "measure": ("regret", "proof", "state")},
}
OWN_CODE = {
    "own-agent": {"agents": [HOEFFDING, Own()]},
    "own-start": {"agents": HOEFFDING, "start": lambda view: view.losses.argmin()},
}
UNFINISHED = {"agents": HOEFFDING, "measure": ("regret", "tables"), "episodes": 50_000}
COMMAND = "run --mdp river_swim --horizon 5 --c1 0.01 --episodes 30 --seeds 4 --out"


def run(out, **changes):
    shared = {"mdps": mdp(), "episodes": STORED, "seeds": 3, "measure": MEASURES}
    return ql.run(**shared | changes, out=out)


def manual_numbers(programs):
    """What the released manual's programs compute: each array of regrets, summed over runs."""
    found = {}
    for page, source in programs.items():
        scope = {"__name__": __name__}
        exec(source, scope)
        for name in ("results", "counted", "kind"):
            for variable, values in getattr(scope.get(name), "data_vars", {}).items():
                found[f"{page} {name}.{variable}"] = float(values.sum())
        if "regrets" in scope:
            found[f"{page} regrets"] = float(np.sum(np.asarray(scope["regrets"])))
    return found


def programs_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
