"""Validation accuracy under the shifts that a causal structure allows, with its bootstrap replicates.

A shift moves P(z | y) and keeps P(y). With r(y, z) the chance of being right about y at the level z, the
accuracy changes by the sum over y of P(y) (the new mean of r(y, .) - the present one).

Under selection, and in the anti-causal graph, r is the accuracy in the cell (y, z). A confounder of the
causal graph leaves the law of (X, Z) alone, so there r is the chance of predicting y at the level z, whatever
the label. That is exact if the confounder's effect on Y adds to that of X.
"""

from typing import Any

import numpy as np
from scipy import sparse

from cfinv.stats import bootstrap_weights
from cfinv.structure import Structure

SHIFTED = ("worst_shift_accuracy", "mean_shift_accuracy")
REPLICATES = "replicates"  # (2, resamples) for SHIFTED. All models get the same resamples, so they pair.

_RESAMPLES = 200
_PRIOR_ROWS = 10  # a cell of this size counts half, and its label's mean makes up the rest
_BINS = {"y": 5, "z": 3}


def shift_metrics(
    outputs: np.ndarray, structure: Structure | None, *, y: np.ndarray, z: np.ndarray
) -> dict[str, Any]:
    """The accuracy if each label came at its worst level of Z, and if it came at all levels equally often.

    Floats are measurements, which are cut at their quantiles; for a real-valued Y, accuracy is R². Rows of
    unknown Z stay as they are.
    """
    labels, levels = _codes(y, _BINS["y"]), _codes(z, _BINS["z"])
    known = np.flatnonzero(levels >= 0)
    if not len(known) or not np.isfinite(outputs).all():
        return dict.fromkeys(SHIFTED, np.nan) | {REPLICATES: np.full((2, _RESAMPLES), np.nan)}
    levels = np.unique(levels[known], return_inverse=True)[1]
    shape = (int(max(labels.max() + 1, outputs.shape[1])), int(levels.max()) + 1)
    merit, by_label = _merits(outputs, y, labels, shape[0])

    def in_cells(values: Any, rows: Any, row_labels: Any) -> Any:
        places = (known[rows], row_labels * shape[1] + levels[rows])
        return sparse.csr_array((values, places), shape=(len(y), shape[0] * shape[1]))

    everyone = np.arange(len(known))
    members = in_cells(np.ones(len(known)), everyone, labels[known])
    is_marginal = structure is not None and structure.signature == "marginal"
    if is_marginal:
        entries = by_label[known].tocoo()
        merits = in_cells(entries.data, entries.row, entries.col)
    else:
        merits = in_cells(merit[known], everyone, labels[known])

    def shifted(weights: np.ndarray) -> np.ndarray:
        sizes, sums = ((weights @ each).reshape(-1, *shape) for each in (members, merits))
        rows = sizes.sum(1, keepdims=True) if is_marginal else sizes
        rates, totals = sums / rows.clip(1e-9), sizes.sum(2)
        present = (sizes * rates).sum(2, keepdims=True) / totals[..., None].clip(1e-9)
        changes = (rates - present) * rows / (rows + _PRIOR_ROWS)
        moved = (np.stack([changes.min(2), changes.mean(2)]) * totals).sum(2)
        return (weights @ merit + moved) / weights.sum(1)

    draws = bootstrap_weights(len(y), _RESAMPLES)
    values = shifted(np.ones((1, len(y))))[:, 0].tolist()
    return dict(zip(SHIFTED, values, strict=True)) | {REPLICATES: np.hstack(list(map(shifted, draws)))}


def _codes(values: np.ndarray, bins: int) -> np.ndarray:
    if values.dtype.kind != "f":
        return values
    known = ~np.isnan(values)
    edges = np.quantile(values[known], np.arange(1, bins) / bins) if known.any() else np.empty(0)
    codes = np.full(len(values), -1)
    places = np.searchsorted(edges, values[known]) + np.searchsorted(edges, values[known], side="right")
    codes[known] = np.unique(places, return_inverse=True)[1]  # a value at an edge is a bin of its own
    return codes


def _merits(outputs: np.ndarray, y: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, Any]:
    """How right each row's prediction is, and how right it would be about each label."""
    if y.dtype.kind == "f":
        centres, spread = np.bincount(labels, y) / np.bincount(labels), y.var() or 1.0
        return 1 - (outputs[:, 0] - y) ** 2 / spread, sparse.csr_array(1 - (outputs - centres) ** 2 / spread)
    guesses = outputs.argmax(-1)
    by_label = sparse.csr_array((np.ones(len(y)), (np.arange(len(y)), guesses)), shape=(len(y), count))
    return (guesses == y).astype(float), by_label
