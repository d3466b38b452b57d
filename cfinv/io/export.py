"""Writing a table so that users' text stays text when a spreadsheet opens it."""

import os
import re
from pathlib import Path

import pandas as pd

from cfinv.errors import unknown
from cfinv.io.files import atomic

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-][\d.]+([eE][+-]?\d+)?")


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def table_format(path: str | os.PathLike[str]) -> str:
    """The suffix of ``path``, which must be one that ``write_table`` knows."""
    suffix = Path(path).suffix.lower()
    if suffix not in (suffixes := (".csv", ".tsv", ".jsonl", ".parquet")):
        raise unknown("table format", suffix, suffixes)
    return suffix


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write ``frame`` atomically as .csv, .tsv, .jsonl or .parquet.

    In CSV and TSV, an apostrophe goes before any text that a spreadsheet would run as a formula.

    Args:
        frame: The table. Its index is not written.
        path: The file, whose suffix names the format.
    """
    suffix = table_format(path)
    with atomic(path) as partial:
        if suffix == ".parquet":
            frame.to_parquet(partial, index=False)
        elif suffix == ".jsonl":
            frame.to_json(partial, orient="records", lines=True, double_precision=15, date_format="iso")
        else:
            safe = frame.apply(
                lambda cells: cells if pd.api.types.is_numeric_dtype(cells) else cells.map(_as_text)
            )
            separator = "," if suffix == ".csv" else "\t"
            safe.rename(columns=_as_text).to_csv(partial, sep=separator, index=False, lineterminator="\r\n")
