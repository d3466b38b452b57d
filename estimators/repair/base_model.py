"""The scores of the classifier under repair, on rows that it has not been trained on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sklearn
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from cfinv.errors import CfinvError, listed
from cfinv.levels import Levels, plain_name
from cfinv.progress import progress

Fold = tuple[np.ndarray, np.ndarray]  # the rows to fit on, and those held out

_FLOOR = 1e-5  # added to probabilities, since trees give exact zeros
_ROWS_FOR_A_THRESHOLD = 1000


def fitted_copy(estimator: Any, x: Any, y: np.ndarray, weights: np.ndarray, seed: int) -> Any:
    """A clone, seeded wherever the user left a seed open, and fitted with the weights unless all are 1."""
    model = clone(estimator, safe=False)
    parameters = model.get_params() if hasattr(model, "get_params") else {}
    if open_seeds := [k for k, v in parameters.items() if k.split("__")[-1] == "random_state" and v is None]:
        model.set_params(**dict.fromkeys(open_seeds, seed))
    last, prefix = model, ""
    while isinstance(last, Pipeline):
        prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
    if (weights == 1).all():
        model.fit(x, y)
        return model
    try:
        with sklearn.config_context(enable_metadata_routing=False):
            model.fit(x, y, **{f"{prefix}sample_weight": weights})
    except TypeError as error:
        if "sample_weight" not in str(error):
            raise
        raise CfinvError(f"{type(last).__name__} takes no sample_weight, so it would be ignored") from error
    return model


@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted classifier as log-probabilities (classes, rows) whose argmax is its own decision.

    Attributes:
        model: The classifier. Without ``predict_proba``, its ``decision_function`` or its labels serve.
        order: The column of its outputs for each of the data's classes.
        threshold: The log odds from which it takes the second of two classes, if it has been tuned.
    """

    model: Any
    order: np.ndarray
    threshold: float = 0.0

    @classmethod
    def of(cls, model: Any, classes: np.ndarray, x: Any, rows: int) -> "Scorer":
        """Matches the model's classes with the data's, and finds its threshold from some rows of ``x``."""
        own = Levels.of(plain_name(str(each)) for each in getattr(model, "classes_", classes))
        order = [own.find(each) for each in classes]
        if set(order) != set(range(len(own.names))):
            raise CfinvError(f"the model has the classes {listed(own.names)}, but y has {listed(classes)}")
        scorer = cls(model, np.array(order))
        if len(classes) > 2:
            return scorer
        x = _safe_indexing(x, np.arange(0, rows, -(-rows // _ROWS_FOR_A_THRESHOLD)))
        odds, is_second = np.diff(scorer(x), axis=0)[0], scorer._labels(x)[:, scorer.order[1]]
        if ((odds > 0) == is_second).all():
            return scorer
        ranked, below = np.r_[odds.min() - 1, np.sort(odds), odds.max() + 1], (~is_second).sum()
        return replace(scorer, threshold=ranked[below : below + 2].mean() - 1e-9)

    def __call__(self, x: Any) -> np.ndarray:
        if hasattr(self.model, "predict_proba"):
            scores = np.log(np.asarray(self.model.predict_proba(x), float) + _FLOOR)
        elif hasattr(self.model, "decision_function"):
            scores = np.asarray(self.model.decision_function(x), float)
            scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
        else:
            scores = 2.0 * self._labels(x)
        if scores.shape[1:] != self.order.shape or not np.isfinite(scores).all():
            raise CfinvError(f"{type(self.model).__name__} must give a finite score for each of its classes")
        scores = scores.T[self.order]
        scores[-1] -= self.threshold
        return log_softmax(scores, 0)

    def _labels(self, x: Any) -> np.ndarray:
        return np.asarray(self.model.predict(x)).reshape(-1, 1) == np.asarray(self.model.classes_)

    def averaged(self, versions: Iterable[tuple[Any, float]]) -> np.ndarray:
        """The log of the weighted mean probability over versions of one input."""
        return np.logaddexp.reduce([self(x) + np.log(share) for x, share in versions])


def fold_scorers(
    estimator: Any,
    x: Any,
    classes: np.ndarray,
    *,
    y: np.ndarray,
    weights: np.ndarray,
    folds: Sequence[Fold],
    seed: int,
) -> Iterable[Scorer]:
    """A copy of the estimator fitted without each fold."""
    for kept, _ in progress(folds, "cross-fitting", unit="fold"):
        rows = _safe_indexing(x, kept)
        yield Scorer.of(
            fitted_copy(estimator, rows, classes[y[kept]], weights[kept], seed), classes, rows, len(kept)
        )


def calibration(scores: np.ndarray, *, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The slope and the intercepts (classes, 1) that turn scores into P(y | x), by maximum likelihood."""
    truth, shares = y == np.arange(len(scores))[:, None], weights / weights.sum()

    def log_loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(values[0] * scores + values[1:, None], 0)
        residuals = (np.exp(logs) - truth) * shares
        return -np.vdot(logs, truth * shares), np.r_[np.vdot(residuals, scores), residuals.sum(1)]

    limits = [(0.01, 20), *[(-20, 20)] * len(scores)]
    found = minimize(log_loss, np.r_[1, np.zeros(len(scores))], jac=True, bounds=limits, tol=1e-6).x
    return float(found[0]), found[1:, None]


def brier_score(scores: np.ndarray, *, y: np.ndarray) -> float:
    """That of the scores once they are calibrated."""
    slope, intercepts = calibration(scores, y=y, weights=np.ones(len(y)))
    return float(np.square(softmax(slope * scores + intercepts, 0) - np.eye(len(scores))[y].T).sum(0).mean())
