"""An earlier model on the same rows, and the changes from it, paired by row."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cfinv.errors import CfinvError, listed, located, option
from cfinv.stats import Estimate
from estimators.auditing.gaps import Gap
from estimators.auditing.means import UNDEFINED, rows_by_code, sampled_mean, unbounded_mean
from estimators.auditing.predictions import Predictions
from estimators.auditing.rates import GroupRates, group_rates
from estimators.auditing.rows import AuditedRows, GroupAccuracy


@dataclass(frozen=True)
class GroupChange:
    """One level's change in accuracy, and in the selection rate if there are two decisions."""

    z: str
    rows: int
    accuracy: Estimate
    selection_rate: Estimate


@dataclass(frozen=True)
class Baseline:
    """An earlier model on the same rows. Each change is the model's figure less this one's."""

    reading: str
    gap: Gap
    groups: tuple[GroupAccuracy, ...]
    worst_group: GroupAccuracy | None
    rates: tuple[GroupRates, ...]
    gap_change: Estimate
    accuracy_change: Estimate
    changes: tuple[GroupChange, ...]


def compare(rows: AuditedRows, baseline: Predictions) -> Baseline:
    earlier = replace(rows, predictions=baseline)
    with located("the baseline"):
        if not np.array_equal(rows.kept, earlier.kept):
            raise CfinvError("it must have a prediction in just the rows that the model has one in")
        if not (rows.comparisons and earlier.comparisons):
            raise CfinvError(f"comparing models takes their gaps. {rows.why_no_gap or earlier.why_no_gap}")
        names, was = _in_one_coding(rows.predictions, baseline)
    decisions = replace(rows.comparisons.decisions, names=names)
    paired = replace(rows.comparisons, decisions=decisions, earlier=was[rows.kept])
    right, was_right = (each.predictions.correct(rows.y) for each in (rows, earlier))
    gains = np.full(len(was), math.nan)
    if rows.y and right is not None and was_right is not None:
        gains = np.where(rows.kept & rows.y.known, 1.0 * right - was_right, math.nan)
    is_judged, selections = ~np.isnan(gains), rows.predictions.answers.decisions - was

    def change(level: str, own: np.ndarray) -> GroupChange:
        judged = own[is_judged[own]]
        accuracy = sampled_mean(gains[judged], rows.sampling.take(judged), (-1, 1))
        selection = sampled_mean(selections[own], rows.sampling.take(own), (-1, 1))
        return GroupChange(level, len(own), accuracy, selection if len(names) == 2 else UNDEFINED)

    members = rows_by_code(np.where(rows.kept, rows.z.codes, -1), len(rows.z.names))
    return Baseline(
        reading=baseline.reading,
        gap=earlier.comparisons.gap,
        groups=earlier.groups,
        worst_group=earlier.worst_group,
        rates=group_rates(earlier),
        gap_change=paired.change(rows.comparisons.gap.value - earlier.comparisons.gap.value),
        accuracy_change=unbounded_mean(gains[is_judged], rows.sampling.take(is_judged)),
        changes=tuple(change(*each) for each in zip(rows.z.names, members, strict=True) if len(each[1])),
    )


def _in_one_coding(current: Predictions, baseline: Predictions) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes of both models, the current one's first, and the baseline's decisions among them."""
    new, old = current.answers, baseline.answers
    if not set(new.classes) & set(old.classes):
        raise CfinvError(
            f"its decisions ({listed(old.classes)}) cannot be paired with the model's "
            f"({listed(new.classes)}); say what the scores stand for, with {option('positive')} or "
            f"{option('labels')}"
        )
    names = tuple(dict.fromkeys((*new.classes, *old.classes)))
    return names, np.array([names.index(name) for name in old.classes])[old.decisions]
