"""Parquet and Feather files, spreadsheets, and the files of Stata, SPSS and SAS."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from cfinv.errors import CfinvError
from cfinv.io import grid
from cfinv.io.source import Source


def parquet_chunks(source: Source, keep: Callable[[str], bool], whole: bool) -> Iterator[pd.DataFrame]:
    """The stored columns that pass ``keep``, with their stored types."""
    import pyarrow.parquet

    with source.for_arrow() as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        names = list(filter(keep, file.schema_arrow.names))
        for part in [file.read(names)] if whole else file.iter_batches(columns=names):
            yield _from_arrow(part, file.schema_arrow.names)


def feather(source: Source, keep: Callable[[str], bool]) -> pd.DataFrame:
    import pyarrow.feather

    with source.bytes() as stream:
        table = pyarrow.feather.read_table(stream)
    return _from_arrow(table.select(list(filter(keep, table.column_names))), table.column_names)


def _from_arrow(table: Any, names: list[str]) -> pd.DataFrame:
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    frame.attrs["all_columns"] = names
    return frame


def labelled(source: Source, reader: str) -> pd.DataFrame:
    """A Stata, SPSS or SAS file. A value with a label is that label, and one declared missing is empty."""
    import pyreadstat

    options = {} if reader == "read_xport" else {"apply_value_formats": True}  # SAS keeps its labels apart
    try:
        with source.bytes() as stream:
            frame, metadata = getattr(pyreadstat, reader)(stream, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise CfinvError(f"{source.path} is not a readable Stata, SPSS or SAS file: {error}") from error
    frame.attrs["value_labels"] = metadata.variable_value_labels
    return frame


def unpacked_size(source: Source) -> int:
    """The bytes that a Parquet file or an xlsx workbook says it unpacks to."""
    import zipfile

    import pyarrow.parquet

    with source.bytes() as stream:
        if source.start.startswith(b"PK"):
            return sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
        layout = pyarrow.parquet.read_metadata(stream)
    return sum(layout.row_group(group).total_byte_size for group in range(layout.num_row_groups))


def spreadsheet(source: Source, header: grid.Header) -> pd.DataFrame:
    """The one visible sheet that holds a table, with every cell as a string."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with source.bytes() as stream:
            book = CalamineWorkbook.from_filelike(stream)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in visible}
    except CalamineError as error:
        raise CfinvError(f"{source.path} is not a readable spreadsheet: {error}") from error
    filled = [name for name, sheet in sheets.items() if sheet.height > 1]
    # A sheet of one column beside a table is notes.
    tables = [name for name in filled if sheets[name].width > 1] or filled
    if len(tables) != 1:
        found = f"tables on several sheets ({', '.join(tables)})" if tables else "no rows"
        raise CfinvError(f"{source.path} has {found}; it needs exactly one sheet with a table")
    rows = [list(map(_cell_text, row)) for row in sheets[tables[0]].to_python()]
    names, rows_above = header.find(rows)
    # Finding merged cells takes a second pass. A grouped table shows by the gaps in its first column.
    if any(not row[0] and any(row) for row in rows[rows_above:]):
        _fill_merged(rows, rows_above, book.get_sheet_by_name(tables[0], load_merged_cells=True))
    return grid.to_frame(grid.from_rows(rows[rows_above:], len(names)), names, header)


def _fill_merged(rows: list[list[str]], rows_above: int, sheet: Any) -> None:
    """A cell that spans several rows of data belongs to each of them, as in a grouped table from pandas."""
    for first, last in sheet.merged_cell_ranges or ():
        top, at, bottom = first[0] - sheet.start[0], first[1] - sheet.start[1], last[0] - sheet.start[0]
        if top >= rows_above and 0 <= at < sheet.width:
            for row in rows[top + 1 : bottom + 1]:
                row[at] = (row[at] or rows[top][at]) if grid.reach(row) else ""


def _cell_text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
