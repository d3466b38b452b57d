"""Minimum description length (MDL) probing: how easily a linear probe reads a feature."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from cfinv.errors import CfinvError
from estimators.mitigation.erasure import known_rows

BLOCK_ENDS = (0.02, 0.03, 0.044, 0.065, 0.095, 0.14, 0.21, 0.31, 0.457, 0.676, 1.0)  # Joshi et al.'s


@dataclass(frozen=True)
class CodeLength:
    """The description length of a feature, from MDL probing.

    Attributes:
        online_bits: the length of the online code, which uses the representation.
        uniform_bits: the length without it, at log2(levels) a row.
    """

    online_bits: float
    uniform_bits: float

    @property
    def compression(self) -> float:
        """About 1 if balanced levels cannot be read; at most 50, since the first 2% are sent as they are."""
        return self.uniform_bits / self.online_bits


def online_code_length(x: ArrayLike, z: ArrayLike, seed: int = 0, *, partial_z: bool = False) -> CodeLength:
    """MDL probing: the bits that send z to someone who has x, a block of shuffled rows at a time.

    The first block costs log2(levels) a row. Each later one costs -sum log2 p(z | x) under a logistic
    regression fitted to all the rows before it, or log2(levels) a row until every level has been seen.

    Args:
        x: (n, d) representations.
        z: each row's level, in any coding. Rows where it is NaN or None are left out.
        seed: of the shuffle.
        partial_z: a negative Z means unknown. Otherwise it is a level like any other.

    Returns:
        The online and the uniform code length, and their ratio as ``compression``.

    References:
        Voita and Titov (2020), Information-Theoretic Probing with Minimum Description Length.
    """
    from sklearn.linear_model import LogisticRegression

    rows, codes, _ = known_rows(x, z=z, partial_z=partial_z)
    if len(rows) < 1 / BLOCK_ENDS[0]:
        raise CfinvError(f"an online code needs 50 rows of known z or more, not {len(rows)}")
    levels = codes.max() + 1
    order = np.random.default_rng(seed).permutation(len(rows))
    rows, codes = (rows - rows.mean(0))[order], codes[order]
    rows /= rows.std() or 1  # so that the probe's ridge does not depend on the unit
    per_row = float(np.log2(levels))
    bits = 0.0
    for start, end in pairwise(np.unique([0, *(round(share * len(rows)) for share in BLOCK_ENDS)])):
        if len(set(codes[:start])) < levels:
            bits += (end - start) * per_row
            continue
        probe = LogisticRegression(max_iter=1000).fit(rows[:start], codes[:start])
        chances = probe.predict_proba(rows[start:end])[np.arange(end - start), codes[start:end]]
        bits -= np.log2(chances.clip(np.finfo(float).eps)).sum()
    return CodeLength(float(bits), len(rows) * per_row)
