"""How much of a feature's presence at a level of Z is owed to that level, by empirical Bayes.

A feature is r times as common at the level as elsewhere, so a share 1 - 1/r of its occurrences there would
be absent at another level. Most features have r = 1. The prior chance of another r is a logistic function
of the feature's vector, fitted to all features at once, so a rare name borrows strength from other names.
"""

import numpy as np
from scipy import optimize, special

_RATIOS = np.array([2.0, 4.0, 16.0, 256.0])
_LOG_RATIOS = np.concatenate([[0], np.log(_RATIOS), -np.log(_RATIOS)])
_DIRECTION = np.repeat([0, 1, 2], [1, len(_RATIOS), len(_RATIOS)])  # equal, commoner here, rarer here
_SHARES = (1 - np.exp(-_LOG_RATIOS)).clip(0)
_COMPONENTS = 48
_RIDGE = 20.0
_FREQUENT = 30
_FEWEST_FREQUENT = 30


def excess_shares(counts: np.ndarray, sizes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """For each level and feature, the share of its occurrences that the level accounts for.

    ``counts[stratum, level, feature]`` of the ``sizes[stratum, level]`` rows hold a feature, and levels are
    compared only within a stratum. ``vectors`` has a row for each feature. A share is 0 unless an excess is
    more likely than not.
    """
    design = _design(vectors)
    shares = np.zeros(counts.shape[1:])
    for level in range(len(shares)):
        compared = (sizes[:, level] > 0) & (sizes[:, level] < sizes.sum(1))
        if not compared.any():
            continue
        here, rows = counts[compared, level], sizes[compared, level]
        elsewhere, other_rows = counts[compared].sum(1) - here, sizes[compared].sum(1) - rows
        log_odds = np.log(rows / other_rows) + _log_length_ratio(here, elsewhere, rows, other_rows)
        odds = log_odds[:, None] + _LOG_RATIOS
        likelihood = here.T @ special.log_expit(odds) + elsewhere.T @ special.log_expit(-odds)
        posterior = _posterior(likelihood, design)
        shares[level] = posterior @ _SHARES * (posterior[:, _DIRECTION == 1].sum(1) > 0.5)
    return shares


def _design(vectors: np.ndarray) -> np.ndarray:
    """The leading principal components of the vectors' directions, each with variance 1."""
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    left, spread, _ = np.linalg.svd(directions - directions.mean(0), full_matrices=False)
    return left[:, spread > 1e-6][:, :_COMPONENTS] * np.sqrt(len(vectors))


def _log_length_ratio(here: np.ndarray, elsewhere: np.ndarray, rows: np.ndarray, others: np.ndarray) -> float:
    """Longer texts hold more of every word. The median Mantel-Haenszel ratio of the frequent ones says so."""
    above, below = (others / (rows + others)) @ here, (rows / (rows + others)) @ elsewhere
    frequent = (here.sum(0) + elsewhere.sum(0) >= _FREQUENT) & (above > 0) & (below > 0)
    if frequent.sum() < _FEWEST_FREQUENT:
        return 0.0
    return float(np.median(np.log(above[frequent] / below[frequent])))


def _posterior(likelihood: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Each feature's posterior over the ratios, under the prior with the highest penalised likelihood."""
    signs = np.eye(3)[_DIRECTION][:, 1:]
    centre = np.where(_DIRECTION == 0, 0.0, -6.0)  # few features differ, unless the data say so

    def evaluate(flat: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        offsets, slopes = flat[: len(centre)], flat[len(centre) :].reshape(-1, 2)
        prior = special.log_softmax(centre + offsets + design @ slopes @ signs.T, axis=1)
        joint = prior + likelihood
        evidence = special.logsumexp(joint, axis=1, keepdims=True)
        posterior = np.exp(joint - evidence)
        pull = np.exp(prior) - posterior
        value = -evidence.sum() + (offsets @ offsets / 4 + _RIDGE * (slopes**2).sum()) / 2
        gradient = [pull.sum(0) + offsets / 4, (design.T @ (pull @ signs) + _RIDGE * slopes).ravel()]
        return value, np.concatenate(gradient), posterior

    start = np.zeros(len(centre) + 2 * design.shape[1])
    fitted = optimize.minimize(
        lambda flat: evaluate(flat)[:2], start, jac=True, method="L-BFGS-B", options={"maxiter": 40}
    )
    return evaluate(fitted.x)[2]
