"""The labels, the attributes and the weights that an estimator's ``fit`` is given, checked and coded."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from cfinv.errors import CfinvError
from cfinv.levels import Levels, crossed, read_levels, refuse_placeholder, to_numpy
from estimators.kernel.inputs import attributes, check_rows, to_floats


def warn(notes: Iterable[str]) -> None:
    """An estimator has no report, so it warns of what it merged or left out."""
    for note in notes:
        warnings.warn(note, stacklevel=3)


def count_rows(x: Any) -> int:
    return x.shape[0] if hasattr(x, "shape") else len(x if hasattr(x, "__len__") else np.asarray(x))


def read_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The classes as they were given and in numpy's order, which scikit-learn wants, and each row's code."""
    target = column_or_1d(y, warn=True)
    if target.dtype.kind == "f":
        assert_all_finite(target, input_name="y")
    if pd.isna(target).any():
        raise CfinvError("y holds None, but every row needs a label; drop such rows")
    check_classification_targets(target)
    is_declared = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
    levels = read_levels(y if is_declared else target, "y", is_label=True)
    warn(levels.notes)
    if not levels.known.all():
        raise CfinvError(f"y holds {str(target[~levels.known][0])!r}, but every row needs a label")
    if len(levels.names) < 2:
        raise CfinvError(f"y has {'only one' if levels.names else 'no'} class, so there is nothing to learn")
    refuse_placeholder(levels)
    given = pd.Series(target).groupby(levels.codes).agg(lambda own: own.mode()[0]).to_numpy(target.dtype)
    classes, ranks = np.unique(given, return_inverse=True)
    return classes, ranks[levels.codes]


def read_targets(y: Any) -> np.ndarray:
    target = column_or_1d(y, dtype=float, warn=True)
    assert_all_finite(target, input_name="y")
    return target


def named_attributes(z: Any, rows: int) -> dict[str, Any]:
    """Each column of Z by its name."""
    if isinstance(z, str):
        raise CfinvError(f"z holds each row's value, and not a column's name; pass z=X[{z!r}]")
    is_matrix = not hasattr(z, "keys") and to_numpy(z).ndim == 2
    named = attributes(z, is_matrix)
    if isinstance(z, pd.Series) and z.name is not None:
        named = {str(z.name): z}
    for name, values in named.items():
        check_rows(name, tuple(np.shape(values)), (rows,))
    return named


def read_groups(named: dict[str, Any], partial: bool, if_measured: str) -> list[Levels]:
    """The levels of each attribute. ``if_measured`` is the remedy for one that looks continuous."""
    parts = [read_levels(values, name, partial=partial) for name, values in named.items()]
    for part in parts:
        warn(part.notes)
        if len(part.names) > 2 and not part.is_declared and any(n % 1 for n in part.numbers or ()):
            raise CfinvError(f"{part.column} is not made of whole numbers; for a measurement, {if_measured}")
    if not np.all([part.known for part in parts], axis=0).any() or len(crossed(parts).names) < 2:
        raise CfinvError("z needs two known values or more")
    return parts


def read_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    weights = to_floats(sample_weight, "sample_weight")
    check_rows("sample_weight", weights.shape, (rows,))
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise CfinvError("sample_weight must be finite, and not negative")
    if not weights.any():
        raise CfinvError("every sample_weight is zero, so there is nothing to learn")
    return weights
