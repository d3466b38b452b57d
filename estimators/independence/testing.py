"""Is f(X) independent of Z, or of Z given Y?"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, LimitError, unknown
from cfinv.progress import progress
from estimators.independence.effects import UStatistic, between_cells, between_pairs, hsic
from estimators.independence.gram import Gram, gram
from estimators.independence.nulls import (
    asymptotic_pvalue,
    cumulants,
    holm,
    permutation_pvalue,
    permuted_forms,
    spread,
)
from estimators.independence.result import Cell, SignatureTest
from estimators.independence.strata import Stratum, scaled_bandwidths, stratify
from estimators.kernel.contrasts import check_size, side_features
from estimators.kernel.kernels import Bandwidth, Kernel, choose_kernel, rescale

MOST_PERMUTATIONS = 1_000_000
_PATHS = ("auto", "dense")


@dataclass(frozen=True)
class _Part:
    """A term of the statistic: one cell against the rest of its label, or a label's two cells."""

    statistic: float
    null: np.ndarray  # draws, or cumulants
    effect: UStatistic

    def times(self, weight: float, permutations: int) -> "_Part":
        powers = 1 if permutations else np.arange(1, 4)
        return _Part(self.statistic * weight, self.null * weight**powers, self.effect)


@dataclass(frozen=True)
class _Label:
    whole: _Part
    parts: list[_Part]
    spread: float  # the statistic's standard deviation over all permutations; 0 if it is mere rounding
    pairs: Any  # the squared MMD between each two cells; None if Z is continuous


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
    path: str = "auto",
) -> SignatureTest:
    """A kernel test of (conditional) independence: are the scores independent of Z, or of Z given Y?

    The statistic is the sum over cells of (rows) x (squared MMD between the cell and its whole label), with
    each label scaled to the same variance, so that no cell's noise drowns another's evidence. Z is permuted
    within labels, so for independent rows the p-value is exact with any cell sizes and ties.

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
        path: "auto", or "dense" for the whole kernel matrix.

    Returns:
        The p-value, the effect size and each cell's share in it.

    References:
        Gretton et al. (2012), A kernel two-sample test.
        Veitch et al. (2021), Counterfactual invariance to spurious correlations, Theorem 3.2.
    """
    if not isinstance(permutations, int | np.integer) or permutations < 0 or seed < 0:
        raise CfinvError(f"permutations and seed must be whole numbers from 0, not {permutations} and {seed}")
    if permutations > MOST_PERMUTATIONS:
        raise LimitError(f"the limit is {MOST_PERMUTATIONS:,} permutations; 0 gives the asymptotic test")
    if path not in _PATHS:
        raise unknown("path", path, _PATHS)
    found = stratify(scores, z=z, y=y, continuous=continuous, partial_z=partial_z)
    strata, scale = found.parts, 1 / len(found.parts) if found.is_sliced else 1
    chosen = _kernel(strata, bandwidth, kernel)
    # Each label draws by its rank in size, so that renaming the labels changes nothing.
    ranks = np.lexsort(np.array([(part.scores.sum(), len(part.z)) for part in strata]).T).argsort()
    with progress(None, "permutations", permutations * len(strata), disable=not permutations) as bar:
        tested = [
            _test(
                stratum,
                chosen,
                path == "dense",
                permutations,
                np.random.default_rng([seed, rank]),
                bar.update,
            )
            for stratum, rank in zip(strata, ranks, strict=True)
        ]
    weights = _weights(np.array([label.spread for label in tested]))
    weighted = list(zip(tested, weights, strict=True))
    wholes = [label.whole.times(weight, permutations) for label, weight in weighted]
    parts = [[part.times(weight, permutations) for part in label.parts] for label, weight in weighted]
    statistic, null = (
        sum(whole.statistic for whole in wholes),
        np.sum([whole.null for whole in wholes], axis=0),
    )
    effect = UStatistic.total([whole.effect for whole in wholes], scale)
    rows = sum(len(stratum.z) for stratum in strata)
    return SignatureTest(
        signature="marginal" if y is None else "conditional",
        pvalue=_pvalue(statistic, null, permutations),
        effect=effect.estimate(rows),
        largest_mmd2=effect.value if strata[0].levels is None else scale * _largest(strata, tested),
        measure="HSIC" if strata[0].levels is None else "squared MMD",
        bandwidth=chosen.bandwidths,
        kernel=chosen.shape,
        error_bound=effect.error_bound,
        statistic=statistic,
        permutations=int(permutations),
        seed=seed,
        left_out=found.left_out,
        notes=found.notes,
        cells=_cells(strata, parts, permutations),
        null=null if permutations else None,
    )


def _kernel(strata: list[Stratum], bandwidth: Bandwidth | None, shape: str) -> Kernel:
    kernel = choose_kernel(scaled_bandwidths(strata) if bandwidth is None else bandwidth, shape=shape)
    if kernel.rule is None:
        return kernel
    scores = np.concatenate([stratum.scores for stratum in strata])
    return Kernel((rescale(scores, np.ones(len(scores), bool), kernel.rule)[1].item(),), shape)


def _test(
    stratum: Stratum,
    kernel: Kernel,
    dense: bool,
    permutations: int,
    rng: np.random.Generator,
    done: Callable[[int], object],
) -> _Label:
    """A label's share of the statistic, and its cells' if there are more than two."""
    order = rng.permutation(len(stratum.z))
    matrix = gram(stratum.scores[order], kernel, dense)
    contrasts, effect, cell_effects, pairs = _contrasts(matrix, replace(stratum, z=stratum.z[order]))
    observed = matrix.forms(lambda rows: contrasts[:, rows])
    cube = 0.0 if permutations else matrix.cube_trace()
    null = moments = cumulants(matrix, cube, contrasts)
    if permutations:
        nulls = list(permuted_forms(matrix, contrasts, permutations, rng, done))
        null = np.sum(nulls, axis=0)
    else:
        nulls = [cumulants(matrix, cube, contrast[None]) for contrast in contrasts[: len(cell_effects)]]
    whole = _Part(float(observed.sum()), null, effect)
    return _Label(
        whole, list(map(_Part, observed, nulls, cell_effects)) or [whole], spread(*moments[:2]), pairs
    )


def _largest(strata: list[Stratum], tested: list[_Label]) -> float:
    """The effect size between the two levels of Z that differ most, which a mean over pairs dilutes."""
    place = {
        level: at for at, level in enumerate(sorted({one for part in strata for one in part.levels or ()}))
    }
    totals = np.zeros((len(place), len(place)))
    for stratum, label in zip(strata, tested, strict=True):
        own = [place[level] for level in stratum.levels or ()]
        totals[np.ix_(own, own)] += label.pairs
    return float(totals[np.triu_indices(len(place), 1)].max())


def _weights(spreads: np.ndarray) -> list[float]:
    """Weights that give every label's term the same spread, or a confident label would have no say."""
    return [float(spreads.max() / one) if one else 0.0 for one in spreads]


def _contrasts(matrix: Gram, stratum: Stratum) -> tuple[np.ndarray, UStatistic, list[UStatistic], Any]:
    """The vectors whose forms sum to the statistic, and the effects: overall, by cell and by pair."""
    n = len(stratum.z)
    if stratum.levels is None:
        features = side_features(stratum.z[None], np.ones((1, n), bool), continuous=True)[0]
        features -= features.mean(1, keepdims=True)
        return features / np.sqrt(n), hsic(matrix, features), [], None
    check_size(4 * len(stratum.levels), n)
    members = (stratum.z == np.arange(len(stratum.levels))[:, None]).astype(float)
    products = matrix.times(members)
    effect, pairs = between_cells(matrix, members, products), between_pairs(matrix, members, products)
    sizes = members.sum(1, keepdims=True)
    contrasts = (members - sizes / n) / np.sqrt(sizes)
    if len(members) == 2:  # the two contrasts are parallel
        return contrasts[:1] * np.sqrt(n / sizes[1]), effect, [], pairs
    against_rest = [
        between_cells(matrix, np.stack([member, 1 - member]), np.stack([product, -product]))
        for member, product in zip(members, products, strict=True)
    ]
    return contrasts, effect, against_rest, pairs


def _pvalue(statistic: float, null: np.ndarray, permutations: int) -> float:
    return permutation_pvalue(statistic, null) if permutations else asymptotic_pvalue(statistic, *null)


def _cells(strata: list[Stratum], parts: list[list[_Part]], permutations: int) -> tuple[Cell, ...]:
    adjusted = iter(
        holm([_pvalue(part.statistic, part.null, permutations) for some in parts for part in some])
    )
    cells = []
    for stratum, some in zip(strata, parts, strict=True):
        findings = [(part.effect, float(next(adjusted))) for part in some]
        sizes = [len(stratum.z)] if stratum.levels is None else np.bincount(stratum.z).tolist()
        for position, level in enumerate(stratum.levels or [None]):
            effect, pvalue = findings[position % len(findings)]
            cells.append(Cell(stratum.label, level, sizes[position], effect.estimate(len(stratum.z)), pvalue))
    return tuple(cells)
