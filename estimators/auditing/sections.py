"""The paragraphs and tables of an audit's report."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from cfinv.report.phrases import INVARIANCE, P_VALUE, counted
from cfinv.report.views import ReportTable
from cfinv.stats import Estimate
from estimators.auditing.baselines import Baseline
from estimators.auditing.gaps import Gap
from estimators.auditing.means import FEW_ROWS
from estimators.auditing.rates import GroupRates
from estimators.auditing.rows import AuditedRows
from estimators.auditing.verdicts import points
from estimators.independence.result import MOST_SHOWN

Sections = list[str | ReportTable]
_Column = tuple[str, str, Callable[[Any], object]]  # a heading, a field and how it is written


_GAPS = {"demographic parity": "", "equalised odds": ", among rows with the same true label"}


def definitions(data: AuditedRows, gaps: Sequence[Gap | None], rates: Sequence[GroupRates]) -> list[str]:
    """What the verdict and the plot of the rates speak of."""
    roles = f"Z is {data.z.column}, the attribute that the predictions should ignore"
    roles += f", and Y is {data.y.column}, the true label." if data.y else "."
    roles += ' "Given" Y means among rows with the same Y.' * data.conditional
    meanings = [f"{roles} {INVARIANCE}", f"{P_VALUE} Square brackets hold a confidence interval."]
    meanings += [
        f"The gap in {gap.name} is the largest difference between two groups in how often they get a "
        f"decision{_GAPS[gap.name]}, in percentage points. A clear difference is preferred to a larger one "
        "that may be chance."
        for gap in gaps
        if gap
    ]
    errors = (
        " The true positive rate is that share among the rows that should get it, and the false positive "
        "rate among those that should not."
    ) * any(group.true_positive_rate.n or group.false_positive_rate.n for group in rates)
    if errors and all(gap and gap.name == "equalised odds" for gap in gaps):
        errors += " Equalised odds asks only those two to match, so selection rates may differ."
    selection = f"The selection rate is the share of a group that gets the decision.{errors}"
    return meanings + [selection] * data.predictions.has_decisions


def gap_sections(gap: Gap | None, alpha: float, alone: str = "") -> Sections:
    if gap is None:
        return []
    among = "" if gap.y is None else f" among rows with y = {gap.y}"
    by = f" by {alone} alone" * bool(alone)
    text = f"Gap in {gap.name}{by}, in points, with {100 * (1 - alpha):g}% interval: {points(gap)}."
    if gap.value > 0:
        text += f" The decision {gap.decision!r}{among} is more frequent at z = {gap.highest} "
        text += f"than at z = {gap.lowest}."
    wider = ["starts higher because the data show a gap between two other groups more clearly"] * (
        gap.lower > gap.between.lower
    )
    wider += ["reaches higher because other groups could hide a larger gap"] * (gap.upper > gap.between.upper)
    if wider:
        labels = "" if gap.y is None else ", taking all labels into account,"
        text += f" The gap between just those two{labels} is {points(gap.between)}."
        text += f" The first interval {', and '.join(wider)}."
    if gap.largest_observed > gap.value:
        text += f" The largest difference in the data, {100 * gap.largest_observed:.1f}, may be chance."
    return [text]


def largest(groups: Sequence[Any]) -> list[Any]:
    """As many of the groups with the most rows as a table shows, in their own order."""
    kept = sorted(range(len(groups)), key=lambda place: -groups[place].rows)[:MOST_SHOWN]
    return [groups[place] for place in sorted(kept)]


def rate_sections(rates: Sequence[GroupRates], data: AuditedRows) -> Sections:
    decisions = list(dict.fromkeys(group.decision for group in rates))
    about = f" for the decision {decisions[0]!r}" * (len(decisions) == 1 and decisions[0] is not None)
    keys: list[_Column] = [("decision", "decision", str)] if len(decisions) > 1 else []
    of_decisions: list[_Column] = [
        ("selection rate", "selection_rate", points),
        ("ratio to highest", "selection_ratio", "{:.2f}".format),
        ("true positive rate", "true_positive_rate", points),
        ("false positive rate", "false_positive_rate", points),
    ]
    in_units = "{:.3g}".format if data.y_values is not None else "{:.3f}".format
    of_scores: list[_Column] = [
        ("AUC", "auc", "{:.3f}".format),
        *[("mean prediction", "mean_prediction", in_units)] * (not any(each.calibration.n for each in rates)),
        ("prediction - outcome", "calibration", in_units),
        ("ECE", "calibration_error", "{:.3f}".format),
        ("mean absolute error", "mean_absolute_error", in_units),
    ]
    tables = [
        *_table(f"Rates{about}, in percent, with 95% intervals", data.z.column, rates, keys, of_decisions),
        *_table(f"Scores{about}, with 95% intervals", data.z.column, rates, keys, of_scores),
    ]
    calibration = (
        "Calibrated scores have a mean prediction equal to the mean outcome. ECE, the expected calibration "
        "error, is the mean size of that difference within ten bins of the score, and few rows inflate it."
    )
    auc = "AUC is the chance that a positive row scores above a negative one."
    ratio = "The ratio to highest is a group's selection rate divided by the highest of any group."
    notes = [ratio] * any(_is_defined(group.selection_ratio) for group in rates)
    notes += [auc] * any(_is_defined(group.auc) for group in rates)
    notes += [calibration] * any(group.calibration_error >= 0 for group in rates)
    return [*tables, *[" ".join(notes)] * bool(notes)]


def group_sections(data: AuditedRows) -> Sections:
    shown, groups, worst = data.shown_groups, data.groups, data.worst_group
    title = "Groups" + (f" ({len(shown)} of {len(groups)})" if len(shown) < len(groups) else "")
    width = 3 if worst else 2
    rows = [(group.name, group.rows, f"{group:.1%}")[:width] for group in shown]
    sections: Sections = [ReportTable(title, ("group", "rows", "accuracy [95% interval]")[:width], rows)]
    if worst:
        lower = sum(group.value < worst.value for group in groups)
        sections.append(
            f"Worst group: {worst.name}, with accuracy {worst:.1%}."
            + f" It is lower in {counted(lower, 'group')} of under {FEW_ROWS} rows, which may be chance."
            * bool(lower)
        )
    if unlabelled := int(data.kept.sum()) - sum(group.rows for group in groups):
        sections.append(f"The test also uses {counted(unlabelled, 'row')} with no Y, and so with no group.")
    return sections


def baseline_sections(earlier: Baseline | None, attribute: str) -> Sections:
    if earlier is None:
        return []
    text = (
        f"The baseline: {earlier.reading} Its gap in points is {points(earlier.gap)}. Paired by row, the gap "
        f"has changed by {points(earlier.gap_change)} points"
    )
    if earlier.worst_group:
        text += (
            f", and accuracy by {points(earlier.accuracy_change)}. Its worst group's accuracy is "
            f"{earlier.worst_group:.1%}"
        )
    changes: list[_Column] = [("accuracy", "accuracy", points), ("selection rate", "selection_rate", points)]
    title = "Changes from the baseline, in points, with paired 95% intervals"
    return [f"{text}.", *_table(title, attribute, earlier.changes, [], changes)]


def sampling_sections(data: AuditedRows) -> Sections:
    sampling = data.sampling.take(data.kept)
    said = ["Rows are weighted"] * sampling.is_weighted
    said += [f"Rows fall into {len(sampling.by_cluster()):,} clusters"] * sampling.is_clustered
    return [f"{each}, which the test and every interval allow for." for each in said]


def _table(
    title: str, attribute: str, groups: Sequence[Any], keys: list[_Column], figures: list[_Column]
) -> Sections:
    """A table of those ``figures`` that some group has, if there are any."""
    shown = largest(groups)
    figures = [each for each in figures if any(_is_defined(getattr(group, each[1])) for group in shown)]
    columns: list[_Column] = [(attribute, "z", str), *keys, ("rows", "rows", int), *figures]
    rows = [
        [write(cell) if _is_defined(cell := getattr(group, field)) else None for _, field, write in columns]
        for group in shown
    ]
    title += f" (the {len(shown)} largest of {len(groups)})" * (len(shown) < len(groups))
    return [ReportTable(title, [heading for heading, _, _ in columns], rows)] if figures else []


def _is_defined(cell: object) -> bool:
    value = cell.value if isinstance(cell, Estimate) else cell
    return not (isinstance(value, float) and math.isnan(value))
