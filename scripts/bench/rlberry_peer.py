"""Time rlberry's agents on RiverSwim, on one core, and print steps a second as JSON.

`benchmark.py --rlberry PYTHON` runs this in an environment made by
`pip install rlberry==0.6.0 gymnasium==0.29.1 numba`.
"""

import json
import time

from rlberry import agents
from rlberry.envs.finite import FiniteMDP
from rlberry.utils.logging import set_level
from workloads import WORKLOADS

EPISODES = 2000
PEERS = {
    "OptQL": (agents.OptQLAgent, {}),
    "UCBVI": (agents.UCBVIAgent, {"stage_dependent": True}),
    "GreedyUCBVI": (agents.UCBVIAgent, {"stage_dependent": True, "real_time_dp": True}),
    "PSRL": (agents.PSRLAgent, {"stage_dependent": True}),
    "PSRL(pooled=True)": (agents.PSRLAgent, {}),
    "RLSVI": (agents.RLSVIAgent, {"stage_dependent": True}),
}


def steps_per_second(agent_class, options):
    river = WORKLOADS["river"]
    env = FiniteMDP(river.rewards[0, 0], river.transitions[0, 0])
    agent = agent_class(env, horizon=river.horizon, **options)
    agent.set_writer(None)  # logging is not the algorithm's cost
    agent.fit(20)  # compiles its planner
    started = time.perf_counter()
    agent.fit(EPISODES)
    return EPISODES * river.horizon / (time.perf_counter() - started)


if __name__ == "__main__":
    set_level("ERROR")
    print(json.dumps({name: steps_per_second(*peer) for name, peer in PEERS.items()}))
