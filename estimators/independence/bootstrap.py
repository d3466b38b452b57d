"""The test for weighted or clustered rows, which cannot be permuted: a wild cluster bootstrap.

Each cluster's residuals are multiplied by a random sign. That holds whether Z varies within clusters or only
between them. It errs in a small cell whose rows happen to agree, so each term also carries the permutation
distribution, scaled by the design effect as in Rao and Scott's test, and the larger p-value counts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimators.independence.effects import UStatistic
from estimators.independence.gram import LowRankGram, factored
from estimators.independence.nulls import cumulants, scaled_cumulants, spread
from estimators.independence.strata import Stratum
from estimators.independence.terms import LabelTerms, StatisticTerm
from estimators.kernel.contrasts import check_size, side_features
from estimators.kernel.kernels import Kernel

_MOST_BUNDLES = 512  # more clusters are joined at random, which leaves them independent
_SIGNS_AT_ONCE = 4096


@dataclass(frozen=True)
class _SquaredNorm:
    """What the squared norm of a mean and its variance are estimated from. Labels add, bundle by bundle."""

    biased: float
    influence: np.ndarray  # each bundle's deviation times the mean
    inner: np.ndarray  # the deviations times each other
    error_bound: float

    @classmethod
    def of(cls, mean: np.ndarray, deviations: np.ndarray, error_bound: float) -> "_SquaredNorm":
        flat = deviations.reshape(len(deviations), -1)
        return cls(float(np.vdot(mean, mean)), flat @ mean.ravel(), flat @ flat.T, error_bound)

    def unbiased(self, scale: float = 1.0) -> UStatistic:
        own = self.inner.diagonal()
        null_variance = 2 * max(np.vdot(self.inner, self.inner) - own @ own, 0)
        sums = self.biased - own.sum(), self.biased, null_variance, 4 * self.influence @ self.influence
        return UStatistic.total([UStatistic(*sums, self.error_bound)], scale)


class WildBootstrap:
    """Tests label after label with the same signs, since one cluster may have rows in several labels."""

    def __init__(self, strata: list[Stratum], kernel: Kernel, draws: int, seed: int) -> None:
        import pandas as pd

        rng = np.random.default_rng(seed)
        clusters = pd.factorize(np.concatenate([stratum.sampling.clusters for stratum in strata]))[0]
        bundles = (rng.permutation(clusters.max() + 1) % _MOST_BUNDLES)[clusters]
        count = bundles.max() + 1
        self._strata, self._kernel = strata, kernel
        self._bundles = np.split(bundles, np.cumsum([len(stratum.z) for stratum in strata])[:-1])
        self._signs = 2 * rng.integers(2, size=(draws, count), dtype=np.int8) - 1
        self._influence, self._inner = np.zeros(count), np.zeros((count, count))

    def run(self, scale: float, done: Callable[[int], object]) -> tuple[list[LabelTerms], UStatistic]:
        """Each label's terms, and ``scale`` times the sum of their effects."""
        labels = []
        for stratum, bundles in zip(self._strata, self._bundles, strict=True):
            labels.append(self._label(stratum, bundles))
            done(len(self._signs))
        apart = UStatistic.total([label.whole.effect for label in labels])
        together = _SquaredNorm(apart.biased, self._influence, self._inner, apart.error_bound)
        return labels, together.unbiased(scale)

    def _label(self, stratum: Stratum, bundles: np.ndarray) -> LabelTerms:
        present, bundles = np.unique(bundles, return_inverse=True)
        rows = _Bundled(factored(stratum.scores, self._kernel), stratum.sampling.weights, bundles)
        contrasts, parts, overall, effects, pairs = (rows.measured if stratum.levels is None else rows.cells)(
            stratum.z
        )
        self._influence[present] += overall.influence
        self._inner[np.ix_(present, present)] += overall.inner
        observed = (parts.sum(0) ** 2).sum(-1)
        clustered, independent = (parts**2).sum((0, 2)), contrasts**2 @ rows.squared_residuals
        draws, cube = self._draws(parts, present), rows.matrix.cube_trace()

        def term(own: slice, effect: UStatistic) -> StatisticTerm:
            design_effect = clustered[own].sum() / max(independent[own].sum(), 1e-300)
            permuted = scaled_cumulants(cumulants(rows.matrix, cube, contrasts[own]), design_effect)
            return StatisticTerm(float(observed[own].sum()), effect, draws[own].sum(0), permuted)

        whole = term(slice(None), overall.unbiased())
        cells = [term(slice(cell, cell + 1), effect) for cell, effect in enumerate(effects)]
        return LabelTerms(whole, cells or [whole], spread(*cumulants(rows.matrix, 0, contrasts)[:2]), pairs)

    def _draws(self, parts: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Each contrast's form (t, draws) when the bundles' ``parts`` (bundles, t, rank) take the signs."""
        draws = np.empty((parts.shape[1], len(self._signs)))
        for start in range(0, len(self._signs), _SIGNS_AT_ONCE):
            some = slice(start, start + _SIGNS_AT_ONCE)
            signs = self._signs[some, present].astype(float)
            for contrast in range(len(draws)):
                draws[contrast, some] = ((signs @ parts[:, contrast]) ** 2).sum(1)
        return draws


# The contrasts (t, n); each bundle's part in them; and the effects: overall, by cell and by pair.
_Found = tuple[np.ndarray, np.ndarray, _SquaredNorm, list[UStatistic], Any]


class _Bundled:
    """One label's kernel features, less their weighted mean, summed within bundles."""

    def __init__(self, matrix: LowRankGram, weights: np.ndarray, bundles: np.ndarray) -> None:
        self.matrix, self._shares, self._bundles = matrix, weights / weights.sum(), bundles
        self._count = bundles.max() + 1
        self._mean = matrix.sums(np.zeros_like(bundles), 1, self._shares)[0]
        self.squared_residuals = (
            matrix.diagonal - 2 * matrix.times(self._shares[None])[0] + self._mean @ self._mean
        ).clip(0)

    def cells(self, z: np.ndarray) -> _Found:
        count = z.max() + 1
        check_size(count, len(z))
        sums, shares = self._sums(self._bundles * count + z, self._count * count, self._shares)
        sums, shares = sums.reshape(self._count, count, -1), shares.reshape(self._count, count)
        totals, noise = shares.sum(0), np.sqrt(np.bincount(z, self._shares**2))
        contrasts = ((z == np.arange(count)[:, None]) - totals[:, None]) * self._shares / noise[:, None]
        all_sums, all_shares = sums.sum(1, keepdims=True), shares.sum(1, keepdims=True)
        parts = (sums - totals[:, None] * all_sums) / noise[:, None]
        means, deviations = _means(sums, shares)
        roots = np.bincount(z, self._shares * self.matrix.residual_roots)
        per_pair = np.sqrt(2 / (count - 1))
        overall = _SquaredNorm.of(
            per_pair * (means - means.mean(0)),
            per_pair * (deviations - deviations.mean(1, keepdims=True)),
            4 * np.mean((roots / totals) ** 2),
        )
        effects = []
        for cell in range(count if count > 2 else 0):
            mean, deviation = _means(all_sums - sums[:, [cell]], all_shares - shares[:, [cell]])
            error = (roots[cell] / totals[cell] + (roots.sum() - roots[cell]) / (1 - totals[cell])) ** 2
            apart = _SquaredNorm.of(means[cell] - mean, deviations[:, [cell]] - deviation, error)
            effects.append(apart.unbiased())
        inner = means @ means.T - np.tensordot(deviations, deviations, ([0, 2], [0, 2]))
        return contrasts, parts, overall, effects, inner.diagonal()[:, None] + inner.diagonal() - 2 * inner

    def measured(self, z: np.ndarray) -> _Found:
        features = side_features(z[None], np.ones((1, len(z)), bool), continuous=True)[0]
        loadings = (features - (features @ self._shares)[:, None]) * self._shares
        sums = np.stack([self._sums(self._bundles, self._count, each)[0] for each in loadings], axis=1)
        shares = np.bincount(self._bundles, self._shares)[:, None]
        error = (np.linalg.norm(loadings, axis=0) @ self.matrix.residual_roots) ** 2
        noise = np.linalg.norm(self._shares)
        return loadings / noise, sums / noise, _SquaredNorm.of(*_means(sums, shares), error), [], None

    def _sums(self, units: np.ndarray, count: int, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        totals = np.bincount(units, loadings, count)
        return self.matrix.sums(units, count, loadings) - totals[:, None] * self._mean, totals


def _means(sums: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted means (cells, rank), and each bundle's deviation from them, corrected for its leverage."""
    totals = shares.sum(0)
    means, leverage = sums.sum(0) / totals[:, None], (shares / totals)[..., None]
    return means, (sums / totals[:, None] - leverage * means) / np.sqrt((1 - leverage).clip(1e-6))
