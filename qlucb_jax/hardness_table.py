"""`ql.hardness`: a table of how hard MDPs are."""

import pandas as pd

from qlucb_jax.instances import hardness_of
from qlucb_jax.sweep.plan.arguments import MDPChoice, labelled_mdps


def hardness(mdps: MDPChoice, *, any_start: bool = False) -> pd.DataFrame:
    """One row for each MDP, labelled as `ql.run` labels it, in the MDP's own reward units.

    A cell is a step, a state and an action. Only those that some policy can reach count, and a
    cell's gap is V* − Q*. The columns are:

    - `reachable_cells`: how many there are.
    - `min_gap`: the least positive gap, or infinity if there is none.
    - `inverse_gaps`: the sum of 1/gap over the positive gaps.
    - `optimal_cells`: the cells whose gap is 0.
    - `multiple_optimal_cells`: those of them whose step and state have another such action.
    - `max_variance`: the most that Var r + Var V*(next state) is in any cell.
    - `min_visit_probability`: the least positive chance that the optimal policy is in some state
      at some step. It is NaN if that policy has a choice anywhere on its way.

    Args:
        mdps: An MDP, a list, or a dict from label to MDP.
        any_start: Whether every state counts as a first one, as under adversarial starts.
    """
    labelled = labelled_mdps(mdps)
    rows = [hardness_of(mdp, any_start=any_start) for mdp in labelled.values()]
    return pd.DataFrame(rows, pd.Index(list(labelled), name="mdp"))
