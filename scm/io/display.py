"""The bar chart and the DataFrame that results about models share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.report.plotting import RED, Figure, plain, subplots

if TYPE_CHECKING:
    import pandas as pd


def stacked_bars(
    names: Iterable[object],
    parts: Mapping[Any, Sequence[Any]],
    colours: Iterable[str] = (),
    **settings: Any,
) -> Figure:
    """A bar for each name, from the top down, made of ``parts``. ``settings`` are those of the axes."""
    labels, shades = list(map(plain, names)), iter(colours)
    figure, axes = subplots(size=(7.5, 1.6 + 0.3 * len(labels)))
    left = np.zeros(len(labels))
    for part, sizes in parts.items():
        widths = np.array(sizes, dtype=float)
        shade = next(shades, None)
        # Red is a refutation, which must not differ by colour alone.
        look = {"hatch": "//", "edgecolor": "white", "linewidth": 0} if shade == RED else {}
        axes.barh(labels, widths, left=left, label=plain(part), color=shade, **look)
        left = left + widths
    axes.invert_yaxis()
    axes.set(**settings)
    if len(parts) > 1:
        figure.legend(loc="outside lower center", ncols=5 if len(parts) == 5 else 4, frameon=False)
    return figure


def numeric_frame(data: Any, **options: Any) -> "pd.DataFrame":
    """``pandas.DataFrame``, with floats for fractions and NaN for None."""
    import pandas as pd

    frame = pd.DataFrame(data, **options).map(lambda cell: math.nan if cell is None else cell)
    return frame.map(lambda cell: float(cell) if isinstance(cell, Fraction) else cell)


def estimates_frame(estimates: Mapping[str, Any]) -> "pd.DataFrame":
    """A row for each estimate, with its interval. None is undefined."""
    rows = [
        (name, *(getattr(each, end, None) for end in ("value", "lower", "upper")))
        for name, each in estimates.items()
    ]
    return numeric_frame(rows, columns=["Quantity", "Value", "Lower", "Upper"])
