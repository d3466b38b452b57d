"""The model of Z given the input and the label, through which a repair does without Z at prediction."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils import _safe_indexing

from estimators.repair.base_model import Fold, fitted_copy
from estimators.tabular.encoding import TableEncoder

_MOST_BINNED_COLUMNS = 100
_SQUARED_NORM = 16  # of a row of features, so that one regularisation suits tables, texts and embeddings


class GroupModel:
    """P(z | x, stratum), as a mean over cross-fitted models. ``held_out`` has it for the training rows.

    By default it is a logistic regression on the encoded input, the stratum and the base model's scores. The
    scores let it see any dependence on Z that the base model has found. A user's ``estimator`` gets the
    input as it is, and is fitted within each stratum.
    """

    def __init__(self, estimator: Any, shape: tuple[int, int], seed: int) -> None:
        self.estimator, self.shape, self.seed = estimator, shape, seed

    def cross_fit(
        self,
        x: Any,
        scores: np.ndarray,
        *,
        strata: np.ndarray,
        z: np.ndarray,
        weights: np.ndarray,
        folds: Sequence[Fold],
    ) -> np.ndarray:
        """Fits a model without each fold, and gives the probabilities (strata, groups, rows) on it."""
        if self.estimator is None:
            self._encoder = TableEncoder(
                x, binned=np.shape(x)[-1] <= _MOST_BINNED_COLUMNS if hasattr(x, "shape") else True
            )
            encoded = self._encoder(x)
            squares = encoded.power(2).sum() if sparse.issparse(encoded) else np.square(encoded).sum()
            self._scale = np.sqrt(_SQUARED_NORM * len(z) / squares) if squares else 1.0
            x = self._joined(encoded, scores)
        self._models, held_out = [], np.zeros((*self.shape, len(z)))
        for kept, held in folds:
            kept = kept[z[kept] >= 0]
            self._models.append(self._fit(_safe_indexing(x, kept), strata[kept], z[kept], weights[kept]))
            held_out[..., held] = self._predict(self._models[-1], _safe_indexing(x, held), len(held))
        return held_out

    def __call__(self, x: Any, scores: np.ndarray) -> np.ndarray:
        if self.estimator is None:
            x = self._joined(self._encoder(x), scores)
        return np.mean([self._predict(model, x, scores.shape[1]) for model in self._models], 0)

    def _joined(self, encoded: Any, scores: np.ndarray) -> Any:
        return _beside(encoded * self._scale, 4 * softmax(scores, 0).T - 4 / len(scores))

    def _fit(self, x: Any, strata: np.ndarray, z: np.ndarray, weights: np.ndarray) -> Any:
        """Logistic coefficients (features, groups) and intercepts (strata, groups), or a user's models."""
        if self.estimator is not None:
            parts = [np.flatnonzero(strata == stratum) for stratum in range(self.shape[0])]
            return [
                fitted_copy(self.estimator, _safe_indexing(x, rows), z[rows], weights[rows], self.seed)
                if len(set(z[rows])) > 1
                else None
                for rows in parts
            ]
        slopes = np.zeros((x.shape[1] + self.shape[0], self.shape[1]))
        intercepts = np.where(np.isin(range(self.shape[1]), z) | (not len(z)), 0.0, -30.0)
        if len(set(z)) > 1:
            with warnings.catch_warnings(
                action="ignore", category=ConvergenceWarning
            ):  # held-out rows judge it
                model = LogisticRegression(max_iter=60, tol=3e-4)
                # Scaling the weights is the same as C=0.3, an argument that scikit-learn 1.10 deprecates.
                model.fit(_beside(x, 2 * np.eye(self.shape[0])[strata]), z, 0.3 * weights / weights.mean())
            fitted = model.classes_[-len(model.coef_) :]
            slopes[:, fitted], intercepts[fitted] = model.coef_.T, model.intercept_
        return slopes[: x.shape[1]], intercepts + 2 * slopes[x.shape[1] :]

    def _predict(self, fitted: Any, x: Any, rows: int) -> np.ndarray:
        if self.estimator is None:
            slopes, intercepts = fitted
            return softmax((x @ slopes).T + intercepts[..., None], 1)
        found = np.zeros((*self.shape, rows))
        for stratum, model in enumerate(fitted):
            if model is not None:
                found[stratum, model.classes_] = model.predict_proba(x).T
        return found


def _beside(matrix: Any, more: np.ndarray) -> Any:
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, sparse.csr_matrix(more)], format="csr")
    return np.hstack([matrix, more])
