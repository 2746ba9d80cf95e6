"""An MDP as dense arrays."""

import numpy as np
from numpy.typing import NDArray

from qlucb_jax._checks import fits
from qlucb_jax.mdps.mdp import MDP, require_single
from qlucb_jax.mdps.transitions import transitions_of


def to_arrays(mdp: MDP) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The transition probabilities P `[H, S, A, S]` and the mean rewards R `[H, S, A]`.

    Both are read-only. A stationary MDP's steps share their memory, and `P[0]` is `[S, A, S]`.

    Args:
        mdp: One MDP.
    """
    require_single(mdp)
    listed, shape = transitions_of(mdp)
    cells = shape.layers * shape.states * shape.actions
    fits("the dense P", 8 * cells * shape.states, "use the MDP's own sparse tables")
    places = listed.cells * shape.states + listed.next_states
    p = np.bincount(places, listed.probabilities, cells * shape.states).reshape(*shape, -1)
    r = np.bincount(listed.cells, listed.probabilities * listed.rewards, cells).reshape(shape)
    return (
        np.broadcast_to(p.astype(float, copy=False), (mdp.horizon, *p.shape[1:])),
        np.broadcast_to(r.astype(float, copy=False), (mdp.horizon, *r.shape[1:])),
    )
