"""Q-learning with upper and lower confidence bounds."""

from dataclasses import dataclass

from qlucb_jax.agents.elimination import Eliminating


@dataclass(frozen=True)
class ULCB(Eliminating):
    """Zhang, Zheng and Xue (2026), ULCB-Hoeffding: eliminate actions, with one-step targets.

    Regret is logarithmic in K, given the gaps. The default `bonus_scale` is that of their
    experiments, and has no guarantee. That V and not Q is clipped, that decided states go on
    learning, and that their theorem has c = 2 are unconfirmed: we could not check them against
    the paper. Elimination is for good, so too small a bonus can make regret linear.

    Attributes:
        bonus_scale: The c in the bonus c √(H³ι/t).
        delta: The δ in ι = ln(SAHK/δ).
        planned_episodes: The K in ι. By default, the run's `episodes`.
    """
