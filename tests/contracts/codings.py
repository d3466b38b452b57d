"""The ways in which users code a categorical variable. Every function must read them all alike.

Each coding takes codes 0, 1, ... and keeps their order, so that level i stays level i and 1 stays "yes".
"""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

NAMES = np.array(["amber", "blue", "green", "red", "violet"], dtype=object)


def shuffled_index(rows):
    """The same labels for every variable of one length, as in the columns of a shuffled data frame."""
    return np.random.default_rng(0).permutation(rows)


CODINGS = {
    "codes": np.asarray,
    "list": lambda codes: codes.tolist(),
    "floats": lambda codes: codes.astype(float),
    "1 to k": lambda codes: codes + 1,
    "signed": lambda codes: 2 * codes - 1 if codes.max() < 2 else codes - 1,
    "far apart": lambda codes: codes * 10**12 - 7,
    "strings": lambda codes: NAMES[codes].astype(str),
    "digits": lambda codes: codes.astype(str).tolist(),
    "nullable": lambda codes: pd.Series(codes, dtype="Int64"),
    "nullable strings": lambda codes: pd.Series(NAMES[codes], dtype="string"),
    "categorical": lambda codes: pd.Series(pd.Categorical(NAMES[codes], categories=NAMES[::-1])),
    "shuffled index": lambda codes: pd.Series(codes, index=shuffled_index(len(codes))),
}
BINARY_CODINGS = CODINGS | {
    "booleans": lambda codes: codes.astype(bool),
    "nullable booleans": lambda codes: pd.Series(codes, dtype="boolean"),
    "yes and no": lambda codes: np.array(["no", "yes"], dtype=object)[codes],
}

# These take codes in which -1 is unknown.
PARTIAL_CODINGS = {
    "None": lambda codes: [None if code < 0 else code for code in codes.tolist()],
    "None among negative numbers": lambda codes: [None if code < 0 else code - 1 for code in codes.tolist()],
    "NaN": lambda codes: np.where(codes < 0, np.nan, codes - 1),
    "NaN among strings": lambda codes: [np.nan if code < 0 else NAMES[code] for code in codes],
    "nullable": lambda codes: pd.Series(codes, dtype="Int64").mask(codes < 0),
    "categorical": lambda codes: pd.Series(pd.Categorical.from_codes(codes, NAMES)),
}


def codings(levels):
    """The codings, by name, that suit a variable with this many levels."""
    return BINARY_CODINGS if levels == 2 else CODINGS


def recoded(coding, *variables):
    """Each array of codes in the coding of that name. One that it does not suit stays as it is."""
    return [codings(codes.max() + 1).get(coding, np.asarray)(codes) for codes in variables]


def renamed(codes):
    """A Hypothesis strategy for the same variable with its levels named, and so ordered, in another way."""
    return st.permutations(NAMES).map(lambda names: np.array(names, dtype=object)[codes])


def row_orders(rows):
    """A Hypothesis strategy for a permutation of the rows, which is cheap to draw however many there are."""
    return st.integers(0, 2**32 - 1).map(lambda seed: np.random.default_rng(seed).permutation(rows))
