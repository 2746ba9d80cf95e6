"""Run 300 shapes in one process, and print its memory and memory maps, which must level off."""

import sys
from pathlib import Path

from bench.timing import header, peak, row

import qlucb_jax as ql

if __name__ == "__main__":
    shapes = int(sys.argv[1]) if sys.argv[1:] else 300
    header("PSRL on RiverSwim", "Shapes", "Memory maps", "Peak, GB")
    for i in range(shapes):
        mdp = ql.mdps.river_swim(num_states=3 + i % 20, horizon=4 + i // 20)
        ql.run(ql.agents.PSRL(), mdp, episodes=20, seeds=4)
        if (i + 1) % 25 == 0:
            row(i + 1, len(Path("/proc/self/maps").read_text().splitlines()), peak())
