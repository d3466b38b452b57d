"""The rows behind an audit: which of them count, and their accuracy by group."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cfinv.errors import CfinvError
from cfinv.levels import Levels
from cfinv.stats import Estimate
from estimators.auditing.gaps import Comparisons, Gap, effective_sizes
from estimators.auditing.means import FEW_ROWS, UNDEFINED, rows_by_code, sampled_mean
from estimators.auditing.predictions import Predictions
from estimators.independence.result import MOST_SHOWN, cell_name
from estimators.independence.sampling import Sampling


@dataclass(frozen=True)
class GroupAccuracy(Estimate):
    """Accuracy in one (y, z) group, with its 95% interval; NaN without decisions or Y."""

    y: str | None
    z: str
    effective_rows: float = field(repr=False)

    json_properties = ("rows", "accuracy")

    @property
    def rows(self) -> int:
        return self.n

    @property
    def accuracy(self) -> float:
        return self.value

    @property
    def is_sizeable(self) -> bool:
        return self.effective_rows >= FEW_ROWS

    @property
    def name(self) -> str:
        return cell_name(y=self.y, z=self.z)


@dataclass(frozen=True, eq=False)
class AuditedRows:
    """Predictions, Z and Y of every row of the table. Of a continuous Y, ``y`` holds the bands."""

    predictions: Predictions
    z: Levels
    y: Levels | None
    conditional: bool
    sampling: Sampling
    alpha: float
    y_values: np.ndarray | None

    @cached_property
    def _lacks(self) -> dict[str, np.ndarray]:
        lacks = {"missing_prediction": self.predictions.answers.decisions < 0, "missing_z": ~self.z.known}
        return lacks | ({"missing_y": ~self.y.known} if self.y and self.conditional else {})

    @cached_property
    def left_out(self) -> dict[str, int]:
        """How many rows lack each thing that the test needs, counting the first that they lack."""
        lacks = np.array([*self._lacks.values()])
        return dict(zip(self._lacks, (lacks & (lacks.cumsum(0) == 1)).sum(1).tolist(), strict=True))

    @cached_property
    def kept(self) -> np.ndarray:
        kept = ~np.any([*self._lacks.values()], axis=0)
        if not kept.any():
            counts = ", ".join(
                f"{count:,} {reason.replace('_', ' ')}" for reason, count in self.left_out.items()
            )
            raise CfinvError(f"no row is complete: {counts}")
        return kept

    @cached_property
    def strata(self) -> Levels:
        """The labels within which levels of Z are compared, or one stratum of all rows."""
        return self.y if self.y and self.conditional else self._everyone

    @cached_property
    def sizes(self) -> np.ndarray:
        """The effective number of kept rows in each (stratum, level) cell."""
        kept = self.kept
        return effective_sizes(
            z=self.z.take(kept), y=self.strata.take(kept), sampling=self.sampling.take(kept)
        )

    @property
    def why_no_gap(self) -> str:
        if self.conditional and self.y_values is not None:
            return "Equalised odds compares rows of one label, and a continuous Y has no labels."
        return "" if self.predictions.has_decisions else self.predictions.reading

    @cached_property
    def comparisons(self) -> Comparisons | None:
        if self.why_no_gap:
            return None
        answers, kept = self.predictions.answers, self.kept
        decisions = Levels("decision", answers.decisions[kept], answers.classes)
        y = self.strata.take(kept) if self.conditional else None
        return Comparisons(decisions, self.z.take(kept), y, self.sampling.take(kept), self.alpha)

    @property
    def gap(self) -> Gap | None:
        return self.comparisons.gap if self.comparisons else None

    @cached_property
    def unanswered(self) -> Gap | None:
        """The gap in the share of rows that have no prediction, if there are such rows."""
        rows, is_missing = self.z.known & self.strata.known, self._lacks["missing_prediction"]
        if not is_missing[rows].any():
            return None
        missing = Levels("prediction", is_missing[rows].astype(int), ("given", "missing"))
        y = self.strata.take(rows) if self.conditional and self.y_values is None else None
        return Comparisons(missing, self.z.take(rows), y, self.sampling.take(rows), self.alpha).gap

    @cached_property
    def groups(self) -> tuple[GroupAccuracy, ...]:
        correct, y, width = self.predictions.correct(self.y), self.y or self._everyone, len(self.z.names)
        cells = np.where(self.kept & y.known, y.codes * width + self.z.codes, -1)
        groups = []
        for cell, rows in enumerate(rows_by_code(cells, len(y.names) * width)):
            if len(rows):
                sampling, label = self.sampling.take(rows), y.names[cell // width] if self.y else None
                share = UNDEFINED if correct is None else sampled_mean(correct[rows], sampling)
                place = label, self.z.names[cell % width], sampling.effective_size
                groups.append(GroupAccuracy(share.value, share.lower, share.upper, len(rows), *place))
        return tuple(groups)

    @cached_property
    def worst_group(self) -> GroupAccuracy | None:
        """The least accurate group. A small one counts only if its whole interval is below the others."""
        scored = [group for group in self.groups if not math.isnan(group.value)]
        least = min((group.value for group in scored if group.is_sizeable), default=None)
        if least is None:
            return min(scored, key=lambda group: group.upper, default=None)
        counted = [group for group in scored if group.is_sizeable or group.upper < least]
        return min(counted, key=lambda group: group.value)

    @property
    def shown_groups(self) -> list[GroupAccuracy]:
        """All groups, or of many the least accurate, with small ones last."""
        if len(self.groups) <= MOST_SHOWN:
            return list(self.groups)
        worst = self.worst_group
        return sorted(self.groups, key=lambda g: (g is not worst, not g.is_sizeable, g.value))[:MOST_SHOWN]

    @property
    def _everyone(self) -> Levels:
        return Levels("", np.zeros_like(self.z.codes), ("All rows",))
