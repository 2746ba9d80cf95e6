"""Whether a call may go on in a folder that already holds an experiment."""

import dataclasses
import json

import numpy as np

from qlucb_jax.sweep.plan.outline import Outline, Setting


def recognised(new: Outline, stored: Outline) -> Outline:
    """`new`, with the stored key of each pair that computes the same under another name.

    Built-in rules lose their names when any of their files is edited, if only in a comment.
    """
    if stored.trace_keys is None or new.trace_keys is None:
        return new
    stored_key = dict(zip(stored.trace_keys.flat, stored.keys.flat, strict=True))
    keys = list(map(stored_key.get, new.trace_keys.flat, new.keys.flat))
    return dataclasses.replace(new, keys=np.array(keys).reshape(new.keys.shape))


def objection(stored: Outline, new: Outline) -> str | None:
    """Why `new` is not `stored` with more seeds, agents, MDPs or episodes; None if it is."""
    for name, before, after in zip(Setting._fields, stored.setting, new.setting, strict=True):
        if before != after:
            show = str if name == "shard" else json.dumps
            return f"its {name} is {show(before)}, not {show(after)}"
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
    is_longer = new.episodes > stored.episodes
    if len(np.setdiff1d(early, stored.record) if is_longer else np.setxor1d(early, stored.record)):
        kept = len(stored.record)
        return f"its record= kept other episodes ({kept} of the first {stored.episodes})"
    return None


def _lost_pair(stored: Outline, new: Outline, agent: int, mdp: int) -> str:
    pair = stored.coordinates.isel(agent=agent, mdp=mdp)
    if pair["mdp_id"].item() not in new.coordinates["mdp_id"].values:
        return f"its MDP {pair['mdp'].item()!r} is missing from this call, or has changed"
    if pair["agent_id"].item() in new.coordinates["agent_id"].values:
        reason = "a measure or the start has changed, or an agent is now paired with other MDPs"
        return reason + _doubt(stored, new)
    reason = f"its agent {pair['agent'].item()!r} is missing from this call, or has changed"
    if new.episodes > stored.episodes and pair.coords.get("planned_episodes") == stored.episodes:
        return f"{reason}: its bonus depends on K, so set planned_episodes={stored.episodes}"
    return f"{reason} in its values or its traced code{_doubt(stored, new)}"


def _doubt(stored: Outline, new: Outline) -> str:
    """Why even unchanged code may not be recognised."""
    if new.code == "released":
        return ""
    if new.code == "unknown":
        return "; code that calls back into Python cannot be shown to be unchanged"
    if stored.trace_keys is None:
        return (
            "; format 1 hashed your own or edited code together with the engine of that release, "
            "so it cannot be shown to be unchanged"
        )
    if (version := stored.provenance["jax_version"]) != new.provenance["jax_version"]:
        return f"; it was stored with JAX {version}, which may trace your code differently"
    return ""
