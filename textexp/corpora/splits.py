"""Splitting by the text itself, and resampling to a chosen association between Y and Z."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cfinv.errors import CfinvError

PARTS = ("train", "validation", "test")
Integers = NDArray[np.int64]


def fingerprints(texts: Iterable[str]) -> NDArray[np.uint64]:
    """A 64-bit hash of each text that ignores case and spacing, as an uncased tokenizer does."""
    folded = np.array([_single_spaced(text.lower().strip()) for text in texts], dtype=object)
    return pd.util.hash_array(folded, categorize=False)


def _single_spaced(text: str) -> str:
    # Most texts are so already, and finding that out is three times faster than splitting them.
    return text if text.isprintable() and "  " not in text else " ".join(text.split())


def split(
    keys: Iterable[str], shares: tuple[float, float, float] = (0.72, 0.08, 0.2), seed: int = 0
) -> NDArray[np.str_]:
    """The part ("train", "validation" or "test") of each key.

    It depends on the key and the seed alone, so equal keys never part, and neither the order of the rows
    nor the other rows matter. The shares hold in expectation.
    """
    hashes = fingerprints(f"{seed} {key}" for key in keys)
    edges = np.cumsum(shares)[:-1] / sum(shares)
    return np.array(PARTS)[np.searchsorted(edges, hashes / 2.0**64, side="right")]


def select(gamma: float, rng: np.random.Generator, *, y: Integers, z: Integers) -> Integers:
    """The rows of a largest random subset in which Y and Z are both fair and P(Y = Z) = gamma."""
    shares = np.array([[gamma, 1 - gamma], [1 - gamma, gamma]]) / 2
    counts = np.bincount(2 * y + z, minlength=4).reshape(2, 2)
    for label, level in np.argwhere(counts == 0):
        raise CfinvError(f"none of {len(y):,} rows has Y = {label} and Z = {level}; more data is needed")
    total = (counts[shares > 0] / shares[shares > 0]).min()
    kept = [
        rng.choice(np.flatnonzero((y == label) & (z == level)), round(total * share), replace=False)
        for (label, level), share in np.ndenumerate(shares)
    ]
    return np.sort(np.concatenate(kept))


def threshold(
    votes: Integers, gamma: float, rng: np.random.Generator, *, z: Integers
) -> tuple[Integers, Integers]:
    """Rows, and their labels Y = 1[V > T_Z], such that Y and Z are both fair and P(Y = Z) = gamma.

    Where Z = 1 a share gamma is helpful, and where Z = 0 a share 1 - gamma. Rows without votes are dropped
    until that share has some; then the most voted are labelled 1, with ties at the threshold broken at
    random. This is appendix B.2.1 of Veitch et al., whose printed steps can fail to end.
    """
    strata = []
    for level, share in enumerate((1 - gamma, gamma)):
        rows = rng.permutation(np.flatnonzero(z == level))
        voted, unvoted = rows[votes[rows] > 0], rows[votes[rows] == 0]
        if not len(voted):
            raise CfinvError(
                f"none of {len(z):,} rows has Z = {level} and a helpful vote; more data is needed"
            )
        room = int(len(voted) / share + 1e-9) - len(voted) if share else len(unvoted)
        strata.append((voted, unvoted[:room], share))
    size = min(len(voted) + len(unvoted) for voted, unvoted, _ in strata)
    kept, labels = [], []
    for voted, unvoted, share in strata:
        # Balancing Z thins both kinds alike, so the voted share still reaches its target.
        helpful = round(share * size)
        with_votes = max(round(size * len(voted) / (len(voted) + len(unvoted))), helpful)
        rows = np.concatenate([voted[:with_votes], unvoted[: size - with_votes]])
        kept.append(rows[np.argsort(-votes[rows], kind="stable")])
        labels.append((np.arange(size) < helpful).astype(np.int64))
    order = np.argsort(np.concatenate(kept))
    return np.concatenate(kept)[order], np.concatenate(labels)[order]
