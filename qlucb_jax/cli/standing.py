"""A sweep's status in words."""

from pathlib import Path

import numpy as np

from qlucb_jax.sweep.execute.progress import printable, regret_variable, rounded
from qlucb_jax.sweep.store.status import Status

_MOST_MDPS = 12  # that get rows of their own
_ADVICE = {
    "running": "Work that is not saved yet is not counted.",
    "stopped": "Run the same experiment again to finish it.",
    "damaged": "Run the same experiment again to repair it.",
}


def describe(status: Status, folder: Path) -> str:
    """What `qlucb status` prints."""
    paragraphs = (_totals(status, folder), _shards(status), _regret(status), _notes(status))
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def in_brief(status: Status) -> str:
    """Such as "running, 42% of the steps"."""
    text = f"{status.stage}, {status.saved.share_of(status.planned)} of the steps"
    if not status.missing_shards:
        return text
    shards = len(status.folders) + len(status.missing_shards)
    return f"{text} in {len(status.folders)} of {shards} shards; the others are missing"


def _totals(status: Status, folder: Path) -> list[str]:
    saved = status.saved
    planned = status.planned
    lines = [
        f"{printable(str(folder))}: {in_brief(status)}",
        f"runs:      {saved.runs:,} of {planned.runs:,} finished",
        f"episodes:  {saved.episodes:,} of {planned.episodes:,} saved",
    ]
    part_way = np.concatenate([each.tally.part_way for each in status.folders])
    if len(part_way):
        span = " to ".join(f"{end:,}" for end in np.unique([part_way.min(), part_way.max()]))
        length = max(each.tally.outline.episodes for each in status.folders)
        lines.append(f"part-way:  {len(part_way):,} of the runs, at episode {span} of {length:,}")
    return lines


def _shards(status: Status) -> list[str]:
    rows = []
    for stage, tally, _ in status.folders:
        if shard := tally.outline.setting.shard:
            runs = f"{tally.saved.runs:,} of {tally.planned.runs:,}"
            rows.append([str(shard), stage, runs, tally.saved.share_of(tally.planned)])
    lines = _table(["shard", "status", "runs", "steps"], rows, words=2) if rows else []
    if status.missing_shards:
        lines.append(f"Not started, and not counted: {', '.join(map(str, status.missing_shards))}")
    return lines


def _regret(status: Status) -> list[str]:
    variable = regret_variable(status.folders[0].tally.outline)
    if variable is None:
        return ["Regret is not among the measures."]
    table = status.regret(_MOST_MDPS)
    if table.empty:
        return ["No recorded episode is saved yet, so there is no regret to show."]
    *labels, _, _, _ = table.columns
    rows = [
        [*map(printable, names), f"{episode:,}", f"{runs:,}", rounded(mean)]
        for *names, episode, runs, mean in table.itertuples(index=False)
    ]
    over = "" if "mdp" in labels else ", over all MDPs"
    return [
        f"Mean {variable} so far{over}. Runs at different episodes have rows of their own:",
        *_table([*labels, "episode", "runs", variable], rows, words=len(labels)),
    ]


def _notes(status: Status) -> list[str]:
    notes = []
    if damaged := sum(each.tally.damaged for each in status.folders):
        notes.append(f"Damaged files, which are not counted: {damaged:,}.")
    if status.stage in ("running", "stopped") and status.has_finished_call:
        notes.append("This is the latest call. An earlier one finished, and ql.load gives that.")
    if status.stage == "stopped" and status.folders[0].tally.outline.setting.shard:
        notes.append("Run each shard that has not finished.")
    elif status.stage != "finished":
        notes.append(_ADVICE[status.stage])
    return notes


def _table(header: list[str], rows: list[list[str]], *, words: int) -> list[str]:
    """The first `words` columns are set to the left, and the numbers after them to the right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if i < words else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in (header, *rows)
    ]
