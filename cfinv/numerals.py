"""Numbers as people write them: 1,341 and 1.341,5 and 1 341 and 12%."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING_MARKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>", "."})


def readings(cells: pa.Array) -> tuple[NDArray[np.bool_], NDArray[np.float64], NDArray[np.float64]]:
    """Which texts are filled, and their values with a decimal point and with a comma. A misfit is NaN."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
    cells = pc.ascii_lower(pc.ascii_trim_whitespace(cells))
    is_filled = ~np.asarray(pc.is_in(cells, pa.array(MISSING_MARKS, cells.type)))
    return is_filled, _read(cells, ".", ","), _read(cells, ",", ".")


def _read(cells: pa.Array, decimal: str, thousands: str) -> NDArray[np.float64]:
    whole = rf"[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+|\d+"
    fits = pc.match_substring_regex(
        cells, rf"^[+-]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+| ?%)?$"
    )
    plain = cells.filter(fits)
    for mark, meaning in ((thousands, ""), (" ", ""), ("'", ""), ("%", "e-2"), (decimal, ".")):
        plain = pc.replace_substring(plain, mark, meaning)
    values = np.full(len(cells), np.nan)
    values[np.asarray(fits)] = pc.cast(plain, pa.float64())
    return values
