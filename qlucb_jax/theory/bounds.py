"""Theorem 2 with explicit constants, its corollaries, and the lower bound.

Each bound is in the MDP's reward units. docs/theory.md derives the constants.
"""

import bisect
import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from qlucb_jax._checks import whole, within

C1 = 1 / math.sqrt(2)  # the bonus constant for which E1 fails with probability at most δ/2
C2 = 0.55  # the same for E2: √((e² − 5) / 8), rounded up


class Sized(Protocol):
    """What a bound reads of an MDP."""

    @property
    def num_states(self) -> Any: ...
    @property
    def num_actions(self) -> Any: ...
    @property
    def horizon(self) -> Any: ...
    @property
    def reward_scale(self) -> Any: ...


class Sizes(NamedTuple):
    """Stands in for an MDP in any bound."""

    num_states: int
    num_actions: int
    horizon: int
    reward_scale: float = 1.0


class Terms(NamedTuple):
    """The three terms of Theorem 2."""

    first_visits: Any  # SAH²
    bonuses: Any  # 4√2 (e − 1) c1 H² √(SATι)
    martingale: Any  # c2 H √(T ln(2/δ))


class PAC(NamedTuple):
    """A policy drawn uniformly from those played is within `gap` of optimal with `probability`."""

    gap: Any
    probability: float


def covers(c1: ArrayLike) -> bool:
    """Whether Theorem 2 holds for this bonus constant."""
    return bool(np.all(np.asarray(c1) >= C1 * (1 - 1e-12)))


def azuma(deviation: ArrayLike, ranges: ArrayLike) -> Any:
    """Azuma's bound on Pr(sum ≥ deviation), for martingale steps within intervals this long.

    Args:
        deviation: How far the sum exceeds its mean.
        ranges: The length of each step's interval.
    """
    within("deviation", deviation)
    within("ranges", ranges)
    spread = max(float(np.square(ranges, dtype=float).sum()), 1e-200)
    return np.exp(-2 * np.square(deviation, dtype=float) / spread)


def log_term(mdp: Any, episodes: Any, delta: Any, xp: Any = np) -> Any:
    """ι = ln(SAT/δ). Like `terms_at`, it checks nothing, and takes `xp=jax.numpy` under a trace."""
    return xp.log(float(mdp.num_states) * mdp.num_actions * mdp.horizon * episodes / delta)


def terms_at(mdp: Sized, episodes: Any, planned: Any, delta: Any, c1: Any, xp: Any = np) -> Terms:
    """Theorem 2's terms after `episodes` of `planned` episodes."""
    horizon, cells = float(mdp.horizon), float(mdp.num_states) * mdp.num_actions
    root = xp.sqrt(cells * horizon * episodes * log_term(mdp, planned, delta, xp))
    return Terms(
        mdp.reward_scale * cells * horizon**2,
        mdp.reward_scale * 4 * math.sqrt(2) * (math.e - 1) * c1 * horizon**2 * root,
        mdp.reward_scale * C2 * horizon * xp.sqrt(horizon * planned * xp.log(2 / delta)),
    )


def regret_terms(
    mdp: Sized,
    episodes: ArrayLike,
    delta: float = 0.05,
    *,
    c1: float = C1,
    planned_episodes: int | None = None,
) -> Terms:
    """The three terms whose sum is `regret_bound`.

    Args:
        mdp: An MDP, or `Sizes`.
        episodes: The length of the run, K, or an array of lengths.
        delta: The probability δ with which the bound may fail.
        c1: The agent's bonus constant, at least 1/√2.
        planned_episodes: The K in the agent's bonus, if `episodes` are prefixes of such a run.
    """
    episodes, planned = checked_episodes(mdp, episodes, delta, c1, planned_episodes)
    return terms_at(mdp, episodes, planned, delta, c1)


def regret_bound(
    mdp: Sized,
    episodes: ArrayLike,
    delta: float = 0.05,
    *,
    c1: float = C1,
    planned_episodes: int | None = None,
) -> Any:
    """Theorem 2: with probability 1 − δ, `UCBHoeffding(c1, delta)` has at most this regret.

    With `planned_episodes`, it holds at once for every prefix of a run of that length.

    Args:
        mdp: An MDP, or `Sizes`.
        episodes: The length of the run, K, or an array of lengths.
        delta: The probability δ with which the bound may fail.
        c1: The agent's bonus constant, at least 1/√2.
        planned_episodes: The K in the agent's bonus, if `episodes` are prefixes of such a run.
    """
    return sum(regret_terms(mdp, episodes, delta, c1=c1, planned_episodes=planned_episodes))


def trivial_bound(mdp: Sized, episodes: ArrayLike) -> Any:
    """HK times the reward range, which no agent can exceed.

    Args:
        mdp: An MDP, or `Sizes`.
        episodes: The length of the run, K, or an array of lengths.
    """
    return np.asarray(episodes) * float(mdp.horizon) * mdp.reward_scale


def nontrivial_from(mdp: Sized, delta: float = 0.05, *, c1: float = C1) -> int:
    """The least number of episodes at which `regret_bound` is below `trivial_bound`.

    Args:
        mdp: An MDP, or `Sizes`.
        delta: The probability δ with which the bound may fail.
        c1: The agent's bonus constant, at least 1/√2.
    """

    def beats(episodes: int) -> bool:
        k = float(episodes)
        return bool(regret_bound(mdp, k, delta, c1=c1) < trivial_bound(mdp, k))

    return 1 + bisect.bisect_left(range(1, 2**63), True, key=beats)


def doubling_bound(
    mdp: Sized, episodes: ArrayLike, delta: float = 0.05, *, c1: float = C1, expected: bool = False
) -> Any:
    """Corollary 4: the bound for `Doubling(UCBHoeffding(c1, delta), expected)`.

    It holds with probability 1 − δ or, if `expected`, for the expected regret.

    Args:
        mdp: An MDP, or `Sizes`.
        episodes: The length of the run, K, or an array of lengths.
        delta: The probability δ with which the bound may fail.
        c1: The agent's bonus constant, at least 1/√2.
        expected: As in `Doubling`.
    """
    episodes, _ = checked_episodes(mdp, episodes, delta, c1)
    phases = np.frexp(episodes)[1]
    share = 1 / (2 * mdp.horizon * episodes) if expected else delta / (phases * (phases + 1))
    terms = terms_at(mdp, episodes, episodes, share, c1)
    failures = mdp.reward_scale / 2 if expected else 0
    return phases * (terms.first_visits + failures) + (2 + 2**0.5) * (
        terms.bonuses + terms.martingale
    )


def lower_bound(mdp: Sized, episodes: ArrayLike) -> Any:
    """√(H³SAK) / (48√6): every agent has this expected regret on some MDP of these sizes.

    This is Theorem 9 of Domingues et al. (2021). It says nothing of the MDP passed in.

    Args:
        mdp: An MDP, or `Sizes`.
        episodes: The length of the run, K, or an array of lengths.
    """
    _tree_depth(mdp)
    cells = mdp.horizon * mdp.num_states * mdp.num_actions
    within("episodes (the lower bound needs K ≥ HSA)", episodes, cells)
    return mdp.reward_scale * mdp.horizon * np.sqrt(cells * np.asarray(episodes, float) / 6) / 48


def hard_family_bound(mdp: Sized, episodes: int) -> float:
    """The least mean regret that any agent can have over the `hard_family` of these sizes.

    Args:
        mdp: An MDP, or `Sizes`.
        episodes: The length of the run, K.
    """
    depth, waits = _tree_depth(mdp), mdp.horizon // 3
    size = waits * mdp.num_actions**depth
    episodes = whole("episodes", episodes, mdp.horizon * mdp.num_states * mdp.num_actions)
    return float(
        (1 - 1 / size) ** 2 * (mdp.horizon - waits - depth) * (size * episodes / 32) ** 0.5
    )


def pac(regret: Any, episodes: ArrayLike, delta: float = 0.0) -> PAC:
    """Turn a regret from a fixed start into a guarantee for one policy, by Markov's inequality.

    Args:
        regret: A measured regret, or a bound on it.
        episodes: The length of the run, K, or an array of lengths.
        delta: The probability with which that bound may fail.
    """
    within("episodes", episodes, 1)
    within("regret", regret)
    within("delta", delta, 0, 1)
    return PAC(3 * regret / np.asarray(episodes), 2 / 3 * (1 - delta))


def checked_episodes(
    mdp: Sized, episodes: ArrayLike, delta: float, c1: float, planned_episodes: int | None = None
) -> tuple[Any, Any]:
    """The episodes played and those planned, if the analysis covers these settings."""
    within("episodes", episodes, 1)
    within("delta", delta, 0, 1, closed=False)
    within("c1", c1)
    if not covers(c1):
        raise ValueError(f"Theorem 2 does not cover c1={c1:g}: it needs c1 ≥ 1/√2")
    if getattr(mdp, "has_random_rewards", False):
        raise ValueError(
            "Theorem 2 does not cover rewards that depend on the outcome: "
            "pass theory.Sizes(S, A, H, reward_scale) for the bound with fixed rewards"
        )
    played = np.asarray(episodes, float)
    planned = played if planned_episodes is None else whole("planned_episodes", planned_episodes)
    if np.any(played > planned):
        raise ValueError(f"Theorem 2 does not cover episodes past planned_episodes={planned}")
    return played, planned


def _tree_depth(mdp: Sized) -> int:
    actions = mdp.num_actions
    for depth in range(2, min(mdp.horizon // 3, 64) + 1):
        if actions > 1 and mdp.num_states == 3 + (actions**depth - 1) // (actions - 1):
            return depth
    raise ValueError(
        "the lower bound needs A ≥ 2, S = 3 + (A^d − 1)/(A − 1) for a whole d ≥ 2, and H ≥ 3d; "
        f"got S={mdp.num_states}, A={actions}, H={mdp.horizon}"
    )
