"""The rows behind an audit: which of them count, and their accuracy by group."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cfinv.errors import CfinvError
from cfinv.levels import Levels
from cfinv.stats import Estimate, proportion
from estimators.auditing.gaps import Gap, largest_gap
from estimators.auditing.predictions import Predictions
from estimators.cells import cross_table
from estimators.independence.result import cell_name


@dataclass(frozen=True)
class GroupAccuracy(Estimate):
    """Accuracy in one (y, z) group, with its 95% Clopper-Pearson interval; NaN without decisions or Y."""

    y: str | None
    z: str

    json_properties = ("rows", "accuracy")

    @property
    def rows(self) -> int:
        return self.n

    @property
    def accuracy(self) -> float:
        return self.value

    @property
    def name(self) -> str:
        return cell_name(y=self.y, z=self.z)


@dataclass(frozen=True, eq=False)
class AuditedRows:
    """Predictions, Z and Y of every row of the table."""

    predictions: Predictions
    z: Levels
    y: Levels | None
    conditional: bool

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

    @property
    def sizes(self) -> np.ndarray:
        """The kept rows in each (stratum, level) cell."""
        return cross_table(self.strata.take(self.kept), self.z.take(self.kept))

    @cached_property
    def gap(self) -> Gap | None:
        answers = self.predictions.answers
        if not self.predictions.has_decisions:
            return None
        decisions = Levels("decision", answers.decisions, answers.classes)
        return largest_gap(decisions, z=self.z, y=self.y if self.conditional else None)

    @cached_property
    def groups(self) -> tuple[GroupAccuracy, ...]:
        correct = self.predictions.correct(self.y)
        is_right = Levels("", np.where(self.kept, 0 if correct is None else correct, -1), ("wrong", "right"))
        counts = cross_table(self.y or self._everyone, self.z, is_right)
        groups = []
        for label, level in np.argwhere(counts.any(-1)):
            rows = int(counts[label, level].sum())
            share = replace(proportion(counts[label, level, 1], 0 if correct is None else rows), n=rows)
            groups.append(
                GroupAccuracy(**vars(share), y=self.y.names[label] if self.y else None, z=self.z.names[level])
            )
        return tuple(groups)

    @property
    def _everyone(self) -> Levels:
        return Levels("", np.zeros_like(self.z.codes), ("All rows",))
