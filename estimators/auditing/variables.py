"""The table of an audit, with a row for each unit, and its Y, Z, weights and clusters."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.counts import ONE_EACH, read_amounts
from cfinv.errors import CfinvError, LimitError, option, unknown, worded
from cfinv.io.tables import read_table
from cfinv.levels import Levels, check_same_rows, fold
from cfinv.predictor import Predictor
from estimators.independence.sampling import Sampling, read_sampling
from estimators.independence.strata import MOST_LEVELS

MOST_LABELS = 2000
MOST_UNITS = 20_000_000
_BANDS = 4
_FEWEST_MEASURED = 12  # fewer distinct numbers are levels, however few the rows


@dataclass(frozen=True, eq=False)
class AuditedTable:
    """A row for each unit of positive weight. ``weightless`` counts the others."""

    frame: pd.DataFrame
    sampling: Sampling
    weightless: int


@dataclass(frozen=True, eq=False)
class AuditedVariable:
    """Y or Z. A measurement has ``values``, and its ``levels`` are bands at its quartiles."""

    levels: Levels
    values: np.ndarray | None = None

    @property
    def notes(self) -> list[str]:
        banded = (
            f"{self.levels.column!r} was read as a measurement. On its own it is tested as one; groups and "
            "rates are those of bands at its quartiles."
        )
        return self.levels.notes if self.values is None else [banded]


def read_units(
    data: Any,
    predictors: list[Predictor],
    roles: list[str],
    *,
    count: str | None,
    weight: str | None,
    cluster: str | None,
) -> AuditedTable:
    """Counted rows are written out, so that all that follows is the same as for a table of the units."""
    if isinstance(data, Mapping):
        check_same_rows(**{str(name): values for name, values in data.items()})
        data = pd.DataFrame(data)
    roles = roles if cluster is None else [*roles, cluster]
    named = [*roles, *(name for each in predictors for name in each.columns)]
    expected = [name for name in (*named, count, weight) if isinstance(name, str) and name != ONE_EACH]
    frame = read_table(data, expected=expected)
    if not len(frame):
        raise CfinvError("the table has no rows")
    amounts = [name for name in (count, weight) if name is not None and columns.has(frame.columns, name)]
    if len({columns.column(frame, name).name for name in (*roles, *amounts)}) < len(roles) + len(amounts):
        raise CfinvError("Y, each attribute of Z, and counts, weights and clusters must be different columns")
    features = [name for each in predictors for name in getattr(each.source, "feature_names_in_", ())]
    used = named + [name for name in features if columns.has(frame.columns, name)]
    counts, weights = read_amounts(frame, used, count=count, weight=weight)
    if (is_share := counts % 1 > 0).any():
        raise columns.cell_error(frame, count, is_share, "an audit needs whole counts, to know its evidence")
    kept = counts if weights is None else counts * (weights > 0)
    if not kept.any():
        raise CfinvError("no row has a count and a weight above 0")
    if kept.sum() > max(MOST_UNITS, len(frame)):
        raise LimitError(
            f"the counts sum to {kept.sum():,.0f} and the limit is {MOST_UNITS:,}; audit a random sample. "
            f"If they are survey weights, give them as {option('weight')}"
        )
    if (kept != 1).any():
        rows = np.repeat(np.arange(len(frame)), kept.astype(int))
        frame, weights = frame.iloc[rows], None if weights is None else weights[rows]
    clusters = None if cluster is None else _clusters(frame, cluster)
    sampling = read_sampling(len(frame), weights=weights, clusters=clusters)
    return AuditedTable(frame, sampling, int(counts.sum() - kept.sum()))


def _clusters(frame: pd.DataFrame, name: str) -> np.ndarray:
    names = np.array(columns.texts(frame, name, missing=""), dtype=object)
    if (is_empty := names == "").any():
        raise columns.cell_error(frame, name, is_empty, "each row needs a cluster, even if it is alone there")
    return names


def measured_columns(continuous: str | Sequence[str], *, z: list[str], y: str | None) -> list[str]:
    """The columns that ``continuous`` names. Unless they are columns, "z" and "y" stand for their roles."""
    named = {"z": z} | ({} if y is None else {"y": [y]})
    named |= {fold(name): [name] for names in named.values() for name in names}
    asked = [continuous] if isinstance(continuous, str) else continuous
    for name in asked:
        if fold(name) not in named:
            raise unknown("column of Y or Z", name, named)
    return [column for name in asked for column in named[fold(name)]]


def read_attribute(frame: pd.DataFrame, name: str, is_measured: bool) -> AuditedVariable:
    found = _measurement(frame, name, is_measured)
    return checked_attribute(found or AuditedVariable(columns.levels(frame, name, allow_missing=True)))


def checked_attribute(attribute: AuditedVariable) -> AuditedVariable:
    z = attribute.levels
    if len(z.names) < 2:
        found = f"only the level {z.names[0]!r}" if z.names else "no values"
        raise CfinvError(
            f"Z ({z.column!r}) has {found} in {len(z.codes):,} rows, so there is nothing to compare"
        )
    if len(z.names) > MOST_LEVELS:
        raise LimitError(
            f"Z ({z.column!r}) has {len(z.names):,} levels and the limit is {MOST_LEVELS}; {_advice(z)}"
        )
    return attribute


def read_labels(frame: pd.DataFrame, name: str, is_measured: bool) -> AuditedVariable:
    if found := _measurement(frame, name, is_measured):
        return found
    y = columns.levels(frame, name, allow_missing=True, is_label=True)
    if not y.names:
        raise CfinvError(f"Y ({y.column!r}) has no values")
    if len(y.names) > min(MOST_LABELS, max(len(frame) // 2, 2)):
        raise LimitError(
            f"Y ({y.column!r}) has {len(y.names):,} labels in {len(frame):,} rows, and the limit is "
            f"one for every two rows, up to {MOST_LABELS:,}; {_advice(y)}"
        )
    return AuditedVariable(y)


def measurement_advice(levels: Levels) -> str:
    """How to say that a variable with many numbers for levels is a measurement; empty for any other."""
    if len(levels.names) < _FEWEST_MEASURED or levels.numbers is None:
        return ""
    how = worded(f"continuous={levels.column!r}", f"{option('continuous')} {levels.column!r}")
    return f"; if {levels.column!r} is a measurement, pass {how}"


def _advice(levels: Levels) -> str:
    return f"merge them into fewer{measurement_advice(levels)}"


def _measurement(frame: pd.DataFrame, name: str, is_measured: bool) -> AuditedVariable | None:
    """Fractions too many to be levels can only be a measurement. Whole numbers may be codes."""
    cells = columns.column(frame, name)
    if not is_measured:
        distinct = pd.DataFrame({name: cells.unique()}) if cells.dtype != "category" else ()
        if len(distinct) <= max(min(MOST_LEVELS, len(frame) // 2), _FEWEST_MEASURED):
            return None
        with contextlib.suppress(CfinvError):
            is_measured = bool((columns.numbers(frame, name, missing=np.nan) % 1 > 0).any())
        if not is_measured:
            return None
    values = columns.numbers(frame, name, missing=np.nan)
    known = ~np.isnan(values)
    ordered = np.sort(values[known])
    if not len(ordered) or ordered[0] == ordered[-1]:
        raise CfinvError(f"the measurement {cells.name!r} needs two different values at least")
    # A quartile that is tied with the greatest value gives way to the value before it.
    tops = np.quantile(ordered, np.arange(1, _BANDS) / _BANDS, method="inverted_cdf")
    tops = np.unique(tops.clip(None, ordered[ordered < ordered[-1]][-1]))
    ends = [(ordered[a], ordered[b - 1]) for a, b in pairwise([0, *ordered.searchsorted(tops, "right"), 0])]
    digits = next(d for d in range(4, 18) if len({f"{low:.{d}g}" for low, _ in ends}) == len(ends))
    names = tuple(" to ".join(dict.fromkeys(_written(end, digits) for end in pair)) for pair in ends)
    return AuditedVariable(
        Levels(str(cells.name), np.where(known, tops.searchsorted(values), -1), names), values
    )


def _written(number: float, digits: int) -> str:
    return f"{number:.0f}" if 10**digits <= abs(number) < 1e15 else f"{number:.{digits}g}"
