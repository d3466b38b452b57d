"""Users' arrays, tensors, lists and columns as plain numpy."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, unknown
from cfinv.levels import Levels, read_levels, to_numpy

_MOST_CODES = 100


def is_tensor(values: object) -> bool:
    """Whether this is a torch tensor; torch is not imported to find out."""
    return hasattr(values, "requires_grad")


def to_floats(values: Any, name: str) -> np.ndarray:
    try:
        return to_numpy(values).astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise CfinvError(f"{name} must be an array of numbers: {error}") from error


def measurements(values: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A continuous Z or Y, and where it is known. NaN is unknown, and becomes 0."""
    numbers = to_floats(values, name)
    if np.isinf(numbers).any():
        raise CfinvError(f"{name} holds an infinite value")
    known = ~np.isnan(numbers)
    return np.where(known, numbers, 0), known


def discrete(values: Any, name: str, partial: bool = False) -> Levels:
    """What ``read_levels`` gives, but fractions are refused, as they may be measurements."""
    if isinstance(values, Levels) or hasattr(getattr(values, "dtype", None), "categories"):
        return read_levels(values, name, partial=partial, is_label=name == "y")
    array = to_numpy(values)
    if array.dtype.kind in "bf":  # as integers, these are coded fast enough for a training step
        known = array == array
        found = read_levels(_integers(array[known], name), name, partial=partial)
        codes = np.full(array.shape, -1)
        codes[known] = found.codes
        return Levels(name, codes, found.names)
    if array.dtype.kind == "O":
        _integers(np.array([cell for cell in array.flat if isinstance(cell, float) and cell == cell]), name)
    return read_levels(array, name, partial=partial, is_label=name == "y")


def level_codes(values: Any, name: str, partial: bool = False) -> np.ndarray:
    """Each row's level as a small code, or -1 if unknown.

    This runs in every training step, so what are such codes already are returned as they are, gaps and all.
    """
    array = to_numpy(values) if is_tensor(values) else values
    is_integer = isinstance(array, np.ndarray) and array.dtype.kind == "i" and array.size
    if is_integer and array.min() >= -partial and array.max() < _MOST_CODES:
        return array.astype(np.intp, copy=False)
    return discrete(array, name, partial).codes


def _integers(numbers: np.ndarray, name: str) -> np.ndarray:
    if np.abs(numbers).max(initial=0) < 2.0**63 and ((whole := numbers.astype(np.int64)) == numbers).all():
        return whole
    raise CfinvError(
        f"{name} is not made of whole numbers; if they are levels, pass a pandas Categorical, "
        f"and if they are measurements, a penalty takes them with continuous={name!r}"
    )


def attributes(z: Any, as_columns: bool) -> dict[str, Any]:
    """Z's attributes by name: a mapping, a data frame, the columns of a matrix, or just "z"."""
    if isinstance(z, Mapping) or hasattr(z, "columns"):
        named = {str(name): z[name] for name in z}
    elif as_columns:
        matrix = z if is_tensor(z) else to_numpy(z)
        named = {f"z{column}": matrix[..., column] for column in range(matrix.shape[-1])}
    else:
        named = {"z": z}
    if not named:
        raise CfinvError("z has no attributes")
    return named


def continuous_names(continuous: str | Collection[str], names: Collection[str], has_y: bool) -> set[str]:
    """The names of the continuous variables; "z" stands for every attribute."""
    chosen = {continuous} if isinstance(continuous, str) else set(continuous)
    valid = ["z", *(name for name in names if name != "z"), *(["y"] if has_y else [])]
    for name in chosen:
        if name not in valid:
            raise unknown("continuous variable", name, valid)
    return chosen | set(names) if "z" in chosen and "z" not in names else chosen


def check_rows(name: str, shape: tuple[int, ...], rows: tuple[int, ...]) -> None:
    """Refuse ``shape`` unless it has one entry for each row, shared by the models or given for each."""
    fits = 0 < len(shape) <= len(rows) and shape[-1] == rows[-1]
    if not (fits and all(size in (1, wanted) for size, wanted in zip(shape[::-1], rows[::-1], strict=False))):
        raise CfinvError(f"{name} has shape {tuple(shape)}, but needs one entry for each row: {tuple(rows)}")
