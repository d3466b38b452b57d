"""Does anyone's predictor show the signature that its causal structure calls for?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns, stats
from cfinv.errors import CfinvError, LimitError, located, option
from cfinv.io.tables import TableLike, read_table
from cfinv.levels import Levels, check_same_rows, crossed
from cfinv.predictor import Predictor
from cfinv.structure import Structure
from estimators.auditing.gaps import detectable_gaps
from estimators.auditing.predictions import read_predictions
from estimators.auditing.result import Audit, Baseline
from estimators.auditing.rows import AuditedRows
from estimators.independence.strata import MOST_LEVELS
from estimators.independence.testing import signature_test
from estimators.kernel.kernels import Bandwidth

MOST_LABELS = 2000


def audit(
    data: TableLike | Mapping[str, Any],
    prediction: Any,
    z: str | Sequence[str],
    y: str | None = None,
    *,
    structure: Structure | str,
    tolerance: float = 0.0,
    alpha: float = 0.05,
    threshold: float | None = None,
    positive: object = None,
    labels: Sequence[object] | None = None,
    baseline: Any = None,
    permutations: int = 1000,
    seed: int = 0,
    bandwidth: Bandwidth | None = None,
) -> Audit:
    """A fairness audit: do predictions depend on a protected attribute in a way that the structure forbids?

    It tests the signature that Theorem 3.2 implies, and tabulates accuracy by group and the gap in
    demographic parity or equalised odds. Passing is necessary for counterfactual invariance, not sufficient.

    Args:
        data: A file, a data frame, or a mapping of columns. Use rows that the model was not trained on.
        prediction: A column of probabilities, scores or labels; one column for each label; a function from
            the table to such columns; a scikit-learn model fitted on a data frame; or a ``cfinv.Predictor``.
        z: The column of the attribute. Several are judged one by one and crossed.
        y: The column of true labels. Only ``causal-confounded`` can do without it.
        structure: "anti-causal", "causal-confounded" or "causal-selected".
        tolerance: The effect size that may pass, whatever the p-value. With 0, p alone decides.
        alpha: The test's level.
        threshold: One column of scores predicts the label ``positive`` from here up.
        positive: The label that high scores stand for.
        labels: The label that each of the prediction's outputs stands for, in order.
        baseline: An earlier model's predictions, in the same form, to compare with on the same rows.
        permutations: As in ``signature_test``.
        seed: As in ``signature_test``.
        bandwidth: As in ``signature_test``.

    Returns:
        The test with its verdict, the groups and the gap.

    References:
        Veitch et al. (2021), Counterfactual invariance to spurious correlations, Theorem 3.2.
        Hardt, Price and Srebro (2016), Equality of opportunity in supervised learning.
    """
    structure = Structure(structure)
    conditional = structure.signature == "conditional"
    if conditional and y is None:
        raise CfinvError(
            f"{structure} calls for a test within each label, so name the true labels with {option('y')}"
        )
    _check_gate(tolerance, alpha, permutations, threshold)
    attributes = [z] if isinstance(z, str) else list(z)
    if not attributes:
        raise CfinvError("name at least one column of Z")
    predictors = [
        _predictor(each, labels) for each in (prediction, *([] if baseline is None else [baseline]))
    ]
    frame = _table(data, predictors, [*attributes, *([] if y is None else [y])])
    parts = [_attribute(columns.levels(frame, name, allow_missing=True)) for name in attributes]
    of_y = None if y is None else _labels(frame, y)
    current, *earlier = read_predictions(predictors, frame, y=of_y, threshold=threshold, positive=positive)

    def against(of_z: Levels, alone: tuple[Audit, ...] = ()) -> Audit:
        rows = AuditedRows(current, of_z, of_y, conditional)
        kept = rows.kept
        test = signature_test(
            current.tested[kept],
            of_z.take(kept),
            of_y.take(kept) if conditional and of_y else None,
            permutations,
            seed,
            bandwidth=bandwidth,
        )
        left_out = rows.left_out | {"too_few_to_compare": test.left_out["too_few_to_compare"]}
        notes = [note for each in (*parts, of_y, current.answers) if each for note in each.notes]
        return Audit(
            **vars(replace(test, left_out=left_out, notes=tuple(notes))),
            structure=structure,
            z=of_z.column,
            tolerance=tolerance,
            alpha=alpha,
            reading=current.reading,
            groups=rows.groups,
            gap=rows.gap,
            detectable_gap=float(detectable_gaps(rows.sizes, alpha).max()),
            attributes=alone,
            baseline=_compared(rows, replace(rows, predictions=earlier[0])) if earlier else None,
            data=rows,
        )

    return against(_attribute(crossed(parts)), tuple(map(against, parts)) if len(parts) > 1 else ())


def _predictor(prediction: Any, labels: Sequence[object] | None) -> Predictor:
    if not isinstance(prediction, Predictor):
        return Predictor(prediction, labels=labels)
    if labels is not None:
        raise CfinvError("give labels to the predictor itself")
    return prediction


def _table(data: Any, predictors: list[Predictor], roles: list[str]) -> pd.DataFrame:
    if isinstance(data, Mapping):
        check_same_rows(**{str(name): values for name, values in data.items()})
        data = pd.DataFrame(data)
    scored = [name for predictor in predictors for name in predictor.columns]
    frame = read_table(data, [*scored, *roles] if all(each.columns for each in predictors) else None)
    if len({columns.find(frame.columns, name) for name in roles}) < len(roles):
        raise CfinvError("Y and each attribute of Z must be different columns")
    return frame


def _check_gate(tolerance: float, alpha: float, permutations: int, threshold: float | None) -> None:
    if not (0 <= tolerance < math.inf and 0 < alpha < 1 and math.isfinite(threshold or 0)):
        raise CfinvError(
            f"{option('tolerance')} must be 0 or more, {option('alpha')} between 0 and 1, "
            f"and {option('threshold')} finite"
        )
    if permutations > 0 and 1 / (permutations + 1) > alpha:
        raise CfinvError(
            f"with {permutations} permutations p is never as low as {alpha:g}, so the audit could not fail; "
            f"use {math.ceil(1 / alpha)} or more"
        )


def _attribute(z: Levels) -> Levels:
    if len(z.names) < 2:
        found = f"only the level {z.names[0]!r}" if z.names else "no values"
        raise CfinvError(
            f"Z ({z.column!r}) has {found} in {len(z.codes):,} rows, so there is nothing to compare"
        )
    if len(z.names) > MOST_LEVELS:
        raise LimitError(
            f"Z ({z.column!r}) has {len(z.names):,} levels and the limit is {MOST_LEVELS}; cut it into bands"
        )
    return z


def _labels(frame: pd.DataFrame, name: str) -> Levels:
    y = columns.levels(frame, name, allow_missing=True, is_label=True)
    if not y.names:
        raise CfinvError(f"Y ({y.column!r}) has no values")
    if len(y.names) > min(MOST_LABELS, max(len(frame) // 2, 2)):
        raise LimitError(
            f"Y ({y.column!r}) has {len(y.names):,} labels in {len(frame):,} rows, and the limit is "
            f"one for every two rows, up to {MOST_LABELS:,}; cut a measurement into bands"
        )
    return y


def _compared(rows: AuditedRows, earlier: AuditedRows) -> Baseline:
    with located("the baseline"):
        if not np.array_equal(rows.kept, earlier.kept):
            raise CfinvError("it must have a prediction in just the rows that the model has one in")
        right, was_right = (each.predictions.correct(rows.y) for each in (rows, earlier))
        if not (rows.gap and earlier.gap):
            raise CfinvError(f"comparing models takes their decisions. {earlier.predictions.reading}")
    judged = rows.kept & (rows.y is not None and rows.y.known)
    changes = [] if right is None or was_right is None else 1.0 * right[judged] - was_right[judged]
    return Baseline(earlier.predictions.reading, earlier.gap, earlier.groups, stats.mean(changes))
