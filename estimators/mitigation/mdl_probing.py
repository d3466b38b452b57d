"""How easily a linear probe reads a feature from a representation: its online code length."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from cfinv.errors import CfinvError

BLOCK_ENDS = (0.02, 0.03, 0.044, 0.065, 0.095, 0.14, 0.21, 0.31, 0.457, 0.676, 1.0)  # Joshi et al.'s


@dataclass(frozen=True)
class CodeLength:
    """Both lengths are in bits."""

    online_bits: float
    uniform_bits: float

    @property
    def compression(self) -> float:
        """About 1 if balanced levels cannot be read; at most 50, since the first 2% are sent as they are."""
        return self.uniform_bits / self.online_bits


def online_code_length(x: ArrayLike, z: ArrayLike, seed: int = 0) -> CodeLength:
    """The bits that it takes to send z to someone who has x, a block of shuffled rows at a time.

    The first block costs log2(levels) a row. Each later one costs -sum log2 p(z | x) under a logistic
    regression fitted to all the rows before it, or log2(levels) a row until every level has been seen.
    """
    from sklearn.linear_model import LogisticRegression

    rows = np.asarray(x, dtype=float)
    levels, codes = np.unique(np.asarray(z), return_inverse=True)
    if rows.ndim != 2 or codes.shape != rows.shape[:1] or not np.isfinite(rows).all():
        raise CfinvError("x must be a matrix of finite numbers, with a row for each value of z")
    if len(levels) < 2 or len(rows) < 1 / BLOCK_ENDS[0]:
        raise CfinvError("an online code needs two levels of z and 50 rows, or more")
    order = np.random.default_rng(seed).permutation(len(rows))
    rows, codes = (rows - rows.mean(0))[order], codes[order]
    rows /= rows.std() or 1  # so that the probe's ridge does not depend on the unit
    per_row = float(np.log2(len(levels)))
    bits = 0.0
    for start, end in pairwise(np.unique([0, *(round(share * len(rows)) for share in BLOCK_ENDS)])):
        if len(set(codes[:start])) < len(levels):
            bits += (end - start) * per_row
            continue
        probe = LogisticRegression(max_iter=1000).fit(rows[:start], codes[:start])
        chances = probe.predict_proba(rows[start:end])[np.arange(end - start), codes[start:end]]
        bits -= np.log2(chances.clip(np.finfo(float).eps)).sum()
    return CodeLength(float(bits), len(rows) * per_row)
