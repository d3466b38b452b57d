"""Is f(X) independent of Z, or of Z given Y?"""

from collections.abc import Collection
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, LimitError, option, unknown
from cfinv.progress import progress
from estimators.independence.bootstrap import WildBootstrap
from estimators.independence.effects import UStatistic
from estimators.independence.nulls import holm
from estimators.independence.permuted import permutation_terms
from estimators.independence.result import Cell, SignatureTest
from estimators.independence.strata import Strata, Stratum, scaled_bandwidths, stratify
from estimators.independence.terms import LabelTerms, StatisticTerm
from estimators.kernel.kernels import Bandwidth, Kernel, choose_kernel, rescale

MOST_PERMUTATIONS = 1_000_000
_PATHS = ("auto", "dense")


def signature_test(
    scores: Any,
    z: Any,
    y: Any = None,
    permutations: int = 1000,
    seed: int = 0,
    *,
    bandwidth: Bandwidth | None = None,
    kernel: str = "gaussian",
    continuous: str | Collection[str] = (),
    partial_z: bool = False,
    weights: Any = None,
    clusters: Any = None,
    path: str = "auto",
) -> SignatureTest:
    """A kernel test of (conditional) independence: are the scores independent of Z, or of Z given Y?

    The statistic is the sum over cells of (rows) x (squared MMD between the cell and its whole label), with
    each label scaled to the same variance, so that no cell's noise drowns another's evidence. Z is permuted
    within labels, so for independent rows the p-value is exact with any cell sizes and ties. Weighted or
    clustered rows get a wild cluster bootstrap instead, whose p-value is approximate.

    Args:
        scores: (n,) or (n, d).
        z: The attribute, as in ``penalty``, except that several are crossed.
        y: The labels, for the conditional signature.
        permutations: 0 gives a quick asymptotic p-value.
        seed: The seed of the permutations.
        bandwidth: As in ``penalty``. By default the kernel is the mean of four, scaled to the scores: one
            statistic covers fine and coarse differences, and needs no correction.
        kernel: "gaussian" or "laplacian".
        continuous: Which of "z" and "y" are measurements. A continuous Y is cut into about sqrt(n) slices
            that stand for labels, and the p-value is then approximate.
        partial_z: A negative ``z`` means unknown, as None and NaN do. Otherwise it is a level.
        weights: Survey weights. A row of weight 0 counts as unknown.
        clusters: Each row's cluster, such as its person or template. Only clusters need be independent.
        path: "auto", or "dense" for the whole kernel matrix.

    Returns:
        The p-value, the effect size and each cell's share in it.

    References:
        Cameron, Gelbach and Miller (2008), Bootstrap-based improvements for inference with clustered errors.
        Gretton et al. (2012), A kernel two-sample test.
        Veitch et al. (2021), Counterfactual invariance to spurious correlations, Theorem 3.2.
    """
    if not isinstance(permutations, int | np.integer) or permutations < 0 or seed < 0:
        raise CfinvError(f"permutations and seed must be whole numbers from 0, not {permutations} and {seed}")
    if permutations > MOST_PERMUTATIONS:
        raise LimitError(f"the limit is {MOST_PERMUTATIONS:,} permutations; 0 gives the asymptotic test")
    if path not in _PATHS:
        raise unknown("path", path, _PATHS)
    found = stratify(
        scores, z=z, y=y, continuous=continuous, partial_z=partial_z, weights=weights, clusters=clusters
    )
    strata, scale = found.parts, 1 / len(found.parts) if found.is_sliced else 1
    chosen = _kernel(strata, bandwidth, kernel)
    is_simple = strata[0].sampling.is_simple
    if not is_simple and (not permutations or path == "dense"):
        raise CfinvError(
            "weighted or clustered rows are tested by a bootstrap, which has no asymptotic form and no dense "
            f"path; give the number of its draws with {option('permutations')}"
        )
    with progress(None, "permutations", permutations * len(strata), disable=not permutations) as bar:
        if is_simple:
            # Each label draws by its rank in size, so that renaming the labels changes nothing.
            ranks = np.lexsort(np.array([(part.scores.sum(), len(part.z)) for part in strata]).T).argsort()
            generators = (np.random.default_rng([seed, rank]) for rank in ranks)
            tested = [
                permutation_terms(stratum, chosen, path == "dense", permutations, rng, bar.update)
                for stratum, rng in zip(strata, generators, strict=True)
            ]
            effect = UStatistic.total([label.whole.effect for label in tested], scale)
        else:
            tested, effect = WildBootstrap(strata, chosen, permutations, seed).run(scale, bar.update)
    scaled = list(zip(tested, _label_scales(np.array([label.spread for label in tested])), strict=True))
    whole = StatisticTerm.total([label.whole.times(factor) for label, factor in scaled], effect)
    return SignatureTest(
        signature="marginal" if y is None else "conditional",
        pvalue=whole.pvalue,
        effect=effect.estimate(found.copies * sum(len(stratum.z) for stratum in strata)),
        largest_mmd2=effect.value if strata[0].levels is None else scale * _largest(strata, tested),
        measure="HSIC" if strata[0].levels is None else "squared MMD",
        bandwidth=chosen.bandwidths,
        kernel=chosen.shape,
        error_bound=effect.error_bound,
        statistic=whole.statistic,
        method="wild bootstrap" if not is_simple else "permutation" if permutations else "asymptotic",
        permutations=int(permutations),
        seed=seed,
        left_out=found.left_out,
        notes=found.notes,
        cells=_cells(found, [[term.times(factor) for term in label.cells] for label, factor in scaled]),
        null=whole.draws,
    )


def _kernel(strata: list[Stratum], bandwidth: Bandwidth | None, shape: str) -> Kernel:
    kernel = choose_kernel(scaled_bandwidths(strata) if bandwidth is None else bandwidth, shape=shape)
    if kernel.rule is None:
        return kernel
    scores = np.concatenate([stratum.scores for stratum in strata])
    return Kernel((rescale(scores, np.ones(len(scores), bool), kernel.rule)[1].item(),), shape)


def _largest(strata: list[Stratum], tested: list[LabelTerms]) -> float:
    """The effect size between the two levels of Z that differ most, which a mean over pairs dilutes."""
    place = {
        level: at for at, level in enumerate(sorted({one for part in strata for one in part.levels or ()}))
    }
    totals = np.zeros((len(place), len(place)))
    for stratum, label in zip(strata, tested, strict=True):
        own = [place[level] for level in stratum.levels or ()]
        totals[np.ix_(own, own)] += label.pairs
    return float(totals[np.triu_indices(len(place), 1)].max())


def _label_scales(spreads: np.ndarray) -> list[float]:
    """Weights that give every label's term the same spread, or a confident label would have no say."""
    return [float(spreads.max() / one) if one else 0.0 for one in spreads]


def _cells(found: Strata, terms: list[list[StatisticTerm]]) -> tuple[Cell, ...]:
    adjusted = iter(holm([term.pvalue for some in terms for term in some]))
    cells = []
    for stratum, some in zip(found.parts, terms, strict=True):
        findings = [(term.effect, float(next(adjusted))) for term in some]
        sizes = found.copies * np.bincount(stratum.z if stratum.levels else np.zeros(len(stratum.z), int))
        for position, level in enumerate(stratum.levels or [None]):
            effect, pvalue = findings[position % len(findings)]
            cells.append(
                Cell(stratum.label, level, int(sizes[position]), effect.estimate(int(sizes.sum())), pvalue)
            )
    return tuple(cells)
