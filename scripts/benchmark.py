"""Time the package beside its peers, on the best device there is, and print Markdown tables."""

import argparse

import jax
from bench import breadth, peers, scale

from qlucb_jax.engine import survey

SECTIONS = {
    "workloads": peers.workloads,
    "planners": peers.planners,
    "ten-seeds": peers.ten_seeds,
    "pilot": scale.pilot,
    "drawn": peers.drawn_shapes,
    "extreme": peers.extreme_shapes,
    "settled": peers.settled,
    "agents": breadth.each_agent,
    "descendants": breadth.descendants,
    "features": breadth.features,
    "interfaces": breadth.interfaces,
    "sweeps": scale.sweeps,
    "analyses": scale.analyses,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=[*SECTIONS, "all"], default="workloads")
    parser.add_argument("--seed", type=int, default=1000, help="the first of the random shapes")
    parser.add_argument("--rlberry", metavar="PYTHON", help="an interpreter that has rlberry 0.6.0")
    options, hardware = parser.parse_args(), survey(None)
    print(f"JAX {jax.__version__} on {hardware.slots} × {hardware.name}")
    if not peers.HAS_NUMBA:
        print("Numba is not installed, so the compiled loop is left out.")
    for name, section in SECTIONS.items():
        if name in options.sections or "all" in options.sections:
            section(options)
