"""Does anyone's predictor show the signature that its causal structure calls for?"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.errors import CfinvError, LimitError
from cfinv.io.tables import TableLike, read_table
from cfinv.levels import Levels
from cfinv.stats import proportion
from cfinv.structure import Structure
from estimators.auditing.gaps import largest_gap
from estimators.auditing.predictions import Predictions, read_predictions
from estimators.auditing.result import Audit, AuditedRows, GroupAccuracy
from estimators.cells import cell_totals
from estimators.independence.strata import MOST_LEVELS
from estimators.independence.testing import signature_test
from estimators.kernel.kernels import Bandwidth

MOST_LABELS = 2000


def audit(
    data: TableLike | Mapping[str, Any],
    prediction: str | Sequence[str] | Callable[[pd.DataFrame], Any],
    z: str | Sequence[str],
    y: str | None = None,
    *,
    structure: Structure | str,
    tolerance: float = 0.0,
    alpha: float = 0.05,
    threshold: float | None = None,
    positive: object = None,
    permutations: int = 1000,
    seed: int = 0,
    bandwidth: Bandwidth | None = None,
) -> Audit:
    """Test the signature that Theorem 3.2 implies, and tabulate accuracy and the fairness gap.

    Args:
        data: a file, a data frame, or a mapping of columns. Use rows that the model was not trained on.
        prediction: a column of probabilities, scores or labels; one column for each label; or a function
            from the table to such columns.
        z: the column of the attribute. Several are crossed.
        y: the column of true labels. Only ``causal-confounded`` can do without it.
        tolerance, alpha: the audit fails if p <= alpha and the effect size is above the tolerance. With
            tolerance 0, p alone decides.
        threshold, positive: one column of scores predicts the label ``positive`` from ``threshold`` up.
        permutations, seed, bandwidth: as in ``signature_test``.
    """
    structure = Structure(structure)
    conditional = structure.signature == "conditional"
    if conditional and y is None:
        raise CfinvError(f"{structure} calls for a test within each label, so name the true labels with --y")
    _check_gate(tolerance, alpha, permutations, threshold)
    attributes = [z] if isinstance(z, str) else list(z)
    scored = [] if callable(prediction) else [prediction] if isinstance(prediction, str) else list(prediction)
    roles = [*attributes, *([] if y is None else [y])]
    if not attributes or not (scored or callable(prediction)):
        raise CfinvError("name at least one column of predictions and one of Z")
    table = pd.DataFrame(data) if isinstance(data, Mapping) else data
    frame = read_table(table, [*scored, *roles] if scored else None)
    if len({columns.find(frame.columns, name) for name in roles}) < len(roles):
        raise CfinvError("Y and each attribute of Z must be different columns")
    of_z, of_y = _attribute(frame, attributes), None if y is None else _labels(frame, y)
    if callable(prediction):
        outputs = pd.DataFrame(prediction(frame)).rename(columns=str)
        if len(outputs) != len(frame):
            raise CfinvError(f"the prediction function gave {len(outputs):,} rows for {len(frame):,}")
        frame, scored = outputs, list(outputs.columns)
    predictions = read_predictions(frame, scored, of_y, threshold, positive)

    kept, left_out = _complete_rows(predictions, of_z, of_y if conditional else None)
    rows = AuditedRows(predictions, of_z, of_y, kept)
    labels = _named(of_y, kept) if conditional and of_y is not None else None
    test = signature_test(
        predictions.scores[kept], _named(of_z, kept), labels, permutations, seed, bandwidth=bandwidth
    )
    test = replace(test, left_out=left_out | {"too_few_to_compare": test.left_out["too_few_to_compare"]})
    groups = _groups(predictions, of_z, of_y, kept)
    scored_groups = [group for group in groups if not math.isnan(group.accuracy)]
    return Audit(
        **vars(test),
        structure=structure,
        passed=test.pvalue > alpha or (tolerance > 0 and test.mmd2 + test.error_bound <= tolerance),
        tolerance=tolerance,
        alpha=alpha,
        reading=predictions.reading,
        groups=groups,
        worst_group=min(scored_groups, key=lambda group: group.accuracy, default=None),
        gap=None
        if predictions.decisions is None
        else largest_gap(
            predictions.decisions, predictions.classes, of_z.codes, of_z.names, rows.strata(conditional)
        ),
        data=rows,
    )


def _check_gate(tolerance: float, alpha: float, permutations: int, threshold: float | None) -> None:
    if not (0 <= tolerance < math.inf and 0 < alpha < 1 and math.isfinite(threshold or 0)):
        raise CfinvError("--tolerance must be 0 or more, --alpha between 0 and 1, and --threshold finite")
    if permutations > 0 and 1 / (permutations + 1) > alpha:
        raise CfinvError(
            f"with {permutations} permutations p is never as low as {alpha:g}, so the audit could not fail; "
            f"use {math.ceil(1 / alpha)} or more"
        )


def _attribute(frame: pd.DataFrame, names: list[str]) -> Levels:
    """Z's levels; those of several columns are crossed."""
    parts = [columns.levels(frame, name, allow_missing=True) for name in names]
    z = parts[0]
    if len(parts) > 1:
        codes = np.column_stack([part.codes for part in parts])
        known = (codes >= 0).all(1)
        crossed = np.full(len(frame), -1)
        seen, crossed[known] = np.unique(codes[known], axis=0, return_inverse=True)
        joined = (" / ".join(part.names[code] for part, code in zip(parts, row, strict=True)) for row in seen)
        z = Levels(" / ".join(part.column for part in parts), crossed, tuple(joined))
    if len(z.names) < 2:
        found = f"only the level {z.names[0]!r}" if z.names else "no values"
        raise CfinvError(
            f"Z ({z.column!r}) has {found} in {len(frame):,} rows, so there is nothing to compare"
        )
    if len(z.names) > MOST_LEVELS:
        raise LimitError(
            f"Z ({z.column!r}) has {len(z.names):,} levels and the limit is {MOST_LEVELS}; cut it into bands"
        )
    return z


def _labels(frame: pd.DataFrame, name: str) -> Levels:
    y = columns.levels(frame, name, allow_missing=True)
    if len(y.names) > min(MOST_LABELS, max(len(frame) // 2, 2)):
        raise LimitError(
            f"Y ({y.column!r}) has {len(y.names):,} labels in {len(frame):,} rows, and the limit is "
            f"one for every two rows, up to {MOST_LABELS:,}; cut a measurement into bands"
        )
    return y


def _complete_rows(
    predictions: Predictions, z: Levels, y: Levels | None
) -> tuple[np.ndarray, dict[str, int]]:
    """Which rows have all that the test needs, and how many lack each thing (the first that they lack)."""
    missing = {"missing_prediction": np.isnan(predictions.scores).any(1), "missing_z": z.codes < 0}
    if y is not None:
        missing["missing_y"] = y.codes < 0
    kept, left_out = np.ones(len(z.codes), bool), {}
    for reason, absent in missing.items():
        left_out[reason] = int((kept & absent).sum())
        kept &= ~absent
    if not kept.any():
        counts = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in left_out.items())
        raise CfinvError(f"no row is complete: {counts}")
    return kept, left_out


def _named(levels: Levels, kept: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(levels.codes[kept], levels.names)


def _groups(
    predictions: Predictions, z: Levels, y: Levels | None, kept: np.ndarray
) -> tuple[GroupAccuracy, ...]:
    labels = np.zeros_like(z.codes) if y is None else y.codes
    kept = kept & (labels >= 0)
    correct, judged = np.zeros(kept.sum(), bool), False
    if predictions.truths is not None and predictions.decisions is not None:
        correct, judged = predictions.truths[predictions.decisions[kept]] == labels[kept], True
    right, sizes = (cell_totals(y=labels[kept], z=z.codes[kept], weights=w) for w in (correct, None))
    groups = []
    for label, level in np.argwhere(sizes):
        rows = int(sizes[label, level])
        share = proportion(right[label, level], rows if judged else 0)  # undefined without decisions
        name = None if y is None else y.names[label]
        groups.append(GroupAccuracy(name, z.names[level], rows, share.value, share.lower, share.upper))
    return tuple(groups)
