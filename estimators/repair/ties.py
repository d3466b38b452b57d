"""An order among the rows that a tree, or a model that gives only labels, scores alike.

A rule without lotteries could otherwise change the decision of all such rows or of none.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax

from estimators.repair.base_model import Fold, calibration
from estimators.repair.group_model import GroupModel

_FEWEST_SCORES = 30
_MOST_TIED = 0.8


def are_coarse(scores: np.ndarray) -> bool:
    """Whether scores (classes, rows) take few values, or nearly always one of the commonest."""
    counts = np.unique((np.arange(len(scores)) ** 0.5) @ scores.round(9), return_counts=True)[1]
    commonest = np.sort(counts)[-len(scores) :].sum()
    return bool(len(counts) < _FEWEST_SCORES or commonest > _MOST_TIED * counts.sum())


class TieBreaker:
    """Adds the log odds of a logistic regression of Y to a model's scores, and keeps its decisions."""

    def cross_fit(
        self, x: Any, scores: np.ndarray, *, y: np.ndarray, weights: np.ndarray, folds: Sequence[Fold]
    ) -> np.ndarray:
        """The refined held-out scores."""
        self._slope = calibration(scores, y=y, weights=weights)[0]
        self._model = GroupModel(None, (1, len(scores)), seed=0)
        found = self._model.cross_fit(x, 0 * scores, strata=0 * y, z=y, weights=weights, folds=folds)
        return self._refined(scores, found[0])

    def __call__(self, x: Any, scores: np.ndarray) -> np.ndarray:
        return self._refined(scores, self._model(x, 0 * scores)[0])

    def _refined(self, scores: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        joint = self._slope * scores + np.log(probabilities + 1e-9)
        is_decided = scores.argmax(0) == np.arange(len(scores))[:, None]
        runners_up = np.where(is_decided, -np.inf, joint).max(0)
        return log_softmax(np.where(is_decided, np.logaddexp(joint, runners_up), joint), 0)
