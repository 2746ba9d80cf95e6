"""The parts of a page: sections, which hold tables, figures and remarks."""

import io
from collections.abc import Callable
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from qlucb_jax.plot.canvas import Drawn


class Table(NamedTuple):
    caption: str
    rows: pd.DataFrame


class Image(NamedTuple):
    caption: str
    png: bytes


class Remark(NamedTuple):
    text: str


Block = Table | Image | Remark


class Section(NamedTuple):
    title: str
    blocks: list[Block]


def png(axes: Drawn, dpi: int = 130) -> bytes:
    """The figure of a plot as a PNG image. The figure is closed.

    Args:
        axes: What a function of `ql.plot` returned.
        dpi: The pixels in an inch.
    """
    figure = np.ravel(axes)[0].figure
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=dpi)
    plt.close(figure)
    return image.getvalue()


def attempt(
    caption: str, make: Callable[..., Drawn], *arguments: object, **options: object
) -> Block:
    """The table or figure that `make` returns or, if it refuses these results, its reason."""
    try:
        made = make(*arguments, **options)
    except ValueError as error:
        return Remark(f"{caption} Not shown: {error}.")
    return (
        Table(caption, made) if isinstance(made, pd.DataFrame) else Image(caption, png(made, 160))
    )
