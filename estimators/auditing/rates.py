"""For each level of Z, the rates that fairness reports name: selection, errors, AUC and calibration."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cfinv.levels import truths
from cfinv.stats import Estimate
from estimators.auditing.means import (
    FEW_ROWS,
    UNDEFINED,
    rows_by_code,
    sampled_mean,
    share_with_variance,
    unbounded_mean,
)
from estimators.auditing.rows import AuditedRows
from estimators.independence.sampling import Sampling

MOST_DECISIONS = 20
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class GroupRates:
    """One level of Z and one decision, against all other decisions. What the data cannot give is NaN.

    Attributes:
        z: The level.
        decision: The decision that counts as positive; None for scores that make none.
        rows: The level's rows.
        selection_rate: The share of them with that decision.
        selection_ratio: That rate over the highest among levels of 20 rows or more.
        true_positive_rate: The selection rate among rows where the decision is right.
        false_positive_rate: The selection rate among the other rows.
        auc: The area under the ROC curve, with ties as half.
        mean_prediction: The mean score.
        calibration: The mean prediction less the mean outcome, for probabilities or a continuous Y.
        calibration_error: The expected calibration error, over ten bins of equal width. Few rows inflate it.
        mean_absolute_error: That of the predictions of a continuous Y.
    """

    z: str
    decision: str | None
    rows: int
    selection_rate: Estimate = UNDEFINED
    selection_ratio: Estimate = UNDEFINED
    true_positive_rate: Estimate = UNDEFINED
    false_positive_rate: Estimate = UNDEFINED
    auc: Estimate = UNDEFINED
    mean_prediction: Estimate = UNDEFINED
    calibration: Estimate = UNDEFINED
    calibration_error: float = math.nan
    mean_absolute_error: Estimate = UNDEFINED


def group_rates(data: AuditedRows) -> tuple[GroupRates, ...]:
    """The rates for the positive decision, or if none is evident, for each of the 20 commonest."""
    answers = data.predictions.answers
    by_level = rows_by_code(np.where(data.kept, data.z.codes, -1), len(data.z.names))
    members = {name: rows for name, rows in zip(data.z.names, by_level, strict=True) if len(rows)}
    sizeable = [data.sampling.take(rows).effective_size >= FEW_ROWS for rows in members.values()]
    uses = np.bincount(answers.decisions[data.kept], minlength=len(answers.classes))
    is_binary = answers.is_single or truths(answers.classes) == [0, 1]
    found: list[GroupRates] = []
    for decision in [1] if is_binary else np.sort(np.argsort(-uses, stable=True)[:MOST_DECISIONS]).tolist():
        found += _with_ratios([_rates(data, *member, decision) for member in members.items()], sizeable)
    return tuple(found)


def _rates(data: AuditedRows, level: str, rows: np.ndarray, decision: int) -> GroupRates:
    predictions, sampling = data.predictions, data.sampling.take(rows)
    answers, decides = predictions.answers, predictions.has_decisions
    chosen, scores = answers.decisions[rows] == decision, answers.scores[rows, decision]
    rates = GroupRates(level, answers.classes[decision] if decides else None, len(rows))
    if decides:
        rates = replace(rates, selection_rate=sampled_mean(chosen, sampling))
    if answers.kind == "scores":
        rates = replace(rates, mean_prediction=unbounded_mean(scores, sampling))
    elif answers.kind == "probabilities":
        rates = replace(rates, mean_prediction=sampled_mean(scores.clip(0, 1), sampling))
    if data.y is None or not (known := data.y.known[rows]).any():
        return rates
    rows, chosen, scores, sampling = rows[known], chosen[known], scores[known], sampling.take(known)
    if data.y_values is not None and answers.is_single and answers.kind != "labels":
        errors = scores - data.y_values[rows]
        return replace(
            rates,
            calibration=unbounded_mean(errors, sampling),
            mean_absolute_error=unbounded_mean(np.abs(errors), sampling),
        )
    if predictions.accepts is None:
        return rates
    truth = predictions.accepts[data.y.codes[rows], decision]
    if decides:
        true, false = (sampled_mean(chosen[some], sampling.take(some)) for some in (truth, ~truth))
        rates = replace(rates, true_positive_rate=true, false_positive_rate=false)
    if answers.kind != "labels":
        rates = replace(rates, auc=_auc(scores, truth, sampling))
    if answers.kind == "probabilities":
        # The outcomes are what is uncertain, given the scores.
        mean, base = float(np.average(scores, weights=sampling.weights)), sampled_mean(truth, sampling)
        bins = np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1].searchsorted(scores)
        excess = np.bincount(bins, sampling.weights * (scores - truth)) / sampling.weights.sum()
        calibration = Estimate(mean - base.value, mean - base.upper, mean - base.lower, base.n)
        rates = replace(rates, calibration=calibration, calibration_error=float(np.abs(excess).sum()))
    return rates


def _auc(scores: np.ndarray, truth: np.ndarray, sampling: Sampling) -> Estimate:
    """The Mann-Whitney estimate, with DeLong's variance summed within clusters."""
    if truth.all() or not truth.any():
        return UNDEFINED
    ranks = np.unique(scores, return_inverse=True)[1]
    positive, negative = (sampling.weights * some / sampling.weights[some].sum() for some in (truth, ~truth))
    beaten, unbeaten = (
        (mass.cumsum() - mass / 2)[ranks]
        for mass in (np.bincount(ranks, negative), np.bincount(ranks, positive))
    )
    area = float(positive @ beaten)
    influence = positive * (beaten - area) + negative * (1 - unbeaten - area)
    variance = (sampling.by_cluster(influence * sampling.weights.sum() / sampling.weights) ** 2).sum()
    fewest = min(sampling.take(some).effective_size for some in (truth, ~truth))
    return share_with_variance(area, variance, fewest, len(scores))


def _with_ratios(groups: list[GroupRates], sizeable: list[bool]) -> Iterator[GroupRates]:
    """The limits of the two rates are combined on the scale of logarithms."""
    rates = [group.selection_rate for group in groups]
    top = max(zip(sizeable, rates, strict=True), key=lambda each: (each[0], each[1].value))[1]
    for group, rate in zip(groups, rates, strict=True):
        if not top.value > 0:
            yield group
            continue
        ratio = lower = upper = rate.value / top.value
        if not ratio:
            upper = rate.upper / top.lower
        elif rate is not top:
            with np.errstate(divide="ignore"):
                below, above = np.log(np.array([[each.lower, each.upper] for each in (rate, top)]).T)
            below, above = (np.abs(end - np.log([rate.value, top.value])) for end in (below, above))
            lower, upper = ratio * np.exp([-np.hypot(below[0], above[1]), np.hypot(above[0], below[1])])
        yield replace(group, selection_ratio=Estimate(ratio, float(lower), float(upper), rate.n))
