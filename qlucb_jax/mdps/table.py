"""MDPs from tables with one row a transition."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlucb_jax._checks import one_of
from qlucb_jax.mdps import columns
from qlucb_jax.mdps.build import require_room
from qlucb_jax.mdps.columns import Columns
from qlucb_jax.mdps.completion import complete
from qlucb_jax.mdps.mdp import MDP, Label, Labels
from qlucb_jax.mdps.outcomes import RowError
from qlucb_jax.mdps.sheets import Sheet
from qlucb_jax.mdps.transitions import Shape, Transitions


def from_sheet(
    sheet: Sheet, name: str, *, horizon: int | None, start: ArrayLike | None, model: Label | None
) -> list[MDP]:
    """The MDP of each model that `model` asks for."""
    table = columns.read(sheet, sheet.positions)
    mdps = []
    for label, rows in _models(sheet, table, model).items():
        own = table if rows.all() else table.select(rows)
        full_name = name if label is None else f"{name} model={label}"
        try:
            mdps.append(_one(own, full_name, horizon, start))
        except RowError as error:
            heading = _column_that_parts(sheet, own, rows, error) if error.total > 1.9 else None
            hint = f". The column {heading!r} tells these rows apart: if it names models or steps, "
            hint += "call it `model` or `step`"
            prefix = "" if label is None else f"in model {label!r}, "
            raise ValueError(f"{prefix}{error}{hint if heading else ''}") from None
    return mdps


def _models(
    sheet: Sheet, table: Columns, wanted: Label | None
) -> dict[Label | None, NDArray[np.bool_]]:
    """The rows of each wanted model."""
    if "model" not in table.values:
        if wanted not in (None, "all"):
            raise ValueError(f"model={wanted!r}, but it has no column `model` or `idoutcome`")
        return {None: np.ones(len(table.values["state"]), bool)}
    models, (model,) = table.labelled("model")
    names = [str(label) for label in models]
    if wanted is None and len(models) > 1:
        raise ValueError(
            f"its column {sheet.headings[sheet.positions['model']]!r} holds {len(models):,} models "
            f"({', '.join(names[:5])}{', ...' * (len(models) > 5)}): pick one with model=, or "
            'pass model="all" (--mdp-set model=NAME to the command)'
        )
    if wanted is None:
        return {None: model == 0}
    if wanted == "all":
        return {label: model == i for i, label in enumerate(models)}
    one_of("model", str(wanted), names)
    return {models[names.index(str(wanted))]: model == names.index(str(wanted))}


def _one(table: Columns, name: str, horizon: int | None, start: ArrayLike | None) -> MDP:
    listed, shape, labels = _transitions(table, name)
    if "step" in table.values and horizon not in (None, shape.layers):
        raise ValueError(f"horizon is {horizon} but the file has {shape.layers} steps")
    if horizon is None and "step" not in table.values:
        raise ValueError("the file gives no horizon: pass horizon= (--horizon to the command)")
    ends = table.values.get("done")
    return complete(
        listed,
        shape,
        horizon=shape.layers if horizon is None else horizon,
        start=0 if start is None else start if np.ndim(start) else labels.index_of(start),
        labels=labels,
        ends=ends if ends is not None and ends.any() else None,
    )


def _transitions(table: Columns, name: str) -> tuple[Transitions, Shape, Labels]:
    states, (state, next_states) = table.labelled("state", "next_state")
    actions, (action,) = table.labelled("action")
    step: Any = 0
    layers = 1
    if "step" in table.values:
        steps, (step,) = table.labelled("step")
        layers = len(steps)
        if steps not in (tuple(range(layers)), tuple(range(1, layers + 1))):
            raise ValueError(f"steps must count from 0 or 1 without gaps, got {steps[:10]}")
    shape = Shape(layers, len(states), len(actions))
    require_room(*shape)
    cells = np.asarray(np.ravel_multi_index((step, state, action), shape))
    listed = Transitions(cells, next_states, table.values["probability"], table.values["reward"])
    return listed, shape, Labels(name, states, actions)


def _column_that_parts(
    sheet: Sheet, table: Columns, rows: NDArray[np.bool_], error: RowError
) -> str | None:
    """An ignored column by whose values the faulty cell's rows make whole distributions."""
    listed, shape, _ = _transitions(table, "")
    is_faulty = listed.cells == np.ravel_multi_index(error.cell, shape)
    for position, heading in enumerate(sheet.headings):
        if position not in sheet.positions.values():
            ignored = columns.read(sheet, {"state": sheet.positions["state"], "other": position})
            _, group = np.unique(ignored.values["other"][rows][is_faulty], return_inverse=True)
            totals = np.bincount(group, table.values["probability"][is_faulty])
            if len(totals) > 1 and np.allclose(totals, 1, atol=0.02):
                return heading
    return None
