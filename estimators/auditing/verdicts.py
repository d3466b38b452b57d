"""The rules of an audit's gate."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cfinv.errors import CfinvError, listed, option
from cfinv.report.verdicts import Gate
from cfinv.stats import Estimate
from estimators.auditing.gaps import GROSS_GAP, Gap, detectable_gaps
from estimators.auditing.rows import AuditedRows
from estimators.auditing.variables import measurement_advice
from estimators.independence.result import SignatureTest, cell_name

_UNEVEN_ANSWERS = 0.05  # the gap in missing predictions that the test's gate lets by
_NEARLY_CONSTANT = 0.05  # a smaller share of other predictions is named in a pass
_FEWEST_OTHER_PREDICTIONS = 10  # and so few of them allow none


def check_limits(
    *,
    tolerance: float,
    alpha: float,
    permutations: int,
    tests: int,
    max_gap: float | None,
    no_worse: float | None,
) -> None:
    if not (0 <= tolerance < math.inf and 0 < alpha <= 0.5):
        raise CfinvError(
            f"{option('tolerance')} must be 0 or more, and {option('alpha')} between 0 and 0.5, such as 0.05 "
            "for 95% confidence"
        )
    for name, limit in (("max_gap", max_gap), ("no_worse", no_worse)):
        if limit is not None and not 0 < limit < 1:
            raise CfinvError(
                f"{option(name)} is a share above 0 and below 1, such as 0.05 for 5 points; got {limit}"
            )
    if permutations > 0 and 1 / (permutations + 1) > alpha / tests:
        raise CfinvError(
            f"with {permutations} permutations p is never as low as {alpha / tests:.3g}, so the audit could "
            f"not fail; use {math.ceil(tests / alpha)} or more"
        )


def points(share: Estimate | None) -> str | None:
    """An estimate of a share in percentage points."""
    if share is None:
        return None
    return format(Estimate(100 * share.value, 100 * share.lower, 100 * share.upper, share.n), ".1f")


@dataclass(frozen=True)
class AuditRules:
    """The gates on one attribute. None passes predictions that are all alike, or alike but for a few."""

    rows: AuditedRows

    def signature(self, test: SignatureTest, tolerance: float, tests: int) -> Gate:
        """The gate on the test's p-value and effect size.

        As one of several ``tests``, it fails only at Bonferroni's level, so that all together keep to alpha.
        A p between that and alpha is inconclusive, so that another attribute never turns a failure to a pass.
        """
        gap = self.rows.gap
        depend = f"the predictions depend on {self._attribute} (p = {test.pvalue:.3g})"
        rejected, limit = test.pvalue <= self.rows.alpha, f"the tolerance of {tolerance:g}"
        is_within = tolerance > 0 and test.mmd2 + test.error_bound <= tolerance
        size = f"; {self._gap_is(gap)}" if gap and gap.between.upper - gap.between.lower < 1 else ""
        diluted = unseen = None
        if rejected and test.largest_mmd2 + test.error_bound > tolerance:
            diluted = (
                f"the mean effect size is within {limit}, but that between two levels of "
                f"{self.rows.z.column} is {test.largest_mmd2:.3g}"
            )
        if not rejected and gap and gap.largest_observed >= GROSS_GAP:
            unseen = (
                f"the test does not reject, but the largest gap is {100 * gap.largest_observed:.1f} points"
            )
        would_fail, is_clear = rejected and not is_within, test.pvalue <= self.rows.alpha / tests
        chance = f"one test finds that {depend}, but among {tests} tests a p that low may be chance{size}"
        return Gate.decide(
            failed=(depend + f", and the effect size is not within {limit}" * (tolerance > 0) + size)
            * (would_fail and is_clear),
            inconclusive=chance * would_fail
            or self._untested()
            or self._too_few()
            or self._unanswered(_UNEVEN_ANSWERS)
            or diluted
            or unseen,
            passed=(
                f"{depend}, but the effect size is within {limit}"
                if rejected
                else f"no evidence that {depend}"
            )
            + self._nearly_constant(),
        )

    def gap(self, gap: Gap, limit: float, rows_needed: int | None) -> Gate:
        """The gate on the gap's interval."""
        found, bar = self._gap_is(gap), f"the limit of {100 * limit:g}"
        if rows_needed:
            more = "rows in all" + ", the rest from new clusters," * self.rows.sampling.is_clustered
            remedy = f"about {rows_needed:,} {more} would settle it, if the rates stay as they are"
        else:
            remedy = "at these rates, no number of such rows would settle it"
        least = self.rows.comparisons and self.rows.comparisons.rows_to_settle(limit, without_gaps=True)
        if least and gap.n < least < (rows_needed or math.inf):
            remedy += f", and about {least:,} would if there is no gap"
        unsettled = f"{found}, and the largest may lie on either side of {bar}; {remedy}{self._smallest()}"
        return Gate.decide(
            failed=f"{found}, above {bar}" * (gap.lower > limit),
            inconclusive=self._untested() or self._unanswered(limit) or unsettled * (gap.upper >= limit),
            passed=f"{found}, and none reaches {bar}{self._nearly_constant()}",
        )

    def change(self, change: Estimate, margin: float) -> Gate:
        """The gate on the gap's growth from the baseline's: a test of non-inferiority."""
        found = f"the gap by {self.rows.z.column} differs from the baseline's by {points(change)} points"
        bar = f"the margin of {100 * margin:g}"
        unsettled = f"{found}, so it may have grown by more than {bar}; add {self._units}{self._smallest()}"
        return Gate.decide(
            failed=f"{found}, so it has grown by more than {bar}" * (change.lower > margin),
            inconclusive=self._untested() or unsettled * (change.upper >= margin),
            passed=f"{found}, so it is no worse, within {bar}{self._nearly_constant()}",
        )

    @property
    def _attribute(self) -> str:
        return self.rows.z.column + f" given {self.rows.strata.column}" * self.rows.conditional

    @property
    def _units(self) -> str:
        return "clusters" if self.rows.sampling.is_clustered else "rows"

    @property
    def _if_measured(self) -> str:
        return "".join(map(measurement_advice, (self.rows.z, self.rows.strata)))

    def _gap_is(self, gap: Gap) -> str:
        """Where other groups set only the upper end, the two groups' own interval says more."""
        found = f"the gap in {gap.name} by {self.rows.z.column} is"
        if gap.upper <= gap.between.upper or gap.lower > gap.between.lower:
            return f"{found} {points(gap)} points"
        return f"{found} {points(gap.between)} points (other groups could hide up to {100 * gap.upper:.1f})"

    def _untested(self) -> str | None:
        labels = self.rows.strata.names
        if not (self.rows.conditional and len(labels) == 1):
            return self._constant()
        return (
            f"every row has the label {labels[0]!r}, so no other label is tested; add rows of the others, or "
            "judge these alone by the marginal signature (causal-confounded)"
        )

    def _unanswered(self, limit: float) -> str | None:
        """Whether a row gets a prediction at all can depend on Z too."""
        gap = self.rows.unanswered
        if gap is None or gap.lower <= limit:
            return None
        return (
            f"the share of rows without a prediction differs between levels of {self.rows.z.column} by at "
            f"least {100 * gap.lower:.1f} points, and is higher at {gap.highest} than at {gap.lowest}; give "
            "those rows a prediction, or remove them to judge the rest"
        )

    @cached_property
    def _others(self) -> tuple[int, int]:
        """The rows whose prediction is not the median (which any majority's is), and all the rows."""
        predictions = self.rows.predictions
        answers = predictions.answers.decisions if predictions.has_decisions else predictions.tested
        answers = answers[self.rows.kept]
        differs = (answers != np.median(answers, axis=0)).reshape(len(answers), -1).any(1)
        return int(differs.sum()), len(answers)

    def _nearly_constant(self) -> str:
        others, rows = self._others
        return f"; but {self._alike}, which leaves little room for a gap" * (others < _NEARLY_CONSTANT * rows)

    @property
    def _alike(self) -> str:
        return "the predictions are nearly constant, the same for all but {:,} of {:,} rows".format(
            *self._others
        )

    def _constant(self) -> str | None:
        predictions, kept = self.rows.predictions, self.rows.kept
        others, rows = self._others
        if others >= min(_FEWEST_OTHER_PREDICTIONS, _NEARLY_CONSTANT * rows):
            return None
        advice = f"; if these scores turn positive elsewhere, say so with {option('threshold')}"
        found = "every row gets the same prediction, which has every signature"
        if others:
            found = f"{self._alike}, and so few cannot show which groups get the others"
        has_scores = len(np.unique(predictions.tested[kept])) > 1 + bool(others)
        return found + advice * (predictions.answers.is_single and has_scores)

    def _too_few(self) -> str | None:
        if not (cells := self._small_cells()):
            return None
        rows = self.rows
        return (
            f"too few rows to show even a gap of {100 * GROSS_GAP:g} points between levels of "
            f"{rows.z.column}: {cells}; add {self._units}, or merge rare levels{self._if_measured}"
        )

    def _smallest(self) -> str:
        cells = self._small_cells()
        return f". Some groups are very small: {cells}{self._if_measured}" * bool(cells)

    def _small_cells(self) -> str:
        rows, sizes = self.rows, self.rows.sizes
        labels = rows.strata.names if rows.conditional else [None]
        small = np.argwhere(detectable_gaps(sizes, rows.alpha) > GROSS_GAP)
        has = "has" if rows.sampling.is_simple else "counts for"
        cells = [
            f"({cell_name(y=labels[label], z=rows.z.names[level])}) {has} {sizes[label, level]:.0f}"
            for label, level in sorted(small.tolist(), key=lambda cell: sizes[*cell])
        ]
        return listed(cells, 3)
