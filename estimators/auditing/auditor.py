"""Does anyone's predictor show the signature that its causal structure calls for?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cfinv.errors import CfinvError, option, unknown
from cfinv.io.tables import TableLike
from cfinv.levels import crossed
from cfinv.predictor import Predictor
from cfinv.structure import Structure
from estimators.auditing import variables
from estimators.auditing.baselines import compare
from estimators.auditing.gaps import detectable_gaps
from estimators.auditing.predictions import read_predictions
from estimators.auditing.rates import group_rates
from estimators.auditing.result import Audit
from estimators.auditing.rows import AuditedRows
from estimators.auditing.unknown import UNKNOWN, BothSignatures
from estimators.auditing.variables import AuditedVariable
from estimators.auditing.verdicts import check_limits
from estimators.independence.result import SignatureTest
from estimators.independence.testing import signature_test
from estimators.kernel.kernels import Bandwidth


def audit(
    data: TableLike | Mapping[str, Any],
    prediction: Any,
    z: str | Sequence[str],
    y: str | None = None,
    *,
    structure: Structure | str,
    max_gap: float | None = None,
    tolerance: float = 0.0,
    alpha: float = 0.05,
    threshold: float | None = None,
    positive: object = None,
    labels: Sequence[object] | None = None,
    baseline: Any = None,
    no_worse: float | None = None,
    count: str | None = None,
    weight: str | None = None,
    cluster: str | None = None,
    continuous: str | Sequence[str] = (),
    permutations: int = 1000,
    seed: int = 0,
    bandwidth: Bandwidth | None = None,
) -> Audit | BothSignatures:
    """A fairness audit: do predictions depend on a protected attribute in a way that the structure forbids?

    It tests the signature that Theorem 3.2 implies, and tabulates rates by group and the gap in
    demographic parity or equalised odds. Passing is necessary for counterfactual invariance, not sufficient.

    Args:
        data: A file, a data frame, or a mapping of columns. Use rows that the model was not trained on.
        prediction: A column of probabilities, scores or labels; one column for each label; a function from
            the table to such columns; a scikit-learn model fitted on a data frame; or a ``cfinv.Predictor``.
        z: The column of the attribute. Several are judged one by one and crossed.
        y: The column of true labels. Only ``causal-confounded`` can do without it.
        structure: "anti-causal", "causal-confounded" or "causal-selected". "unknown" shows both signatures,
            and gives no verdict.
        max_gap: Judge by the gap in decision rates, and not by p. It passes if the gap's interval lies below
            this share, and fails if above.
        tolerance: The effect size that may pass, whatever the p-value. With 0, p alone decides.
        alpha: The level of the test and of the gap's interval.
        threshold: One column of scores predicts the label ``positive`` from here up.
        positive: The label that high scores stand for.
        labels: The label that each of the prediction's outputs stands for, in order.
        baseline: An earlier model's predictions, in the same form, to compare with on the same rows.
        no_worse: Judge by the gap's growth from the baseline's, and not by p. It may grow by this share.
        count: The column that says how many units each row stands for; 1 says that there is none.
        weight: The column of survey weights.
        cluster: The column that says which rows go together, as those of one person or template do.
        continuous: The columns of Y and Z that are measurements. One with many fractions needs no naming.
        permutations: As in ``signature_test``.
        seed: As in ``signature_test``.
        bandwidth: As in ``signature_test``.

    Returns:
        The test with its verdict, the groups and the gap; or under an unknown structure, one for each
        signature.

    References:
        Veitch et al. (2021), Counterfactual invariance to spurious correlations, Theorem 3.2.
        Hardt, Price and Srebro (2016), Equality of opportunity in supervised learning.
    """
    if structure not in (valid := [*Structure, UNKNOWN]):
        raise unknown("structure", structure, valid)
    if structure != Structure.CAUSAL_CONFOUNDED and y is None:
        raise CfinvError(
            f"the structure {structure!s} calls for a test within each label, so name the true labels with "
            f"{option('y')}"
        )
    attributes = [z] if isinstance(z, str) else list(z)
    if not attributes:
        raise CfinvError("name at least one column of Z")
    tests = len(attributes) + (len(attributes) > 1)  # each alone, and all crossed
    check_limits(
        tolerance=tolerance,
        alpha=alpha,
        permutations=permutations,
        tests=tests,
        max_gap=max_gap,
        no_worse=no_worse,
    )
    if structure == UNKNOWN and (tolerance or max_gap or no_worse):
        limit = option("max_gap" if max_gap else "no_worse" if no_worse else "tolerance")
        raise CfinvError(f"an unknown structure gives no verdict, so {limit} has no use; name the structure")
    if no_worse is not None and baseline is None:
        raise CfinvError(f"{option('no_worse')} needs an earlier model, as {option('baseline')}")
    if not math.isfinite(threshold or 0):
        raise CfinvError(f"{option('threshold')} must be finite")
    measured = variables.measured_columns(continuous, z=attributes, y=y)
    predictors = [
        _predictor(each, labels) for each in (prediction, *([] if baseline is None else [baseline]))
    ]
    roles = [*attributes, *([] if y is None else [y])]
    table = variables.read_units(data, predictors, roles, count=count, weight=weight, cluster=cluster)
    parts = [variables.read_attribute(table.frame, name, name in measured) for name in attributes]
    whole = parts[0]
    if len(parts) > 1:
        whole = variables.checked_attribute(AuditedVariable(crossed([part.levels for part in parts])))
    of_y = None if y is None else variables.read_labels(table.frame, y, y in measured)
    y_levels, y_values = (of_y.levels, of_y.values) if of_y else (None, None)
    current, *earlier = read_predictions(
        predictors,
        table.frame,
        y=y_levels if y_values is None else None,
        threshold=threshold,
        positive=positive,
        is_regression=y_values is not None,
    )
    notes = tuple(note for each in (*parts, of_y, current.answers) if each for note in each.notes)

    def against(of_z: AuditedVariable, structure: Structure) -> Audit:
        conditional = structure.signature == "conditional"
        rows = AuditedRows(current, of_z.levels, y_levels, conditional, table.sampling, alpha, y_values)
        if max_gap is not None and rows.why_no_gap:
            raise CfinvError(f"{option('max_gap')} is a limit on rates of decisions. {rows.why_no_gap}")
        test = _test(rows, of_z, permutations, seed, bandwidth)
        left_out = rows.left_out | {"too_few_to_compare": test.left_out["too_few_to_compare"]}
        left_out |= {} if weight is None else {"zero_weight": table.weightless}
        needed = None
        if (
            max_gap is not None
            and (pairs := rows.comparisons)
            and pairs.gap.lower <= max_gap <= pairs.gap.upper
        ):
            needed = pairs.rows_to_settle(max_gap)
        return Audit(
            **vars(replace(test, left_out=left_out, notes=notes)),
            structure=structure,
            z=of_z.levels.column,
            tolerance=tolerance,
            max_gap=max_gap,
            no_worse=no_worse,
            alpha=alpha,
            tests=tests,
            reading=current.reading,
            groups=rows.groups,
            rates=group_rates(rows),
            gap=rows.gap,
            rows_needed=needed,
            detectable_gap=float(detectable_gaps(rows.sizes, alpha).max()),
            attributes=tuple(against(part, structure) for part in parts if of_z not in parts),
            baseline=compare(rows, earlier[0]) if earlier else None,
            data=rows,
        )

    if structure == UNKNOWN:
        return BothSignatures(
            against(whole, Structure.CAUSAL_CONFOUNDED), against(whole, Structure.ANTI_CAUSAL)
        )
    return against(whole, Structure(structure))


def _test(
    rows: AuditedRows, z: AuditedVariable, permutations: int, seed: int, bandwidth: Bandwidth | None
) -> SignatureTest:
    kept, sampling = rows.kept, rows.sampling.take(rows.kept)
    y_values = rows.y_values if rows.conditional else None
    y = rows.strata.take(kept) if y_values is None else y_values[kept]
    return signature_test(
        rows.predictions.tested[kept],
        rows.z.take(kept) if z.values is None else z.values[kept],
        y if rows.conditional else None,
        permutations,
        seed,
        bandwidth=bandwidth,
        continuous=[name for name, values in (("z", z.values), ("y", y_values)) if values is not None],
        weights=sampling.weights if sampling.is_weighted else None,
        clusters=sampling.clusters if sampling.is_clustered else None,
    )


def _predictor(prediction: Any, labels: Sequence[object] | None) -> Predictor:
    if not isinstance(prediction, Predictor):
        return Predictor(prediction, labels=labels)
    if labels is not None:
        raise CfinvError("give labels to the predictor itself")
    return prediction
