"""Rates and other bounded means, with intervals that allow for weights and clusters."""

import math

import numpy as np

from cfinv import stats
from cfinv.stats import Estimate
from estimators.independence.sampling import Sampling

FEW_ROWS = 20  # a group with fewer is listed, but makes the headline only if the data bear it out
UNDEFINED = Estimate(math.nan, math.nan, math.nan, 0)


def sampled_mean(
    values: np.ndarray, sampling: Sampling, limits: tuple[float, float] = (0, 1), confidence: float = 0.95
) -> Estimate:
    """The mean of values within ``limits``. For independent rows of a mask, it is Clopper-Pearson's."""
    clusters = sampling.clusters if sampling.is_clustered else None
    if not len(values):
        return UNDEFINED
    if not sampling.is_weighted:
        if values.dtype == bool:
            return stats.share(values, clusters, confidence)
        return stats.bounded_mean(values, limits, clusters, confidence)
    least, span = limits[0], limits[1] - limits[0]
    scaled = (values - least) / span
    centre = float(np.average(scaled, weights=sampling.weights))
    variance = (sampling.by_cluster(scaled - centre) ** 2).sum()
    share = share_with_variance(centre, variance, sampling.effective_size, len(values), confidence)
    value, lower, upper = (least + span * each for each in (share.value, share.lower, share.upper))
    return Estimate(value, lower, upper, share.n)


def share_with_variance(
    share: float, variance: float, clusters: float, n: int, confidence: float = 0.95
) -> Estimate:
    """Korn and Graubard's interval: Clopper-Pearson's, for as many trials as would have this variance.

    One more of the ``clusters`` is taken to disagree with the rest, so that a variance of 0 is not believed.
    """
    share = min(max(share, 0.0), 1.0)
    trials = (share * (1 - share) + 1 / clusters) / (variance + 1 / clusters**2)
    lower, upper = stats.clopper_pearson(share * trials, trials, (1 - confidence) / 2)
    return Estimate(share, float(lower), float(upper), n)


def unbounded_mean(values: np.ndarray, sampling: Sampling) -> Estimate:
    """The mean with a t interval, which is cluster-robust where rows are weighted or clustered."""
    from scipy.special import stdtrit

    if not (sampling.is_weighted and len(values)):
        return stats.mean(values, clusters=sampling.clusters if sampling.is_clustered else None)
    centre, shares = float(np.average(values, weights=sampling.weights)), sampling.by_cluster()
    if shares.max() > 1 - 1e-9:
        return Estimate(centre, math.nan, math.nan, len(values))
    variance = (sampling.by_cluster(values - centre) ** 2 / (1 - shares)).sum()
    half = float(stdtrit(max(sampling.effective_size - 1, 1), 0.975) * math.sqrt(variance))
    return Estimate(centre, centre - half, centre + half, len(values))


def correlations(values: np.ndarray, cells: np.ndarray, sampling: Sampling) -> np.ndarray:
    """The correlations between the cells' means, which come from clusters with rows in several cells.

    Two clusters' worth of variance is added to each mean, so that cells that always agree may yet differ.
    """
    from scipy.sparse import csc_array

    shares = sampling.weights / np.bincount(cells, sampling.weights)[cells]
    deviations = shares * (values - np.bincount(cells, shares * values)[cells])
    places = np.unique(sampling.clusters, return_inverse=True)[1], cells
    of_shares, of_deviations = (
        (parts.T @ parts).toarray() for parts in (csc_array((each, places)) for each in (shares, deviations))
    )
    spreads = np.sqrt(of_deviations.diagonal() + 2 * of_shares.diagonal() ** 2)
    return of_deviations / np.outer(spreads, spreads)


def rows_by_code(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions that hold each code from 0 to ``count`` - 1."""
    order = codes.argsort(stable=True)
    return np.split(order, codes[order].searchsorted(np.arange(count + 1)))[1:-1]
