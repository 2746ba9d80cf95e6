"""The steps of the proof."""

import numpy as np
import xarray as xr

from qlucb_jax.plot.canvas import Canvas, Drawn, Labels, Panels, Styles, by_mdp
from qlucb_jax.plot.looks import at_every_point
from qlucb_jax.stats.guarantees import CHAIN, proof_bounds, require_proof
from qlucb_jax.stats.samples import finals
from qlucb_jax.stats.unfinished import available


def proof(
    results: xr.Dataset, *, ax: Panels = None, labels: Labels = None, styles: Styles = None
) -> Drawn:
    """The bound on regret after each step of the proof: a long stride is a loose step.

    Args:
        results: Results that were run with the measure "proof".
        ax: Axes to draw in, one for each panel. By default, a new figure is made.
        labels: Text, which may hold maths, in place of the names of agents and MDPs.
        styles: Matplotlib line properties for each agent, by name.
    """
    require_proof(results)
    shown, note = available(results, "chain_regret")
    array = finals(shown, "chain_regret")
    bounds = proof_bounds(shown).to_numpy().reshape(*array.shape[:2], -1)
    split = by_mdp(array, False)
    canvas = Canvas(split.titles, ax, labels, styles, note)
    lines = canvas.agents(array)
    for mdp, panel in enumerate(canvas.axes):
        for steps, style in zip(bounds[:, mdp], lines, strict=True):
            positive = np.where(steps > 0, steps, np.nan)
            panel.plot(positive, np.arange(len(CHAIN)), **at_every_point(style))
        panel.set_yticks(range(len(CHAIN)), list(CHAIN.values()))
        panel.set(xscale="log", ylim=(len(CHAIN) - 0.5, -0.5))
    left_out = "Left out: values of 0 or less, and the theorem where it does not apply"
    return canvas.finish(
        f"Bound at episode {array['episode'].item():,}",
        "Step of the proof",
        f"Median of {split.runs}",
        "" if (bounds > 0).all() else left_out,
    )
