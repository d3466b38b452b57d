"""The test within one label, for independent rows of equal weight: Z is permuted."""

from collections.abc import Callable

import numpy as np

from estimators.independence.blocks import RowBlocks
from estimators.independence.effects import CellProducts, hsic
from estimators.independence.gram import Gram, gram
from estimators.independence.nulls import cell_cumulants, cumulants, permuted_cells, permuted_forms, spread
from estimators.independence.strata import Stratum
from estimators.independence.terms import LabelTerms, StatisticTerm
from estimators.kernel.contrasts import side_features
from estimators.kernel.kernels import Kernel

Done = Callable[[int], object]


def permutation_terms(
    stratum: Stratum, kernel: Kernel, dense: bool, permutations: int, rng: np.random.Generator, done: Done
) -> LabelTerms:
    """With no permutations, the terms have the cumulants of all of them."""
    order = rng.permutation(len(stratum.z))
    scores, z = stratum.scores[order], stratum.z[order]
    if stratum.levels is None:
        return _measured(gram(scores, kernel, dense), z, permutations, rng, done)
    blocks = RowBlocks.dealt(z)
    return _discrete(gram(scores, kernel, dense, blocks), blocks, permutations, rng, done)


def _discrete(
    matrix: Gram, blocks: RowBlocks, permutations: int, rng: np.random.Generator, done: Done
) -> LabelTerms:
    products = CellProducts(matrix, blocks.cells)
    observed, effect = products.sums.diagonal() / products.sizes, products.overall()
    overall, *by_cell = cell_cumulants(matrix, 0.0 if permutations else matrix.cube_trace(), products.sizes)
    effects = products.against_rest() if len(observed) > 2 else []
    if permutations:
        draws = permuted_cells(matrix, blocks, permutations, rng, done)
        whole = StatisticTerm(float(observed.sum()), effect, draws.sum(0))
        parts = list(map(StatisticTerm, observed, effects, draws))
    else:
        whole = StatisticTerm(float(observed.sum()), effect, None, overall)
        parts = list(map(StatisticTerm, observed, effects, [None] * len(effects), by_cell))
    return LabelTerms(whole, parts or [whole], spread(*overall[:2]), products.pairs())


def _measured(
    matrix: Gram, values: np.ndarray, permutations: int, rng: np.random.Generator, done: Done
) -> LabelTerms:
    features = side_features(values[None], np.ones((1, len(values)), bool), continuous=True)[0]
    features -= features.mean(1, keepdims=True)
    contrasts = features / np.sqrt(len(values))
    moments = cumulants(matrix, 0.0 if permutations else matrix.cube_trace(), contrasts)
    draws = permuted_forms(matrix, contrasts, permutations, rng, done).sum(0) if permutations else None
    observed = float(matrix.forms(lambda rows: contrasts[:, rows]).sum())
    whole = StatisticTerm(observed, hsic(matrix, features), draws, None if permutations else moments)
    return LabelTerms(whole, [whole], spread(*moments[:2]), None)
