"""New MDPs from old ones."""

import dataclasses

import numpy as np

from qlucb_jax._checks import within
from qlucb_jax.mdps.completion import complete
from qlucb_jax.mdps.mdp import MDP, require_single
from qlucb_jax.mdps.transitions import from_transitions, start_of, transitions_of


def with_bernoulli_rewards(mdp: MDP) -> MDP:
    """The MDP with each reward replaced by a coin flip of the same mean.

    The coin pays either end of the range that agents see: 0 or 1, if rewards lie in [0, 1].

    Args:
        mdp: An MDP without Gaussian noise.
    """
    require_single(mdp)
    if mdp.reward_noise is not None:
        raise ValueError("rewards with Gaussian noise have no range, so they cannot be coin flips")
    listed, shape = transitions_of(mdp)
    heads = np.clip(mdp.on_agents_scale(listed.rewards), 0, 1)
    low = np.full(len(heads), mdp.reward_offset)
    flips = listed._replace(probabilities=listed.probabilities * (1 - heads), rewards=low).joined(
        listed._replace(probabilities=listed.probabilities * heads, rewards=low + mdp.reward_scale)
    )
    labels = mdp.labels.with_parameters(bernoulli=True)
    return from_transitions(flips, shape, horizon=mdp.horizon, start=start_of(mdp), labels=labels)


def with_gaussian_rewards(mdp: MDP, sd: float) -> MDP:
    """The MDP with Gaussian noise added to each reward. Values and a policy's regret stay the same.

    Agents' scale comes from the rewards without noise, so what they see may leave [0, 1].

    Args:
        mdp: An MDP. If it has such noise already, the two add up.
        sd: The noise's standard deviation, in the units of the rewards.
    """
    require_single(mdp)
    within("sd", sd)
    if np.ndim(sd):
        raise ValueError(f"sd must be one number, got shape {np.shape(sd)}")
    total = np.array(np.hypot(sd, mdp.reward_noise or 0.0), float)
    total.flags.writeable = False
    labels = mdp.labels.with_parameters(reward_sd=float(total))
    return dataclasses.replace(mdp, reward_noise=total if total else None, labels=labels)


def discounted(mdp: MDP, gamma: float) -> MDP:
    """The MDP in which each step, once paid, ends the episode with probability 1 − γ.

    V* is then the discounted sum over H steps. The end is an added last state, which pays 0.

    Args:
        mdp: An MDP.
        gamma: The discount γ, from 0 to 1.
    """
    require_single(mdp)
    within("gamma", gamma, 0, 1)
    if np.ndim(gamma):
        raise ValueError(f"gamma must be one number, got shape {np.shape(gamma)}")
    listed, shape = transitions_of(mdp)
    goes_on = listed._replace(probabilities=listed.probabilities * gamma)
    stops = listed._replace(probabilities=listed.probabilities * (1 - gamma))
    overall = gamma * mdp.labels.parameters.get("gamma", 1)
    made = complete(
        goes_on.joined(stops),
        shape,
        horizon=mdp.horizon,
        start=start_of(mdp),
        labels=mdp.labels.with_parameters(gamma=overall),
        ends=np.repeat([False, True], len(listed.cells)),
    )
    return dataclasses.replace(made, reward_noise=mdp.reward_noise)
