"""Whether a call may go on in a folder that already holds an experiment."""

import numpy as np

from qlucb_jax.sweep.results import Outline


def objection(stored: Outline, new: Outline) -> str | None:
    """Why `new` is not `stored` with more seeds, agents, MDPs or episodes; None if it is."""
    before, after = stored.frame.attrs, new.frame.attrs
    for name in ("measure", "start", "stream_version", "shard", "shard_axis"):
        if before.get(name) != after.get(name):
            return f"its {name} is {before.get(name)}, not {after.get(name)}"
    if new.episodes < stored.episodes:
        return f"it has {stored.episodes} episodes, more than episodes={new.episodes}"
    if new.episodes > stored.episodes and not stored.keeps_state:
        return (
            f"it has episodes={stored.episodes}, not {new.episodes}, and runs go on only if "
            'measure included "state"'
        )
    if lost := np.setdiff1d(stored.seeds, new.seeds).tolist():
        return f"it has seeds that this call lacks, such as {lost[0]}"
    if len(lost_pairs := np.argwhere(~np.isin(stored.keys, new.keys))):
        return _lost_pair(stored, new, *lost_pairs[0])
    early = new.record[new.record <= stored.episodes]
    if len(
        np.setxor1d(early, stored.record)
        if new.episodes == stored.episodes
        else np.setdiff1d(early, stored.record)
    ):
        return (
            f"its record= kept other episodes ({len(stored.record)} of the first {stored.episodes})"
        )
    return None


def _lost_pair(stored: Outline, new: Outline, agent: int, mdp: int) -> str:
    pair = stored.frame.isel(agent=agent, mdp=mdp)
    if pair["mdp_id"].item() not in new.frame["mdp_id"].values:
        return f"its MDP {pair['mdp'].item()!r} is missing from this call, or has changed"
    if pair["agent_id"].item() in new.frame["agent_id"].values:
        return "a measure or the start has changed, or an agent is now paired with other MDPs"
    reason = f"its agent {pair['agent'].item()!r} is missing from this call, or has changed"
    if new.episodes > stored.episodes and pair.coords.get("planned_episodes") == stored.episodes:
        return f"{reason}: its bonus depends on K, so set planned_episodes={stored.episodes}"
    return f"{reason} in its values or its traced code"
