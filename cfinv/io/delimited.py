"""CSV and TSV. The standard library works out the layout and checks the quoting; Arrow reads the cells."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cfinv.errors import CfinvError, LimitError
from cfinv.io import grid
from cfinv.io.source import Source

LONGEST_ROW = 2**22
_SEPARATORS = "\t;,|"
_SAMPLE_CHARACTERS = 2**18
_CHUNK_ROWS = 100_000


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quoted: bool = True  # otherwise a double quote is ordinary text, as in MultiNLI's files
    spaced: bool = False  # a space follows each separator

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.separator, quoting=quoting, skipinitialspace=self.spaced, strict=strict
        )

    def sample(self, text: str) -> list[list[str]]:
        return list(islice(self.reader(io.StringIO(text, newline="")), grid.SAMPLE_ROWS))


def chunks(source: Source, expected: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
    """The rows, with every cell as a string."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    try:
        yield from _frames(source, expected)
    except (csv.Error, pa.ArrowInvalid) as error:
        if str(error).startswith(("field larger", "straddling object")):
            raise LimitError(
                f"{source.path} has a row beyond the limit of {LONGEST_ROW / 2**20:g} MiB"
            ) from None
        raise


def _frames(source: Source, expected: Sequence[str]) -> Iterator[pd.DataFrame]:
    with source.text() as text:
        sample = text.read(_SAMPLE_CHARACTERS) + text.readline(LONGEST_ROW)
    dialect = _dialect(source, sample, expected)
    rows = dialect.sample(sample)
    position = grid.header_position(rows, expected)
    header = rows[position]
    if not any(map(grid.reach, rows[position + 1 :])):
        return
    read = _spaced_cells if dialect.spaced else _cells
    for cells in read(source, dialect, position, len(header)):
        frame = grid.to_frame(cells, header)
        frame.attrs["separator"] = dialect.separator
        yield frame


def _dialect(source: Source, sample: str, expected: Sequence[str]) -> _Dialect:
    def agreement(separator: str) -> float:
        """The share of rows that have the usual number of cells, if that is more than one."""
        widths = Counter(len(row) for row in _Dialect(separator).sample(sample) if row)
        width, rows = widths.most_common(1)[0]
        return rows / widths.total() if width > 1 else 0

    def header(separator: str) -> list[str]:
        rows = _Dialect(separator).sample(sample)
        return rows[grid.header_position(rows, expected)]

    shares = {separator: agreement(separator) for separator in _SEPARATORS}
    separator = max(shares, key=shares.__getitem__)
    if ".tsv" in source.path.name.lower() and shares[separator] < 1:
        separator = "\t"
    elif not shares[separator] or len(header(separator)) == 1:
        separator = ","
    later_names = [name for name in header(separator)[1:] if name]
    dialect = _Dialect(separator, spaced=bool(later_names) and all(name[0] == " " for name in later_names))
    return replace(dialect, quoted=_is_plainly_quoted(source, separator) or _has_csv_quoting(source, dialect))


def _is_plainly_quoted(source: Source, separator: str) -> bool:
    """A fast check that settles most files: they follow CSV's grammar, and no TSV row spans two lines."""
    with source.bytes() as stream:
        if not any(b'"' in block for block in iter(lambda: stream.read(LONGEST_ROW), b"")):
            return True
    if not source.is_whole or not source.encoding.startswith(("utf-8", "cp")):
        return False
    inside = r'[^"\r\n]' if separator == "\t" else '[^"]'
    cell = rf'("({inside}|"")*"|[^ "{separator}\r\n][^{separator}\r\n]*|)'
    data = pa.scalar(source.head.removeprefix(codecs.BOM_UTF8), pa.large_binary())
    return pc.match_substring_regex(data, rf"^{cell}([{separator}\r\n]{cell})*$").as_py()


def _has_csv_quoting(source: Source, dialect: _Dialect) -> bool:
    """Whether quotes enclose cells. A lenient parser would let a stray quote swallow the rows after it."""
    with source.text() as text:
        reader = dialect.reader(text, strict=True)
        try:
            rows = sum(1 for _ in reader)
        except csv.Error:
            if _every_line_is_a_row(source, dialect):
                return False
            raise CfinvError(
                f"{source.path}, line {reader.line_num}: a double quote here or above is not closed at "
                'the end of its cell; inside a quoted cell, write a quote as ""'
            ) from None
    # Two stray quotes can pair up by chance. Tabs are rare in text, so lines with all their tabs are rows.
    may_be_chance = dialect.separator == "\t" and rows < reader.line_num
    return not (may_be_chance and _every_line_is_a_row(source, dialect))


def _every_line_is_a_row(source: Source, dialect: _Dialect) -> bool:
    with source.text() as text:
        rows = replace(dialect, quoted=False).reader(text)
        first = list(islice(rows, grid.SAMPLE_ROWS))
        body = first[grid.header_position(first) :]
        return all(len(row) == len(body[0]) or not grid.reach(row) for part in (body, rows) for row in part)


def _ragged(source: Source, dialect: _Dialect, found: int, width: int, text: str) -> CfinvError:
    return CfinvError(
        f"{source.path}: the header has {width} cells separated by {dialect.separator!r}, but the row "
        f"{text[:60]!r} has {found}; put double quotes round a cell that holds a separator or a line break"
    )


def _cells(source: Source, dialect: _Dialect, header_position: int, width: int) -> Iterator[pa.Table]:
    """The rows below the header, a block at a time."""
    ragged = []

    def skip_if_empty(row: Any) -> str:
        if row.text.replace(dialect.separator, "").strip():
            ragged.append(_ragged(source, dialect, row.actual_columns, width, row.text))
        return "skip"

    names = [str(position) for position in range(width)]
    with source.bytes() as stream:
        for batch in pyarrow.csv.open_csv(
            pa.BufferReader(source.head) if source.is_whole else stream,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows_after_names=header_position + 1,
                block_size=LONGEST_ROW,
                use_threads=False,
                encoding=source.encoding.removesuffix("-sig"),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char='"' if dialect.quoted else False,
                newlines_in_values=dialect.quoted,
                invalid_row_handler=skip_if_empty,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ):
            if ragged:
                break
            yield pa.table(batch)
    if ragged:
        raise ragged[0]


def _spaced_cells(source: Source, dialect: _Dialect, header_position: int, width: int) -> Iterator[pa.Table]:
    """As ``_cells``; Arrow cannot skip a space between a separator and an opening quote."""
    with source.text() as text:
        rows = filter(grid.reach, islice(dialect.reader(text), header_position + 1, None))
        while chunk := list(islice(rows, _CHUNK_ROWS)):
            for row in chunk:
                if len(row) != width:
                    raise _ragged(source, dialect, len(row), width, dialect.separator.join(row))
            yield grid.from_rows(chunk, width)
