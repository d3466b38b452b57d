"""A column of any DataFrame as texts, numbers or levels. Errors name the column, the row and the value."""

import contextlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfinv.errors import CfinvError, unknown
from cfinv.io import numerals

_TRUTH = dict.fromkeys(("0", "no", "n", "false", "f"), 0) | dict.fromkeys(("1", "yes", "y", "true", "t"), 1)


def fold(name: object) -> str:
    """A name or label without the differences that people do not mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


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


def _distinct(frame: pd.DataFrame, name: object) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's position in a list of the column's distinct values as text, where null is empty."""
    cells = column(frame, name)
    try:
        codes, values = pd.factorize(cells)
    except TypeError:
        raise cell_error(frame, name, ~cells.map(pd.api.types.is_scalar), "one value is needed") from None
    return codes, [*map(str, values.tolist()), ""]  # a null's code is -1


def texts(frame: pd.DataFrame, name: object, missing: str | None = None) -> list[str]:
    """The column as text, without surrounding spaces. An empty cell is ``missing``, or else an error."""
    cells = column(frame, name)
    values = cells.astype(object).where(cells.notna(), "").tolist()
    if set(map(type, values)) & {list, dict, np.ndarray}:
        raise cell_error(frame, name, ~cells.map(pd.api.types.is_scalar), "a text is needed")
    strings = [unicodedata.normalize("NFC", str(value)).strip() for value in values]
    if all(strings):
        return strings
    if missing is None:
        raise cell_error(frame, name, [not string for string in strings], "a text is needed")
    return [string or missing for string in strings]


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


def _written_numbers(frame: pd.DataFrame, name: object) -> NDArray[np.float64]:
    """One decimal mark must fit the whole column. Where both do, 1,341 is 1341, except among semicolons."""
    cells, among_semicolons = column(frame, name), frame.attrs.get("separator") == ";"
    if not among_semicolons:
        with contextlib.suppress(pa.ArrowException, OverflowError):
            return np.array(pc.cast(pa.array(cells), pa.float64()))
    written = pa.array(cells.astype("string[pyarrow]").fillna(""))
    is_filled, by_point, by_comma = numerals.readings(written)
    values = min(by_point, by_comma, key=lambda reading: np.isnan(reading).sum())
    if (is_wrong := is_filled & np.isnan(values)).any():
        raise cell_error(frame, name, is_wrong, "a number written like the rest of the column is needed")
    differs = is_filled & (by_point != by_comma)
    if among_semicolons and differs.any() and not np.isnan((by_point + by_comma)[is_filled]).any():
        problem = "its mark could be for decimals or thousands; save the numbers without thousands marks"
        raise cell_error(frame, name, differs, problem)
    return values


@dataclass(frozen=True)
class Levels:
    """A categorical column: row i has the level ``names[codes[i]]``, or none where its code is -1."""

    column: str
    codes: NDArray[np.int64]
    names: tuple[str, ...]

    @property
    def numbers(self) -> list[int | Fraction] | None:
        """The exact number that each level spells, with no and yes as 0 and 1; None if one is a name."""
        keys = [_key(name) for name in self.names]
        if truths := _truths(keys):
            return [*truths]
        if any(_number(key) is None for key in keys):
            return None
        return [Fraction(key) if "." in key else int(key) for key in keys]

    def code(self, label: object) -> int:
        """The code of the level that ``label`` spells."""
        keys, key = [_key(name) for name in self.names], _key(label)
        if key in keys:
            return keys.index(key)
        if (truths := _truths(keys)) and _TRUTH.get(key) in truths:
            return truths.index(_TRUTH[key])
        raise unknown(f"level of {self.column!r}", label, self.names)

    def positive(self, chosen: object, option: str) -> int:
        """The code of ``chosen``, or else of the level 1, yes or true. ``option`` is how users choose."""
        if chosen is not None:
            return self.code(chosen)
        truths = _truths(map(_key, self.names)) or []
        if 1 not in truths:
            listed = ", ".join(self.names[:10]) + ", ..." * (len(self.names) > 10)
            raise CfinvError(f"column {self.column!r} has the levels {listed}; say which one with {option}")
        return truths.index(1)


def _truths(keys: Iterable[str]) -> list[int] | None:
    """0 or 1 for each yes/no answer, or None if they are names. Among T, F and N, the N is no "no"."""
    keys = list(keys)
    letters = set(keys) & {"y", "n", "t", "f"}
    if len(letters) == 3 or letters in ({"n", "f"}, {"y", "t"}) or not set(keys) <= _TRUTH.keys():
        return None
    return [_TRUTH[key] for key in keys]


def _number(label: str) -> Decimal | None:
    with contextlib.suppress(InvalidOperation):
        number = Decimal(label)
        if number.is_finite() and abs(number.adjusted()) < 25 and "_" not in label:
            return number
    return None


def _key(label: object) -> str:
    """One spelling for each level, so that 1, 1.0 and " 1" agree."""
    number = _number(fold(label))
    return fold(label) if number is None else f"{(number + 0).normalize():f}"


def levels(frame: pd.DataFrame, name: object, allow_missing: bool = False) -> Levels:
    """The column as levels: numbers by size, no before yes, and other names in alphabetical order.

    A level is named by its commonest spelling. Among numbers or yes/no answers "NA" means missing; among
    other names it is a name.
    """
    codes, cells = _distinct(frame, name)
    keys = [_key(cell) for cell in cells]
    filled = set(keys) - numerals.MISSING_MARKS
    rank: dict[str, Any]
    if truths := _truths(filled):
        rank = dict(zip(filled, truths, strict=True))
    elif filled and all(_number(key) is not None for key in filled):
        rank = {key: _number(key) for key in filled}
    else:
        rank = {key: key for key in keys if key}
    position = {value: code for code, value in enumerate(sorted(set(rank.values())))}
    recode = np.array([position[rank[key]] if key in rank else -1 for key in keys])
    uses = np.bincount(codes % len(cells), minlength=len(cells))
    spelling: dict[int, str] = {}
    for i in np.argsort(-uses, kind="stable").tolist():
        spelling.setdefault(
            recode[i], keys[i] if _number(keys[i]) is not None else " ".join(cells[i].split())
        )
    codes = recode[codes]
    if not allow_missing and (codes < 0).any():
        raise cell_error(frame, name, codes < 0, "a level is needed")
    return Levels(
        str(column(frame, name).name), codes, tuple(spelling[code] for code in range(len(position)))
    )
