"""A column of any DataFrame as texts, numbers or levels. Errors name the column, the row and the value."""

import contextlib
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfinv import numerals
from cfinv.errors import CfinvError, unknown
from cfinv.levels import Levels, fold, read_levels

_SURROGATE = re.compile("[\ud800-\udfff]")
_ASCII_SPACES = "".join(filter(str.isspace, map(chr, range(128))))
_TWO_MARKS = "its mark could be for decimals or thousands; save the numbers without thousands marks"


def has(columns: Iterable[Any], name: object) -> bool:
    """Whether ``name`` means one of ``columns``."""
    return fold(name) in map(fold, columns)


def find(columns: Iterable[Any], name: object, file: object = None) -> Any:
    """The one of ``columns`` that ``name`` means."""
    names = list(columns)
    matches = [option for option in names if option == name] or [o for o in names if fold(o) == fold(name)]
    place = f"{file}: " if file else ""
    if not matches:
        raise CfinvError(f"{place}{unknown('column', name, names)}")
    if len(matches) > 1:
        raise CfinvError(f"{place}{len(matches)} columns are named {name!r}; rename all but one")
    return matches[0]


def column(frame: pd.DataFrame, name: object) -> pd.Series:
    """The column that ``name`` means."""
    return frame[find(frame.columns, name, frame.attrs.get("file"))]


def cell_error(frame: pd.DataFrame, name: object, is_wrong: Any, problem: str) -> CfinvError:
    """The error for the first row where ``is_wrong``. A file's rows count from 1, below the header."""
    positions = np.flatnonzero(is_wrong)
    cells = column(frame, name)
    label, value = cells.index[positions[0]], cells.iloc[positions[:1]].tolist()[0]
    file = frame.attrs.get("file")
    row = f"{file}, data row {label + 1}" if file and pd.api.types.is_integer(label) else f"row {label}"
    is_empty = pd.api.types.is_scalar(value) and (pd.isna(value) or not str(value).strip())
    found = "is empty" if is_empty else f"holds {repr(value)[:60]}"
    others = f" (and {len(positions) - 1:,} more like it)" if len(positions) > 1 else ""
    return CfinvError(f"{row}: column {cells.name!r} {found}, but {problem}{others}")


def texts(frame: pd.DataFrame, name: object, missing: str | None = None) -> list[str]:
    """The column as text, without surrounding spaces. An empty cell is ``missing``, or else an error."""
    cells = column(frame, name)
    if isinstance(cells.dtype, pd.StringDtype) and cells.dtype.storage == "pyarrow":
        strings: list[Any] = []
        untidy: list[int] = []
        for part in pa.table([cells], [""]).to_batches(
            2**15
        ):  # small parts leave no copy of the column behind
            untidy += (_untidy_rows(part[0]) + len(strings)).tolist()
            strings += part[0].fill_null("").to_numpy(zero_copy_only=False).tolist()
    else:
        strings, untidy = cells.astype(object).where(cells.notna(), "").tolist(), list(range(len(cells)))
        if set(map(type, strings)) & {list, dict, np.ndarray}:
            raise cell_error(frame, name, ~cells.map(pd.api.types.is_scalar), "a text is needed")
        _refuse_lone_surrogates(frame, name)
    is_complete = True
    for row in untidy:
        strings[row] = text = unicodedata.normalize("NFC", str(strings[row])).strip() or missing
        is_complete &= text is not None
    if not is_complete:
        raise cell_error(frame, name, [string is None for string in strings], "a text is needed")
    return strings


def _untidy_rows(written: pa.Array) -> NDArray[np.intp]:
    """The few texts that may change or are empty, which spares a Python call for each of the rest."""
    length = pc.binary_length(written)
    is_trimmed = pc.equal(length, pc.binary_length(pc.ascii_trim(written, _ASCII_SPACES)))
    is_tidy = pc.and_(pc.and_(is_trimmed, pc.greater(length, 0)), pc.string_is_ascii(written))
    return np.flatnonzero(~np.asarray(is_tidy.fill_null(False)))


def has_lone_surrogate(cells: Iterable[object]) -> NDArray[np.bool_]:
    """Which cells hold what JSON can escape but no encoding can store, as when an emoji was cut in two."""
    return np.array(
        [isinstance(c, str) and not c.isascii() and bool(_SURROGATE.search(c)) for c in cells], bool
    )


def _refuse_lone_surrogates(frame: pd.DataFrame, name: object) -> None:
    cells = column(frame, name)
    if cells.dtype == object and (is_broken := has_lone_surrogate(cells.tolist())).any():
        raise cell_error(frame, name, is_broken, "that has half a character (a lone surrogate)")


def numbers(frame: pd.DataFrame, name: object, missing: float | None = None) -> NDArray[np.float64]:
    """The column as finite numbers. An empty or "NA" cell is ``missing``, or else an error."""
    cells = column(frame, name)
    values = cells.to_numpy(float, na_value=np.nan) if pd.api.types.is_numeric_dtype(cells) else None
    if values is None:
        values = _written_numbers(frame, name)
    is_wrong = np.isinf(values) if missing is not None else ~np.isfinite(values)
    if is_wrong.any():
        raise cell_error(frame, name, is_wrong, "a finite number is needed")
    return values if missing is None else np.where(np.isnan(values), missing, values)


def may_be_thousands(cells: pd.Series) -> np.ndarray:
    """Which cells are written as 2.000 is, if all could be whole numbers with points for thousands."""
    if not pd.api.types.is_numeric_dtype(cells):
        for written in (part.astype("string").fillna("").str.strip() for part in (cells.head(100), cells)):
            if not written.str.fullmatch(r"(-?(\d+|[1-9]\d{0,2}(\.\d{3})+))?").all():
                break
        else:
            return written.str.contains(".", regex=False).to_numpy(bool)
    return np.zeros(len(cells), bool)


def _written_numbers(frame: pd.DataFrame, name: object) -> NDArray[np.float64]:
    """One decimal mark must fit the whole column. Where both do, 1,341 is 1341, except among semicolons."""
    cells, among_semicolons = column(frame, name), frame.attrs.get("separator") == ";"
    _refuse_lone_surrogates(frame, name)
    has_point = may_be_thousands(cells)
    # With decimals, 2.000 beside 500 would keep zeros that the other cells drop.
    if (
        has_point.any()
        and cells[~has_point].astype(str).str.contains(r"\d").any()
        and cells[has_point].astype(str).str.endswith("0").any()
    ):
        raise cell_error(frame, name, has_point, _TWO_MARKS)
    # Where the first cells fit one mark only, and no cell has the other, a cast reads the column.
    first = numerals.readings(pa.array(cells.head(100).astype("string[pyarrow]").fillna("")))
    misfits_point, misfits_comma = (bool((first[0] & np.isnan(reading)).any()) for reading in first[1:])
    with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
        if misfits_point and not misfits_comma:
            if not pc.any(pc.match_substring(pa.array(cells), ".")).as_py():
                return np.array(pc.cast(pc.replace_substring(pa.array(cells), ",", "."), pa.float64()))
        elif misfits_comma or not among_semicolons:
            return np.array(pc.cast(pa.array(cells), pa.float64()))
    written = pa.array(cells.astype("string[pyarrow]").fillna(""))
    is_filled, by_point, by_comma = numerals.readings(written)
    values = min(by_point, by_comma, key=lambda reading: np.isnan(reading).sum())
    if (is_wrong := is_filled & np.isnan(values)).any():
        raise cell_error(frame, name, is_wrong, "a number written like the rest of the column is needed")
    differs = is_filled & (by_point != by_comma)
    if among_semicolons and differs.any() and not np.isnan((by_point + by_comma)[is_filled]).any():
        raise cell_error(frame, name, differs, _TWO_MARKS)
    return values


def levels(frame: pd.DataFrame, name: object, allow_missing: bool = False, is_label: bool = False) -> Levels:
    """The column as ``read_levels`` codes it. An unknown cell is an error unless ``allow_missing``."""
    cells = column(frame, name)
    _refuse_lone_surrogates(frame, name)
    found = read_levels(cells, str(cells.name), is_label=is_label)
    if not (allow_missing or found.known.all()):
        raise cell_error(frame, name, ~found.known, "a level is needed")
    return found
