"""The figures of one run, computed from its predictions alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cfinv.errors import CfinvError
from cfinv.structure import Structure
from estimators.independence.testing import signature_test
from estimators.kernel.penalties import penalty
from estimators.sweeps.groups import group_totals

Predictions = Mapping[str, np.ndarray]

SIGNIFICANCE = 0.05
NEGLIGIBLE_DEPENDENCE = 0.002  # about what a gap of a tenth of a standard deviation between means gives
_HSIC_PER_MMD2 = 1 / 8  # about their ratio for two equally likely levels
ROWS_FOR_POWER = 30  # in each of two cells; with fewer, the test misses all but gross dependence
COLLAPSED_BELOW = 0.05


@dataclass(frozen=True, eq=False)
class Rows:
    """Labelled rows, whose log-probabilities are ``predictions[inputs][index]``."""

    inputs: str
    y: np.ndarray
    z: np.ndarray  # negative where Z is unknown
    index: np.ndarray | None = None
    weights: np.ndarray | None = None
    exact: bool = False  # the weighted rows are a whole distribution, and not a sample of one

    def __post_init__(self) -> None:
        for name in ("y", "z"):
            codes = np.asarray(getattr(self, name))
            if codes.dtype.kind not in "biu" or codes.shape != (len(self.y),):
                raise CfinvError(f"{name} of {self.inputs!r} must hold one integer code for each row")
            object.__setattr__(self, name, codes.astype(np.int64))

    def outputs(self, predictions: Predictions) -> np.ndarray:
        outputs = np.asarray(predictions[self.inputs])
        outputs = outputs if self.index is None else outputs[self.index]
        if outputs.ndim != 2 or len(outputs) != len(self.y) or not len(outputs):
            raise CfinvError(f"{self.inputs!r} has {len(self.y)} labels and predictions of {outputs.shape}")
        return outputs

    def accuracy(self, guesses: np.ndarray) -> float:
        """The share that is right, given the predicted label of every one of the inputs."""
        chosen = guesses if self.index is None else guesses[self.index]
        return float(np.average(chosen == self.y, weights=self.weights))

    def figures(self, predictions: Predictions) -> dict[str, float]:
        """Accuracy, overall and in the worst (y, z) group, and the squared MMDs at bandwidth 10.

        A sample gets the unbiased square, which can be negative, and a distribution its own value.
        """
        outputs = self.outputs(predictions).astype(float)
        by_group, mass = self._groups(predictions)
        figures = {
            "accuracy": self.accuracy(np.argmax(predictions[self.inputs], -1)),
            "worst_group_accuracy": float(by_group[mass > 0].min()) if mass.any() else math.nan,
        }
        # The penalty leaves out a cell of one row. In a distribution that row is the cell's whole law.
        rows = np.arange(len(self.y)).repeat(2 if self.exact else 1)
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        outputs, z = outputs[rows], np.where(weights > 0, self.z[rows], -1)
        for name, given in (("mmd2_marginal", None), ("mmd2_conditional", self.y[rows])):
            figures[name] = math.nan
            if np.isfinite(outputs).all() and comparable(z, given):
                figures[name] = penalty(
                    outputs, z, given, weights=weights, unbiased=not self.exact, partial_z=True
                )
        return figures

    def validation_figures(self, predictions: Predictions, structure: Structure | None) -> dict[str, Any]:
        """What a choice may look at."""
        outputs = self.outputs(predictions).astype(float)
        by_group, mass = self._groups(predictions)
        independent = np.outer(mass.sum(1), mass.sum(0)) * (mass > 0)
        return {
            **self.figures(predictions),
            "balanced_accuracy": float(np.average(by_group, weights=independent)) if mass.any() else math.nan,
            **signature_figures(outputs, self.y, self.z, structure),
            "collapsed": collapsed(outputs, self.y),
        }

    def has_power(self, structure: Structure | None) -> bool:
        """Whether passing the signature test on these rows says much."""
        given = self.y if structure and structure.signature == "conditional" else None
        return comparable(self.z, given, ROWS_FOR_POWER)

    def _groups(self, predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
        """The accuracy and the total weight of each group, indexed [y, z]. An empty one has accuracy 0."""
        correct = self.outputs(predictions).argmax(-1) == self.y
        right, mass = group_totals(correct, self.y, self.z, self.weights)
        return right / np.where(mass > 0, mass, 1), mass


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What every run is scored on.

    If ``edited`` is given, ``predictions["counterfactual"]`` aligns with the test rows, and ``edited``
    marks those whose counterfactual differs from them. Where a row has several counterfactuals, they
    form a leading axis and the one that moves the prediction most counts.
    """

    validation: Rows
    test: Rows
    domains: Mapping[str, Rows] = field(default_factory=dict)  # causally compatible with training
    other_shifts: Mapping[str, Rows] = field(default_factory=dict)  # kept out of the worst domain
    edited: np.ndarray | None = None

    def test_figures(self, predictions: Predictions) -> dict[str, Any]:
        shifted = {rows.inputs for rows in (*self.domains.values(), *self.other_shifts.values())}
        guesses = {inputs: np.argmax(predictions[inputs], -1) for inputs in shifted}
        by_domain, by_shift = (
            {name: rows.accuracy(guesses[rows.inputs]) for name, rows in named.items()}
            for named in (self.domains, self.other_shifts)
        )
        return {
            **self.test.figures(predictions),
            "accuracy_by_domain": by_domain,
            "worst_domain_accuracy": min(by_domain.values(), default=math.nan),
            "accuracy_by_other_shift": by_shift,
            **self._stress_test(predictions),
        }

    def _stress_test(self, predictions: Predictions) -> dict[str, float]:
        """Means over all test rows. A change in probability is a total variation distance."""
        names = ("mean_probability_change", "flip_rate", "edited_share")
        if self.edited is None:
            return dict.fromkeys(names, math.nan)
        if not self.edited.any():
            raise CfinvError("no test row differs from its counterfactual, so there is nothing to compare")
        before = self.test.outputs(predictions).astype(float)
        after = np.reshape(predictions["counterfactual"], (-1, *before.shape)).astype(float)
        change = np.abs(np.exp(after) - np.exp(before)).sum(-1).max(0) / 2
        flipped = (after.argmax(-1) != before.argmax(-1)).any(0)
        return {
            name: float(np.average(np.where(self.edited, per_row, 0), weights=self.test.weights))
            for name, per_row in zip(names, (change, flipped, self.edited), strict=True)
        }


def signature_figures(
    outputs: np.ndarray, y: np.ndarray, z: np.ndarray, structure: Structure | None
) -> dict[str, Any]:
    """Whether ``outputs`` have the signature that ``structure`` implies. Floats are measurements.

    The signature holds if the test does not reject it, or if ``dependence`` is negligible. That is the
    squared MMD at the outputs' own scale, so a model cannot lower it by shrinking them.
    """
    dependence = pvalue = negligible = math.nan
    given = y if structure and structure.signature == "conditional" else None
    if structure and np.isfinite(outputs).all() and comparable(z, given):
        measured = [name for name, v in (("y", given), ("z", z)) if v is not None and v.dtype.kind == "f"]
        dependence = penalty(
            outputs, z, given, "rms", unbiased=not measured, continuous=measured, partial_z=True
        )
        pvalue = signature_test(outputs, z, given, permutations=0, continuous=measured).pvalue
        negligible = NEGLIGIBLE_DEPENDENCE * (_HSIC_PER_MMD2 if measured else 1)
    holds = bool(pvalue >= SIGNIFICANCE or dependence <= negligible)
    return {"dependence": dependence, "signature_pvalue": pvalue, "signature_holds": holds}


def comparable(z: np.ndarray, y: np.ndarray | None, rows: int = 2) -> bool:
    """Whether some label has that many rows at each of two levels. With two, dependence on z is defined."""
    if z.dtype.kind == "f":
        return len(np.unique(z[~np.isnan(z)])) > 1
    labels = np.zeros_like(z) if y is None or y.dtype.kind == "f" else y
    return labels_compared(labels, z, rows) > 0


def labels_compared(y: np.ndarray, z: np.ndarray, rows: int = 2) -> int:
    """How many labels have that many rows at each of two levels of Z. Both are integer codes."""
    width = int(z.max(initial=0)) + 1
    cells = np.flatnonzero(np.bincount((y * width + z)[z >= 0]) >= rows)
    return int((np.bincount(cells // width) > 1).sum())


def collapsed(outputs: np.ndarray, y: np.ndarray) -> bool:
    """Whether a model diverged, or leaves its commonest answer a twentieth as often as the labels do.

    The bar is relative, so that a good model of a rare label does not count as collapsed.
    """
    if not np.isfinite(outputs).all():
        return True
    predicted, true = (len(y) - np.bincount(labels).max() for labels in (outputs.argmax(-1), y))
    return bool(predicted <= COLLAPSED_BELOW * true)
