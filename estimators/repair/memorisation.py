"""Whether a trained model has seen the rows that it is to be repaired on.

On its own training rows a flexible model is nearly always right, so its error rates look equal in every
group. Copies of it that are fitted without each fold show what it does on new rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from cfinv.errors import CfinvError
from estimators.repair.base_model import Fold, Scorer, brier_score, fold_scorers
from estimators.repair.group_model import GroupModel

_SUSPICIOUS = 0.9  # a Brier score, as a share of that of a cross-fitted logistic regression
_IMPLAUSIBLE = 0.4
_OVERFITTED = 0.9  # the copies' Brier score on their training rows, as a share of that on the rest


def stand_ins(
    trained: Scorer,
    x: Any,
    classes: np.ndarray,
    *,
    y: np.ndarray,
    weights: np.ndarray,
    folds: Sequence[Fold],
    seed: int,
    is_known: bool,
) -> list[Scorer]:
    """A copy for each fold if the model has memorised these rows, or ``is_known`` to have; else none."""
    scores = trained(x)
    own, yardstick = brier_score(scores, y=y), np.inf
    if not is_known:
        plain = GroupModel(None, (1, len(classes)), seed)
        found = plain.cross_fit(x, 0 * scores, strata=0 * y, z=y, weights=np.ones(len(y)), folds=folds)
        if own >= _SUSPICIOUS * (yardstick := brier_score(np.log(found[0] + 1e-9), y=y)):
            return []
    try:
        copies = list(fold_scorers(trained.model, x, classes, y=y, weights=weights, folds=folds, seed=seed))
    except Exception as error:  # a trained model need not be one that can be trained again
        if not is_known and own >= _IMPLAUSIBLE * yardstick:
            return []
        raise CfinvError(
            "the model seems to have been trained on these rows, and a copy of it could not be fitted "
            f"({error}); give rows that it has not seen, or if these are such rows, pass held_out=True"
        ) from error
    if is_known:
        return copies
    unseen, seen = np.zeros_like(scores), []
    for copy, (kept, held) in zip(copies, folds, strict=True):
        unseen[:, held] = copy(_safe_indexing(x, held))
        seen.append(brier_score(copy(_safe_indexing(x, kept)), y=y[kept]))
    on_seen, on_unseen = float(np.mean(seen)), brier_score(unseen, y=y)
    return copies if on_seen < _OVERFITTED * on_unseen and own < (on_seen + on_unseen) / 2 else []
