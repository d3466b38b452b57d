"""JSON and JSON Lines. Values keep their JSON types."""

import ast
import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import msgspec
import pandas as pd

from cfinv.columns import has
from cfinv.errors import CfinvError
from cfinv.io.source import Source

_CHUNK_CHARACTERS = 2**22


def is_lines(source: Source) -> bool:
    """Whether each line is a record. Such files are often named .json, so the content decides."""
    with source.text() as text:
        first, *more = islice(filter(str.strip, text), 2)
    is_named_so = any(suffix in source.path.name.lower() for suffix in (".jsonl", ".ndjson"))
    return first.strip()[0] + first.strip()[-1] == "{}" and (bool(more) or is_named_so)


def line_chunks(source: Source, keep: Callable[[str], bool]) -> Iterator[pd.DataFrame]:
    """The records of a JSON Lines file, with the keys that pass ``keep``."""
    lines_before = 0
    with source.text() as text:
        while lines := text.readlines(_CHUNK_CHARACTERS):
            try:
                records = list(map(msgspec.json.decode, lines))
            except msgspec.DecodeError:
                # Slower, but it allows empty lines and NaN, and errors get their line.
                numbered = enumerate(map(str.strip, lines), lines_before)
                records = [_parse(source, line, number) for number, line in numbered if line]
            yield _from_records(source, records, keep)
            lines_before += len(lines)


def document(source: Source, keep: Callable[[str], bool], expected: Sequence[str]) -> pd.DataFrame:
    """A list of records, alone or as the one such list in an object; or one of pandas' layouts."""
    with source.text() as text:
        data = _parse(source, text.read(), 0)
    if not isinstance(data, dict):
        return _from_records(source, data if isinstance(data, list) else [data], keep)
    lists = [
        key for key, value in data.items() if isinstance(value, list) and value and type(value[0]) is dict
    ]
    if len(lists) > 1:
        raise CfinvError(
            f"{source.path} holds several tables ({', '.join(lists)}); save the one to read alone"
        )
    if lists:
        return _from_records(source, data[lists[0]], keep)
    if isinstance(names := data.get("columns"), list) and isinstance(rows := data.get("data"), list):
        if any(not isinstance(row, list) or len(row) != len(names) for row in rows):
            raise CfinvError(f'{source.path}: each row of "data" must have a cell for each of "columns"')
        return pd.DataFrame(rows, columns=list(map(str, names)), dtype=object)
    if set(map(type, data.values())) in ({list}, {dict}):
        frame = pd.DataFrame(data, dtype=object)
        return frame.T if _are_names(frame.index, expected) > _are_names(frame.columns, expected) else frame
    return _from_records(source, [data], keep)


def _are_names(keys: pd.Index, expected: Sequence[str]) -> tuple[int, bool]:
    """How much an object's keys are like column names: they hold those expected, and are no row numbers."""
    return sum(has(keys, name) for name in expected), not all(str(key).isdigit() for key in keys)


def _parse(source: Source, text: str, lines_before: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if text.startswith("{'"):  # Amazon's 2014 metadata has one Python literal a line
            with contextlib.suppress(SyntaxError, ValueError, TypeError, MemoryError):
                return ast.literal_eval(text)
        place = f"line {lines_before + error.lineno}, character {error.colno}"
        raise CfinvError(f"{source.path}, {place}: not valid JSON ({error.msg})") from None


def _from_records(source: Source, records: Sequence[Any], keep: Callable[[str], bool]) -> pd.DataFrame:
    if set(map(type, records)) - {dict}:
        stray = next(record for record in records if not isinstance(record, dict))
        raise CfinvError(f"{source.path}: each row must be a JSON object, but one is {stray!r:.60}")
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    columns = {key: [record.get(key) for record in records] for key in keys if keep(key)}
    frame = pd.DataFrame(columns, index=range(len(records)), dtype=object)
    frame.attrs["all_columns"] = keys
    return frame
