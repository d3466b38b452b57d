"""Any table, array or list of texts as a matrix of numbers on one scale."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from cfinv import columns
from cfinv.errors import CfinvError

_FEWEST_ROWS_OF_A_CATEGORY = 2
_MOST_CATEGORIES = 1000
_MOST_WORDS = 20_000
_MOST_DENSE_INDICATORS = 500
_WORDS_OF_A_TEXT = 3
_BINS = 10


def as_frame(x: Any) -> pd.DataFrame:
    """Dense inputs as a table. A list of texts is one column."""
    if isinstance(x, pd.DataFrame):
        return x
    if hasattr(x, "to_pandas"):
        return pd.DataFrame(x.to_pandas())
    array = np.asarray(x, dtype=object if isinstance(x, list | tuple) else None)
    return pd.DataFrame(array.reshape(len(array), -1)).infer_objects()


class TableEncoder:
    """Standardises numbers, one-hot encodes categories, and takes the TF-IDF of texts.

    A missing value gets an indicator of its own. Sparse input is only scaled. With ``binned``, a number also
    gets indicators of its deciles, through which a linear model can follow any curve.
    """

    def __init__(self, x: Any, *, binned: bool = False) -> None:
        self._scales = None
        if sparse.issparse(x):
            largest = abs(sparse.csr_matrix(x, dtype=float)).max(0).toarray().ravel()
            self._scales = sparse.diags(1 / np.where(largest > 0, largest, 1))
        else:
            self._coders = [_coder(cells, binned) for _, cells in as_frame(x).items()]

    def __call__(self, x: Any) -> Any:
        if self._scales is not None:
            return sparse.csr_matrix(x, dtype=float) @ self._scales
        frame = as_frame(x.toarray() if sparse.issparse(x) else x)
        pairs = zip(self._coders, frame.items(), strict=True)
        blocks = [block for coder, (_, cells) in pairs for block in coder(cells)]
        if any(sparse.issparse(block) for block in blocks):
            return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
        return np.hstack(blocks)


def dense_if_narrow(matrix: Any) -> Any:
    """A network trains faster on a few hundred dense columns than on sparse ones."""
    is_narrow = sparse.issparse(matrix) and matrix.shape[1] <= _MOST_DENSE_INDICATORS
    return matrix.toarray() if is_narrow else matrix


def _coder(cells: pd.Series, binned: bool) -> Any:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _CategoryCoder(cells)
    if cells.dtype.kind in "biufmM":
        return _NumberCoder(cells, binned)
    if not cells.iloc[:100].map(pd.api.types.is_scalar).all():
        raise CfinvError(f"column {cells.name!r} holds lists or objects, not numbers, categories or texts")
    with contextlib.suppress(CfinvError):
        _numbers(cells.iloc[:100])  # most columns of names fail here, and quickly
        return _NumberCoder(cells, binned)
    distinct = pd.Series(cells.dropna().unique()).astype(str)
    is_varied = len(distinct) > min(_MOST_CATEGORIES, len(cells) / 20)
    is_prose = distinct.iloc[:1000].str.count(r"\w\w+").mean() >= _WORDS_OF_A_TEXT
    return _TextCoder(cells) if is_varied and is_prose else _CategoryCoder(cells)


def _numbers(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind in "mM":
        origin = pd.Timestamp(0, tz=cells.dt.tz) if cells.dtype.kind == "M" else pd.Timedelta(0)
        return (cells - origin).dt.total_seconds().to_numpy(float, na_value=np.nan)
    if cells.dtype.kind == "O" and pd.api.types.infer_dtype(cells) == "boolean":
        cells = cells.astype("boolean")
    return columns.numbers(cells.to_frame(cells.name), cells.name, missing=np.nan)


def _indicators(codes: np.ndarray, width: int) -> sparse.csr_matrix:
    """One-hot rows, which are empty where the code is -1."""
    known = codes >= 0
    return sparse.csr_matrix(
        (np.ones(known.sum()), codes[known], np.r_[0, known.cumsum()]), (len(codes), width)
    )


class _NumberCoder:
    def __init__(self, cells: pd.Series, binned: bool) -> None:
        values = _numbers(cells)
        known = values[~np.isnan(values)]
        self.has_missing = len(known) < len(values)
        self.mean = known.mean() if len(known) else 0.0
        self.spread = known.std() if len(known) and np.ptp(known) else np.inf
        self.edges = None
        if binned and len(distinct := np.unique(known)) > 2:
            # The deciles of the distinct values resolve a long tail beside a heap of zeros.
            shares = np.arange(_BINS) / _BINS
            self.edges = np.union1d(*(np.quantile(v, shares, method="lower") for v in (known, distinct)))

    def __call__(self, cells: pd.Series) -> list[Any]:
        values = _numbers(cells)
        missing = np.isnan(values)
        blocks = [np.where(missing, 0, (values - self.mean) / self.spread)[:, None]]
        if self.edges is not None:
            blocks.append(
                _indicators(np.where(missing, -1, self.edges.searchsorted(values)), len(self.edges) + 1)
            )
        return blocks + [missing[:, None] * 1.0] * self.has_missing


class _CategoryCoder:
    """A rare or unseen category has no indicator."""

    def __init__(self, cells: pd.Series) -> None:
        counts = cells.value_counts().head(_MOST_CATEGORIES)
        common = counts.index[counts >= _FEWEST_ROWS_OF_A_CATEGORY]
        self.names = pd.Index(sorted(common, key=str), dtype=object)
        self.has_missing = bool(cells.isna().any())

    def __call__(self, cells: pd.Series) -> list[Any]:
        codes, seen = pd.factorize(cells)
        places = np.append(
            self.names.get_indexer(seen.astype(object)), len(self.names) if self.has_missing else -1
        )
        return [_indicators(places[codes], len(self.names) + self.has_missing)]


class _TextCoder:
    def __init__(self, cells: pd.Series) -> None:
        self.words = TfidfVectorizer(max_features=_MOST_WORDS, sublinear_tf=True).fit(self._texts(cells))

    def __call__(self, cells: pd.Series) -> list[Any]:
        return [self.words.transform(self._texts(cells))]

    @staticmethod
    def _texts(cells: pd.Series) -> list[str]:
        return [str(cell) for cell in cells.astype(object).where(cells.notna(), "")]
