"""The one way in for tables: delimited text, JSON, Parquet, Feather, xlsx, Stata, SPSS and SAS.

Cells of delimited text and spreadsheets stay strings, and other formats' values keep their types.
``cfinv.columns`` turns a column into texts, numbers or levels.
"""

import csv
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from cfinv.columns import column, find, has
from cfinv.errors import CfinvError, LimitError
from cfinv.io import binary, delimited, grid, records
from cfinv.io.source import Source
from cfinv.levels import fold, key


@dataclass(frozen=True)
class TableFile(os.PathLike[str]):
    """A file with what must be known to read it in one way only. It can stand wherever a path can.

    Attributes:
        path: The file.
        missing: For each column, the values that mean unknown there, such as "NA" or "-1". A labelled
            value of Stata or SPSS may be given by its label or its code.
        categorical: Columns whose doubtful values are levels in their own right, such as Aa beside aa.
        header: Whether delimited text or a spreadsheet has column names. By default it must, and they must
            not look like data. Without them, the columns are "column 1" and so on.
    """

    path: str | os.PathLike[str]
    missing: Mapping[str, Sequence[object]] = field(default_factory=dict)
    categorical: Sequence[str] = ()
    header: bool | None = None

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__


TableLike: TypeAlias = str | os.PathLike[str] | pd.DataFrame

LARGEST_TABLE_BYTES = 2**31
_BINARY_START = re.compile(
    rb"ARROW1\0|FEA1|(?P<read_sav>\$FL[23])|(?P<read_dta><stata_dta>|[h-s][\x01\x02]\x01)"
    rb"|(?P<read_xport>HEADER RECORD\*{3})"
)
_JSON_START = re.compile(r"""\{\s*["']|\[\s*\{""")
_JSON_NAME = re.compile(r"\.(nd)?jsonl?(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)
_DAMAGE = (
    ValueError,
    OSError,
    EOFError,
    RecursionError,
    csv.Error,
    pa.ArrowException,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


def read_table(
    path: TableLike, columns: Sequence[str] | None = None, *, expected: Sequence[str] = ()
) -> pd.DataFrame:
    """A whole file, or only its ``columns``. A DataFrame is passed through.

    Args:
        path: A file, a ``TableFile``, a DataFrame, or a data set with ``to_pandas``.
        columns: The columns to keep, by default all.
        expected: Names that help, as ``columns`` do, to tell the header from a title above it.

    Returns:
        The table. Cells of delimited text and spreadsheets are strings.
    """
    path = path.to_pandas() if hasattr(path, "to_pandas") else path
    if isinstance(path, pd.DataFrame):
        return path if columns is None else path[list(dict.fromkeys(find(path.columns, c) for c in columns))]
    file = path if isinstance(path, TableFile) else TableFile(path)
    settled = [*file.missing, *file.categorical]
    chunks = list(_chunks(path, columns and [*columns, *settled], (), columns or expected, whole=True))
    frame = pd.concat(chunks, ignore_index=True) if len(chunks) > 1 else chunks[0]
    value_labels = chunks[0].attrs.pop("value_labels", {})
    frame.attrs = chunks[0].attrs
    pa.default_memory_pool().release_unused()  # or the parser's buffers stay with the process
    for name, values in file.missing.items():
        cells, marks = column(frame, name), set(map(key, [values] if isinstance(values, str) else values))
        labels = {key(code): key(label) for code, label in value_labels.get(cells.name, {}).items()}
        marks = {mark if mark in labels.values() else labels.get(mark, mark) for mark in marks}
        frame[cells.name] = cells.mask(cells.isin([cell for cell in cells.unique() if key(cell) in marks]))
    for name in file.categorical:
        frame[column(frame, name).name] = column(frame, name).astype("category")
    return frame


def stream_table(
    path: str | os.PathLike[str], columns: Sequence[str] | None = None, optional: Sequence[str] = ()
) -> Iterator[pd.DataFrame]:
    """A file of any size in chunks of a few megabytes, with a running index.

    Args:
        path: The file.
        columns: The columns to keep. JSON records may differ in their keys, but each of these must occur in
            the first chunk.
        optional: Further columns, which are empty where a chunk lacks them.

    Returns:
        The chunks, in order.
    """
    return _chunks(path, columns, optional, columns or (), whole=False)


def _chunks(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None,
    optional: Sequence[str],
    expected: Sequence[str],
    whole: bool,
) -> Iterator[pd.DataFrame]:
    wanted = {fold(name): name for name in [*(columns or ()), *optional]}

    def keep(name: str) -> bool:
        return columns is None or fold(name) in wanted

    seen: dict[str, None] = {}
    rows = 0
    try:
        for chunk in _read(Source(path), keep, grid.Header(expected, getattr(path, "header", None)), whole):
            seen.update(dict.fromkeys(chunk.attrs.pop("all_columns", chunk.columns)))
            if columns is not None:
                for name in () if whole else columns:
                    find(seen, name, path)
                chunk = chunk.loc[:, [keep(name) for name in chunk.columns]].copy(deep=False)
                for name in () if whole else wanted.values():
                    if not has(chunk.columns, name):
                        chunk[name] = None
            chunk.index = pd.RangeIndex(rows, rows + len(chunk))
            chunk.attrs["file"] = str(path)
            rows += len(chunk)
            if len(chunk):
                yield chunk
    except CfinvError:
        raise
    except _DAMAGE as error:
        raise CfinvError(f"cannot read {path}: {str(error)[:300]}") from error
    if not rows:
        raise CfinvError(f"{path} has no rows of data")
    for name in columns or ():
        find(seen, name, path)


def _read(
    source: Source, keep: Callable[[str], bool], header: grid.Header, whole: bool
) -> Iterable[pd.DataFrame]:
    """Choose the format by the content, since names mislead."""
    if source.start.startswith(b"PAR1"):
        _check_size(source, whole and binary.unpacked_size(source) > LARGEST_TABLE_BYTES)
        return binary.parquet_chunks(source, keep, whole)
    if source.start.startswith(b"PK\x03\x04"):
        _check_size(source, binary.unpacked_size(source) > LARGEST_TABLE_BYTES)
        return [binary.spreadsheet(source, header)]
    found = _BINARY_START.match(source.start)
    _check_size(source, (whole or found is not None) and source.is_longer_than(LARGEST_TABLE_BYTES))
    if found:
        return [binary.labelled(source, found.lastgroup) if found.lastgroup else binary.feather(source, keep)]
    with source.text() as text:
        start = text.read(2**16).lstrip()
    if not start:
        return []
    if not (_JSON_START.match(start) or _JSON_NAME.search(source.path.name)):
        return delimited.chunks(source, header, whole)
    if records.is_lines(source):
        return records.line_chunks(source, keep)
    _check_size(source, not whole and source.is_longer_than(LARGEST_TABLE_BYTES))
    return [records.document(source, keep, header.expected)]


def _check_size(source: Source, is_too_large: bool) -> None:
    if is_too_large:
        raise LimitError(
            f"{source.path} unpacks to more than {LARGEST_TABLE_BYTES / 2**30:g} GiB, the limit for "
            "a table held in memory; keep only the rows and columns that you need"
        )
