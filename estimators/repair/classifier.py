"""A scikit-learn meta-estimator that gives any classifier the signature that a causal structure implies."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, _safe_indexing, check_random_state, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from cfinv import columns
from cfinv.errors import CfinvError, listed
from cfinv.gates import checked_share
from cfinv.levels import Levels, check_same_rows, crossed
from cfinv.structure import Structure
from estimators.repair.base_model import Fold, Scorer, fitted_copy, fold_scorers
from estimators.repair.group_model import GroupModel
from estimators.repair.memorisation import stand_ins
from estimators.repair.multipliers import FEWEST_ROWS, ComparedCells
from estimators.repair.rules import RulePath
from estimators.repair.ties import TieBreaker, are_coarse
from estimators.repair.tradeoff import Tradeoff
from estimators.tabular.fit_arguments import (
    count_rows,
    named_attributes,
    read_classes,
    read_groups,
    read_weights,
    warn,
)
from estimators.tabular.z_columns import find_z_columns

_CRITERIA = {"marginal": "demographic parity", "conditional": "equalised odds"}


class RepairedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Attribute-blind post-processing of any classifier, to demographic parity or equalised odds.

    It decides for the class with the highest P(y | x) plus a linear function of P(y, z | x), which is the
    form of the most accurate rule under the constraint. The coefficients are fitted to the observed rates
    of cross-fitted predictions, so a model that memorises its training rows gains nothing by it. Z is needed
    only in ``fit``, and is requested through metadata routing by default.

    The constraint is on decisions. It is the signature of counterfactual invariance, which is necessary
    for invariance and not sufficient.

    Args:
        estimator: A scikit-learn-style classifier, or ``FrozenEstimator(model)`` for a trained one.
        structure: "causal-confounded" for demographic parity; "anti-causal" or "causal-selected" for
            equalised odds.
        tolerance: The difference allowed between two groups' rates, or half its standard error if that is
            more. "auto" aims at 0.01, but gives up little accuracy for a difference that may be noise.
        z_columns: The features that are Z itself, by name or position. They are dropped, or averaged out
            of a trained model. "auto" finds them, and () keeps every feature.
        held_out: For a trained model, whether the rows given to ``fit`` are new to it. If they are not,
            cross-fitted copies of it supply the scores. None finds out from its accuracy.
        group_estimator: A classifier of Z from X. By default it is a logistic regression on the encoded
            numbers, categories and texts.
        cv: How many folds, or a splitter or list of splits that holds each row out once.
        partial_z: Negative numbers in Z mean unknown. Otherwise they are levels.
        random_state: Decides the folds, and seeds an estimator whose own ``random_state`` is None.

    Attributes:
        estimator_: The fitted base model.
        tradeoff_: The accuracy and the gap at each tolerance, which prints and plots; None without Z.
        z_columns_: The features that are not read.

    References:
        Xian and Zhao (2024), A unified post-processing framework for group fairness in classification.
        Hardt, Price and Srebro (2016), Equality of opportunity in supervised learning.
    """

    __metadata_request__fit = {"z": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: Any,
        structure: Structure | str,
        *,
        tolerance: float | Literal["auto"] = "auto",
        z_columns: Sequence[str | int] | str = "auto",
        held_out: bool | None = None,
        group_estimator: Any = None,
        cv: Any = 3,
        partial_z: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.estimator = estimator
        self.structure = structure
        self.tolerance = tolerance
        self.z_columns = z_columns
        self.held_out = held_out
        self.group_estimator = group_estimator
        self.cv = cv
        self.partial_z = partial_z
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags = copy.copy(get_tags(self.estimator).input_tags)
        return tags

    def fit(self, X: Any, y: ArrayLike, z: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fits the base model unless it is frozen, and the rules for a range of tolerances.

        Args:
            X: Whatever the base model takes: a table, an array, a sparse matrix or a list of texts.
            y: The labels.
            z: The attribute in any coding, or a table of several, whose combinations are the groups. Rows
                where it is None or NaN count for accuracy only.
            sample_weight: Each row's weight, in the base model, the accuracy and the rates.

        Returns:
            The estimator.
        """
        signature, tolerance = Structure(self.structure).signature, _read_tolerance(self.tolerance)
        self._is_frozen = isinstance(self.estimator, FrozenEstimator)
        if not (hasattr(self.estimator, "fit") and hasattr(self.estimator, "predict")):
            raise CfinvError("the estimator must be a classifier with the methods fit and predict")
        if self.held_out is not None and not self._is_frozen:
            raise CfinvError("held_out would be ignored: it is for a model in FrozenEstimator")
        check_same_rows(X=X, y=y, z=z, sample_weight=sample_weight)
        self.classes_, labels = read_classes(y)
        x, labels = indexable(X, labels)
        weights = read_weights(sample_weight, len(labels))
        self._columns = list(getattr(x, "columns", ()))
        parts = []
        if z is not None:
            parts = read_groups(named_attributes(z, len(labels)), self.partial_z, "cut it into bands")
        self._z_columns = find_z_columns(x, self.z_columns, {part.column: part.codes for part in parts})
        self.z_columns_ = list(self._z_columns.names)
        fate = "averaged out" if self._is_frozen else "dropped"
        notes = [*self._z_columns.note(fate), *self._z_columns.notes]
        seed = int(check_random_state(self.random_state).randint(2**31))
        blanked = self._z_columns.blanked(x)
        self.estimator_ = self.estimator
        if not self._is_frozen:
            self.estimator_ = fitted_copy(self.estimator, blanked, self.classes_[labels], weights, seed)
        model = self.estimator.estimator if self._is_frozen else self.estimator_
        self._scorer = Scorer.of(model, self.classes_, x if self._is_frozen else blanked, count_rows(x))
        self.tradeoff_: Tradeoff | None = None
        if z is None:
            warn(["fit got no z, so this model is not repaired; call fit(X, y, z=z)", *notes])
            return self

        strata = labels if signature == "conditional" else 0 * labels
        cells = _compared(groups := crossed(parts), strata, weights)
        notes += _left_out(groups, cells, self.classes_)
        folds = self._folds(x, labels, cells.groups, seed)
        scores = self._held_out_scores(x, labels, weights, folds, seed, notes)
        self._ties = TieBreaker() if are_coarse(scores) else None
        if self._ties:
            scores = self._ties.cross_fit(blanked, scores, y=labels, weights=weights, folds=folds)
        self._groups = GroupModel(self.group_estimator, cells.shape, seed)
        found = self._groups.cross_fit(
            blanked, scores, strata=strata, z=cells.groups, weights=weights, folds=folds
        )
        self._path = RulePath(scores, found, cells, y=labels, tolerance=tolerance)
        self._notes = tuple(notes)
        points = tuple(rule.point for rule in self._path.rules)
        constant = float(np.bincount(labels, cells.weights).max())
        self.tradeoff_ = Tradeoff(_CRITERIA[signature], len(labels), constant, tolerance, points, 0, True, ())
        warn(notes)
        return self._choose(self.tradeoff_)

    def with_tolerance(self, tolerance: float | Literal["auto"]) -> Self:
        """A copy that uses another rule of ``tradeoff_``, without fitting again.

        Args:
            tolerance: The gap to allow. The copy takes the loosest of the fitted rules that keeps to it.

        Returns:
            The copy.
        """
        check_is_fitted(self)
        if self.tradeoff_ is None:
            raise CfinvError("fit got no z, so there is no trade-off to choose from")
        return copy.copy(self).set_params(tolerance=tolerance)._choose(self.tradeoff_)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "tradeoff_")
        x = self._z_columns.restored(X)
        if (
            hasattr(x, "columns")
            and list(x.columns) != self._columns
            and {*map(type, self._columns)} == {str}
        ):
            # The base model may find its columns by name, but the model of Z takes them in order.
            x = x[[columns.find(x.columns, name) for name in self._columns]]
        scores = self._scores(self._scorer, x)
        if self.tradeoff_ is None:
            return scores.T
        blanked = self._z_columns.blanked(x)
        scores = self._ties(blanked, scores) if self._ties else scores
        groups = self._groups(blanked, scores)
        return self._path.log_probabilities(self.tradeoff_.chosen, scores, groups).T

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_log_proba(X).argmax(1)
        return self.classes_[best]

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    def _choose(self, tradeoff: Tradeoff) -> Self:
        tolerance = _read_tolerance(self.tolerance)
        chosen, is_met = self._path.choose(tolerance)
        point, problems = tradeoff.points[chosen], []
        if not is_met:
            problems.append(
                f"No rule keeps to the tolerance, so the nearest is used, with a gap of "
                f"{point.gap:.1%} (standard error {point.gap_error:.1%}); see tradeoff_."
            )
        if point.collapsed:
            problems.append("The base model gives nearly every row one answer, so its small gap says little.")
        if (
            point.accuracy
            < tradeoff.constant_accuracy + 0.5 / tradeoff.rows**0.5
            < tradeoff.points[0].accuracy
        ):
            problems.append(
                f"The repair leaves an accuracy of {point.accuracy:.1%}, which is no clear gain on one "
                "answer for all; see tradeoff_ for looser tolerances."
            )
        warn(problems)
        self.tradeoff_ = replace(
            tradeoff, tolerance=tolerance, chosen=chosen, is_met=is_met, notes=(*self._notes, *problems)
        )
        return self

    def _scores(self, scorer: Scorer, x: Any) -> np.ndarray:
        return (
            scorer.averaged(self._z_columns.versions(x))
            if self._is_frozen
            else scorer(self._z_columns.blanked(x))
        )

    def _folds(self, x: Any, labels: np.ndarray, groups: np.ndarray, seed: int) -> list[Fold]:
        if not isinstance(self.cv, Integral):
            folds = [(np.asarray(a), np.asarray(b)) for a, b in check_cv(self.cv).split(x, labels)]
            is_partition = np.array_equal(np.sort(np.concatenate([b for _, b in folds])), range(len(labels)))
            if not is_partition or any(np.isin(held, kept).any() for kept, held in folds):
                raise CfinvError("cv must hold each row out exactly once")
            return folds
        count = int(self.cv)
        if count < 2:
            raise CfinvError(f"cv must be 2 folds or more, got {count}")
        if np.bincount(labels).min() < 2:
            raise CfinvError(
                f"the class {self.classes_[np.bincount(labels).argmin()]} has one row, too few to hold out"
            )
        # Dealing the rows out in order of their cells stratifies even the smallest.
        order = np.lexsort([np.random.default_rng(seed).random(len(labels)), groups, labels])
        fold = order.argsort() % count
        return [(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in range(count)]

    def _held_out_scores(
        self, x: Any, labels: np.ndarray, weights: np.ndarray, folds: list[Fold], seed: int, notes: list[str]
    ) -> np.ndarray:
        rows: dict[str, Any] = {"y": labels, "weights": weights, "folds": folds, "seed": seed}
        if not self._is_frozen:
            scorers = fold_scorers(self.estimator, self._z_columns.blanked(x), self.classes_, **rows)
        elif self.held_out or not (
            scorers := stand_ins(self._scorer, x, self.classes_, **rows, is_known=self.held_out is not None)
        ):
            return self._scores(self._scorer, x)
        elif self.held_out is None:
            notes.append(
                "The trained model does as well on these rows as if it had been trained on them, so "
                "copies of it were cross-fitted to see its gap on new rows. If it has not seen these rows, "
                "pass held_out=True."
            )
        scores = np.zeros((len(self.classes_), len(labels)))
        for scorer, (_, held) in zip(scorers, folds, strict=True):
            scores[:, held] = self._scores(scorer, _safe_indexing(x, held))
        return scores


def _read_tolerance(tolerance: Any) -> float | None:
    if isinstance(tolerance, str) and tolerance == "auto":
        return None
    if not isinstance(tolerance, Real):
        raise CfinvError(f"the tolerance is 'auto' or a share, such as 0.02; got {tolerance!r}")
    checked_share(float(tolerance))
    return float(tolerance)


def _compared(groups: Levels, strata: np.ndarray, weights: np.ndarray) -> ComparedCells:
    cells = ComparedCells(strata, np.where(weights > 0, groups.codes, -1), weights, len(groups.names))
    if not cells.pairs.any():
        within = " within one label" * (cells.shape[0] > 1)
        raise CfinvError(
            f"no two groups have {FEWEST_ROWS} rows each{within}, so there is nothing to compare"
        )
    return cells


def _left_out(groups: Levels, cells: ComparedCells, classes: np.ndarray) -> list[str]:
    small = [
        repr(groups.names[group]) + f" with y = {classes[stratum]}" * (cells.shape[0] > 1)
        for stratum, group in np.argwhere(cells.rows < FEWEST_ROWS)
    ]
    return [f"Left out of the gap, with under {FEWEST_ROWS} rows: {listed(small)}."] * bool(small)
